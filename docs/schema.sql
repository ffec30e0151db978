-- The tables, indexes, triggers and views of the schema outbox, as the migrations leave them. The functions are in
-- migrations/. This file is for reading, and "npm test -- -u" rewrites it.

CREATE TABLE outbox.migrations (
  name text NOT NULL,
  applied_at timestamp with time zone NOT NULL DEFAULT now(),
  PRIMARY KEY (name)
);

CREATE TABLE outbox.settings (
  only_row boolean NOT NULL DEFAULT true,
  source text NOT NULL DEFAULT 'aurora-outbox'::text,
  deployment text,
  claimed_by text,
  PRIMARY KEY (only_row),
  CHECK (only_row)
);

CREATE TABLE outbox.privileges (
  access text NOT NULL,
  privilege text NOT NULL,
  PRIMARY KEY (access, privilege),
  CHECK (access = ANY (ARRAY['producer'::text, 'relay'::text, 'consumer'::text]))
);

CREATE TABLE outbox.grants (
  role_name text NOT NULL,
  access text NOT NULL,
  subscription text NOT NULL DEFAULT ''::text,
  PRIMARY KEY (role_name, access, subscription),
  CHECK (access = ANY (ARRAY['producer'::text, 'relay'::text, 'consumer'::text]))
);

CREATE TABLE outbox.events (
  event_id text COLLATE "C" NOT NULL,
  aggregate_type text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C" NOT NULL,
  aggregate_version bigint NOT NULL,
  event_type text COLLATE "C" NOT NULL,
  schema_version integer NOT NULL DEFAULT 1,
  payload jsonb NOT NULL,
  headers jsonb,
  created_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  "position" bigint NOT NULL,
  previous_position bigint,
  previous_version bigint,
  aggregate_key bigint NOT NULL,
  transaction_id xid8 NOT NULL,
  payload_bytes integer NOT NULL,
  lane smallint NOT NULL,
  streamed_to integer[],
  queue_for integer[],
  PRIMARY KEY ("position"),
  UNIQUE (aggregate_type, aggregate_id, aggregate_version),
  UNIQUE (event_id)
) WITH (autovacuum_vacuum_scale_factor=0.02, autovacuum_vacuum_insert_scale_factor=0.05);
CREATE TRIGGER check_all_stored AFTER INSERT ON outbox.events FOR EACH STATEMENT WHEN (current_setting('transaction_isolation'::text) = 'serializable'::text) EXECUTE FUNCTION outbox.check_stored();
CREATE TRIGGER check_row_stored AFTER INSERT ON outbox.events FOR EACH ROW WHEN (current_setting('transaction_isolation'::text) = 'serializable'::text) EXECUTE FUNCTION outbox.check_stored();
CREATE TRIGGER recheck_event BEFORE UPDATE ON outbox.events FOR EACH ROW EXECUTE FUNCTION outbox.recheck_event();
CREATE TRIGGER record_event BEFORE INSERT ON outbox.events FOR EACH ROW EXECUTE FUNCTION outbox.record_event();

CREATE TABLE outbox.event_ids (
  event_id text COLLATE "C" NOT NULL,
  claimed_after bigint DEFAULT outbox.sealed_through(),
  PRIMARY KEY (event_id)
) WITH (autovacuum_vacuum_scale_factor=0.02);

CREATE TABLE outbox.aggregates (
  aggregate_type text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C" NOT NULL,
  aggregate_key bigint NOT NULL,
  last_version bigint NOT NULL,
  last_position bigint NOT NULL,
  previous_version bigint,
  previous_position bigint,
  lane smallint NOT NULL,
  PRIMARY KEY (aggregate_type, aggregate_id)
) WITH (fillfactor=80);

