import { setTimeout as sleep } from 'node:timers/promises';
import type { Database, Transaction } from '../database/database.js';
import { queryOne } from '../database/query-one.js';
import { OutboxError } from '../errors.js';
import { type Act, type Justification, recordActs } from './audit.js';
import { inReadCommitted } from './read-committed.js';
import { unsubscribe } from './subscribe.js';
import type { Subscription } from './subscriptions.js';

const BATCH_SIZE = 20_000;
const PATIENCE_MS = 60_000;

export interface DiscardOptions extends Justification {
  /** Gives up waiting for older transactions. @default after a minute */
  readonly signal?: AbortSignal;
  readonly onWaiting?: () => void;
  readonly onProgress?: (deliveries: number) => void;
}

/** Stops a subscription on an operator's word, and keeps its work. */
export async function removeSubscription(
  db: Database,
  { name, state }: Subscription,
  why: Pick<Act, 'operator' | 'reason'>,
): Promise<void> {
  if (state === 'removed') return;
  await inReadCommitted(db, async (tx) => {
    await unsubscribe(tx, name);
    await recordActs(tx, { ...why, action: 'unsubscribe', subscription: name });
  });
}

/** Deletes a removed subscription with its undelivered work, and returns how much that was. Safe to interrupt. */
export async function discardSubscription(
  db: Database,
  subscription: Subscription,
  options: DiscardOptions,
): Promise<number> {
  const { id, name } = subscription;
  const { operator, reason } = options;
  await outliveOlderTransactions(db, options);

  let discarded = 0;
  for (let more = true; more; options.onProgress?.(discarded)) {
    more = await inReadCommitted(db, async (tx) => {
      await lockRemoved(tx, subscription);
      const { rowCount } = await tx.query(
        `DELETE FROM outbox.deliveries WHERE ctid = ANY (ARRAY(
           SELECT ctid FROM outbox.deliveries WHERE subscription_id = CAST($1 AS integer) LIMIT ${BATCH_SIZE}))`,
        [id],
      );
      const gathered = await tx.query('DELETE FROM outbox.dead_letters WHERE subscription_id = CAST($1 AS integer)', [
        id,
      ]);
      discarded += rowCount + gathered.rowCount;
      const detail = `${rowCount + gathered.rowCount} undelivered`;
      await recordActs(tx, { operator, action: 'unsubscribe --discard', subscription: name, detail, reason });
      if (rowCount === BATCH_SIZE) return true;
      await tx.query('DELETE FROM outbox.set_aside WHERE subscription_id = CAST($1 AS integer)', [id]);
      await tx.query('DELETE FROM outbox.subscriptions WHERE id = CAST($1 AS integer)', [id]);
      return false;
    });
  }
  return discarded;
}

// A transaction that began before the removal still writes deliveries, which nothing would ever send or delete.
async function outliveOlderTransactions(
  db: Database,
  { signal = AbortSignal.timeout(PATIENCE_MS), onWaiting }: DiscardOptions,
) {
  const { now } = await queryOne<{ now: string }>(db, 'SELECT CAST(pg_current_xact_id() AS text) AS now');
  const { older } = await queryOne<{ older: string }>(
    db,
    'SELECT CAST(outbox.transactions_unaware_of(CAST(CAST($1 AS text) AS xid8)) AS text) AS older',
    [now],
  );
  const stillOpen = 'SELECT outbox.any_still_open(CAST(CAST($1 AS text) AS text[])) AS open';
  while ((await queryOne<{ open: boolean }>(db, stillOpen, [older])).open) {
    onWaiting?.();
    if (signal.aborted) {
      throw new OutboxError(
        'The subscription is removed, but an older transaction could still add to its work, so none was discarded. Repeat this once that has ended. To find it, run: outbox doctor',
      );
    }
    await sleep(100);
  }
}

async function lockRemoved(tx: Transaction, { id, name }: Subscription): Promise<void> {
  const { rowCount } = await tx.query(
    `SELECT 1 FROM outbox.subscriptions WHERE id = CAST($1 AS integer) AND state = 'removed' FOR NO KEY UPDATE`,
    [id],
  );
  if (rowCount === 0)
    throw new OutboxError(`${name} was subscribed again or discarded meanwhile, so this stopped. See: outbox status`);
  // Fences off a relay that has not yet noticed the removal. The order is the one in which relays lock.
  await tx.query(
    `UPDATE outbox.leases SET owner = NULL, token = token + 1 WHERE (subscription_id, lane) IN (
       SELECT subscription_id, lane FROM outbox.leases WHERE subscription_id = CAST($1 AS integer) ORDER BY lane FOR NO KEY UPDATE)`,
    [id],
  );
}
