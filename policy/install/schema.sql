-- What Trias keeps in a database that it protects. Format version 1.
-- Clients can name only what is in `trias`. Policies and triggers reach `trias_private` by OID.
-- A function that doesn't fix the search path is called only where it has been fixed.
CREATE SCHEMA trias;
CREATE SCHEMA trias_private;
GRANT USAGE ON SCHEMA trias TO PUBLIC;

CREATE TABLE trias_private.state (
  format integer NOT NULL,
  policy_version bigint NOT NULL DEFAULT 0,
  generation bigint NOT NULL DEFAULT 0,  -- counts changes to the schema
  conversions bigint NOT NULL DEFAULT 0,  -- counts cut-overs to other slots
  needs_purge boolean NOT NULL DEFAULT false,  -- the engine's files may still hold old values
  fold_from text NOT NULL DEFAULT '',
  fold_to text NOT NULL DEFAULT ''
);
INSERT INTO trias_private.state VALUES (1);

-- Each key is stored as HMAC's two padded blocks. A copy of the database can't use the original's keys.
CREATE TABLE trias_private.keys (
  purpose text PRIMARY KEY, database name NOT NULL, inner_pad bytea NOT NULL, outer_pad bytea NOT NULL
);

-- Levels, catalogs and groups are numbered in one series. -1 is the group that every clearance holds.
CREATE TABLE trias_private.names (part integer, name text, token integer NOT NULL, PRIMARY KEY (part, name));

CREATE TABLE trias_private.clearances (
  name text COLLATE "C" PRIMARY KEY,
  holder oid,  -- the role that claimed the name; another that comes to bear it gets nothing
  reads integer[] NOT NULL DEFAULT '{}',
  writes integer[] NOT NULL DEFAULT '{}',
  write_label text,
  relabel boolean NOT NULL DEFAULT false,
  elevated_in xid8  -- the transaction that is running an approved statement
);

-- The labels seen so far, parsed. Only a cache: a label that is missing is parsed where it is met.
-- It has no unique key, so that writers of a new label never wait for each other.
CREATE TABLE trias_private.labels (label text COLLATE "C" NOT NULL, needs integer[], any_of integer[]);
CREATE INDEX ON trias_private.labels USING hash (label);

-- Ties a policy's names to tables and columns, so that protection follows a rename.
CREATE TABLE trias_private.bindings (
  relid oid PRIMARY KEY,
  rule text NOT NULL,
  columns jsonb NOT NULL,      -- column number: its name in the policy
  label_sql text NOT NULL,     -- empty if the table has no row labels
  guard text NOT NULL,         -- trias_private.guard_of, as installed
  had_row_security boolean NOT NULL,
  had_force boolean NOT NULL
);

-- An encrypted column's type is the domain trias_private.slot_ID. A slot never changes.
CREATE TABLE trias_private.slots (
  id serial PRIMARY KEY,
  key_id integer NOT NULL,
  key_check text NOT NULL,  -- tells the key from another server's of the same id
  deterministic boolean NOT NULL,
  trusted boolean NOT NULL,  -- the engine opens its values
  declared regtype NOT NULL,
  typmod integer NOT NULL,
  collated text NOT NULL     -- the column's own collation, if it has one
);

-- A row here shows that the transaction which changed an account has committed.
CREATE TABLE trias_private.account_changes (id text PRIMARY KEY);

CREATE FUNCTION trias_private.mac(wanted text, message bytea) RETURNS bytea
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
  RETURN (SELECT sha256(outer_pad || sha256(inner_pad || message)) FROM trias_private.keys
          WHERE purpose = wanted AND database = current_database());
END $$;

-- How Trias acts inside a client's transaction. The proof is good for this text in this session alone.
CREATE FUNCTION trias.run(script bytea, query bytea, proof bytea) RETURNS bytea
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET quote_all_identifiers = off
SET datestyle = 'ISO, MDY' SET intervalstyle = postgres SET extra_float_digits = 3 SET array_nulls = on
SET transform_null_equals = off SET jit = off SET timezone = 'UTC' SET bytea_output = hex AS $$
DECLARE answer text;
BEGIN
  IF sha256(proof) = sha256(trias_private.mac('run', int4send(pg_backend_pid()) || sha256(script) || query)) THEN
    PERFORM trias_private.check_propagation();
    IF script <> '' THEN EXECUTE convert_from(script, 'UTF8'); END IF;
    IF query <> '' THEN EXECUTE convert_from(query, 'UTF8') INTO answer; END IF;
    RETURN convert_to(coalesce(answer, ''), 'UTF8');
  END IF;
  RAISE insufficient_privilege USING MESSAGE = 'trias.run is only for Trias itself';