CREATE TABLE outbox.subscriptions (
  id integer NOT NULL GENERATED ALWAYS AS IDENTITY,
  name text NOT NULL,
  destination jsonb NOT NULL,
  aggregate_types text[],
  event_types text[],
  strict_order boolean NOT NULL DEFAULT false,
  inbox jsonb,
  state text NOT NULL DEFAULT 'starting'::text,
  paused boolean NOT NULL DEFAULT false,
  events_per_second double precision,
  start_position bigint NOT NULL,
  created_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (id),
  CHECK (events_per_second > 0::double precision),
  UNIQUE (name),
  CHECK (state = ANY (ARRAY['starting'::text, 'active'::text, 'removed'::text]))
);

CREATE TABLE outbox.deliveries (
  subscription_id integer NOT NULL,
  lane smallint NOT NULL,
  tombstone boolean NOT NULL DEFAULT false,
  aside bigint NOT NULL DEFAULT 0,
  turn bigint NOT NULL,
  "position" bigint NOT NULL,
  aggregate_key bigint NOT NULL,
  queued_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  generation integer NOT NULL DEFAULT outbox.first_generation(),
  PRIMARY KEY (subscription_id, lane, aside, turn)
) WITH (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=10000, autovacuum_vacuum_cost_delay=0, vacuum_truncate=false);
CREATE INDEX deliveries_added_later ON outbox.deliveries USING btree ("position") WHERE turn <> "position";

CREATE TABLE outbox.set_aside (
  subscription_id integer NOT NULL,
  lane smallint NOT NULL,
  aggregate_key bigint NOT NULL,
  due_at timestamp with time zone,
  parked_at timestamp with time zone,
  first_turn bigint NOT NULL DEFAULT 0,
  failed_turn bigint,
  rejections integer NOT NULL DEFAULT 0,
  failures integer NOT NULL DEFAULT 0,
  last_error text,
  PRIMARY KEY (subscription_id, aggregate_key),
  CHECK ((due_at IS NULL) = (parked_at IS NOT NULL))
) WITH (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=1000);
CREATE INDEX set_aside_due ON outbox.set_aside USING btree (subscription_id, lane, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX set_aside_parked ON outbox.set_aside USING btree (subscription_id, lane, parked_at) WHERE parked_at IS NOT NULL;

CREATE TABLE outbox.relays (
  id text NOT NULL,
  kind text NOT NULL,
  can_stream boolean NOT NULL DEFAULT true,
  leaving boolean NOT NULL DEFAULT false,
  started_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  seen_at timestamp with time zone NOT NULL,
  expires_at timestamp with time zone NOT NULL,
  settled_position bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id),
  CHECK (kind = ANY (ARRAY['scheduled'::text, 'helper'::text, 'standalone'::text]))
) WITH (fillfactor=20);

CREATE TABLE outbox.leases (
  subscription_id integer NOT NULL,
  lane smallint NOT NULL,
  owner text,
  token bigint NOT NULL DEFAULT 0,
  last_error text,
  last_error_at timestamp with time zone,
  PRIMARY KEY (subscription_id, lane),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
) WITH (fillfactor=50);

CREATE TABLE outbox.cdc (
  only_row boolean NOT NULL DEFAULT true,
  wanted boolean NOT NULL DEFAULT false,
  state text NOT NULL DEFAULT 'off'::text,
  wal_cap_bytes bigint NOT NULL DEFAULT '10737418240'::bigint,
  resource_id text,
  owner text,
  token bigint NOT NULL DEFAULT 0,
  through_position bigint,
  confirmed_lsn pg_lsn,
  marked_snapshot pg_snapshot,
  marked_position bigint,
  last_polled_position bigint,
  problem text,
  fell_back_at timestamp with time zone,
  PRIMARY KEY (only_row),
  CHECK (only_row),
  CHECK (state = ANY (ARRAY['off'::text, 'streaming'::text, 'stopping'::text])),
  CHECK (wal_cap_bytes > 0)
) WITH (fillfactor=20);

CREATE TABLE outbox.backfills (
  subscription_id integer NOT NULL,
  after_position bigint NOT NULL,
  snapshot pg_snapshot NOT NULL,
  subscribed_in xid8 NOT NULL,
  awaited text[],
  done_through bigint NOT NULL,
  last_position bigint,
  streamed_after bigint,
  PRIMARY KEY (subscription_id),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);
