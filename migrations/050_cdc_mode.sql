-- Switching between polling and change data capture (CDC).
--
--   off --start_streaming--> streaming --stop_streaming--> stopping --follow_cdc_state--> off
--
-- Producers go by the sequence outbox.streamed_after, which no rollback restores. So a state is committed first, and
-- the sequence follows it in a later transaction.

-- Slots are named across the cluster. A database that is restored beside its original gets a name of its own.
CREATE FUNCTION outbox.slot_name() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT 'outbox_' || oid FROM pg_database WHERE datname = current_database());

-- Aurora refuses pg_current_wal_lsn() unless logical replication is on, so it is called only for a slot that exists.
CREATE VIEW outbox.slot AS
SELECT active_pid, wal_status, confirmed_flush_lsn,
  greatest(pg_current_wal_lsn() - confirmed_flush_lsn, 0) AS lag_bytes,
  greatest(pg_current_wal_lsn() - restart_lsn, 0) AS retained_bytes
FROM pg_replication_slots WHERE slot_name = outbox.slot_name();

-- Changes with any change to the publication, even one that is undone: events written meanwhile never reach the slot.
-- The table is found by name within one snapshot, since sealing a partition replaces it.
CREATE VIEW outbox.publication AS
SELECT obj_description(p.oid, 'pg_publication') AS trusted_version, concat_ws(' ', p.oid, p.xmin,
  ARRAY(SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1),
  ARRAY(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid ORDER BY 1)) AS version
FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid
WHERE p.pubname = 'outbox_events' AND c.relname = 'events' AND c.relnamespace = to_regnamespace('outbox');

CREATE FUNCTION outbox.events_are_published() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM outbox.publication WHERE version = trusted_version);

-- A comment, because sealing calls this while it locks outbox.events, and must not then wait for the row in outbox.cdc.
CREATE FUNCTION outbox.trust_publication() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('COMMENT ON PUBLICATION outbox_events IS %L', (SELECT version FROM outbox.publication));
END $$;

CREATE FUNCTION outbox.publish_events() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM FROM outbox.cdc WHERE wanted AND state = 'off' FOR UPDATE;
  IF NOT FOUND OR outbox.events_are_published() THEN RETURN; END IF;
  DROP PUBLICATION IF EXISTS outbox_events;
  CREATE PUBLICATION outbox_events FOR TABLE ONLY outbox.events WITH (publish = 'insert', publish_via_partition_root = true);
  PERFORM outbox.trust_publication();
END $$;

-- Why the slot can no longer be relied on for every event, or NULL.
CREATE FUNCTION outbox.slot_problem() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  earlier outbox.cdc;
  slot outbox.slot;
  later outbox.cdc;
BEGIN
  -- A slot is outside every snapshot, so it is judged against the rows from before and after it is read.
  SELECT * INTO earlier FROM outbox.cdc WHERE state = 'streaming';
  IF NOT FOUND THEN RETURN NULL; END IF;
  SELECT * INTO slot FROM outbox.slot;
  SELECT * INTO later FROM outbox.cdc;
  RETURN CASE
    WHEN later.token <> earlier.token THEN NULL
    WHEN slot.wal_status = 'lost' THEN 'The replication slot was invalidated.'
    WHEN slot.wal_status IS NULL THEN 'The replication slot is gone.'
    WHEN slot.confirmed_flush_lsn > later.confirmed_lsn THEN 'The replication slot was moved on, or made anew, by something else.'
    WHEN slot.retained_bytes > later.wal_cap_bytes THEN 'The replication slot kept more WAL than its cap.'
    WHEN NOT outbox.events_are_published() THEN 'The publication outbox_events was changed or dropped.'
  END;
END $$;

-- Ends whichever connection has the slot. Returns false if that is another role's, or takes too long.
CREATE FUNCTION outbox.free_slot() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_terminate_backend(active_pid) FROM outbox.slot WHERE active_pid IS NOT NULL;
  -- That function's own wait looks only every 100 ms, which each hand-over would pay.
  FOR attempt IN 1..1000 LOOP
    IF NOT EXISTS (SELECT FROM outbox.slot WHERE active_pid IS NOT NULL) THEN RETURN true; END IF;
    PERFORM pg_sleep(0.002);
  END LOOP;
  RETURN false;
EXCEPTION WHEN insufficient_privilege THEN
  RETURN false;
END $$;

-- For a slot that the schema's owner made, and that a relay's role may not even drop.
CREATE FUNCTION outbox.drop_slot_as_owner() RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_drop_replication_slot(outbox.slot_name()) FROM outbox.cdc WHERE state = 'off'
$$;

-- Drops the slot unless events are streamed through it. Returns whether there is none now. The lock lasts until the
-- transaction ends, and is advisory because one that has locked a row may not create a slot.
CREATE FUNCTION outbox.drop_unused_slot() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF NOT pg_try_advisory_xact_lock(x'6f7574626f7850'::bigint) THEN RETURN false; END IF;
  IF (SELECT state FROM outbox.cdc) <> 'off' OR NOT outbox.free_slot() THEN RETURN false; END IF;
  BEGIN
    PERFORM pg_drop_replication_slot(outbox.slot_name()) FROM outbox.slot;
  EXCEPTION WHEN insufficient_privilege THEN
    PERFORM outbox.drop_slot_as_owner();
  END;
  RETURN true;
