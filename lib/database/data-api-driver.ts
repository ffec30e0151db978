import {
  BeginTransactionCommand,
  CommitTransactionCommand,
  ExecuteStatementCommand,
  RDSDataClient,
  RollbackTransactionCommand,
} from '@aws-sdk/client-rds-data';
import pLimit from 'p-limit';
import pRetry from 'p-retry';
import { oneAttemptWithin } from '../waiting.js';
import { explainDataApiError, isOutcomeUnknown, wasTurnedAway } from './data-api-errors.js';
import { dataApiResult } from './data-api-result.js';
import { dataApiStatement } from './data-api-statement.js';
import { type ConnectOptions, DATA_API_LIMITS, type Database, type SqlValue } from './database.js';
import { CommitUnknownError } from './errors.js';
import { type DataApiTarget, regionOfArn } from './target.js';
import { runTransaction } from './transaction.js';

// Longer than a statement may run (45 s) and than a paused cluster takes to resume.
const DEFAULT_TIMEOUT_MS = 60_000;
const QUICK_REPEATS = 2;

export function dataApiDatabase(target: DataApiTarget, options: ConnectOptions): Database {
  const { timeoutMs = DEFAULT_TIMEOUT_MS, maxConnections = 10, endpoint } = options;
  const cluster = { resourceArn: target.clusterArn, secretArn: target.secretArn };
  const { database } = target;
  // A statement has no idempotency token, so the SDK's own retries could run it twice.
  const client = new RDSDataClient({
    region: regionOfArn(target.clusterArn),
    endpoint,
    ...oneAttemptWithin(timeoutMs),
  });
  // Counted apart, so that transactions that each run a statement outside themselves cannot wait for ever.
  const statementSlot = pLimit(maxConnections);
  const transactionSlot = pLimit(maxConnections);

  async function call<Output>(
    send: () => Promise<Output>,
    mayRepeat: (error: unknown) => boolean = () => false,
  ): Promise<Output> {
    try {
      return await pRetry(send, {
        shouldRetry: ({ error, attemptNumber }) =>
          wasTurnedAway(error) || (attemptNumber <= QUICK_REPEATS && mayRepeat(error)),
        retries: Number.POSITIVE_INFINITY,
        maxRetryTime: timeoutMs,
        minTimeout: 50,
        maxTimeout: 2000,
        randomize: true,
      });
    } catch (error) {
      throw explainDataApiError(error, target);
    }
  }

  async function execute<Row>(sql: string, parameters?: readonly SqlValue[], transactionId?: string) {
    const input = { ...cluster, database, transactionId, ...dataApiStatement(sql, parameters) };
    return dataApiResult<Row>(await call(() => client.send(new ExecuteStatementCommand(input))));
  }

  async function begin(): Promise<string> {
    // Safe to repeat, which covers a socket that died while a Lambda was frozen: an unused transaction holds nothing.
    const { transactionId } = await call(
      () => client.send(new BeginTransactionCommand({ ...cluster, database })),
      isOutcomeUnknown,
    );
    // With an empty id every statement would commit on its own.
    if (!transactionId) throw new Error('The Data API began a transaction and gave no id for it.');
    return transactionId;
  }

  const commit = (transactionId: string) =>
    call(() =>
      client.send(new CommitTransactionCommand({ ...cluster, transactionId })).catch((error: unknown) => {
        throw isOutcomeUnknown(error) ? new CommitUnknownError(error) : error;
      }),
    );

  const rollBack = (transactionId: string) =>
    call(
      () => client.send(new RollbackTransactionCommand({ ...cluster, transactionId })),
      // Refused while a statement that was given up on still runs.
      (error) => (error as Error).name !== 'TransactionNotFoundException',
    );

  return {
    query: <Row>(sql: string, parameters?: readonly SqlValue[]) => statementSlot(() => execute<Row>(sql, parameters)),
    transaction: (work) =>
      transactionSlot(async () => {
        const id = await begin();
        const query = <Row>(sql: string, parameters?: readonly SqlValue[]) => execute<Row>(sql, parameters, id);
        return runTransaction({ query, commit: () => commit(id), rollBack: () => rollBack(id) }, work);
      }),
    replyLimits: DATA_API_LIMITS,
    close: async () => client.destroy(),
  };
}
