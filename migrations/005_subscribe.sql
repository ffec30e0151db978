-- The point from which a starting or removed subscription must be caught up. A transaction, or just a snapshot, that is
-- older than a subscription writes no delivery for it. So the subscription waits for those to end, then backfills.
CREATE TABLE outbox.backfills (
  subscription_id integer PRIMARY KEY REFERENCES outbox.subscriptions ON DELETE CASCADE,
  -- Wanted: every event after this position, and earlier ones that had not committed in this snapshot.
  after_position bigint NOT NULL,
  snapshot pg_snapshot NOT NULL,
  -- The transaction that made or revived the subscription.
  subscribed_in xid8 NOT NULL,
  -- NULL until the first step, which runs after that transaction has committed.
  awaited text[],
  done_through bigint NOT NULL,
  -- NULL until the transactions that were awaited first have ended.
  last_position bigint,
  -- With CDC, its events after this position may be in the slot alone.
  streamed_after bigint
);

-- Each point from which a subscription is sent every version of an aggregate type: when it was made, when it turned
-- strict, and when it gained aggregate types.
CREATE TABLE outbox.starts (
  subscription_id integer NOT NULL REFERENCES outbox.subscriptions ON DELETE CASCADE,
  position bigint NOT NULL,
  -- The types that had started earlier.
  except_types text[] NOT NULL DEFAULT '{}'
);
CREATE INDEX starts_by_subscription ON outbox.starts (subscription_id, position);

-- Per aggregate, the first event from before a start that the subscription is sent all the same.
CREATE TABLE outbox.first_deliveries (
  subscription_id integer NOT NULL REFERENCES outbox.subscriptions ON DELETE CASCADE,
  aggregate_key bigint NOT NULL,
  start_position bigint NOT NULL,
  position bigint NOT NULL,
  PRIMARY KEY (subscription_id, aggregate_key, start_position)
);

-- Whether an event has a predecessor that the subscription never gets, so that its consumer must not wait for it.
CREATE FUNCTION outbox.starts_here(
  subscription integer, of_type text, aggregate bigint, event_position bigint, previous_position bigint)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN coalesce((
    SELECT previous_position <= s.position AND event_position <= coalesce((
      SELECT f.position FROM outbox.first_deliveries f
      WHERE (f.subscription_id, f.aggregate_key, f.start_position) = (subscription, aggregate, s.position)), event_position)
    FROM outbox.starts s WHERE s.subscription_id = subscription AND of_type <> ALL (s.except_types)
    ORDER BY s.position DESC LIMIT 1), false);
END $$;

-- Must run before the calling transaction writes anything: every writer of a position up to `after_position` then
-- has a lower transaction id than the caller, which tells them from rows restored out of another cluster.
CREATE FUNCTION outbox.backfill_from_now() RETURNS outbox.backfills LANGUAGE plpgsql AS $$
DECLARE
  backfill outbox.backfills;
BEGIN
  backfill.after_position := outbox.last_position();
  SELECT pg_current_snapshot() INTO backfill.snapshot;
  backfill.done_through := CASE
    WHEN EXISTS (SELECT FROM outbox.position_holders)
    THEN least(backfill.after_position, (SELECT coalesce(max(settled_position), 0) FROM outbox.relays))
    ELSE backfill.after_position END;
  backfill.subscribed_in := pg_current_xact_id();
  RETURN backfill;
END $$;

