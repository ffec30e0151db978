import { setTimeout as sleep } from 'node:timers/promises';
import { queryOne } from '../../database/query-one.js';
import { Horizon } from '../../relay/horizon.js';
import type { Link } from '../consumer-link.js';

/** A position no lower than the last one drawn so far, up to which every writer has ended. It waits for them. */
export async function settledPosition({ db, onProgress }: Link): Promise<number> {
  const horizon = new Horizon();
  for (let wanted: number | undefined, pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, 1000)) {
    // In this order: whoever drew a position up to the first has ended, or is among the second.
    const last = Number((await queryOne<{ last: string }>(db, 'SELECT outbox.last_position() AS last')).last);
    const { rows } = await db.query<{ holder: string }>('SELECT holder FROM outbox.position_holders');
    horizon.observe(
      last,
      rows.map(({ holder }) => holder),
    );
    wanted ??= last;
    if (horizon.settled >= wanted) return horizon.settled;
    onProgress('Waiting for open transactions that have written events');
    await sleep(pauseMs);
  }
}
