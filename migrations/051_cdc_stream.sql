-- Takes the stream's lease if it is free or has expired. Returns NULL if it is neither.
CREATE FUNCTION outbox.claim_stream(relay text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  cdc outbox.cdc;
BEGIN
  PERFORM outbox.commit_durably(), outbox.follow_cdc_state();
  UPDATE outbox.cdc c SET owner = relay, token = token + 1
  WHERE state = 'streaming' AND (
    owner = relay OR NOT EXISTS (SELECT FROM outbox.relays r WHERE r.id = c.owner AND r.expires_at > clock_timestamp()))
  RETURNING * INTO cdc;
  IF NOT FOUND THEN RETURN NULL; END IF;
  PERFORM outbox.free_slot();
  RETURN json_build_object(
    'token', cdc.token, 'slot', outbox.slot_name(), 'confirmedLsn', cdc.confirmed_lsn,
    'throughPosition', cdc.through_position, 'lastPolledPosition', cdc.last_polled_position);
END $$;

-- Records how far the stream has been dealt with, and sends a new mark down it. Every transaction that has ended by now
-- comes out of the slot before that mark. Returns NULL to a relay that has lost the stream's lease, or the slot.
CREATE FUNCTION outbox.checkpoint_stream(stream_token bigint, confirmed pg_lsn, passed_mark jsonb, new_mark text)
RETURNS json LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  problem_found text;
  mark json;
BEGIN
  PERFORM outbox.commit_durably();
  PERFORM FROM outbox.cdc WHERE token = stream_token FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN NULL; END IF;
  problem_found := outbox.slot_problem();
  IF problem_found IS NOT NULL THEN
    PERFORM outbox.stop_streaming(problem_found);
    RETURN NULL;
  END IF;

  UPDATE outbox.cdc SET
    confirmed_lsn = greatest(confirmed_lsn, confirmed),
    through_position = greatest(through_position, (passed_mark->>'settled')::bigint),
    marked_position = coalesce((passed_mark->>'position')::bigint, marked_position),
    marked_snapshot = coalesce((passed_mark->>'snapshot')::pg_snapshot, marked_snapshot),
    -- A relay that sends no new mark is letting go.
    owner = CASE WHEN new_mark IS NOT NULL THEN owner END;
  IF new_mark IS NULL THEN
    PERFORM pg_notify('outbox', '');
    RETURN '{}';
  END IF;

  mark := json_build_object('position', outbox.last_position(), 'snapshot', pg_current_snapshot()::text);
  BEGIN
    PERFORM pg_logical_emit_message(true, new_mark, ''::text);
  EXCEPTION WHEN OTHERS THEN
    PERFORM outbox.stop_streaming('The relay could not write to the stream: ' || SQLERRM);
    RETURN NULL;
  END;
  RETURN json_build_object(
    'mark', mark,
    'generation', outbox.first_generation(),
    'nowMs', date_part('epoch', clock_timestamp()) * 1000,
    -- NULL for a subscription that has too many to keep in memory.
    'setAside', (
      SELECT json_object_agg(s.id, CASE WHEN cardinality(keys) <= 10000 THEN keys END)
      FROM outbox.subscriptions s, LATERAL (
        SELECT ARRAY(SELECT aggregate_key FROM outbox.set_aside WHERE subscription_id = s.id LIMIT 10001) AS keys OFFSET 0) aside));
END $$;

-- Puts streamed events on to-do lists. Returns false, having written nothing, to a relay that has lost the stream's lease.
CREATE FUNCTION outbox.queue_streamed(stream_token bigint, wanted jsonb, writers xid8[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_memoize = off AS $$
DECLARE
  listed record;
BEGIN
  -- A commit reaches the slot a moment before other sessions can see it.
  WHILE EXISTS (SELECT FROM unnest(writers) AS writer WHERE NOT pg_visible_in_snapshot(writer, (SELECT pg_current_snapshot()))) LOOP
    PERFORM pg_sleep(0.001);
  END LOOP;
  PERFORM outbox.commit_durably();
  PERFORM FROM outbox.cdc WHERE token = stream_token FOR SHARE;
  IF NOT FOUND THEN RETURN false; END IF;

  FOR listed IN SELECT * FROM jsonb_to_recordset(wanted) AS w(subscription integer, positions bigint[]) LOOP
    PERFORM FROM outbox.subscriptions WHERE id = listed.subscription FOR KEY SHARE;
    CONTINUE WHEN NOT FOUND;
    INSERT INTO outbox.deliveries (subscription_id, lane, turn, position, aggregate_key, queued_at)
    SELECT listed.subscription, e.lane, e.position, e.position, e.aggregate_key, e.created_at
    FROM unnest(listed.positions) AS wanted_position,
      LATERAL (SELECT lane, position, aggregate_key, created_at FROM outbox.events WHERE position = wanted_position LIMIT 1) e
    WHERE NOT EXISTS (
      SELECT FROM outbox.deliveries
      WHERE (subscription_id, lane, aside, turn) = (listed.subscription, e.lane, e.aggregate_key, e.position) OFFSET 0)
    ON CONFLICT DO NOTHING;
  END LOOP;
  RETURN true;
END $$;

INSERT INTO outbox.privileges VALUES
  ('relay', 'EXECUTE ON FUNCTION outbox.claim_stream, outbox.checkpoint_stream, outbox.queue_streamed, outbox.first_generation, outbox.copy_distance');
