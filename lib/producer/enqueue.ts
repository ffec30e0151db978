import { randomUUID } from 'node:crypto';
import { explainMissingSchema, INSUFFICIENT_PRIVILEGE, sqlState } from '../database/errors.js';
import { OutboxError } from '../errors.js';
import { InvalidEventError, type NewEvent, parseVersion, type Version } from '../event/event.js';
import { batches, inLockOrder } from './batches.js';
import { type EncodedEvent, encodeEvent } from './encode-event.js';
import { type AnyTransaction, NoTransactionError, type Sender, senderFor } from './transactions.js';

export interface EnqueuedEvent {
  readonly eventId: string;
  readonly aggregateVersion: Version;
  /** The same event was stored before, so nothing was added. */
  readonly duplicate: boolean;
}

/** The event's id or version belongs to an event with other content. */
export class EventConflictError extends OutboxError {
  override readonly name = 'EventConflictError';
}

// One-word names, which no ORM's case mapping changes.
interface Row {
  readonly id: string;
  readonly version: string;
  readonly duplicate: boolean;
}

const UNIQUE_VIOLATION = '23505';
// The text that the schema's own refusals raise, without what the Data API or an ORM puts around it.
const REFUSAL = /(?:^|ERROR: | - |Message: `)outbox: (.*?)(?:; SQLState: \w{5}$|`\s*$|$)/m;

/**
 * Stores an event, or several, in the caller's transaction. Call it after the business writes.
 *
 * @example
 * await db.transaction(async (tx) => {
 *   await tx.query(`UPDATE orders SET status = 'PAID' WHERE order_id = $1`, [id]);
 *   await enqueue(tx, { aggregateType: 'order', aggregateId: id, eventType: 'OrderPaid', payload });
 * });
 */
export function enqueue(tx: AnyTransaction, event: NewEvent): Promise<EnqueuedEvent>;
/** Stores all of the events or none. The results are in the order of `events`. */
export function enqueue(tx: AnyTransaction, events: readonly NewEvent[]): Promise<EnqueuedEvent[]>;
export async function enqueue(tx: AnyTransaction, given: NewEvent | readonly NewEvent[]): Promise<unknown> {
  const sender = senderFor(tx);
  if (!Array.isArray(given)) return (await store(sender, [await encodeEvent(given as NewEvent)]))[0];

  const events: EncodedEvent[] = [];
  for (const [at, event] of given.entries()) {
    events.push(
      await encodeEvent(event).catch((error: unknown) => {
        throw error instanceof InvalidEventError ? new InvalidEventError(`events[${at}]: ${error.message}`) : error;
      }),
    );
  }
  const results = new Map<EncodedEvent | undefined, EnqueuedEvent>();
  // What the database refuses aborts the transaction, and the earlier batches with it.
  for (const batch of batches(inLockOrder(events))) {
    for (const [at, result] of (await store(sender, batch)).entries()) results.set(batch[at], result);
  }
  return events.map((event) => results.get(event));
}

async function store(sender: Sender, events: readonly EncodedEvent[]): Promise<EnqueuedEvent[]> {
  const sql = `SELECT id, version, duplicate FROM outbox.enqueue(CAST($1 AS text), ${sender.isKnownOpen()})`;
  // A mark on the first event, by which the database knows a statement that it has already run.
  const mark = sender.mayResend ? `"call":"${randomUUID()}",` : '';
  const list = `[{${mark}${events
    .map(({ json }) => json)
    .join(',')
    .slice(1)}]`;
  // The function in migrations/010_enqueue.sql says why a first call may return nothing.
  for (let call = 1; call <= 2; call++) {
    let result: Row[] | { rows: Row[] };
    try {
      result = (await sender.send(sql, list)) as typeof result;
    } catch (error) {
      throw explain(withoutEvents(error, list));
    }
    const rows = Array.isArray(result) ? result : result.rows;
    if (rows.length === 0) continue;
    return rows.map(({ id, version, duplicate }) => ({
      eventId: id,
      aggregateVersion: parseVersion(version),
      duplicate,
    }));
  }
  throw new NoTransactionError('a pool, or a connection with no open transaction');
}

/** Drizzle's errors quote the parameters, and so would put payloads in the caller's logs. */
function withoutEvents(error: unknown, list: string): unknown {
  if (!(error instanceof Error && 'params' in error)) return error;
  const hide = (text = '') => text.replace(list, '(events)');
  return Object.assign(error, { stack: hide(error.stack), message: hide(error.message), params: [] });
}

/** Other errors pass unchanged, so that the caller's retry on a deadlock or serialization failure still knows them. */
function explain(error: unknown): unknown {
  // Drizzle wraps the driver's error.
  const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  const state = sqlState(cause);
  if (state === INSUFFICIENT_PRIVILEGE && /for (schema outbox|function enqueue)\b/.test((cause as Error).message)) {
    return new OutboxError(
      `This database role may not enqueue events. List it in the Outbox's producerRoles, or run: outbox grant ROLE producer (${(cause as Error).message})`,
      { cause },
    );
  }
  const refusal = state?.startsWith('23') && REFUSAL.exec((cause as Error).message)?.[1];
  if (!refusal) return explainMissingSchema(error);
  const isConflict = state === UNIQUE_VIOLATION || refusal.startsWith('aggregate_version must rise');
  return new (isConflict ? EventConflictError : InvalidEventError)(`${refusal}.`, { cause });
}
