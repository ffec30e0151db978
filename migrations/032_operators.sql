-- What operators did. Never pruned: it is the only trace of work that was dropped.
CREATE TABLE outbox.audit_log (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  acted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  role_name text NOT NULL DEFAULT session_user,
  operator text NOT NULL,
  action text NOT NULL,
  subscription text,
  event_id text COLLATE "C",
  detail text,
  reason text
);
CREATE INDEX audit_log_by_event ON outbox.audit_log (event_id) WHERE event_id IS NOT NULL;

-- A subscription that was dropped and made anew under its name starts with none.
CREATE VIEW outbox.discards AS
SELECT s.id AS subscription_id, a.event_id, a.reason, a.id AS act
FROM outbox.audit_log a JOIN outbox.subscriptions s ON s.name = a.subscription AND a.acted_at > s.created_at
WHERE a.action IN ('discard', 'dlq discard') AND a.event_id IS NOT NULL;

-- Messages on their way out of a dead-letter queue. A FIFO queue shows a message only once those before it are
-- deleted, so they are gathered here to be sorted, and so that an interrupted command loses none.
CREATE TABLE outbox.dead_letters (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  subscription_id integer NOT NULL REFERENCES outbox.subscriptions ON DELETE CASCADE,
  message_id text COLLATE "C" NOT NULL,
  -- NULL and 0 for a message that is no event.
  event_id text COLLATE "C",
  version bigint NOT NULL,
  -- The whole message, as JSON in UTF-8.
  message bytea NOT NULL,
  UNIQUE (subscription_id, message_id)
);
CREATE INDEX dead_letters_in_order ON outbox.dead_letters (subscription_id, version, id);

CREATE VIEW outbox.parked AS
SELECT a.subscription_id, a.lane, a.aggregate_key, a.parked_at, a.rejections, a.last_error, d.turn, d.tombstone,
  -- An event that was deleted by hand still needs a name to be discarded by.
  coalesce(e.event_id, 'missing:' || d.position) AS event_id, e.event_type, e.aggregate_type, e.aggregate_id, e.aggregate_version
FROM outbox.set_aside a
LEFT JOIN LATERAL (
  SELECT * FROM outbox.deliveries WHERE (subscription_id, lane, aside) = (a.subscription_id, a.lane, a.aggregate_key)
    -- Not simply the first: a live event can commit ahead of a replayed one that is parked.
    AND turn >= coalesce(a.failed_turn, a.first_turn) ORDER BY turn LIMIT 1) d ON true
LEFT JOIN outbox.events e ON e.position = d.position
WHERE a.parked_at IS NOT NULL;

-- Hands parked aggregates back to the relay; with a `reason`, without their parked event. Only those parked by
-- `parked_by` count, so that an event which is parked meanwhile is never dropped unseen.
CREATE FUNCTION outbox.unpark(subscription outbox.subscriptions, keys bigint[], parked_by timestamptz, operator text, reason text)
RETURNS integer LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  parked outbox.parked;
  locked bigint[] := ARRAY(
    SELECT aggregate_key FROM outbox.set_aside
    WHERE subscription_id = subscription.id AND aggregate_key = ANY (keys) AND parked_at <= parked_by
    ORDER BY lane, aggregate_key FOR UPDATE);
BEGIN
  FOR parked IN SELECT * FROM outbox.parked WHERE subscription_id = subscription.id AND aggregate_key = ANY (locked) LOOP
    INSERT INTO outbox.audit_log (operator, action, subscription, event_id, detail, reason)
    VALUES (operator, CASE WHEN reason IS NULL THEN 'retry' ELSE 'discard' END, subscription.name, parked.event_id,
      parked.last_error, reason);
    CONTINUE WHEN reason IS NULL;
    -- No notice can be sent about an event that is missing, or whose notice was itself refused.
    IF subscription.strict_order AND parked.event_type IS NOT NULL AND NOT parked.tombstone THEN
      UPDATE outbox.deliveries SET tombstone = true
      WHERE (subscription_id, lane, aside, turn) = (subscription.id, parked.lane, parked.aggregate_key, parked.turn);
    ELSE
      DELETE FROM outbox.deliveries
      WHERE (subscription_id, lane, aside, turn) = (subscription.id, parked.lane, parked.aggregate_key, parked.turn);
    END IF;
  END LOOP;
  UPDATE outbox.set_aside SET due_at = now(), parked_at = NULL, rejections = 0, failures = 0
  WHERE subscription_id = subscription.id AND aggregate_key = ANY (locked);
  RETURN cardinality(locked);
END $$;

INSERT INTO outbox.privileges VALUES ('relay', 'SELECT (subscription_id) ON outbox.dead_letters');
