import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Control, ControlCall, Description } from '../consumer/control.js';
import { CONSUMER_VARIABLES } from '../consumer/settings.js';
import type { Database } from '../database/database.js';
import { type DatabaseTarget, INBOX_TARGET_VARIABLE, regionOfArn } from '../database/target.js';
import { describeError, OutboxError } from '../errors.js';
import { answerWithin } from '../waiting.js';
import type { Subscription } from './subscriptions.js';

/** Sends one call to a consumer's Lambda handler, wherever that runs. */
export type Send = (call: ControlCall) => Promise<unknown>;

/** A subscription with its consumer, and the authority's database. */
export interface Link {
  readonly db: Database;
  readonly subscription: Subscription;
  readonly consumer: Control;
  /** As it was when the link was made. */
  readonly description: Description;
  readonly onProgress: (step: string, done?: number) => void;
}

// Longer than any Lambda runs.
const INVOKE_TIMEOUT_MS = 16 * 60_000;

export async function linkTo(
  db: Database,
  subscription: Subscription,
  send: Send,
  onProgress: Link['onProgress'] = () => {},
): Promise<Link> {
  const via = (outboxControl: keyof Control) => (request: unknown) => send({ outboxControl, request }) as never;
  const consumer: Control = {
    describe: via('describe'),
    setCopies: via('setCopies'),
    fill: via('fill'),
    observe: via('observe'),
    report: via('report'),
    canary: via('canary'),
  };
  const description = await consumer.describe({});
  if (description?.subscription !== subscription.name) {
    throw new OutboxError(
      `That handler is not the consumer of ${subscription.name}. It must be made with auroraConsumer or dynamoDbConsumer, for this subscription.`,
    );
  }
  return { db, subscription, consumer, description, onProgress };
}

/** Runs the calls in the deployed function, which has the handler's settings, network and permissions. */
export async function sendToLambda(FunctionName: string, abortSignal?: AbortSignal): Promise<Send> {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  const client = new LambdaClient({
    region: regionOfArn(FunctionName),
    maxAttempts: 8,
    requestHandler: answerWithin(INVOKE_TIMEOUT_MS),
  });
  return async (call) => {
    const reply = await client.send(new InvokeCommand({ FunctionName, Payload: JSON.stringify(call) }), {
      abortSignal,
    });
    const answer = JSON.parse(reply.Payload?.transformToString() || 'null');
    if (reply.FunctionError) throw new OutboxError(`The consumer failed. ${answer?.errorMessage}`);
    return answer;
  };
}

/** Runs the calls in this process, in the module's export `handler`. Settings that it lacks are the subscription's. */
export async function sendToModule(file: string, subscription: Subscription, target: DatabaseTarget): Promise<Send> {
  const { name, strictOrder, inbox } = subscription;
  process.env[CONSUMER_VARIABLES.subscription] ||= name;
  if (strictOrder) process.env[CONSUMER_VARIABLES.ordering] ||= 'strict';
  if (inbox?.type === 'dynamodb') process.env[CONSUMER_VARIABLES.inboxTable] ||= inbox.tableName;
  if (!process.env.DATABASE_URL) process.env[INBOX_TARGET_VARIABLE] ||= JSON.stringify(target);

  const { handler } = await import(pathToFileURL(resolve(file)).href).catch((error: unknown) => {
    throw new OutboxError(`${file} cannot be loaded. Give a JavaScript module. ${describeError(error)}`);
  });
  if (typeof handler !== 'function') throw new OutboxError(`${file} exports no function named handler.`);
  return (call) => handler(call);
}

/** Reads the inbox itself, for a consumer whose code is out of reach. It knows no invariant and no second copy. */
export async function sendToInbox(db: Database, { name, strictOrder, inbox, space }: Subscription): Promise<Send> {
  const outOfReach = new OutboxError(`Name the consumer of ${name} with --handler FILE or --function NAME.`);
  const { auroraConsumer, dynamoDbConsumer } = await import('../consumer/index.js');
  if (space !== name) throw outOfReach;
  if (inbox?.type === 'dynamodb') {
    if (!strictOrder) throw outOfReach;
    return dynamoDbConsumer(() => {}, { subscription: name, ordering: 'strict', tableName: inbox.tableName }) as never;
  }
  const has = async (table: string) =>
    (await db.query(`SELECT 1 FROM outbox.${table} WHERE space = CAST($1 AS text) LIMIT 1`, [name])).rowCount > 0;
  const keepsVersions = await has('inbox_versions');
  // With no trace of an inbox here, it may be elsewhere or there may be none, and every event would seem lost.
  if (!inbox && !keepsVersions && !(await has('inbox_markers'))) throw outOfReach;
  const ordering = strictOrder ? 'strict' : keepsVersions ? 'latest' : 'any';
  return auroraConsumer(() => {}, { subscription: name, ordering, database: db }) as never;
}