CREATE TRIGGER cover_streamed_events BEFORE INSERT OR UPDATE OF subscribed_in ON outbox.backfills FOR EACH ROW EXECUTE FUNCTION outbox.cover_streamed_events();
CREATE TRIGGER forget_lane_floors AFTER INSERT ON outbox.backfills FOR EACH ROW EXECUTE FUNCTION outbox.forget_lane_floors();
CREATE TRIGGER wait_for_retention BEFORE INSERT ON outbox.backfills FOR EACH ROW EXECUTE FUNCTION outbox.wait_for_retention();

CREATE TABLE outbox.starts (
  subscription_id integer NOT NULL,
  "position" bigint NOT NULL,
  except_types text[] NOT NULL DEFAULT '{}'::text[],
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);
CREATE INDEX starts_by_subscription ON outbox.starts USING btree (subscription_id, "position");

CREATE TABLE outbox.first_deliveries (
  subscription_id integer NOT NULL,
  aggregate_key bigint NOT NULL,
  start_position bigint NOT NULL,
  "position" bigint NOT NULL,
  PRIMARY KEY (subscription_id, aggregate_key, start_position),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);

CREATE TABLE outbox.replays (
  id integer NOT NULL GENERATED ALWAYS AS IDENTITY,
  subscription_id integer NOT NULL,
  state text NOT NULL DEFAULT 'running'::text,
  since timestamp with time zone,
  until timestamp with time zone,
  aggregate_types text[],
  aggregate_ids text[],
  event_types text[],
  period text,
  events_per_second double precision,
  events bigint NOT NULL,
  queued bigint NOT NULL DEFAULT 0,
  through_position bigint NOT NULL,
  done_through bigint NOT NULL,
  sent_through bigint NOT NULL DEFAULT 0,
  allowance integer NOT NULL DEFAULT 50,
  fed_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  due_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (id),
  CHECK (events_per_second > 0::double precision),
  CHECK (state = ANY (ARRAY['running'::text, 'done'::text, 'cancelled'::text])),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
) WITH (fillfactor=20);
CREATE INDEX replays_running ON outbox.replays USING btree (subscription_id, id) WHERE state = 'running'::text;
CREATE TRIGGER pin_history AFTER INSERT OR DELETE OR UPDATE ON outbox.replays FOR EACH ROW EXECUTE FUNCTION outbox.pin_history('replay', 'running');

CREATE TABLE outbox.inbox_markers (
  space text COLLATE "C" NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  fingerprint bytea NOT NULL,
  expires_at timestamp with time zone NOT NULL,
  PRIMARY KEY (space, event_id)
) WITH (autovacuum_vacuum_scale_factor=0.02, autovacuum_vacuum_insert_scale_factor=0.05);
CREATE INDEX inbox_markers_expiry ON outbox.inbox_markers USING btree (expires_at);

CREATE TABLE outbox.inbox_versions (
  space text COLLATE "C" NOT NULL,
  aggregate_type text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C" NOT NULL,
  version bigint,
  event_id text COLLATE "C",
  event_time timestamp with time zone,
  PRIMARY KEY (space, aggregate_type, aggregate_id)
) WITH (fillfactor=80);

CREATE TABLE outbox.inbox_held (
  space text COLLATE "C" NOT NULL,
  aggregate_type text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C" NOT NULL,
  version bigint NOT NULL,
  previous_version bigint NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  fingerprint bytea,
  held_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  message text NOT NULL,
  PRIMARY KEY (space, aggregate_type, aggregate_id, version)
) WITH (autovacuum_vacuum_scale_factor=0, autovacuum_vacuum_threshold=1000);
CREATE INDEX inbox_held_age ON outbox.inbox_held USING btree (space, held_at);

