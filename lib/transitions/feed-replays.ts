import type { Queryable } from '../database/database.js';
import { queryOne } from '../database/query-one.js';
import type { Destination } from '../destinations/destination.js';
import type { DestinationSettings } from '../destinations/registry.js';
import { pause } from '../waiting.js';
import { consumerRoom } from './consumer-room.js';

const SHORTEST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 100;
// A destination that takes nothing for this many pauses is asked about only as often as an idle relay polls.
const STALLED = { pauses: 50, pauseMs: 1000 };

export interface Feeding {
  open(settings: DestinationSettings): Promise<Destination>;
  onFed(): void;
  onError(error: unknown): void;
}

/** Queues a subscription's replays until none is left, or until `signal`. Any number of relays may do so at once. */
export async function feedReplays(db: Queryable, name: string, signal: AbortSignal, feeding: Feeding): Promise<void> {
  const { rows } = await db.query<{ settings: string }>(
    'SELECT CAST(destination AS text) AS settings FROM outbox.subscriptions WHERE name = CAST($1 AS text)',
    [name],
  );
  if (!rows[0]) return;
  const destination = await feeding.open(JSON.parse(rows[0].settings));
  const measureRoom = consumerRoom(destination, signal, feeding.onError);
  try {
    for (let pauses = 0, room: number | null = null; !signal.aborted; ) {
      if (pauses === 0 || room === 0) room = await measureRoom();
      const step = room === 0 ? 'waiting' : await feed(db, name, room);
      if (step === 'done') return;
      if (step === 'fed') {
        pauses = 0;
        feeding.onFed();
        continue;
      }
      const pauseMs = Math.min(SHORTEST_PAUSE_MS * ++pauses, LONGEST_PAUSE_MS);
      await pause(pauses > STALLED.pauses ? STALLED.pauseMs : pauseMs, signal);
    }
  } finally {
    destination.close();
  }
}

async function feed(db: Queryable, name: string, room: number | null) {
  const sql = 'SELECT outbox.feed_replay(CAST($1 AS text), CAST($2 AS integer)) AS step';
  return (await queryOne<{ step: 'fed' | 'waiting' | 'done' }>(db, sql, [name, room])).step;
}
