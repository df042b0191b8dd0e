-- Carries the policy to Citus's workers. Continues schema.sql, whose functions Citus copies to them.
-- PL/pgSQL looks a name up only when it gets there, so none of this needs Citus to be installed.

CREATE FUNCTION trias_private.has_citus() RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
$$;

CREATE FUNCTION trias_private.is_distributed(relation oid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT trias_private.has_citus() THEN RETURN false; END IF;
  RETURN EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = relation);
END $$;

CREATE FUNCTION trias_private.is_of_citus(class regclass, object oid) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT EXISTS (SELECT FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
                 WHERE classid = class AND objid = object AND deptype = 'e' AND extname IN ('citus', 'citus_columnar'))
$$;

-- Any client may set these, and the workers would then miss a new shard's row security, or a change of a role.
CREATE FUNCTION trias_private.propagation() RETURNS TABLE (name text, needed text) LANGUAGE sql IMMUTABLE AS $$
  VALUES ('citus.enable_ddl_propagation', 'on'), ('citus.enable_metadata_sync', 'on'),
    ('citus.enable_create_role_propagation', 'on'), ('citus.enable_alter_role_propagation', 'on'),
    ('citus.create_object_propagation', 'immediate')
$$;

CREATE FUNCTION trias_private.check_propagation() RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
  PERFORM trias.refuse(format('with Citus, this statement needs %s to be %s', name, needed), format('RESET %s.', name))
    FROM trias_private.propagation() WHERE current_setting(name, true) <> needed;
END $$;

