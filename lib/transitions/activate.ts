import type { Queryable } from '../database/database.js';
import { queryOne } from '../database/query-one.js';
import { pause } from '../waiting.js';

/** Moves a starting subscription on until it is active, or until `signal`. Returns whether it is active. */
export async function activate(db: Queryable, name: string, signal: AbortSignal): Promise<boolean> {
  for (let pauseMs = 20; !signal.aborted; ) {
    const { step } = await queryOne<{ step: 'active' | 'backfilling' | 'waiting' }>(
      db,
      'SELECT outbox.advance_subscription(CAST($1 AS text)) AS step',
      [name],
    );
    if (step === 'active') return true;
    if (step === 'waiting') {
      await pause(pauseMs, signal);
      pauseMs = Math.min(pauseMs * 2, 2000);
    }
  }
  return false;
}
