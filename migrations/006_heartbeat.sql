-- History that is being sent again. Relays queue it in portions, one replay of a subscription after another.
CREATE TABLE outbox.replays (
  -- Also the generation of its deliveries.
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  subscription_id integer NOT NULL REFERENCES outbox.subscriptions ON DELETE CASCADE,
  state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'done', 'cancelled')),
  -- NULL matches everything.
  since timestamptz,
  until timestamptz,
  aggregate_types text[],
  aggregate_ids text[],
  event_types text[],
  -- `since` and `until` in the operator's words. "2h" is another time whenever the command is repeated.
  period text,
  events_per_second double precision CHECK (events_per_second > 0),
  events bigint NOT NULL,
  queued bigint NOT NULL DEFAULT 0,
  -- Positions: the last one to send, the last one queued, and the last below which only parked work is left.
  through_position bigint NOT NULL,
  done_through bigint NOT NULL,
  sent_through bigint NOT NULL DEFAULT 0,
  -- How many of its deliveries may be in the lanes at once.
  allowance integer NOT NULL DEFAULT 50,
  fed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  due_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 20);
CREATE INDEX replays_running ON outbox.replays (subscription_id, id) WHERE state = 'running';

CREATE VIEW outbox.replaying AS
SELECT name FROM outbox.subscriptions s
WHERE state = 'active' AND NOT paused AND EXISTS (SELECT FROM outbox.replays WHERE subscription_id = s.id AND state = 'running');

-- The relays among which the lanes are shared. Of the scheduled ones only the newest counts. The first seat
-- reads the slot under CDC, so it goes to a relay that can.
CREATE VIEW outbox.serving_relays AS
SELECT id, row_number() OVER (ORDER BY can_stream DESC, started_at, id) - 1 AS seat, count(*) OVER () AS seats
FROM (
  SELECT id, kind, can_stream, started_at, row_number() OVER (PARTITION BY kind ORDER BY started_at DESC, id) AS newness
  FROM outbox.relays WHERE expires_at > clock_timestamp() AND NOT leaving
) live
WHERE kind <> 'scheduled' OR newness = 1;

-- Who should hold each lease. Every relay works this out alike, so they need no leader. With CDC the first has
-- them all, since a slot has one reader.
CREATE VIEW outbox.assigned_lanes AS
SELECT s.id AS subscription_id, lane, r.id AS relay_id
FROM outbox.subscriptions s, generate_series(0, outbox.lane_count() - 1) AS lane, outbox.serving_relays r
WHERE s.state = 'active' AND NOT s.paused
  AND r.seat = CASE (SELECT state FROM outbox.cdc) WHEN 'off' THEN (s.id + lane) % r.seats WHEN 'streaming' THEN 0 END;

-- Changes whenever a relay has reason to renew early: relays, replays or subscriptions changed, or a lease changed hands.
CREATE FUNCTION outbox.roster() RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN jsonb_build_object(
    'members', md5(concat(
      (SELECT (wanted, state, owner)::text FROM outbox.cdc),
      ARRAY(SELECT (id, leaving)::text FROM outbox.relays WHERE expires_at > clock_timestamp() ORDER BY id),
      ARRAY(SELECT id FROM outbox.replays WHERE state = 'running' ORDER BY id),
      ARRAY(SELECT (id, state, paused, destination, events_per_second)::text FROM outbox.subscriptions ORDER BY id))),
    'tokens', (SELECT coalesce(sum(token), 0) FROM outbox.leases));
END $$;

-- A relay acts on what it has written, so a crash must not take that back, whatever the server's default is.
CREATE FUNCTION outbox.commit_durably() RETURNS text LANGUAGE sql
RETURN CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END;

-- Takes the free and expired leases that are assigned to a relay. Returns how many tokens rose.
CREATE FUNCTION outbox.claim_leases(relay text, renew_tokens boolean) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
  renewed integer := 0;
  claimed integer;
BEGIN
  IF renew_tokens THEN
    -- This waits for a statement that the relay gave up on, and fences it off if it has yet to start.
    UPDATE outbox.leases SET token = token + 1 WHERE (subscription_id, lane) IN (
      SELECT subscription_id, lane FROM outbox.leases WHERE owner = relay ORDER BY 1, 2 FOR NO KEY UPDATE);
    GET DIAGNOSTICS renewed = ROW_COUNT;
  END IF;
  UPDATE outbox.leases SET owner = relay, token = token + 1 WHERE (subscription_id, lane) IN (
    SELECT l.subscription_id, l.lane FROM outbox.leases l
    WHERE (l.subscription_id, l.lane, relay) IN (SELECT * FROM outbox.assigned_lanes)
      AND NOT EXISTS (SELECT FROM outbox.relays r WHERE r.id = l.owner AND r.expires_at > clock_timestamp())
    FOR NO KEY UPDATE OF l SKIP LOCKED);
  GET DIAGNOSTICS claimed = ROW_COUNT;
  RETURN renewed + claimed;
END $$;

-- Renews a relay's leases and claims its share. Returns a summary, then each subscription in which it holds a lease.
CREATE FUNCTION outbox.heartbeat(
  relay text, relay_kind text, lease_seconds double precision, wants_to_leave boolean, renew_tokens boolean, settled bigint,
  has_connection boolean DEFAULT true)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  leaves boolean;
  roster jsonb;
  last_position bigint;
  holders text[];