-- With its schema, which Citus leaves out if it is public.
CREATE FUNCTION trias_private.shard_identity(relation oid, shard bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE name text := shard_name(relation, shard);
BEGIN
  RETURN CASE cardinality(parse_ident(name)) WHEN 1 THEN 'public.' || name ELSE name END;
END $$;

-- For describe.sql.
CREATE FUNCTION trias_private.describe_citus(tables oid[]) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT trias_private.has_citus() THEN RETURN NULL; END IF;
  RETURN json_build_object(
    'tables', (SELECT json_agg(t) FROM (
      SELECT logicalrelid::oid::bigint AS oid, min(column_to_column_name(logicalrelid, partkey)) AS key,
        bool_or(groupid = 0) AS on_coordinator,
        EXISTS (SELECT FROM pg_type WHERE typname = 'text' AND oid >= 16384
                AND typnamespace::regnamespace::text !~ '^pg_temp') AS other_text,
        array_agg((parse_ident(trias_private.shard_identity(logicalrelid, shardid)))[2]) AS shards
      FROM pg_dist_partition JOIN pg_dist_shard USING (logicalrelid) JOIN pg_dist_placement USING (shardid)
      WHERE logicalrelid = ANY (tables) GROUP BY 1) t),
    'functions', ARRAY(SELECT DISTINCT proname FROM pg_proc WHERE oid >= 16384 AND trias_private.is_of_citus(tableoid, oid)
      AND prokind <> 'a' AND provolatile <> 'i' AND proname !~ '^citus_(version|(table|relation|total_relation)_size)$'),
    'views', ARRAY(SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind = 'v' AND relname ~ '^(citus|pg_dist)_'
      AND relname NOT IN ('citus_tables', 'citus_shards', 'citus_nodes', 'citus_schemas', 'pg_dist_shard_placement')
      AND trias_private.is_of_citus(tableoid, oid)));
END $$;

-- Changes when a protected table is distributed, or its shards split or move.
CREATE FUNCTION trias_private.shards_fingerprint() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT trias_private.has_citus() THEN RETURN ''; END IF;
  RETURN (SELECT sum(hashtextextended(concat(shardid, ' ', groupid), 0))
          FROM trias_private.bindings JOIN pg_dist_shard ON logicalrelid = relid JOIN pg_dist_placement USING (shardid));
END $$;

-- The planner calls this as it folds constants. No worker knows of an approved statement, which would find no rows there.
CREATE FUNCTION trias_private.needs_clearance() RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE who trias_private.standing := trias_private.standing();
BEGIN
  IF who.unrestricted OR who.reads <> '{}' THEN RETURN true; END IF;
  RETURN trias.refuse('an account with no clearance can''t use a distributed table that has row labels',
                      'Use a cleared account, without SET ROLE.');
END $$;

-- Citus refuses an UPDATE that names a volatile function, in a policy too.
CREATE FUNCTION trias_private.admit_on_shard(label text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN trias_private.admit(label);
END $$;

CREATE FUNCTION trias_private.run_on_worker() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
BEGIN
  IF NOT citus_is_coordinator() THEN EXECUTE NEW.script; END IF;
  RETURN NULL;
END $$;

-- On a worker: makes the statistics of the shards that lie here follow their tables' rules.
CREATE FUNCTION trias_private.fit_shard_statistics(shards jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  SET LOCAL citus.enable_manual_changes_to_shards = on;
  PERFORM trias_private.fit_all_statistics(jsonb_object_agg(shard::oid, CASE WHEN NOT labelled THEN
      ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = shard AND s.names ? attname)::text END), false)
    FROM jsonb_to_recordset(shards) s(name text, labelled boolean, names jsonb), to_regclass(s.name) shard
    WHERE shard IS NOT NULL;
END $$;

-- The statement that makes a table like this one, if there is none.
CREATE FUNCTION trias_private.likeness(relation regclass) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('DO %L;', format('BEGIN IF to_regclass(%L) IS NULL THEN CREATE TABLE %1$s (%s); %s END IF; END', relation,
    (SELECT string_agg(format('%I %s %s', attname, format_type(atttypid, atttypmod),
                              'COLLATE ' || nullif(attcollation, 0)::regcollation), ', ' ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = relation AND attnum > 0),
    (SELECT string_agg(pg_get_indexdef(indexrelid) || ';', '') FROM pg_index WHERE indrelid = relation)))
$$;

-- Gives each worker its own copy of the tables that a label test reads, since a shard's query may read no Citus table.
-- A trigger on a reference table runs the script there, so that it commits or fails with this transaction.
CREATE FUNCTION trias_private.update_workers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  copy record;
  content jsonb;
  whole text := trias_private.likeness('trias_private.muted');
BEGIN
  IF to_regclass('trias_private.broadcast') IS NULL THEN
    IF NOT EXISTS (SELECT FROM trias_private.bindings) THEN RETURN; END IF;
    CREATE TABLE trias_private.broadcast (script text NOT NULL);
    PERFORM create_reference_table('trias_private.broadcast');
    CREATE TRIGGER run AFTER INSERT ON trias_private.broadcast FOR EACH ROW EXECUTE FUNCTION trias_private.run_on_worker();
  END IF;
  -- A worker takes the role that a session has set for its account, so one that others could set gets no clearance.
  FOR copy IN SELECT name::regclass, query FROM (VALUES
      ('trias_private.state', NULL), ('trias_private.names', NULL), ('trias_private.labels', NULL),
      ('trias_private.keys', 'WHERE purpose = ''pseudonym'''),
      ('trias_private.clearances', 'WHERE holder IN (SELECT oid FROM pg_roles r WHERE rolcanlogin AND rolname = t.name '
        'AND NOT ''track_activities=off'' = ANY (coalesce(rolconfig, ''{}'')) '
        'AND NOT EXISTS (SELECT FROM pg_auth_members WHERE roleid = r.oid))')) copies(name, query) LOOP
    EXECUTE format('SELECT jsonb_agg(t) FROM %s t %s', copy.name, copy.query) INTO content;
    whole := whole || trias_private.likeness(copy.name) || format(
      'DELETE FROM %s; INSERT INTO %1$s SELECT * FROM jsonb_populate_recordset(NULL::%1$s, %L);', copy.name, content);
  END LOOP;
  SELECT jsonb_agg(s) INTO content FROM (
    SELECT trias_private.shard_identity(relid, shardid) AS name, label_sql <> '' AS labelled,
      ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = relid AND columns ? attnum::text) AS names
    FROM trias_private.bindings JOIN pg_dist_shard ON logicalrelid = relid) s;
  whole := whole || format('UPDATE trias_private.clearances SET holder = to_regrole(quote_ident(name)), elevated_in = NULL; '
                           'SELECT trias_private.fit_shard_statistics(%L)', content);
  INSERT INTO trias_private.broadcast VALUES (whole);
  DELETE FROM trias_private.broadcast;
END $$;

-- What enforces row labels, in a form that is the same for a table and its shards.
CREATE FUNCTION trias_private.portable_guard(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT encode(sha256(convert_to(concat(relrowsecurity, relforcerowsecurity,
    ARRAY(SELECT (polname, polcmd, polpermissive, polroles, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
          FROM pg_policy WHERE polrelid = relation ORDER BY polname),
    ARRAY(SELECT (substring(tgname FROM '^trias [a-z]+'), tgenabled, tgtype, tgfoid::regproc)
          FROM pg_trigger WHERE tgrelid = relation AND starts_with(tgname, 'trias ') ORDER BY tgname)), 'UTF8')), 'hex')
  FROM pg_class WHERE oid = relation
$$;

-- A table with a shard that differs from it is then refused, until the policy is applied again.
CREATE FUNCTION trias_private.check_shards() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  relation oid;
  answers record;
BEGIN
  FOR relation IN SELECT relid FROM trias_private.bindings
      WHERE label_sql <> '' AND guard <> '' AND trias_private.is_distributed(relid) LOOP
    SELECT min(result) FILTER (WHERE NOT success) AS failure, bool_and(result = trias_private.portable_guard(relation)) AS agree
      INTO answers FROM run_command_on_placements(relation, 'SELECT trias_private.portable_guard(%L)');
    IF answers.failure IS NOT NULL THEN
      RAISE connection_failure USING MESSAGE = format('a shard of %s can''t be checked: %s', relation::regclass, answers.failure);
    ELSIF NOT answers.agree THEN
      UPDATE trias_private.bindings SET guard = '' WHERE relid = relation;
      UPDATE trias_private.state SET generation = generation + 1;
    END IF;
  END LOOP;
END $$;
