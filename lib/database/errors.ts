import { describeError, OutboxError } from '../errors.js';

export const INSUFFICIENT_PRIVILEGE = '42501';
const PRISMA_RAW_QUERY_FAILED = 'P2010';

/** The five-character SQLSTATE of an error from either driver or an ORM, if PostgreSQL raised it. */
export function sqlState(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ('code' in error && typeof error.code === 'string' && 'severity' in error) return error.code;
  if ('code' in error && error.code === PRISMA_RAW_QUERY_FAILED) return /Code: `(\w{5})`/.exec(error.message)?.[1];
  // The Data API has no field for it. The last match counts, since a message may quote a user's text.
  return [...error.message.matchAll(/SQLState: (\w{5})/g)].at(-1)?.[1] ?? sqlState(error.cause);
}

/** The database lacks the outbox's schema, or a part of it that this release needs. */
export class NotMigratedError extends OutboxError {
  override readonly name = 'NotMigratedError';

  constructor(cause: Error) {
    super(`The outbox's schema is missing from this database, or out of date. Run: outbox migrate (${cause.message})`, {
      cause,
    });
  }
}

const MISSING_OBJECT = new Map([
  ['3F000', /schema "outbox"/],
  ['42P01', /relation "outbox\./],
  ['42883', /function outbox\./],
]);

/** A `NotMigratedError` if that is what `error` means; otherwise `error` itself. */
export function explainMissingSchema(error: unknown): unknown {
  if (!(error instanceof Error) || error instanceof NotMigratedError) return error;
  // An ORM wraps the driver's error in one that quotes the statement.
  const raised = error.cause instanceof Error ? error.cause : error;
  return MISSING_OBJECT.get(sqlState(raised) ?? '')?.test(raised.message) ? new NotMigratedError(raised) : error;
}

/** The commit was sent and no answer came back. */
export class CommitUnknownError extends OutboxError {
  override readonly name = 'CommitUnknownError';

  constructor(cause: unknown) {
    super(`The commit got no answer, so the transaction may or may not have been saved. (${describeError(cause)})`, {
      cause,
    });
  }
}

/** The work returned normally although one of its statements had failed, so nothing was saved. */
export class TransactionAbortedError extends OutboxError {
  override readonly name = 'TransactionAbortedError';

  constructor(cause?: unknown) {
    super('The transaction was rolled back, because a statement in it failed and the error was caught.', { cause });
  }
}

/** A statement was sent through a transaction that had already committed or rolled back. */
export class TransactionEndedError extends OutboxError {
  override readonly name = 'TransactionEndedError';

  constructor() {
    super('This transaction has ended. Await every statement inside the transaction callback.');
  }
}