BEGIN
  PERFORM outbox.commit_durably();
  INSERT INTO outbox.relays AS r (id, kind, can_stream, leaving, seen_at, expires_at, settled_position)
  VALUES (
    relay, relay_kind, has_connection, wants_to_leave, clock_timestamp(),
    clock_timestamp() + make_interval(secs => lease_seconds), settled)
  ON CONFLICT (id) DO UPDATE SET
    leaving = r.leaving OR excluded.leaving, settled_position = excluded.settled_position,
    seen_at = clock_timestamp(), expires_at = clock_timestamp() + make_interval(secs => lease_seconds)
  RETURNING leaving INTO leaves;
  -- It has dropped whatever it read from the slot, and may no longer be the one to read on.
  IF renew_tokens THEN UPDATE outbox.cdc SET owner = NULL, token = token + 1 WHERE owner = relay; END IF;
  -- Leaving is final, so only a successor is a reason for it: a lease that ran out during this statement is none.
  leaves := leaves OR relay_kind = 'scheduled' AND EXISTS (
    SELECT FROM outbox.serving_relays JOIN outbox.relays successor USING (id), outbox.relays self
    WHERE self.id = relay AND successor.id <> relay AND successor.kind = 'scheduled' AND successor.started_at >= self.started_at);
  IF leaves THEN
    UPDATE outbox.relays SET
      leaving = true,
      expires_at = CASE
        WHEN relay IN (SELECT owner FROM outbox.leases UNION ALL SELECT owner FROM outbox.cdc) THEN expires_at ELSE seen_at END
    WHERE id = relay;
  END IF;
  DELETE FROM outbox.relays WHERE id IN (
    SELECT id FROM outbox.relays WHERE expires_at < clock_timestamp() - interval '10 minutes' FOR UPDATE SKIP LOCKED);

  -- Taken before the claim, so that a lease which is released meanwhile shows as a change.
  roster := outbox.roster();
  roster := jsonb_set(roster, '{tokens}', to_jsonb((roster->>'tokens')::bigint + outbox.claim_leases(relay, renew_tokens)));

  -- In this order: whoever drew a position up to the first has ended, or is among the second. If one of them
  -- streamed its event, the next statement sees that CDC is on.
  last_position := outbox.last_position();
  holders := ARRAY(SELECT holder FROM outbox.position_holders);
  RETURN NEXT json_build_object(
    'lastPosition', last_position,
    'positionHolders', holders,
    'cdc', (
      SELECT json_build_object(
        'wanted', wanted, 'state', state, 'throughPosition', through_position,
        'leads', EXISTS (SELECT FROM outbox.serving_relays WHERE id = relay AND seat = 0))
      FROM outbox.cdc WHERE wanted OR state <> 'off'),
    'roster', roster,
    'leaving', leaves,
    'source', (SELECT source FROM outbox.settings),
    'relayCount', (SELECT count(*) FROM outbox.serving_relays),
    'replaying', ARRAY(SELECT name FROM outbox.replaying),
    'starting', ARRAY(SELECT name FROM outbox.subscriptions WHERE state = 'starting'));

  RETURN QUERY
  SELECT json_build_object(
    'id', s.id, 'name', s.name, 'destination', s.destination,
    'eventsPerSecond', s.events_per_second * count(*) / outbox.lane_count(),
    'leases', json_agg(json_build_object(
      'lane', l.lane, 'token', l.token,
      'keep', (l.subscription_id, l.lane, relay) IN (SELECT * FROM outbox.assigned_lanes))))::text
  FROM outbox.leases l JOIN outbox.subscriptions s ON s.id = l.subscription_id
  WHERE l.owner = relay GROUP BY s.id;
END $$;

-- Whether a relay could still send anything without an operator's help.
CREATE FUNCTION outbox.work_remains() RETURNS boolean LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off
RETURN EXISTS (
  SELECT FROM outbox.subscriptions s JOIN outbox.leases l ON l.subscription_id = s.id
  WHERE s.state <> 'removed' AND NOT s.paused AND (
    s.state = 'starting' OR s.name IN (SELECT name FROM outbox.replaying)
    OR l.lane = 0 AND EXISTS (SELECT FROM outbox.streamed_events() WHERE s.id = ANY (streamed_to) OFFSET 0)
    OR EXISTS (SELECT FROM outbox.set_aside a WHERE (a.subscription_id, a.lane) = (s.id, l.lane) AND a.due_at IS NOT NULL OFFSET 0)
    OR EXISTS (SELECT FROM outbox.deliveries d WHERE (d.subscription_id, d.lane, d.aside) = (s.id, l.lane, 0) OFFSET 0)));

INSERT INTO outbox.privileges VALUES
  ('relay', 'SELECT ON outbox.replays, outbox.replaying, outbox.serving_relays, outbox.assigned_lanes'),
  ('relay', 'EXECUTE ON FUNCTION outbox.roster, outbox.commit_durably, outbox.claim_leases, outbox.heartbeat, outbox.work_remains');
