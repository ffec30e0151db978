import type { Queryable } from '../../database/database.js';
import { INSUFFICIENT_PRIVILEGE, sqlState } from '../../database/errors.js';
import { queryOne } from '../../database/query-one.js';
import { describeError, OutboxError } from '../../errors.js';
import { recordActs } from '../audit.js';
import type { Link } from '../consumer-link.js';
import { inReadCommitted } from '../read-committed.js';

export interface Snapshot {
  readonly id: number;
  readonly rows: number;
}

const BATCH_SIZE = 20_000;

// The queries below are given one JSON parameter. `s` is the subscription, and `wanted` what its consumer says of itself.
const SETTINGS = `jsonb_to_record($1) AS wanted(id integer, ordering text, "eventTypes" text[], "isProjection" boolean)
  JOIN outbox.subscriptions s ON s.id = wanted.id`;

// A projection answers for every aggregate. Any other consumer answers for what it was sent.
const isOwed = (
  position: string,
  key: string,
) => `(wanted."isProjection" OR ${position} > s.start_position OR ${position} >= (
  SELECT min(f.position) FROM outbox.first_deliveries f WHERE (f.subscription_id, f.aggregate_key) = (s.id, ${key})))`;

const REACHES_HANDLER = `outbox.matches(s.aggregate_types, s.event_types, e.aggregate_type, e.event_type)
  AND outbox.matches(NULL, wanted."eventTypes", NULL, e.event_type) AND e.headers -> 'outbox.erased' IS NULL
  AND NOT EXISTS (SELECT FROM outbox.discards d WHERE (d.subscription_id, d.event_id) = (s.id, e.event_id))
  AND ${isOwed('e.position', 'e.aggregate_key')}`;

const EVENTS = `
  SELECT e.aggregate_type, e.aggregate_id, e.aggregate_version AS version, e.aggregate_version AS needed_version,
    e.event_id, CAST(NULL AS text) AS event_type, CAST(NULL AS text) AS payload
  FROM ${SETTINGS}, outbox.events e WHERE ${REACHES_HANDLER}`;

const NO_QUERY = `SELECT '' AS aggregate_type, '' AS aggregate_id, '' AS event_type, 0 AS payload WHERE false`;

// One statement reads the user's tables and the versions, which commit together. So each row has its exact version.
const aggregates = (query: string) => `
  SELECT aggregate_type, aggregate_id, last_version AS version, CAST(NULL AS text) AS event_id, event_type, payload,
    CASE
      WHEN wanted.ordering = 'strict' THEN last_version
      WHEN coalesce(s.event_types, wanted."eventTypes") IS NULL
        AND (SELECT true FROM outbox.events WHERE position = last_position) IS NULL THEN last_version
      ELSE (
        SELECT e.aggregate_version FROM outbox.events e
        WHERE (e.aggregate_type, e.aggregate_id) = (a.aggregate_type, a.aggregate_id) AND ${REACHES_HANDLER}
        ORDER BY e.aggregate_version DESC LIMIT 1)
    END AS needed_version
  FROM ${SETTINGS}, outbox.aggregates a FULL JOIN (
    SELECT CAST(q.aggregate_type AS text) COLLATE "C" AS aggregate_type, CAST(q.aggregate_id AS text) COLLATE "C" AS aggregate_id,
      coalesce(CAST(q.event_type AS text), '') AS event_type, CAST(to_jsonb(q.payload) AS text) AS payload
    FROM (\n${query.replace(/;(\s|;|--[^\n']*)*$/, '')}\n) q
  ) theirs USING (aggregate_type, aggregate_id)
  WHERE outbox.matches(s.aggregate_types, NULL, aggregate_type, NULL) IS NOT FALSE AND ${isOwed('last_position', 'a.aggregate_key')}`;

/**
 * Stores the authority as it is now: each aggregate's version and, `withState`, its row from the consumer's query.
 * `keep` runs in the same transaction.
 */
export async function takeSnapshot(
  { db, subscription, description, onProgress }: Link,
  withState: boolean,
  keep?: (tx: Queryable, snapshot: Snapshot) => Promise<unknown>,
): Promise<Snapshot> {
  const query = withState ? description.snapshot : undefined;
  const select = description.ordering === 'any' ? EVENTS : aggregates(query ?? NO_QUERY);
  return inReadCommitted(db, async (tx) => {
    const { id, role } = await queryOne<{ id: number; role: string }>(
      tx,
      'INSERT INTO outbox.snapshots (subscription_id) VALUES (CAST($1 AS integer)) RETURNING id, quote_ident(current_user) AS role',
      [subscription.id],
    );
    let rows = 0;
    try {
      const settings = JSON.stringify({ ...description, id: subscription.id });
      await tx.query('SELECT outbox.open_snapshot(CAST($1 AS text), CAST($2 AS jsonb))', [select, settings]);
      for (let added = BATCH_SIZE; added === BATCH_SIZE; rows += added) {
        onProgress('Reading the authority', rows);
        const sql = `SELECT outbox.fill_snapshot(CAST($1 AS integer), CAST($2 AS bigint), ${BATCH_SIZE}) AS added`;
        ({ added } = await queryOne<{ added: number }>(tx, sql, [id, rows]));
      }
    } catch (error) {
      throw query && sqlState(error) ? explainQuery(error, role) : error;
    }
    await keep?.(tx, { id, rows });
    return { id, rows };
  });
}

function explainQuery(cause: unknown, role: string): OutboxError {
  const mend =
    sqlState(cause) === INSUFFICIENT_PRIVILEGE
      ? `Let it read your tables: GRANT SELECT ON ... TO ${role}`
      : 'It must be one SELECT with one row an aggregate: aggregate_type, aggregate_id, event_type and payload.';
  return new OutboxError(`The snapshot query failed (${describeError(cause)}). ${mend}`, { cause });
}

export async function dropSnapshot(db: Queryable, id: number | null): Promise<void> {
  await db.query('DELETE FROM outbox.snapshots WHERE id = CAST($1 AS integer)', [id]);
}

/** The consumer's query runs with the operator's privileges, so `confirm` is asked whenever it is new or has changed. */
export async function approveQuery(
  { db, subscription, description: { snapshot } }: Link,
  operator: string,
  confirm: (query: string) => Promise<void>,
): Promise<void> {
  if (!snapshot) return;
  const parameters = [subscription.id, snapshot];
  const approved = await db.query(
    'SELECT 1 FROM outbox.projections WHERE subscription_id = CAST($1 AS integer) AND approved_query = CAST($2 AS text)',
    parameters,
  );
  if (approved.rowCount > 0) return;
  await confirm(snapshot);
  await inReadCommitted(db, async (tx) => {
    await tx.query(
      `INSERT INTO outbox.projections (subscription_id, approved_query) VALUES (CAST($1 AS integer), CAST($2 AS text))
       ON CONFLICT (subscription_id) DO UPDATE SET approved_query = excluded.approved_query`,
      parameters,
    );
    await recordActs(tx, {
      operator,
      action: 'approve snapshot query',
      subscription: subscription.name,
      detail: snapshot.slice(0, 2000),
    });
  });
}
