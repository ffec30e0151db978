CREATE TYPE outbox.lane_read AS (
  subscription integer,
  lane integer,
  token bigint,
  -- The relay has read every turn up to `after`, and of the later ones those in `known`.
  after bigint,
  known bigint[],
  -- Set-aside aggregates of which the relay still holds deliveries.
  busy bigint[],
  "maxRows" integer,
  -- For all of the subscription's lanes together.
  "maxBytes" integer
);

-- Whether a backfill may yet add rows before those in a subscription's lanes. None may then be read or set aside.
CREATE FUNCTION outbox.may_have_gaps(subscription integer) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT state FROM outbox.subscriptions WHERE id = subscription) <> 'active' OR (SELECT state FROM outbox.cdc) = 'stopping';
END $$;

-- The three queries below are inlined into their callers, which stop fetching once they have enough.

-- The set-aside aggregates whose turn it is.
CREATE FUNCTION outbox.due_aggregates(wanted outbox.lane_read) RETURNS SETOF outbox.set_aside LANGUAGE sql STABLE AS $$
  SELECT * FROM outbox.set_aside
  WHERE (subscription_id, lane) = (wanted.subscription, wanted.lane) AND due_at <= now()
    AND aggregate_key NOT IN (SELECT unnest(wanted.busy))
  ORDER BY due_at LIMIT wanted."maxRows"
$$;

CREATE FUNCTION outbox.set_aside_deliveries(aggregate outbox.set_aside) RETURNS SETOF outbox.deliveries
LANGUAGE sql STABLE AS $$
  SELECT * FROM outbox.deliveries
  WHERE (subscription_id, lane, aside) = (aggregate.subscription_id, aggregate.lane, aggregate.aggregate_key)
    AND turn >= aggregate.first_turn
  ORDER BY turn LIMIT 16
$$;

-- The lane's unread rows. A `stray` belongs to a set-aside aggregate and has yet to be moved.
CREATE FUNCTION outbox.unread_deliveries(wanted outbox.lane_read, any_set_aside boolean)
RETURNS TABLE (place tid, delivery outbox.deliveries, stray boolean) LANGUAGE sql STABLE AS $$
  SELECT d.ctid, d, any_set_aside AND EXISTS (
    SELECT FROM outbox.set_aside a WHERE (a.subscription_id, a.aggregate_key) = (d.subscription_id, d.aggregate_key) OFFSET 0)
  FROM outbox.deliveries d
  WHERE (d.subscription_id, d.lane, d.aside) = (wanted.subscription, wanted.lane, 0) AND d.turn > wanted.after
    AND d.turn NOT IN (SELECT unnest(wanted.known))
  ORDER BY d.turn
$$;

-- Before a read: returns emptied aggregates to the lane, and moves strays out of the read's way.
CREATE FUNCTION outbox.tidy_lane(wanted outbox.lane_read) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  emptied bigint[] := ARRAY(
    SELECT a.aggregate_key FROM outbox.due_aggregates(wanted) a WHERE NOT EXISTS (SELECT FROM outbox.set_aside_deliveries(a)));
  aggregate bigint;
  unread record;
  strays tid[] := '{}';
  sendable integer := 0;
BEGIN
  IF emptied <> '{}' AND outbox.hold_lease(wanted.subscription, wanted.lane, wanted.token) THEN
    FOREACH aggregate IN ARRAY emptied LOOP
      DELETE FROM outbox.set_aside WHERE (subscription_id, aggregate_key) = (wanted.subscription, aggregate);
    END LOOP;
  END IF;

  FOR unread IN SELECT place, stray FROM outbox.unread_deliveries(wanted, true) LOOP
    IF unread.stray THEN strays := strays || unread.place; ELSE sendable := sendable + 1; END IF;
    -- The second bound keeps one aggregate's backlog from holding up this statement, which serves every lane.
    EXIT WHEN sendable > wanted."maxRows" OR cardinality(strays) >= 2000;
  END LOOP;
  IF strays = '{}' OR outbox.may_have_gaps(wanted.subscription) THEN RETURN; END IF;
  IF outbox.hold_lease(wanted.subscription, wanted.lane, wanted.token) THEN
    PERFORM outbox.move_aside(wanted.subscription, strays);
  END IF;
END $$;

-- Each lane's next deliveries: first those of due aggregates, then its own. A lane that has more than was read ends in
-- a row that says how far it was read. STABLE, so that the token and the rows are seen in one snapshot.
CREATE FUNCTION outbox.read_lanes(reads outbox.lane_read[], reply_room integer, row_limit integer)
RETURNS TABLE (facts text, headers text, payload text) LANGUAGE plpgsql STABLE AS $$
DECLARE
  wanted outbox.lane_read;
  subscription_read integer;
  latest_start bigint;
  any_set_aside boolean;
  stopped boolean;
  buffer_room integer;
  rows_read integer;
  aside_read bigint;
  aside_bytes integer;
  read_through bigint;
  next record;
