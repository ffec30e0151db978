import type { Queryable } from '../../database/database.js';
import { INSUFFICIENT_PRIVILEGE, sqlState } from '../../database/errors.js';
import { OutboxError } from '../../errors.js';

const RELAY_PATIENCE_MS = 30_000;

export const isSlotRefusal = (error: unknown): boolean =>
  sqlState(error) === INSUFFICIENT_PRIVILEGE && /replication/i.test(String(error));

/**
 * The right to make a slot is the right to read every table's changes, so a stack's operators do not have it. Once this
 * role has been refused, the returned function skips its work for as long as a running relay may yet do it.
 */
export function byThisRoleOrARelay(db: Queryable, otherwise: string) {
  let refusal: { readonly cause: unknown; readonly at: number } | undefined;

  return async <Result>(work: () => Promise<Result>): Promise<Result | undefined> => {
    try {
      if (!refusal) return await work();
    } catch (cause) {
      if (!isSlotRefusal(cause)) throw cause;
      refusal = { cause, at: performance.now() };
    }
    const relays = await db.query('SELECT 1 FROM outbox.serving_relays');
    if (relays.rowCount > 0 && performance.now() - refusal.at < RELAY_PATIENCE_MS) return undefined;
    throw new OutboxError(otherwise, { cause: refusal.cause });
  };
}
