-- Partitions by table inheritance. outbox.events is always the open partition: an ordinary table with its unique indexes,
-- so ON CONFLICT (event_id) keeps working, which no declaratively partitioned table allows. Sealed partitions inherit
-- from it, so a query of outbox.events reads them too.
--
--   open --seal_partition--> sealed --retire_partition--> retired --clear_retired_partition--> dropped

CREATE TABLE outbox.partitions (
  name text PRIMARY KEY,
  after_position bigint NOT NULL,
  through_position bigint NOT NULL UNIQUE,
  -- None of its events is younger.
  sealed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  -- NULL until it is retired. Then the position up to which its event ids have been released.
  released_through bigint
) WITH (fillfactor = 20);

-- A unique index covers one partition. So for the length of a statement that repeats a sealed event, the open partition
-- holds a row with that event's keys, and PostgreSQL raises its usual error or lets ON CONFLICT skip the repeat.
CREATE FUNCTION outbox.place_stand_in(sealed outbox.events) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  unstored integer := outbox.count_unstored(0);
BEGIN
  -- The INSERT below fires the statement triggers, which must not take it for the producer's own.
  PERFORM outbox.count_unstored(-unstored), set_config('outbox.stand_ins', '', true);
  -- The content is copied too, so that it passes whatever checks a user has added.
  INSERT INTO outbox.events (
    event_id, aggregate_type, aggregate_id, aggregate_version, event_type, schema_version, payload, headers,
    position, aggregate_key, transaction_id, payload_bytes, lane)
  VALUES (
    sealed.event_id, sealed.aggregate_type, sealed.aggregate_id, sealed.aggregate_version, sealed.event_type,
    sealed.schema_version, sealed.payload, sealed.headers, -sealed.position, 0, pg_current_xact_id(), 0, 0)
  ON CONFLICT DO NOTHING;
  PERFORM set_config('outbox.unstored', unstored::text, true), set_config('outbox.stand_ins', 'placed', true);
END $$;

CREATE FUNCTION outbox.remove_stand_ins() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
  DELETE FROM ONLY outbox.events WHERE position < 0;
  PERFORM set_config('outbox.stand_ins', '', true);
  RETURN NULL;
END $$;

-- Locks a table and its partitions, or raises lock_not_available. Whoever comes later queues behind a request for this
-- lock, so it is made only once those who hold the table now have let go, and is soon given up.
CREATE FUNCTION outbox.lock_briefly(wanted regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  holders text[];
  waited_ms integer := 0;
BEGIN
  -- This mode holds up no reader or writer, and after a second it makes autovacuum give way.
  PERFORM set_config('lock_timeout', '2s', true);
  EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', wanted);
  FOR attempt IN 1..50 LOOP
    holders := ARRAY(
      SELECT virtualtransaction FROM pg_locks
      WHERE relation = wanted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND granted AND pid IS DISTINCT FROM pg_backend_pid() AND (holders IS NULL OR virtualtransaction = ANY (holders)));
    EXIT WHEN holders = '{}';
    PERFORM pg_sleep(0.01);
    waited_ms := waited_ms + 10;
  END LOOP;
  IF holders <> '{}' THEN RAISE lock_not_available; END IF;
  -- Those who hold it now will take about as long again. Giving up sooner would hold producers up for nothing.
  PERFORM set_config('lock_timeout', (200 + waited_ms * 3 / 2)::text, true);
  EXECUTE format('LOCK %s IN ACCESS EXCLUSIVE MODE', wanted);
END $$;

INSERT INTO outbox.privileges VALUES ('relay', 'SELECT ON outbox.partitions');
