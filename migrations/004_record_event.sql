-- A row that breaks a unique index where it repeats `stored`, and no other constraint.
CREATE FUNCTION outbox.as_repeat(event outbox.events, stored outbox.events) RETURNS outbox.events LANGUAGE plpgsql AS $$
BEGIN
  IF stored.position BETWEEN 1 AND outbox.sealed_through() THEN PERFORM outbox.place_stand_in(stored); END IF;
  event.event_id := coalesce(event.event_id, stored.event_id);
  event.aggregate_version := coalesce(event.aggregate_version, stored.aggregate_version);
  event.position := 0;
  event.aggregate_key := 0;
  event.lane := 0;
  RETURN event;
END $$;

-- Under SERIALIZABLE the trigger may not look whether a position is taken. So it counts the events that it has
-- numbered, each is taken off the count when it is stored, and none may be left at the end of the statement.
CREATE FUNCTION outbox.count_unstored(change integer) RETURNS integer LANGUAGE sql
RETURN set_config(
  'outbox.unstored',
  (coalesce(nullif(current_setting('outbox.unstored', true), ''), '0')::integer + change)::text,
  true)::integer;

CREATE FUNCTION outbox.check_stored() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF TG_LEVEL = 'ROW' THEN
    PERFORM outbox.count_unstored(-1);
  ELSIF outbox.count_unstored(0) > 0 THEN
    PERFORM outbox.refuse_lagging_positions();
  END IF;
  RETURN NULL;
END $$;

-- Plain SQL, so that the trigger's plans inline it.
CREATE FUNCTION outbox.recipients(aggregate_type text, event_type text) RETURNS SETOF outbox.subscriptions LANGUAGE sql STABLE AS $$
  SELECT * FROM outbox.subscriptions s
  WHERE s.id > 0 AND s.state <> 'removed' AND outbox.matches(s.aggregate_types, s.event_types, $1, $2)
$$;

-- Numbers an event and puts it on each matching subscription's to-do list.
--
-- A repeat is returned with nothing else touched. The table's unique indexes then raise their usual error, or let
-- ON CONFLICT skip it. The usual path reads no table that producers write, since under SERIALIZABLE that would fail
-- unrelated transactions. Sequential scans are off because a plan made for a small table outlives its growth.
CREATE FUNCTION outbox.record_event() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  version bigint;
  queued integer;
  stored outbox.events;
