import { randomBytes } from 'node:crypto';
import type { Queryable } from '../../database/database.js';
import { OutboxError } from '../../errors.js';
import { ERASED_HEADER } from '../../event/envelope.js';
import { recordActs } from '../audit.js';
import type { Link } from '../consumer-link.js';
import { jsonRows } from '../json-rows.js';
import { inReadCommitted } from '../read-committed.js';
import { describeLoss, findLostHistory, holdRetention } from '../replay/survey.js';
import type { Subscription } from '../subscriptions.js';

export type Source = 'history' | 'snapshot';

/** A row of `outbox.rebuilds`. */
export interface Rebuild {
  readonly id: number;
  readonly space: string;
  readonly source: Source;
  readonly state: 'seeding' | 'filling' | 'following';
  readonly snapshotId: number | null;
  readonly seededThrough: number;
  readonly doneThrough: number;
  readonly events: number;
}

export async function findRebuild(db: Queryable, { id }: Subscription): Promise<Rebuild | undefined> {
  const [rebuild] = await jsonRows<Rebuild>(
    db,
    `SELECT id, space, source, state, snapshot_id AS "snapshotId", seeded_through AS "seededThrough",
       done_through AS "doneThrough", events
     FROM outbox.rebuilds WHERE subscription_id = CAST($1 AS integer)`,
    [id],
  );
  return rebuild;
}

/** `change` is the SET clause, in which `$2` and later are `values`. */
export async function updateRebuild(
  db: Queryable,
  { id }: Rebuild,
  change: string,
  ...values: number[]
): Promise<void> {
  const sql = `UPDATE outbox.rebuilds SET ${change} WHERE id = CAST($1 AS integer)`;
  if ((await db.query(sql, [id, ...values])).rowCount === 0) {
    throw new OutboxError('The rebuild was cancelled or finished meanwhile.');
  }
}

/** History if it is whole, and otherwise a snapshot. Throws if the consumer cannot be rebuilt from that. */
export async function chooseSource(
  db: Queryable,
  { subscription, description }: Link,
  wanted?: Source,
): Promise<Source> {
  const { name } = subscription;
  if (!description.isProjection) {
    throw new OutboxError(
      `The consumer of ${name} is no projection. Key all that it writes by context.space, and give it the option projection.`,
    );
  }
  if (description.ordering === 'any') {
    throw new OutboxError(`A rebuild goes by versions. Give ${name} the ordering strict or latest.`);
  }
  if (subscription.state !== 'active') throw new OutboxError(`${name} is ${subscription.state}. It must be active.`);
  if (description.copies.second) {
    throw new OutboxError(
      `${name} has a second copy that no rebuild knows. Drop it with: outbox rebuild ${name} --cancel`,
    );
  }
  const lost = wanted === 'snapshot' ? undefined : await findLostHistory(db, subscription);
  if (!lost && !wanted && description.snapshot && (await hasErasedEvents(db, subscription))) return 'snapshot';
  if (!lost && wanted !== 'snapshot') return 'history';
  if (wanted !== 'history' && description.snapshot) return 'snapshot';
  const mend = description.snapshot ? 'Use --from snapshot.' : 'Give the projection a snapshot query.';
  throw new OutboxError(lost ? `History is gone: ${describeLoss(lost)}. ${mend}` : `There is no snapshot. ${mend}`);
}

/** The audit log spares most outboxes the search. */
async function hasErasedEvents(db: Queryable, { id }: Subscription): Promise<boolean> {
  const { rowCount } = await db.query(
    `SELECT 1 FROM outbox.events e, outbox.subscriptions s
     WHERE EXISTS (SELECT FROM outbox.audit_log WHERE action = 'erase') AND s.id = CAST($1 AS integer)
       AND e.headers -> '${ERASED_HEADER}' IS NOT NULL
       AND outbox.matches(s.aggregate_types, s.event_types, e.aggregate_type, e.event_type) LIMIT 1`,
    [id],
  );
  return rowCount > 0;
}

/** Records a rebuild, which pins the history that it needs. */
export function startRebuild(link: Link, wanted: Source, operator: string): Promise<void> {
  const { id, name } = link.subscription;
  // Not a counter: a restored database would count again into a space that an inbox elsewhere already has.
  const space = `${name}/${randomBytes(4).toString('hex')}`;
  return inReadCommitted(link.db, async (tx) => {
    await holdRetention(tx);
    const source = await chooseSource(tx, link, wanted);
    const { rowCount } = await tx.query(
      `INSERT INTO outbox.rebuilds (subscription_id, space, source, state, done_through)
       VALUES (CAST($1 AS integer), CAST($2 AS text), CAST($3 AS text),
         ${source === 'history' ? `'filling', 0` : `'seeding', outbox.last_position()`})
       ON CONFLICT DO NOTHING`,
      [id, space, source],
    );
    if (rowCount > 0)
      await recordActs(tx, { operator, action: 'rebuild', subscription: name, detail: `${space} from ${source}` });
  });
}