BEGIN
  FOREACH wanted IN ARRAY reads LOOP
    IF wanted.subscription IS DISTINCT FROM subscription_read THEN
      subscription_read := wanted.subscription;
      buffer_room := wanted."maxBytes";
      SELECT s.start_position, EXISTS (SELECT FROM outbox.set_aside a WHERE a.subscription_id = wanted.subscription),
        -- A pause holds before the relay has heard of it.
        s.paused OR outbox.may_have_gaps(wanted.subscription)
      INTO latest_start, any_set_aside, stopped FROM outbox.subscriptions s WHERE s.id = wanted.subscription;
    END IF;
    rows_read := 0;
    aside_read := 0;
    -- A lane whose lease is lost must not look empty, or streamed events would be sent past its rows.
    read_through := CASE WHEN reply_room <= 0 OR stopped OR NOT EXISTS (
      SELECT FROM outbox.leases WHERE (subscription_id, lane, token) = (wanted.subscription, wanted.lane, wanted.token))
    THEN wanted.after END;

    FOR next IN
      SELECT d.*, e.event_id, e.aggregate_type, e.aggregate_id, e.aggregate_version, e.previous_version,
        e.previous_position, e.event_type, e.schema_version, e.created_at, e.payload_bytes, e.headers, e.payload
      FROM (
        (SELECT d.*, false AS stray,
          CASE WHEN d.turn = a.failed_turn THEN a.rejections ELSE 0 END AS rejections,
          CASE WHEN d.turn = a.failed_turn THEN a.failures ELSE 0 END AS failures
        FROM outbox.due_aggregates(wanted) a, outbox.set_aside_deliveries(a) d WHERE any_set_aside
        -- They leave room for the lane's own rows.
        LIMIT (wanted."maxRows" + 1) / 2)
        UNION ALL
        SELECT (delivery).*, stray, 0, 0 FROM outbox.unread_deliveries(wanted, any_set_aside)
      ) d
      LEFT JOIN LATERAL (SELECT * FROM outbox.events WHERE position = d.position LIMIT 1) e ON true
      WHERE read_through IS NULL
    LOOP
      IF next.stray OR rows_read >= wanted."maxRows" OR buffer_room <= 0 OR reply_room <= 0 THEN
        read_through := CASE WHEN next.aside = 0 THEN next.turn - 1 ELSE wanted.after END;
        EXIT;
      END IF;
      IF next.aside <> 0 THEN
        IF next.aside <> aside_read THEN
          aside_read := next.aside;
          aside_bytes := 0;
        END IF;
        CONTINUE WHEN aside_bytes > 1048576;
        aside_bytes := aside_bytes + coalesce(next.payload_bytes, 0);
      END IF;

      -- The order of lib/relay/exchange.ts.
      facts := json_build_array(
        next.subscription_id, next.lane, next.aside, next.turn, next.aggregate_key, next.position, next.generation,
        next.tombstone, (date_part('epoch', clock_timestamp() - next.queued_at) * 1000)::bigint, next.rejections,
        next.failures, next.payload_bytes, next.event_id, next.aggregate_type, next.aggregate_id,
        next.aggregate_version::text, next.previous_version::text, next.event_type, next.schema_version,
        to_char(next.created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
        CASE WHEN next.previous_position <= latest_start THEN outbox.starts_here(
          next.subscription_id, next.aggregate_type, next.aggregate_key, next.position, next.previous_position)
        ELSE false END)::text;
      headers := next.headers::text;
      -- A payload that is left out here is fetched in slices.
      payload := CASE
        WHEN next.tombstone AND next.event_id IS NOT NULL THEN 'null'
        WHEN next.payload_bytes + octet_length(facts) + coalesce(octet_length(headers), 0) <= row_limit THEN next.payload::text
      END;
      RETURN NEXT;
      rows_read := rows_read + 1;
      buffer_room := buffer_room - coalesce(next.payload_bytes + coalesce(octet_length(headers), 0), 0);
      reply_room := reply_room - 32 - octet_length(facts) - coalesce(octet_length(headers), 0) - coalesce(octet_length(payload), 0);
    END LOOP;

    IF read_through IS NOT NULL THEN
      facts := json_build_object('subscription', wanted.subscription, 'lane', wanted.lane, 'readThrough', read_through)::text;
      headers := NULL;
      payload := NULL;
      RETURN NEXT;
    END IF;
  END LOOP;
END $$;

INSERT INTO outbox.privileges VALUES
  ('relay', 'EXECUTE ON FUNCTION outbox.may_have_gaps, outbox.due_aggregates, outbox.set_aside_deliveries, outbox.unread_deliveries, outbox.tidy_lane, outbox.read_lanes');