CREATE TABLE outbox.retention (
  only_row boolean NOT NULL DEFAULT true,
  keep_for interval NOT NULL DEFAULT '168:00:00'::interval,
  partitioned boolean NOT NULL DEFAULT false,
  sweep_after interval GENERATED ALWAYS AS (
CASE
    WHEN partitioned THEN keep_for * 9::double precision / 7::double precision
    ELSE keep_for
END) STORED,
  swept_through bigint NOT NULL DEFAULT 0,
  revisited_through bigint NOT NULL DEFAULT 0,
  removed_events bigint NOT NULL DEFAULT 0,
  removed_through_position bigint NOT NULL DEFAULT 0,
  removed_through_time timestamp with time zone,
  PRIMARY KEY (only_row),
  CHECK (keep_for >= '00:00:00'::interval),
  CHECK (only_row)
) WITH (fillfactor=20);

CREATE TABLE outbox.pins (
  name text NOT NULL,
  from_position bigint NOT NULL,
  pinned_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (name)
) WITH (fillfactor=20);
CREATE TRIGGER wait_for_retention BEFORE INSERT ON outbox.pins FOR EACH ROW EXECUTE FUNCTION outbox.wait_for_retention();
CREATE TRIGGER wait_for_retention_when_lowered BEFORE UPDATE ON outbox.pins FOR EACH ROW WHEN (new.from_position < old.from_position) EXECUTE FUNCTION outbox.wait_for_retention();

CREATE TABLE outbox.lane_floors (
  subscription_id integer NOT NULL,
  lane smallint NOT NULL,
  turn bigint NOT NULL,
  PRIMARY KEY (subscription_id, lane),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
) WITH (fillfactor=20);

CREATE TABLE outbox.audit_log (
  id bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  acted_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  role_name text NOT NULL DEFAULT SESSION_USER,
  operator text NOT NULL,
  action text NOT NULL,
  subscription text,
  event_id text COLLATE "C",
  detail text,
  reason text,
  PRIMARY KEY (id)
);
CREATE INDEX audit_log_by_event ON outbox.audit_log USING btree (event_id) WHERE event_id IS NOT NULL;

CREATE TABLE outbox.dead_letters (
  id bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
  subscription_id integer NOT NULL,
  message_id text COLLATE "C" NOT NULL,
  event_id text COLLATE "C",
  version bigint NOT NULL,
  message bytea NOT NULL,
  PRIMARY KEY (id),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE,
  UNIQUE (subscription_id, message_id)
);
CREATE INDEX dead_letters_in_order ON outbox.dead_letters USING btree (subscription_id, version, id);

CREATE TABLE outbox.inbox_copies (
  subscription text COLLATE "C" NOT NULL,
  copies jsonb NOT NULL,
  PRIMARY KEY (subscription),
  CHECK (split_part(copies ->> 'live'::text, '/'::text, 1) = subscription)
);

CREATE TABLE outbox.projections (
  subscription_id integer NOT NULL,
  space text,
  approved_query text,
  PRIMARY KEY (subscription_id),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);

CREATE TABLE outbox.snapshots (
  id integer NOT NULL GENERATED ALWAYS AS IDENTITY,
  subscription_id integer NOT NULL,
  taken_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  used_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (id),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);

CREATE TABLE outbox.snapshot_rows (
  snapshot_id integer NOT NULL,
  place bigint NOT NULL,
  aggregate_type text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C" NOT NULL,
  version bigint,
  needed_version bigint,
  event_id text COLLATE "C",
  event_type text,
  payload text,
  finding text,
  reached_version bigint,
  problem text,
  was_pending boolean NOT NULL DEFAULT false,
  PRIMARY KEY (snapshot_id, place),
  CHECK (finding = ANY (ARRAY['behind'::text, 'ahead'::text, 'invariant'::text])),
  FOREIGN KEY (snapshot_id) REFERENCES outbox.snapshots(id) ON DELETE CASCADE
);
CREATE UNIQUE INDEX snapshot_rows_by_aggregate ON outbox.snapshot_rows USING btree (aggregate_type, aggregate_id, snapshot_id) WHERE event_id IS NULL;