-- Creates, changes or revives a subscription. Returns 'created', 'updated' or 'unchanged'.
CREATE FUNCTION outbox.subscribe(settings jsonb, from_beginning boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  wanted outbox.subscriptions := jsonb_populate_record(NULL::outbox.subscriptions, settings);
  backfill outbox.backfills := outbox.backfill_from_now();
  existing outbox.subscriptions;
  restarts boolean;
BEGIN
  INSERT INTO outbox.subscriptions (name, destination, aggregate_types, event_types, strict_order, inbox, start_position)
  VALUES (wanted.name, wanted.destination, wanted.aggregate_types, wanted.event_types, wanted.strict_order,
    wanted.inbox, backfill.after_position)
  ON CONFLICT (name) DO NOTHING
  RETURNING id INTO backfill.subscription_id;

  IF FOUND THEN
    INSERT INTO outbox.starts VALUES (backfill.subscription_id, backfill.after_position);
    IF from_beginning THEN
      backfill.after_position := 0;
      backfill.done_through := 0;
    END IF;
    INSERT INTO outbox.backfills SELECT backfill.*;
    INSERT INTO outbox.leases (subscription_id, lane)
    SELECT backfill.subscription_id, generate_series(0, outbox.lane_count() - 1);
    RETURN 'created';
  END IF;

  SELECT * INTO existing FROM outbox.subscriptions WHERE name = wanted.name FOR NO KEY UPDATE;
  IF existing.state <> 'removed'
    AND (existing.destination, existing.aggregate_types, existing.event_types, existing.strict_order, existing.inbox)
      IS NOT DISTINCT FROM (wanted.destination, wanted.aggregate_types, wanted.event_types, wanted.strict_order, wanted.inbox)
  THEN
    RETURN 'unchanged';
  END IF;

  restarts := wanted.strict_order AND (NOT existing.strict_order
    OR existing.aggregate_types IS NOT NULL AND (wanted.aggregate_types <@ existing.aggregate_types) IS NOT TRUE);
  IF restarts THEN
    INSERT INTO outbox.starts
    VALUES (existing.id, backfill.after_position, CASE WHEN existing.strict_order THEN existing.aggregate_types ELSE '{}' END);
  END IF;
  UPDATE outbox.subscriptions SET
    destination = wanted.destination, aggregate_types = wanted.aggregate_types, event_types = wanted.event_types,
    strict_order = wanted.strict_order, inbox = wanted.inbox,
    state = CASE WHEN restarts OR state = 'removed' THEN 'starting' ELSE state END,
    start_position = CASE WHEN restarts THEN backfill.after_position ELSE start_position END
  WHERE id = existing.id;
  IF restarts OR existing.state = 'removed' THEN
    backfill.subscription_id := existing.id;
    INSERT INTO outbox.backfills SELECT backfill.*
    ON CONFLICT (subscription_id) DO UPDATE SET subscribed_in = excluded.subscribed_in, awaited = NULL, last_position = NULL;
  END IF;
  RETURN 'updated';
END $$;

-- Stops new deliveries and keeps the undelivered ones. Subscribing again catches up from here.
CREATE FUNCTION outbox.unsubscribe(subscription_name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  backfill outbox.backfills := outbox.backfill_from_now();
BEGIN
  UPDATE outbox.subscriptions SET state = 'removed' WHERE name = subscription_name
  RETURNING id INTO backfill.subscription_id;
  IF NOT FOUND THEN RETURN false; END IF;
  INSERT INTO outbox.backfills SELECT backfill.* ON CONFLICT DO NOTHING;
  RETURN true;
END $$;

-- The open transactions that may act without seeing what transaction `committed` did: those with an older snapshot,
-- and those that have already written an event. Background workers have no user and write no events.
CREATE FUNCTION outbox.transactions_unaware_of(committed xid8) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  old_snapshots integer[] := ARRAY(
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
      AND age(backend_xmin) >= age(committed::xid));
BEGIN
  RETURN ARRAY(
    SELECT virtualxid FROM pg_locks WHERE locktype = 'virtualxid' AND granted AND pid = ANY (old_snapshots)
    UNION SELECT holder FROM outbox.position_holders);
END $$;

CREATE FUNCTION outbox.any_still_open(transactions text[]) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM pg_locks WHERE locktype = 'virtualxid' AND granted AND virtualxid = ANY (transactions))
  -- One that was prepared meanwhile has lost its name.
  OR cardinality(transactions) > 0 AND EXISTS (SELECT FROM outbox.position_holders WHERE holder = 'prepared');

-- Takes one bounded step towards 'active'. Returns 'active', 'backfilling' or 'waiting'.
CREATE FUNCTION outbox.advance_subscription(subscription_name text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
  subscription outbox.subscriptions;
  backfill outbox.backfills;
  step_end bigint;
BEGIN
  SELECT * INTO subscription FROM outbox.subscriptions WHERE name = subscription_name AND state = 'starting'
  FOR NO KEY UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN coalesce((SELECT state FROM outbox.subscriptions WHERE name = subscription_name AND state = 'active'), 'waiting');
  END IF;
  SELECT * INTO backfill FROM outbox.backfills WHERE subscription_id = subscription.id;

  IF backfill.awaited IS NULL THEN
    UPDATE outbox.backfills SET awaited = outbox.transactions_unaware_of(subscribed_in)
    WHERE subscription_id = subscription.id RETURNING * INTO backfill;
  END IF;
  IF outbox.any_still_open(backfill.awaited) THEN RETURN 'waiting'; END IF;
  IF backfill.last_position IS NULL OR backfill.awaited <> '{}' THEN
    backfill.awaited := '{}';
    IF backfill.last_position IS NULL THEN
      backfill.last_position := outbox.last_position();
      -- With CDC, a transaction that committed between two steps would get rows for its later events alone.
      IF pg_sequence_last_value('outbox.streamed_after') IS NOT NULL THEN
        backfill.awaited := ARRAY(SELECT holder FROM outbox.position_holders);
      END IF;
    END IF;
    UPDATE outbox.backfills SET last_position = backfill.last_position, awaited = backfill.awaited
    WHERE subscription_id = subscription.id;
    -- Copying waits for the next step: above READ COMMITTED, this one does not see what they have just committed.
    RETURN 'backfilling';
  END IF;

  step_end := least(
    backfill.last_position, (SELECT min(position) + 20000 FROM outbox.events WHERE position > backfill.done_through));
  WITH wanted AS (
    SELECT e.lane, e.position, e.aggregate_key FROM outbox.events e
    WHERE e.position > backfill.done_through AND e.position <= step_end
      AND outbox.matches(subscription.aggregate_types, subscription.event_types, e.aggregate_type, e.event_type)
      AND (e.position > backfill.after_position
        OR e.transaction_id < backfill.subscribed_in AND NOT pg_visible_in_snapshot(e.transaction_id, backfill.snapshot))
  ), firsts AS (
    INSERT INTO outbox.first_deliveries
    SELECT subscription.id, aggregate_key, subscription.start_position, min(position) FROM wanted
    WHERE position <= subscription.start_position GROUP BY aggregate_key
    ON CONFLICT DO NOTHING
  )
  INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key)
  SELECT subscription.id, lane, position, position, aggregate_key FROM (
    SELECT * FROM wanted
    -- With CDC, also what may be in the slot alone, or was when the slot was given up.
    UNION ALL
    SELECT lane, position, aggregate_key FROM outbox.events
    WHERE position > backfill.done_through AND position <= step_end
      AND position > backfill.streamed_after AND subscription.id = ANY (streamed_to)) e
  WHERE NOT EXISTS (
    SELECT FROM outbox.deliveries
    WHERE (subscription_id, lane, aside, turn) = (subscription.id, e.lane, e.aggregate_key, e.position) OFFSET 0)
  ON CONFLICT DO NOTHING;

  IF step_end < backfill.last_position THEN
    UPDATE outbox.backfills SET done_through = step_end WHERE subscription_id = subscription.id;
    RETURN 'backfilling';
  END IF;
  DELETE FROM outbox.backfills WHERE subscription_id = subscription.id;
  UPDATE outbox.subscriptions SET state = 'active' WHERE id = subscription.id;
  -- A relay's place in a lane is from before these rows, so none may keep its lease.
  -- They are locked in the order in which relays lock them.
  UPDATE outbox.leases SET owner = NULL, token = token + 1 WHERE (subscription_id, lane) IN (
    SELECT subscription_id, lane FROM outbox.leases WHERE subscription_id = subscription.id ORDER BY lane FOR NO KEY UPDATE);
  RETURN 'active';
END $$;

INSERT INTO outbox.privileges VALUES
  ('relay', 'SELECT ON outbox.starts, outbox.first_deliveries, outbox.backfills'),
  ('relay', 'EXECUTE ON FUNCTION outbox.advance_subscription, outbox.starts_here');
