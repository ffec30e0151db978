-- Sealing renames the open partition and puts an empty table in its place. No row is read or moved.

-- What is bound to the open partition itself, or to its row type, rather than to its name.
CREATE FUNCTION outbox.bound_to_events() RETURNS TABLE (catalog oid, object oid) LANGUAGE sql STABLE AS $$
  SELECT DISTINCT d.classid, d.objid FROM pg_depend d, pg_class c JOIN pg_type t ON t.oid = c.reltype
  WHERE c.oid = to_regclass('outbox.events') AND d.deptype = 'n'
    AND (d.refclassid, d.refobjid) IN ((c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, t.typarray))
$$;

-- A user's own view, say, would stay with the sealed partition and silently miss every later event.
CREATE FUNCTION outbox.refuse_foreign_dependents() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  events oid := to_regclass('outbox.events');
  dependents text;
BEGIN
  SELECT string_agg(DISTINCT pg_describe_object(catalog, object, 0), '; ') INTO dependents FROM (
    SELECT * FROM outbox.bound_to_events()
    WHERE split_part((pg_identify_object_as_address(catalog, object, 0)).object_names[1], '.', 1) <> 'outbox'
    UNION ALL SELECT t.tableoid, t.oid FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
    WHERE t.tgrelid = events AND NOT t.tgisinternal AND p.pronamespace <> 'outbox'::regnamespace
    UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE contype = 'f' AND events IN (conrelid, confrelid)
    UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = events AND NOT convalidated
    -- Each would hold within one partition only.
    UNION ALL SELECT c.tableoid, c.oid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = events AND (i.indisunique OR i.indisexclusion)
      AND c.relname NOT IN ('events_pkey', 'events_event_id_key', 'events_aggregate_type_aggregate_id_aggregate_version_key')
    UNION ALL SELECT tableoid, oid FROM pg_policy WHERE polrelid = events
    UNION ALL SELECT p.tableoid, p.oid FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
    WHERE r.prrelid = events AND p.pubname <> 'outbox_events') found;
  IF dependents IS NOT NULL THEN
    PERFORM outbox.refuse(
      'these are bound to the table outbox.events, and would not follow it to a new partition: %s. Drop them, or do without partitions',
      dependents);
  END IF;
END $$;