END $$;

CREATE FUNCTION trias_private.parse(label text, OUT needs integer[], OUT any_of integer[])
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts text[];
  whole boolean;
BEGIN
  SELECT string_to_array(translate(normalize(label COLLATE "C", NFKC), fold_from, fold_to), ':')
    INTO parts FROM trias_private.state;
  SELECT array_agg(n.token) FILTER (WHERE p.part < 3), array_agg(n.token) FILTER (WHERE p.part = 3),
         bool_and(n.token IS NOT NULL) AND count(*) FILTER (WHERE p.part = 1) = 1
    INTO needs, any_of, whole
    FROM unnest(parts) WITH ORDINALITY p(list, part)
    CROSS JOIN unnest(string_to_array(btrim(p.list, E' \t\r\n'), ',')) item
    LEFT JOIN trias_private.names n ON n.part = p.part AND n.name = btrim(item, E' \t\r\n');
  IF whole AND cardinality(parts) <= 3 THEN any_of := coalesce(any_of, '{-1}');
  ELSE needs := NULL; any_of := NULL; END IF;
END $$;

CREATE FUNCTION trias_private.parsed(wanted text, OUT needs integer[], OUT any_of integer[], OUT known boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT l.needs, l.any_of INTO needs, any_of FROM trias_private.labels l
    WHERE l.label = wanted COLLATE "C" LIMIT 1;
  known := FOUND;
  IF NOT known THEN SELECT p.needs, p.any_of INTO needs, any_of FROM trias_private.parse(wanted) p; END IF;
END $$;

-- The session's account, and the end user who narrows it (the account again, if there is none).
CREATE TYPE trias_private.standing AS (
  unrestricted boolean, reads integer[], writes integer[], also_reads integer[], also_writes integer[],
  write_label text, relabel boolean
);

-- Its callers run as the control role, whose own sessions are unrestricted.
CREATE FUNCTION trias_private.standing() RETURNS trias_private.standing
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  me trias_private.clearances;
  other trias_private.clearances;
  end_user text := current_setting('trias.end_user', true);
BEGIN
  SELECT * INTO me FROM trias_private.clearances WHERE name = session_user::text;
  IF me.elevated_in = pg_current_xact_id_if_assigned() THEN
    RETURN ROW(true, NULL, NULL, NULL, NULL, me.write_label, true)::trias_private.standing;
  ELSIF pg_get_userbyid(me.holder) IS DISTINCT FROM session_user THEN
    RETURN ROW((SELECT rolsuper OR rolbypassrls OR rolname = current_user FROM pg_roles WHERE rolname = session_user),
               NULL, NULL, NULL, NULL, NULL, false)::trias_private.standing;
  END IF;
  IF end_user <> '' THEN
    SELECT * INTO other FROM trias_private.clearances WHERE name = end_user COLLATE "C";
  END IF;
  IF other.name IS NULL THEN other := me; END IF;
  RETURN ROW(false, me.reads, me.writes, other.reads, other.writes,
             CASE WHEN me.write_label IS NOT NULL THEN other.write_label END,
             me.relabel AND other.relabel)::trias_private.standing;
END $$;

-- 'w': may read and write, 'r': may read, 'n': neither.
CREATE FUNCTION trias_private.judge(who trias_private.standing, needs integer[], any_of integer[]) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
SELECT CASE
  WHEN (who).unrestricted THEN 'w'
  WHEN (needs <@ (who).reads AND any_of && (who).reads AND
        needs <@ (who).also_reads AND any_of && (who).also_reads) IS NOT TRUE THEN 'n'
  WHEN needs <@ (who).writes AND any_of && (who).writes AND
       needs <@ (who).also_writes AND any_of && (who).also_writes THEN 'w'
  ELSE 'r' END $$;

-- The verdict on every known label. A policy asks once for each statement, then looks each row up.
CREATE FUNCTION trias_private.verdicts() RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE who trias_private.standing := trias_private.standing();
BEGIN
  RETURN (SELECT jsonb_object_agg(label, trias_private.judge(who, needs, any_of)) FROM trias_private.labels);
END $$;

CREATE FUNCTION trias.verdict(label text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER COST 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  who trias_private.standing := trias_private.standing();
  found_label record := trias_private.parsed(label);
BEGIN
  RETURN trias_private.judge(who, found_label.needs, found_label.any_of);
END $$;

CREATE FUNCTION trias_private.ballast() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1e6 AS 'BEGIN RETURN true; END';

-- The planner calls this as it folds constants. It lets a client's condition go before row security's only if that
-- costs less than ten operators, so never once operators are free. No stored code that a client may write can undo it.
CREATE FUNCTION trias_private.keep_order() RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
  IF pg_catalog.current_setting('cpu_operator_cost') OPERATOR(pg_catalog.<>) '0' THEN
    PERFORM pg_catalog.set_config('cpu_operator_cost', '0', true);
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION trias.label_or(label text, fallback text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN CASE WHEN (trias_private.parsed(label)).needs IS NULL THEN fallback ELSE label END;
END $$;

-- The error is marked, so that the audit records a refusal.
CREATE FUNCTION trias.refuse(message text, hint text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 AS $$
BEGIN
  RAISE insufficient_privilege USING MESSAGE = message, HINT = hint, CONSTRAINT = 'trias_policy';
END $$;

CREATE FUNCTION trias_private.admit(label text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  who trias_private.standing := trias_private.standing();
  found_label record := trias_private.parsed(label);
BEGIN
  IF NOT who.unrestricted AND who.write_label IS NULL THEN
    PERFORM trias.refuse('an account with no clearance can''t write labelled rows',
                         'The security administrator gives clearances, under users in the policy.');
  ELSIF found_label.needs IS NULL THEN
    PERFORM trias.refuse('the new row''s label is missing or malformed',
                         'A label is level:catalogs:groups, with names from the policy.');
  ELSIF trias_private.judge(who, found_label.needs, found_label.any_of) <> 'w' THEN
    PERFORM trias.refuse('the new row''s label is above what this account may write',
                         'Use a label that both the account''s clearance and its write label read.');
  ELSIF NOT found_label.known THEN
    INSERT INTO trias_private.labels VALUES (label, found_label.needs, found_label.any_of);
  END IF;
  RETURN true;
END $$;

-- The argument names the label column.
CREATE FUNCTION trias_private.give_label() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN jsonb_populate_record(NEW, jsonb_build_object(TG_ARGV[0], (trias_private.standing()).write_label));
END $$;

-- The next three are triggers' WHEN conditions, which run as the client and can see an expression's value.
CREATE FUNCTION trias_private.may_relabel(before text, after text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  who trias_private.standing := trias_private.standing();
  was record := trias_private.parsed(before);
  becomes record := trias_private.parsed(after);
BEGIN
  RETURN who.unrestricted OR who.relabel OR coalesce(
    was.needs <@ becomes.needs AND was.needs @> becomes.needs AND
    was.any_of <@ becomes.any_of AND was.any_of @> becomes.any_of, false);
END $$;

CREATE FUNCTION trias_private.may_write() RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE who trias_private.standing := trias_private.standing();
BEGIN
  RETURN who.unrestricted OR who.write_label IS NOT NULL;
END $$;

-- The arguments are the message and the hint.
CREATE FUNCTION trias_private.stop() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM trias.refuse(TG_ARGV[0], TG_ARGV[1]);
END $$;

-- Tells Trias that a fine-grained audit rule has fired. No setting keeps INFO from the client. A parallel plan
-- would call it before it had found a row.
CREATE FUNCTION trias.audit(token text, ballast integer) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL UNSAFE COST 200 AS $$
BEGIN
  RAISE INFO USING ERRCODE = 'TA000', MESSAGE = token, DETAIL = 'select';
  RETURN true;
END $$;

-- Clients may not name this function: they could test guesses with it.
CREATE FUNCTION trias.trias_pseudonym(value bytea) RETURNS bytea
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN trias_private.mac('pseudonym', value);
END $$;

-- Changes whenever anything that enforces a table's row labels does.
CREATE FUNCTION trias_private.guard_of(relation oid) RETURNS text LANGUAGE sql STABLE AS $$
SELECT encode(sha256(convert_to(concat_ws('/', relrowsecurity, relforcerowsecurity,
  (SELECT string_agg(concat_ws(' ', polname, polcmd, polpermissive, polroles, polqual, polwithcheck), ','
                     ORDER BY polname) FROM pg_policy WHERE polrelid = relation),
  (SELECT string_agg(concat_ws(' ', tgname, tgenabled, tgfoid, tgtype, tgqual), ',' ORDER BY tgname)
     FROM pg_trigger WHERE tgrelid = relation AND starts_with(tgname, 'trias '))), 'UTF8')), 'hex')
  FROM pg_class WHERE oid = relation $$;

-- PostgreSQL 13 has neither SQL-standard bodies nor the function that prints them.
CREATE FUNCTION trias_private.standard_body(routine oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN pg_get_function_sqlbody(routine);
END $$;

-- Answers a query from every row of a table. Without BYPASSRLS, the control role passes Trias's policies in its own
-- session. It gets past any others as the table's owner, which takes an exclusive lock.
CREATE FUNCTION trias_private.from_all_rows(relation regclass, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  answer text;
  lifts boolean := row_security_active(relation) AND NOT (session_user = current_user
    AND EXISTS (SELECT FROM trias_private.bindings
                WHERE relid = relation AND NOT had_row_security AND guard = trias_private.guard_of(relid))
    AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = relation AND NOT starts_with(polname, 'trias ')));
BEGIN
  IF lifts THEN EXECUTE format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', relation); END IF;
  EXECUTE query INTO answer;
  IF lifts THEN EXECUTE format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY', relation); END IF;
  RETURN answer;
END $$;

-- Runs a statement on every row as the table's owner, whose code the checks and indexes may call, and without the
-- table's triggers and rules.
CREATE FUNCTION trias_private.run_as_owner(relation regclass, statement text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  lifts text;
  restores text;
BEGIN
  IF trias_private.is_distributed(relation) THEN
    EXECUTE statement;  -- Citus lets only one role change a shard in a transaction
    RETURN;
  ELSIF current_setting('is_superuser')::boolean THEN
    lifts := 'SET LOCAL session_replication_role = replica';
    restores := 'SET LOCAL session_replication_role = origin';
  ELSE
    SELECT string_agg(format('ALTER TABLE ONLY %s %s', relation, lift), ';'),
           string_agg(format('ALTER TABLE ONLY %s %s', relation, restore), ';') INTO lifts, restores FROM (
      SELECT 'DISABLE ' || object, concat('ENABLE ', CASE state WHEN 'A' THEN 'ALWAYS ' END, object) FROM (
        SELECT format('TRIGGER %I', tgname), tgenabled FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal
        UNION ALL SELECT format('RULE %I', rulename), ev_enabled FROM pg_rewrite WHERE ev_class = relation
      ) code(object, state) WHERE state IN ('O', 'A')
      UNION ALL SELECT 'NO FORCE ROW LEVEL SECURITY', 'FORCE ROW LEVEL SECURITY' FROM pg_class
        WHERE oid = relation AND relforcerowsecurity) steps(lift, restore);
  END IF;
  EXECUTE format('%s; SET LOCAL ROLE %s; %s; SET LOCAL ROLE NONE; %s', lifts,
                 (SELECT relowner::regrole FROM pg_class WHERE oid = relation), statement, restores);
END $$;

-- A cheap sum over the catalog rows that Trias's view of the database depends on. It takes no locks.
CREATE FUNCTION trias_private.fingerprint(names name[]) RETURNS text
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN (SELECT concat(count(*), '/', sum(hashtextextended(version::text, 0)), trias_private.shards_fingerprint()) FROM (
    SELECT xmin FROM trias_private.state
    UNION ALL SELECT xmin FROM pg_class WHERE relname = ANY (names)
    UNION ALL SELECT xmin FROM pg_class WHERE oid = ANY (ARRAY(SELECT relid FROM trias_private.bindings))
    UNION ALL SELECT xmin FROM pg_attribute
      WHERE attrelid = ANY (ARRAY(SELECT relid FROM trias_private.bindings)) AND attnum > 0
    UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY (ARRAY(SELECT relid FROM trias_private.bindings))
    UNION ALL SELECT xmin FROM pg_inherits
      WHERE inhparent = ANY (ARRAY(SELECT relid FROM trias_private.bindings))
    UNION ALL SELECT xmin FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = ANY (ARRAY(
      SELECT to_regtype('trias_private.slot_' || id)::oid FROM trias_private.slots))
      AND classid = 'pg_class'::regclass
    UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT xmin FROM pg_policy) rows(version));
END $$;

-- The same for the ways to the tables that audit rules name.
CREATE FUNCTION trias_private.watch_fingerprint(names name[]) RETURNS text
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN (SELECT concat(count(*), '/', sum(hashtextextended(version::text, 0))) FROM (
    SELECT xmin FROM pg_class WHERE relname = ANY (names)
    UNION ALL SELECT xmin FROM pg_attribute
      WHERE attrelid = ANY (ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (names))) AND attnum > 0
    UNION ALL SELECT xmin FROM pg_inherits
    UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_policy
    UNION ALL SELECT xmin FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid >= 16384
    UNION ALL SELECT xmin FROM pg_trigger) rows(version));
END $$;