END $$;

-- Makes a new slot and commits to streaming through it. PostgreSQL first waits for every open transaction in the
-- cluster that has written anything; after `patience_ms` for one of them, this returns false.
CREATE FUNCTION outbox.start_streaming(patience_ms integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  starts_at pg_lsn;
BEGIN
  IF NOT outbox.drop_unused_slot() OR NOT (SELECT wanted FROM outbox.cdc) THEN RETURN false; END IF;
  PERFORM set_config('lock_timeout', patience_ms::text, true);
  SELECT lsn INTO starts_at FROM pg_create_logical_replication_slot(outbox.slot_name(), 'pgoutput');
  PERFORM outbox.commit_durably(), pg_advisory_xact_lock_shared(outbox.retention_lock());
  UPDATE outbox.cdc SET
    state = 'streaming', confirmed_lsn = starts_at, through_position = outbox.last_position(),
    marked_position = outbox.last_position(), marked_snapshot = pg_current_snapshot()
  WHERE wanted;
  IF FOUND THEN RETURN true; END IF;
  PERFORM outbox.drop_unused_slot();
  RETURN false;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;

-- Gives the slot up; `cause` is NULL when an operator asked for that. From its commit no lane is read, because a later
-- event's delivery row could pass an earlier event that is only in the slot.
CREATE FUNCTION outbox.stop_streaming(cause text) RETURNS void LANGUAGE sql AS $$
  SELECT outbox.commit_durably();
  UPDATE outbox.cdc SET
    state = 'stopping', owner = NULL, token = token + 1,
    problem = coalesce(cause, problem), fell_back_at = CASE WHEN cause IS NULL THEN fell_back_at ELSE clock_timestamp() END
  WHERE state = 'streaming';
$$;

-- Points producers the way that the committed state says. On a stop, each subscription then catches up as a new one
-- does: it waits for the transactions that may still commit a streamed event, and copies those from outbox.events.
CREATE FUNCTION outbox.follow_cdc_state() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  cdc outbox.cdc;
  backfill outbox.backfills;
BEGIN
  SELECT * INTO cdc FROM outbox.cdc FOR NO KEY UPDATE;
  IF cdc.state = 'streaming' AND cdc.last_polled_position IS NULL THEN
    PERFORM setval('outbox.streamed_after', cdc.through_position);
    UPDATE outbox.cdc SET last_polled_position = outbox.last_position();
  ELSIF cdc.state = 'stopping' THEN
    PERFORM setval('outbox.streamed_after', 1, false);
    PERFORM FROM outbox.subscriptions ORDER BY id FOR NO KEY UPDATE;
    UPDATE outbox.backfills SET subscribed_in = subscribed_in, awaited = NULL, last_position = NULL;
    backfill := outbox.backfill_from_now();
    backfill.awaited := ARRAY(SELECT holder FROM outbox.position_holders);
    WITH restarted AS (UPDATE outbox.subscriptions SET state = 'starting' WHERE state = 'active' RETURNING id)
    INSERT INTO outbox.backfills (subscription_id, after_position, snapshot, subscribed_in, awaited, done_through)
    SELECT id, backfill.after_position, backfill.snapshot, backfill.subscribed_in, backfill.awaited, cdc.through_position
    FROM restarted;
    UPDATE outbox.cdc SET
      state = 'off', through_position = NULL, confirmed_lsn = NULL, marked_snapshot = NULL, marked_position = NULL,
      last_polled_position = NULL;
  END IF;
END $$;

-- A backfill copies an aggregate's later events, so it must also copy the earlier ones that are only in the slot.
CREATE FUNCTION outbox.cover_streamed_events() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  NEW.streamed_after := least(NEW.streamed_after, (SELECT through_position FROM outbox.cdc));
  NEW.done_through := least(NEW.done_through, (SELECT through_position FROM outbox.cdc));
  RETURN NEW;
END $$;

CREATE TRIGGER cover_streamed_events BEFORE INSERT OR UPDATE OF subscribed_in ON outbox.backfills
FOR EACH ROW EXECUTE FUNCTION outbox.cover_streamed_events();

INSERT INTO outbox.privileges VALUES
  ('relay', 'SELECT ON outbox.slot, outbox.publication'),
  ('relay', 'EXECUTE ON FUNCTION outbox.slot_name, outbox.events_are_published, outbox.publish_events, outbox.slot_problem, outbox.free_slot, outbox.drop_slot_as_owner, outbox.any_still_open'),
  ('relay', 'EXECUTE ON FUNCTION outbox.drop_unused_slot, outbox.start_streaming, outbox.stop_streaming, outbox.follow_cdc_state, outbox.retention_lock');