-- The statements that, once another table has the name outbox.events, hand it all that the present one has.
CREATE FUNCTION outbox.hand_over_statements(sealed text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  events pg_class := (SELECT c FROM pg_class c WHERE oid = to_regclass('outbox.events'));
BEGIN
  RETURN ARRAY(
    WITH grants AS (
      SELECT privilege_type, columns, is_grantable, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
      FROM (
        SELECT events.relacl, '' UNION ALL
        SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = events.oid AND NOT attisdropped
      ) lists (list, columns), aclexplode(list)
      WHERE grantee <> events.relowner
    ), bound AS (SELECT * FROM outbox.bound_to_events())
    SELECT statement FROM (
      -- In their present order, which decides the constraint that an error names.
      SELECT -row_number() OVER (ORDER BY i.indexrelid DESC), coalesce(
        'ALTER TABLE outbox.events ADD CONSTRAINT ' || quote_ident(c.conname) || ' ' || pg_get_constraintdef(c.oid),
        pg_get_indexdef(i.indexrelid))
      FROM pg_index i LEFT JOIN pg_constraint c ON (c.conrelid, c.conindid) = (i.indrelid, i.indexrelid)
      WHERE i.indrelid = events.oid
      UNION ALL
      SELECT 1, format('ALTER TABLE outbox.events SET (%s)', option) FROM unnest(events.reloptions) AS option
      UNION ALL
      SELECT 1, format('GRANT %s %s ON outbox.events TO %s', privilege_type, columns, role)
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END FROM grants
      UNION SELECT 1, format('REVOKE ALL ON outbox.%I FROM %s CASCADE', sealed, role) FROM grants
      UNION ALL
      SELECT 1, format('ALTER TABLE %s NO INHERIT outbox.%I, INHERIT outbox.events', inhrelid::regclass, sealed)
      FROM pg_inherits WHERE inhparent = events.oid
      UNION ALL
      SELECT 1, 'ALTER PUBLICATION outbox_events SET TABLE ONLY outbox.events; SELECT outbox.trust_publication()'
      WHERE outbox.events_are_published()
      UNION ALL SELECT 1, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = events.oid
      UNION ALL
      SELECT 2, format('CREATE OR REPLACE VIEW %s AS %s', ev_class::regclass, pg_get_viewdef(ev_class))
      FROM pg_rewrite WHERE (tableoid, oid) IN (SELECT * FROM bound)
      UNION ALL
      SELECT 2, format('%s; REVOKE ALL ON FUNCTION %s FROM PUBLIC', pg_get_functiondef(oid), oid::regprocedure)
      FROM pg_proc WHERE (tableoid, oid) IN (SELECT * FROM bound)
      -- One that takes an event has just been overloaded, not replaced.
      UNION ALL
      SELECT 3, 'DROP FUNCTION ' || replace(oid::regprocedure::text, 'outbox.events', format('outbox.%I', sealed))
      FROM pg_proc WHERE (tableoid, oid) IN (SELECT * FROM bound) AND events.reltype = ANY (proargtypes)
    ) steps (step, statement) ORDER BY step);
END $$;

CREATE FUNCTION outbox.replace_open_partition() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  through bigint := (SELECT max(position) FROM ONLY outbox.events);
  sealed text := 'events_' || through;
  statement text;
  hand_over text[];
BEGIN
  CREATE OR REPLACE TRIGGER record_event BEFORE INSERT ON outbox.events FOR EACH ROW
    WHEN (NEW.position IS NULL OR NEW.position >= 0) EXECUTE FUNCTION outbox.record_event();
  CREATE OR REPLACE TRIGGER remove_stand_ins AFTER INSERT ON outbox.events FOR EACH STATEMENT
    WHEN (current_setting('outbox.stand_ins', true) = 'placed') EXECUTE FUNCTION outbox.remove_stand_ins();
  hand_over := outbox.hand_over_statements(sealed);

  -- The new indexes get the old names, which producers see in errors and may give to ON CONFLICT ON CONSTRAINT.
  FOR statement IN
    SELECT format('ALTER INDEX %s RENAME TO %I', indexrelid::regclass, sealed || '_' || row_number() OVER (ORDER BY indexrelid))
    FROM pg_index WHERE indrelid = to_regclass('outbox.events')
  LOOP
    EXECUTE statement;
  END LOOP;
  EXECUTE format(
    'ALTER TABLE outbox.events RENAME TO %1$I; CREATE TABLE outbox.events (LIKE outbox.%1$I INCLUDING ALL EXCLUDING INDEXES)',
    sealed);
  FOREACH statement IN ARRAY hand_over LOOP EXECUTE statement; END LOOP;
  EXECUTE format('DROP TRIGGER record_event ON outbox.%1$I; ALTER TABLE outbox.%1$I INHERIT outbox.events', sealed);

  INSERT INTO outbox.partitions VALUES (sealed, coalesce(outbox.sealed_through(), 0), through);
  EXECUTE format(
    'CREATE OR REPLACE FUNCTION outbox.sealed_through() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN %s::bigint', through);
END $$;

-- Seals the open partition once its first event is a span old or, with `early`, as soon as it has one.
-- Returns 'sealed', 'not due', or 'busy' if a transaction was in the way.
CREATE FUNCTION outbox.seal_partition(early boolean) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET lock_timeout = '200ms' AS $$
BEGIN
  IF NOT (SELECT partitioned FROM outbox.retention) THEN RETURN 'not due'; END IF;
  -- The second is the lock under which migrations and grants run.
  IF NOT (outbox.try_lock_retention() AND pg_try_advisory_xact_lock(x'6f7574626f78'::bigint)) THEN RETURN 'busy'; END IF;
  PERFORM FROM outbox.retention, (SELECT created_at FROM ONLY outbox.events ORDER BY position LIMIT 1) first
  WHERE (early OR first.created_at <= clock_timestamp() - keep_for / 7)
    -- Every partition adds to every read. So many pile up only while something keeps old events.
    AND (SELECT count(*) FROM outbox.partitions) < 32;
  IF NOT FOUND THEN RETURN 'not due'; END IF;

  PERFORM outbox.refuse_foreign_dependents();
  PERFORM outbox.lock_briefly(to_regclass('outbox.events'));
  PERFORM outbox.replace_open_partition();
  RETURN 'sealed';
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
  RETURN 'busy';
END $$;

INSERT INTO outbox.privileges VALUES ('relay', 'EXECUTE ON FUNCTION outbox.seal_partition');
