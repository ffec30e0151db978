import type { Queryable } from '../../database/database.js';
import { queryOne } from '../../database/query-one.js';
import { OutboxError } from '../../errors.js';
import { renderEnvelope } from '../../event/envelope.js';
import { EVENT_LIMITS } from '../../event/event.js';
import type { Link } from '../consumer-link.js';
import { utc } from '../json-rows.js';
import { readPage } from '../pages.js';
import { dropSnapshot, takeSnapshot } from '../reconcile/snapshot.js';
import { Feeder } from './feeder.js';
import { type Rebuild, updateRebuild } from './record.js';
import { settledPosition } from './settled-position.js';

interface Row {
  readonly place: number;
  readonly aggregateType: string;
  readonly aggregateId: string;
  readonly version: string | null;
  readonly eventType: string | null;
  readonly payload: string | null;
  readonly time: string;
}

const ROWS = `
  SELECT place, coalesce(octet_length(payload), 0) AS bytes, aggregate_type AS "aggregateType", aggregate_id AS "aggregateId",
    CAST(version AS text) AS version, event_type AS "eventType", payload,
    (SELECT ${utc('taken_at')} FROM outbox.snapshots WHERE id = CAST($1 AS integer)) AS time
  FROM outbox.snapshot_rows
  WHERE snapshot_id = CAST($1 AS integer) AND place > CAST($2 AS bigint) AND place <= CAST($2 AS bigint) + CAST($3 AS integer)
  ORDER BY place LIMIT CAST($3 AS integer)`;

/**
 * Starts a copy from a snapshot. Each row sets its aggregate's version in the copy's inbox, which then skips the events
 * that the row already reflects. History is read on from a position that had settled before the snapshot was taken.
 */
export async function seed(link: Link, rebuild: Rebuild): Promise<void> {
  const { db, onProgress } = link;
  const snapshotId = rebuild.snapshotId ?? (await takeFor(link, rebuild));
  const feeder = new Feeder(link);
  const source = await feeder.source();
  for (let after = rebuild.seededThrough; ; ) {
    onProgress('Applying the snapshot', after);
    const rows = await readPage<Row>(db, ROWS, [snapshotId, after, feeder.size.rows]);
    if (rows.length === 0) break;
    await feeder.feed({ space: rebuild.space, bodies: rows.map((row) => render(row, source)), seeding: true });
    after += rows.length;
    await updateRebuild(db, rebuild, 'seeded_through = CAST($2 AS bigint)', after);
  }
  await updateRebuild(db, rebuild, `state = 'filling'`);
  await dropSnapshot(db, snapshotId);
}

async function takeFor(link: Link, rebuild: Rebuild): Promise<number> {
  if (!link.description.snapshot) throw new OutboxError('The consumer no longer has a snapshot query.');
  await settledPosition(link);
  const snapshot = await takeSnapshot(link, true, async (tx, { id }) => {
    await checkRows(tx, id);
    const { rowCount } = await tx.query(
      `UPDATE outbox.rebuilds SET snapshot_id = CAST($2 AS integer)
       WHERE id = CAST($1 AS integer) AND state = 'seeding' AND snapshot_id IS NULL`,
      [rebuild.id, id],
    );
    if (rowCount === 0) throw new OutboxError('Another command is working on this rebuild, or has cancelled it.');
  });
  return snapshot.id;
}

async function checkRows(tx: Queryable, snapshotId: number): Promise<void> {
  const { unmatched, largest } = await queryOne<{ unmatched: boolean; largest: number }>(
    tx,
    `SELECT count(version) > 0 AND count(version) FILTER (WHERE payload IS NOT NULL) = 0 AS unmatched,
       coalesce(max(octet_length(payload)), 0) AS largest
     FROM outbox.snapshot_rows WHERE snapshot_id = CAST($1 AS integer)`,
    [snapshotId],
  );
  if (unmatched) {
    throw new OutboxError(
      'No row of the snapshot query is about an aggregate that has events. Check that its aggregate_type and aggregate_id are written as in the events.',
    );
  }
  if (largest > EVENT_LIMITS.eventBytes) {
    throw new OutboxError(`A row of the snapshot query has a payload of ${largest} bytes. The limit is 900 KiB.`);
  }
}

/** An aggregate that has no row any more gets a tombstone, which sets its version and reaches no handler. */
function render({ aggregateType, aggregateId, version, eventType, payload, time }: Row, source: string): string {
  const event = {
    eventId: `snapshot:${JSON.stringify([aggregateType, aggregateId])}`,
    aggregateType,
    aggregateId,
    aggregateVersion: version ?? '0',
    previousVersion: null,
    eventType: eventType ?? '',
    schemaVersion: 1,
    time,
    headers: null,
    payload: payload ?? 'null',
  };
  const body = renderEnvelope(event, source, { discarded: payload === null });
  return version === null ? body : `{"fetched":true,${body.slice(1)}`;
}
