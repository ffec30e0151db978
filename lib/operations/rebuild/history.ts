import { queryOne } from '../../database/query-one.js';
import { renderEnvelope, type StoredEvent } from '../../event/envelope.js';
import type { Link } from '../consumer-link.js';
import { readPage } from '../pages.js';
import type { Snapshot } from '../reconcile/snapshot.js';
import { Feeder } from './feeder.js';
import { type Rebuild, updateRebuild } from './record.js';
import { settledPosition } from './settled-position.js';

// Bounds a statement in which few events match.
const POSITIONS_PER_READ = 50_000;

const events = (condition: string) => `
  SELECT e.position AS place, e.payload_bytes + octet_length(concat(e.event_id, e.headers)) AS bytes,
    e.event_id AS "eventId", e.aggregate_type AS "aggregateType", e.aggregate_id AS "aggregateId",
    CAST(e.aggregate_version AS text) AS "aggregateVersion", CAST(e.previous_version AS text) AS "previousVersion",
    e.event_type AS "eventType", e.schema_version AS "schemaVersion", CAST(e.headers AS text) AS headers,
    to_json(e.created_at AT TIME ZONE 'UTC') #>> '{}' || 'Z' AS time, CAST(e.payload AS text) AS payload
  FROM outbox.events e
  WHERE e.position > CAST($2 AS bigint) AND e.position <= CAST($3 AS bigint) AND ${condition} AND (
    SELECT outbox.matches(s.aggregate_types, s.event_types, e.aggregate_type, e.event_type)
    FROM outbox.subscriptions s WHERE s.id = CAST($1 AS integer))
  ORDER BY e.position LIMIT CAST($4 AS integer)`;

interface Reading {
  readonly space: string;
  readonly after: number;
  /** SQL about the event `e`. */
  readonly condition: string;
  readonly onFed: (through: number, events: number) => Promise<void> | void;
}

/** Feeds a copy the events after a position, through all that had committed when it was called. */
async function feedHistory(link: Link, reading: Reading): Promise<number> {
  const { db, subscription } = link;
  const feeder = new Feeder(link);
  const source = await feeder.source();
  const end = await settledPosition(link);
  let { after } = reading;
  while (after < end) {
    const { bound } = await queryOne<{ bound: string }>(
      db,
      `SELECT least(CAST($2 AS bigint), min(position) + ${POSITIONS_PER_READ}) AS bound FROM outbox.events
       WHERE position > CAST($1 AS bigint)`,
      [after, end],
    );
    const parameters = [subscription.id, after, bound, feeder.size.rows];
    const rows = await readPage<StoredEvent & { place: number }>(db, events(reading.condition), parameters);
    await feeder.feed({ space: reading.space, bodies: rows.map((row) => renderEnvelope(row, source)), seeding: false });
    after = rows.at(-1)?.place ?? Number(bound);
    await reading.onFed(after, rows.length);
  }
  return after;
}

/** Brings a copy up to now, and records each step. */
export async function catchUp(link: Link, rebuild: Rebuild): Promise<Rebuild> {
  let { events: fed } = rebuild;
  const doneThrough = await feedHistory(link, {
    space: rebuild.space,
    after: rebuild.doneThrough,
    condition: 'true',
    async onFed(through, count) {
      fed += count;
      await updateRebuild(
        link.db,
        rebuild,
        'done_through = CAST($2 AS bigint), events = CAST($3 AS bigint)',
        through,
        fed,
      );
      link.onProgress('Applying history', fed);
    },
  });
  return { ...rebuild, doneThrough, events: fed };
}

/** Feeds a copy just the events that a comparison found it to lack, which may still be on their way to it. */
export async function feedLacking(link: Link, rebuild: Rebuild, { id }: Snapshot): Promise<void> {
  await feedHistory(link, {
    space: rebuild.space,
    after: rebuild.doneThrough,
    condition: `(
      SELECT r.finding = 'behind' AND e.aggregate_version > coalesce(r.reached_version, -1) AND e.aggregate_version <= r.version
      FROM outbox.snapshot_rows r
      WHERE (r.aggregate_type, r.aggregate_id, r.snapshot_id) = (e.aggregate_type, e.aggregate_id, ${id}) AND r.event_id IS NULL)`,
    onFed: () => link.onProgress('Applying recent events'),
  });
}
