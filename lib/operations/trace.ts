import type { Database } from '../database/database.js';
import type { EventSummary } from './events.js';
import { jsonRows } from './json-rows.js';
import { deadLetterDepth } from './queues.js';
import { listSubscriptions } from './subscriptions.js';

export interface Standing {
  readonly subscription: string;
  readonly state:
    | 'parked'
    | 'behind parked'
    | 'pending'
    | 'discarded'
    | 'filtered out'
    | 'awaiting backfill'
    | 'before its start'
    | 'sent';
  /** The error, or the operator's reason. */
  readonly detail: string | null;
  /** What the inbox in this database knows of the event. */
  readonly inbox: 'applied' | 'held' | null;
}

// A sent delivery leaves no row, so "sent" is what remains when nothing else explains its absence.
const STANDINGS = `
  SELECT s.name AS subscription,
    CASE
      WHEN d.tombstone THEN 'discarded'
      WHEN p.turn = d.turn THEN 'parked'
      WHEN p.turn < d.turn THEN 'behind parked'
      WHEN d.turn IS NOT NULL THEN 'pending'
      WHEN dropped.reason IS NOT NULL THEN 'discarded'
      WHEN s.id = ANY (e.streamed_to) AND EXISTS (SELECT FROM outbox.streamed_events() w WHERE w.position = e.position) THEN 'pending'
      WHEN NOT outbox.matches(s.aggregate_types, s.event_types, e.aggregate_type, e.event_type) THEN 'filtered out'
      WHEN e.position > (SELECT greatest(after_position, done_through) FROM outbox.backfills WHERE subscription_id = s.id)
        THEN 'awaiting backfill'
      WHEN e.position <= (SELECT min(position) FROM outbox.starts WHERE subscription_id = s.id) AND NOT EXISTS (
        SELECT FROM outbox.first_deliveries f
        WHERE (f.subscription_id, f.aggregate_key) = (s.id, e.aggregate_key) AND f.position <= e.position) THEN 'before its start'
      ELSE 'sent'
    END AS state,
    CASE
      WHEN d.turn IS NULL OR d.tombstone THEN dropped.reason
      WHEN p.turn < d.turn THEN 'waits for ' || p.event_id
      WHEN p.turn = d.turn THEN p.last_error
      WHEN s.state <> 'active' THEN 'the subscription is ' || s.state
      WHEN s.paused THEN 'the subscription is paused'
      ELSE coalesce(
        (SELECT last_error FROM outbox.set_aside WHERE (subscription_id, aggregate_key) = (s.id, e.aggregate_key)),
        (SELECT last_error FROM outbox.leases WHERE (subscription_id, lane) = (s.id, e.lane) AND last_error_at > d.queued_at))
    END AS detail,
    CASE
      WHEN EXISTS (SELECT FROM outbox.inbox_markers WHERE (space, event_id) = (outbox.inbox_space(s), e.event_id)) THEN 'applied'
      WHEN EXISTS (
        SELECT FROM outbox.inbox_held
        WHERE (space, aggregate_type, aggregate_id, version) = (outbox.inbox_space(s), e.aggregate_type, e.aggregate_id, e.aggregate_version)) THEN 'held'
    END AS inbox
  FROM outbox.events e CROSS JOIN outbox.subscriptions s
  LEFT JOIN LATERAL (
    SELECT * FROM outbox.deliveries_of(e.position, e.lane, e.aggregate_key) WHERE subscription_id = s.id ORDER BY turn LIMIT 1) d ON true
  LEFT JOIN LATERAL (SELECT * FROM outbox.parked WHERE (subscription_id, aggregate_key) = (s.id, e.aggregate_key) LIMIT 1) p ON true
  LEFT JOIN LATERAL (
    SELECT reason FROM outbox.discards WHERE (subscription_id, event_id) = (s.id, e.event_id) ORDER BY act DESC LIMIT 1) dropped ON true
  WHERE e.position = CAST($1 AS bigint) ORDER BY s.name`;

/** Where an event stands for each subscription, judged by the filters that they have now. */
export const traceEvent = (db: Database, { position }: EventSummary): Promise<Standing[]> =>
  db.transaction(async (tx) => {
    // The planner overrates this statement, and would spend a second compiling it.
    await tx.query('SET LOCAL jit = off');
    return jsonRows(tx, STANDINGS, [position]);
  });

/** The subscriptions that have dead letters, and were sent the event without a sign that it arrived. SQS cannot be searched. */
export async function withDeadLetters(db: Database, standings: readonly Standing[]): Promise<string[]> {
  const unseen = standings.filter(({ state, inbox }) => state === 'sent' && !inbox).map((each) => each.subscription);
  const suspects = (await listSubscriptions(db)).filter(({ name }) => unseen.includes(name));
  // The rest of the answer needs no AWS credentials.
  const depths = await Promise.all(suspects.map(({ destination }) => deadLetterDepth(destination).catch(() => null)));
  return suspects.filter((_, at) => depths[at]).map(({ name }) => name);
}