CREATE TABLE outbox.rebuilds (
  id integer NOT NULL GENERATED ALWAYS AS IDENTITY,
  subscription_id integer NOT NULL,
  space text NOT NULL,
  source text NOT NULL,
  state text NOT NULL,
  snapshot_id integer,
  seeded_through bigint NOT NULL DEFAULT 0,
  done_through bigint NOT NULL,
  events bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id),
  FOREIGN KEY (snapshot_id) REFERENCES outbox.snapshots(id) ON DELETE SET NULL,
  CHECK (source = ANY (ARRAY['history'::text, 'snapshot'::text])),
  CHECK (state = ANY (ARRAY['seeding'::text, 'filling'::text, 'following'::text])),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE,
  UNIQUE (subscription_id)
) WITH (fillfactor=20);
CREATE TRIGGER pin_history AFTER INSERT OR DELETE OR UPDATE ON outbox.rebuilds FOR EACH ROW EXECUTE FUNCTION outbox.pin_history('rebuild', 'seeding', 'filling');

CREATE TABLE outbox.partitions (
  name text NOT NULL,
  after_position bigint NOT NULL,
  through_position bigint NOT NULL,
  sealed_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  released_through bigint,
  PRIMARY KEY (name),
  UNIQUE (through_position)
) WITH (fillfactor=20);

CREATE TABLE outbox.last_reading (
  only_row boolean NOT NULL DEFAULT true,
  read_at timestamp with time zone NOT NULL DEFAULT clock_timestamp(),
  after_position bigint NOT NULL DEFAULT 0,
  through_position bigint NOT NULL DEFAULT 0,
  events bigint DEFAULT 0,
  backlogs jsonb NOT NULL DEFAULT '{}'::jsonb,
  PRIMARY KEY (only_row),
  CHECK (only_row)
) WITH (fillfactor=20);

CREATE TABLE outbox.role_secrets (
  role_name text NOT NULL,
  secret_arn text NOT NULL,
  PRIMARY KEY (role_name),
  UNIQUE (secret_arn)
);

CREATE TABLE outbox.registrations (
  subscription_id integer NOT NULL,
  resource_id text NOT NULL,
  stores jsonb NOT NULL,
  settings jsonb NOT NULL,
  deployed boolean NOT NULL DEFAULT true,
  in_force_at timestamp with time zone,
  PRIMARY KEY (subscription_id, resource_id, stores),
  FOREIGN KEY (subscription_id) REFERENCES outbox.subscriptions(id) ON DELETE CASCADE
);

-- The open transactions that have drawn a position. PostgreSQL takes this lock before the draw and keeps it until the
-- transaction's outcome is visible. A prepared transaction changes its name, so they all go by one.
CREATE VIEW outbox.position_holders AS
SELECT DISTINCT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END AS holder
FROM pg_locks
WHERE relation = 'outbox.positions'::regclass AND mode = 'RowExclusiveLock'
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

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

-- Everything but deliveries that keeps events: each holds those after its position.
CREATE VIEW outbox.retention_holds AS
SELECT 'pin' AS kind, name, from_position - 1 AS after_position FROM outbox.pins
UNION ALL
SELECT 'slot', 'cdc', through_position FROM outbox.cdc WHERE state <> 'off'
UNION ALL
SELECT 'subscription', s.name, b.done_through FROM outbox.backfills b JOIN outbox.subscriptions s ON s.id = b.subscription_id;

-- A subscription that was dropped and made anew under its name starts with none.
CREATE VIEW outbox.discards AS
SELECT s.id AS subscription_id, a.event_id, a.reason, a.id AS act
FROM outbox.audit_log a JOIN outbox.subscriptions s ON s.name = a.subscription AND a.acted_at > s.created_at
WHERE a.action IN ('discard', 'dlq discard') AND a.event_id IS NOT NULL;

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

-- Retention removes only the start of an aggregate's history, so an aggregate that has its first event has them all.
CREATE VIEW outbox.shortened_aggregates AS
SELECT * FROM outbox.aggregates a WHERE NOT EXISTS (SELECT FROM outbox.events e WHERE e.position = a.aggregate_key);

-- What readers join, so that one update switches them all.
CREATE VIEW outbox.live_spaces AS SELECT subscription, copies ->> 'live' AS space FROM outbox.inbox_copies;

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