BEGIN
  NEW.schema_version := coalesce(NEW.schema_version, 1);
  NEW.headers := nullif(nullif(NEW.headers, 'null'), '{}');
  NEW.payload_bytes := octet_length(NEW.payload::text);
  IF outbox.event_problem(NEW) IS NOT NULL THEN PERFORM outbox.check_event(NEW); END IF;
  NEW.transaction_id := pg_current_xact_id();

  IF NEW.event_id IS NOT NULL THEN
    -- WHERE false locks a taken id without writing it, so that retention cannot remove its event meanwhile.
    INSERT INTO outbox.event_ids VALUES (NEW.event_id)
    ON CONFLICT (event_id) DO UPDATE SET event_id = excluded.event_id WHERE false;
    IF NOT FOUND THEN
      SELECT * INTO stored FROM outbox.events WHERE event_id = NEW.event_id;
      IF FOUND THEN RETURN outbox.as_repeat(NEW, stored); END IF;
      UPDATE outbox.event_ids SET claimed_after = DEFAULT WHERE event_id = NEW.event_id;
    END IF;
  END IF;

  -- The update draws its position after it has the row's lock, so an aggregate's positions follow commit order.
  INSERT INTO outbox.aggregates AS a (aggregate_type, aggregate_id, aggregate_key, last_version, last_position, lane)
  VALUES (
    NEW.aggregate_type, NEW.aggregate_id, nextval('outbox.positions'),
    coalesce(NEW.aggregate_version, outbox.first_version()), currval('outbox.positions'),
    (hashtext(NEW.aggregate_type || NEW.aggregate_id) & 65535) % outbox.lane_count())
  ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE SET
    previous_version = a.last_version,
    last_version = coalesce(NEW.aggregate_version, greatest(a.last_version + 1, outbox.first_version())),
    previous_position = a.last_position, last_position = nextval('outbox.positions')
  WHERE NEW.aggregate_version IS NULL OR NEW.aggregate_version > a.last_version
  RETURNING last_version, last_position, previous_version, previous_position, aggregate_key, lane
  INTO version, NEW.position, NEW.previous_version, NEW.previous_position, NEW.aggregate_key, NEW.lane;

  IF NOT FOUND THEN
    SELECT * INTO stored FROM outbox.events e
    WHERE (e.aggregate_type, e.aggregate_id, e.aggregate_version)
      = (NEW.aggregate_type, NEW.aggregate_id, NEW.aggregate_version)
    FOR KEY SHARE;
    IF FOUND THEN
      DELETE FROM outbox.event_ids WHERE event_id = NEW.event_id;
      RETURN outbox.as_repeat(NEW, stored);
    END IF;
    PERFORM outbox.refuse(
      'aggregate_version must rise: %s %s is at version %s, and this event has %s',
      to_json(a.aggregate_type)::text, to_json(a.aggregate_id)::text, a.last_version::text, NEW.aggregate_version::text)
    FROM outbox.aggregates a WHERE (a.aggregate_type, a.aggregate_id) = (NEW.aggregate_type, NEW.aggregate_id);
  END IF;

  -- A position used twice would let ON CONFLICT DO NOTHING drop the event.
  IF NEW.position <= greatest(NEW.previous_position, outbox.sealed_through()) THEN
    PERFORM outbox.refuse_lagging_positions();
  ELSIF current_setting('transaction_isolation') = 'serializable' THEN
    PERFORM outbox.count_unstored(+1);
  ELSE
    PERFORM FROM ONLY outbox.events WHERE position = NEW.position;
    IF FOUND THEN PERFORM outbox.refuse_lagging_positions(); END IF;
  END IF;

  NEW.aggregate_version := version;
  IF NEW.event_id IS NULL THEN
    NEW.event_id := outbox.derived_event_id(NEW.aggregate_type, NEW.aggregate_id, NEW.aggregate_version);
    LOOP
      INSERT INTO outbox.event_ids VALUES (NEW.event_id) ON CONFLICT DO NOTHING;
      EXIT WHEN FOUND;
      -- A producer chose this id for another event. Failing would block the aggregate for good.
      NEW.event_id := NEW.event_id || '+';
    END LOOP;
  END IF;

  -- With CDC the event names its subscriptions, and the relay finds it in the WAL. It is not sent straight from there to
  -- one that the relay may not yet know to have stopped, or that may have to be told that it starts with this event.
  IF NEW.position > pg_sequence_last_value('outbox.streamed_after') THEN
    SELECT array_agg(s.id),
      array_agg(s.id) FILTER (WHERE s.paused OR s.state = 'starting' OR NEW.previous_position <= s.start_position)
    INTO NEW.streamed_to, NEW.queue_for
    FROM outbox.recipients(NEW.aggregate_type, NEW.event_type) s;
    RETURN NEW;
  END IF;
  NEW.streamed_to := NULL;
  NEW.queue_for := NULL;

  IF current_setting('transaction_isolation') = 'serializable' THEN
    -- The position may be taken, and the error should name the cause. Elsewhere this would only slow the insert.
    INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key)
    SELECT id, NEW.lane, NEW.position, NEW.position, NEW.aggregate_key
    FROM outbox.recipients(NEW.aggregate_type, NEW.event_type) ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS queued = ROW_COUNT;
    IF queued < (SELECT count(*) FROM outbox.recipients(NEW.aggregate_type, NEW.event_type)) THEN
      PERFORM outbox.refuse_lagging_positions();
    END IF;
  ELSE
    INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key)
    SELECT id, NEW.lane, NEW.position, NEW.position, NEW.aggregate_key
    FROM outbox.recipients(NEW.aggregate_type, NEW.event_type);
  END IF;

  -- A transaction that has notified cannot be prepared. Where that is allowed, relays make do with polling.
  IF to_timestamp(pg_sequence_last_value('outbox.notify_until')) > clock_timestamp()
    AND current_setting('max_prepared_transactions') = '0'
  THEN
    PERFORM pg_notify('outbox', '');
  END IF;
  RETURN NEW;
END $$;

CREATE TRIGGER record_event BEFORE INSERT ON outbox.events FOR EACH ROW EXECUTE FUNCTION outbox.record_event();
CREATE TRIGGER check_row_stored AFTER INSERT ON outbox.events FOR EACH ROW
  WHEN (current_setting('transaction_isolation') = 'serializable') EXECUTE FUNCTION outbox.check_stored();
CREATE TRIGGER check_all_stored AFTER INSERT ON outbox.events FOR EACH STATEMENT
  WHEN (current_setting('transaction_isolation') = 'serializable') EXECUTE FUNCTION outbox.check_stored();
