-- The sealed types, their casts and their operator classes. Format version 1. See docs/extension.md.
DO $install$
DECLARE
  library constant text := :library;
  in_c constant text := format('LANGUAGE c STRICT PARALLEL SAFE AS %L,', library);
  comparisons constant text[] := '{less, at_most, equal, at_least, greater}';  -- by btree strategy
  symbols constant text[] := '{<, <=, =, >=, >}';
  estimators constant text[] := '{scalarlt, scalarle, eq, scalarge, scalargt}';
  declared constant regtype[] := '{bool, bytea, int2, int4, int8, text, varchar, bpchar, numeric, float4, float8,
                                   date, timestamp, timestamptz, uuid, json, jsonb}';
  t record;
  pair record;
  schema text;
  members text;
BEGIN
  EXECUTE format($$
    CREATE FUNCTION trias_private.extension_format() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 1;
    CREATE FUNCTION trias_private.admit_session() RETURNS void LANGUAGE c AS %2$L, 'trias_admit_session';
    CREATE FUNCTION trias_private.transport_key() RETURNS bytea %1$s 'trias_transport_key';
    CREATE FUNCTION trias_private.accept_keys(bytea) RETURNS void LANGUAGE c STRICT AS %2$L, 'trias_accept_keys';
    CREATE FUNCTION trias_private.slot_input(cstring[]) RETURNS integer IMMUTABLE %1$s 'trias_slot_input';
    CREATE FUNCTION trias_private.analyze_sealed(internal) RETURNS boolean %1$s 'trias_analyze';
    CREATE FUNCTION trias_private.simplify_open(internal) RETURNS internal %1$s 'trias_simplify_open';
    CREATE FUNCTION trias_private.subscript(internal) RETURNS internal IMMUTABLE %1$s 'trias_subscript';
    CREATE FUNCTION trias_private.refuse_hash_index(internal) RETURNS void %1$s 'trias_refuse_hash_index';
  $$, in_c, library);

  -- A foreign key's checks name the type and operator of the key's index, as the table's owner, who can't name
  -- anything in trias_private. So operator classes are for a second set of types, in trias, which have the same
  -- bytes but no slot.
  FOR t IN
    SELECT typname, typcategory, typcollation <> 0 AS collatable, typmodin <> 0 AS has_typmod,
           CASE typname WHEN 'int2' THEN 'int8' WHEN 'int4' THEN 'int8' WHEN 'varchar' THEN 'text'
                        WHEN 'json' THEN NULL ELSE typname END AS compared_as
    FROM pg_type WHERE oid = ANY (declared) ORDER BY typname IN ('int8', 'text') DESC, oid
  LOOP
    FOREACH schema IN ARRAY CASE WHEN t.compared_as = t.typname THEN '{trias, trias_private}'::text[]
                                 ELSE '{trias_private}' END LOOP
      EXECUTE format($$
        CREATE TYPE %2$s;
        CREATE FUNCTION %3$s_input(cstring, oid, integer) RETURNS %2$s STABLE %1$s 'trias_input';
        CREATE FUNCTION %3$s_receive(internal, oid, integer) RETURNS %2$s STABLE %1$s 'trias_receive';
        CREATE FUNCTION %3$s_output(%2$s) RETURNS cstring STABLE %1$s 'trias_output';
        CREATE FUNCTION %3$s_send(%2$s) RETURNS bytea STABLE %1$s 'trias_send';
        CREATE TYPE %2$s (INPUT = %3$s_input, RECEIVE = %3$s_receive, OUTPUT = %3$s_output, SEND = %3$s_send,
          ANALYZE = trias_private.analyze_sealed, STORAGE = external, CATEGORY = %4$L, COLLATABLE = %5$L %6$s);
      $$, in_c, format('%s.sealed_%s', schema, t.typname),
          format('trias_private.%s_%s', CASE schema WHEN 'trias' THEN 'compared' ELSE 'sealed' END, t.typname),
          t.typcategory, t.collatable::text,
          CASE schema WHEN 'trias_private' THEN ', TYPMOD_IN = trias_private.slot_input'
            || CASE t.typname WHEN 'jsonb' THEN ', SUBSCRIPT = trias_private.subscript' ELSE '' END END);
    END LOOP;

    EXECUTE format($$
      CREATE FUNCTION trias_private.is_sealed(%2$s, integer) RETURNS boolean IMMUTABLE %1$s 'trias_is_sealed';
      CREATE FUNCTION trias_private.open(%2$s) RETURNS %3$s STABLE LEAKPROOF COST 10 %1$s 'trias_open';
      CREATE FUNCTION trias_private.seal(%3$s, integer, boolean) RETURNS %2$s STABLE COST 10 %1$s 'trias_seal';
      CREATE FUNCTION trias_private.place(%2$s, integer, boolean) RETURNS %2$s STABLE COST 20 %1$s 'trias_place';
      CREATE CAST (%3$s AS %2$s) WITH FUNCTION trias_private.seal(%3$s, integer, boolean) AS ASSIGNMENT;
      CREATE CAST (%2$s AS %2$s) WITH FUNCTION trias_private.place(%2$s, integer, boolean) AS IMPLICIT;
    $$ || CASE WHEN t.has_typmod THEN $$
      CREATE FUNCTION trias_private.open_as(%2$s, integer, boolean) RETURNS %3$s
        STABLE COST 10 SUPPORT trias_private.simplify_open %1$s 'trias_open_as';
      CREATE CAST (%2$s AS %3$s) WITH FUNCTION trias_private.open_as(%2$s, integer, boolean) AS IMPLICIT;
    $$ ELSE $$
      CREATE CAST (%2$s AS %3$s) WITH FUNCTION trias_private.open(%2$s) AS IMPLICIT;
    $$ END || CASE WHEN t.typcategory IN ('B', 'N', 'D') OR t.typname = 'jsonb' THEN $$
      CREATE FUNCTION trias_private.as_json(%2$s) RETURNS json STABLE %1$s 'trias_to_json';
      CREATE CAST (%2$s AS json) WITH FUNCTION trias_private.as_json(%2$s) %5$s;
    $$ ELSE '' END || CASE WHEN t.compared_as IS NOT NULL THEN $$
      CREATE CAST (%2$s AS trias.sealed_%4$s) WITHOUT FUNCTION AS IMPLICIT;
    $$ ELSE '' END || CASE WHEN t.compared_as = t.typname THEN $$
      CREATE FUNCTION trias_private.open(trias.sealed_%4$s) RETURNS %3$s STABLE COST 10 %1$s 'trias_open';
      CREATE CAST (trias.sealed_%4$s AS %3$s) WITH FUNCTION trias_private.open(trias.sealed_%4$s);
    $$ ELSE '' END, in_c, 'trias_private.sealed_' || t.typname, 'pg_catalog.' || t.typname, t.compared_as,
      CASE t.typname WHEN 'jsonb' THEN 'AS ASSIGNMENT' END);
  END LOOP;

  -- A btree family compares its sealed type with itself, and with each type that the declared type's family has.
  -- To search for several values at once it must also compare two of the latter.
  FOR t IN
    SELECT typname, format('trias.sealed_%s', typname) AS sealed, opcfamily, opcintype
    FROM pg_type JOIN pg_opclass ON opcintype = pg_type.oid AND opcdefault JOIN pg_am am ON am.oid = opcmethod
    WHERE pg_type.oid = ANY (declared) AND amname = 'btree' AND to_regtype('trias.sealed_' || typname) IS NOT NULL
  LOOP
    FOR pair IN
      SELECT 1 AS rank, t.sealed AS one, t.sealed AS other
      UNION ALL SELECT 2, one, amprocrighttype::regtype::text
        FROM pg_amproc, LATERAL (VALUES (t.sealed), (amprocrighttype::regtype::text)) AS ones(one)
        WHERE amprocfamily = t.opcfamily AND amproclefttype = t.opcintype AND amprocnum = 1
      ORDER BY rank
    LOOP
      members := format('FUNCTION 1 trias_private.compare(%s, %s)', pair.one, pair.other);
      IF to_regprocedure(format('trias_private.compare(%s, %s)', pair.one, pair.other)) IS NULL THEN
        EXECUTE format($$CREATE FUNCTION trias_private.compare(%s, %s) RETURNS integer
                         IMMUTABLE LEAKPROOF COST 20 %s 'trias_compare'$$, pair.one, pair.other, in_c);
        FOR strategy IN 1..5 LOOP
          EXECUTE format($$
            CREATE FUNCTION trias_private.%4$s(%2$s, %3$s) RETURNS boolean
              IMMUTABLE LEAKPROOF COST 20 %1$s 'trias_%4$s';
            CREATE OPERATOR trias.%5$s (FUNCTION = trias_private.%4$s, LEFTARG = %2$s, RIGHTARG = %3$s,
              RESTRICT = %6$ssel, JOIN = %6$sjoinsel %7$s)
          $$, in_c, pair.one, pair.other, comparisons[strategy], symbols[strategy], estimators[strategy],
              CASE WHEN pair.rank = 1 THEN format(', COMMUTATOR = OPERATOR(trias.%s) %s', symbols[6 - strategy],
                                                  CASE strategy WHEN 3 THEN ', HASHES, MERGES' END) END);
        END LOOP;
      END IF;
      FOR strategy IN 1..5 LOOP
        members := members || format(', OPERATOR %s trias.%s (%s, %s)', strategy, symbols[strategy],
                                     pair.one, pair.other);
      END LOOP;
      EXECUTE format(CASE pair.rank WHEN 1 THEN 'CREATE OPERATOR CLASS %1$s DEFAULT FOR TYPE %2$s USING btree AS %3$s'
                                    ELSE 'ALTER OPERATOR FAMILY %1$s USING btree ADD %3$s' END,
                     format('trias_private.sealed_%s_ops', t.typname), t.sealed, members);
    END LOOP;

    EXECUTE format($$
      CREATE FUNCTION trias_private.sort_%3$s(internal) RETURNS void IMMUTABLE %1$s 'trias_sort';
      ALTER OPERATOR FAMILY trias_private.sealed_%3$s_ops USING btree
        ADD FUNCTION 2 (%2$s, %2$s) trias_private.sort_%3$s(internal);
      CREATE FUNCTION trias_private.hash(%2$s) RETURNS integer IMMUTABLE COST 10 %1$s 'trias_hash';
      CREATE FUNCTION trias_private.hash(%2$s, bigint) RETURNS bigint IMMUTABLE COST 10 %1$s 'trias_hash';
      CREATE OPERATOR CLASS trias_private.sealed_%3$s_ops DEFAULT FOR TYPE %2$s USING hash AS
        OPERATOR 1 trias.=, FUNCTION 1 trias_private.hash(%2$s), FUNCTION 2 trias_private.hash(%2$s, bigint),
        FUNCTION 3 (%2$s, %2$s) trias_private.refuse_hash_index(internal)
    $$, in_c, t.sealed, t.typname);
  END LOOP;

  -- Each built-in cast from or to a declared type, again for the sealed one. The planner inlines these.
  -- A sealed number or date is implicitly cast only to its declared type: given a choice, PostgreSQL would
  -- take sum(float8) for a sealed integer.
  FOR pair IN
    WITH forms AS (
      SELECT oid, typname, typcategory, false AS sealed, format('pg_catalog.%I', typname) AS name FROM pg_type
      UNION ALL SELECT oid, typname, typcategory, true, 'trias_private.sealed_' || typname FROM pg_type
        WHERE oid = ANY (declared))
    SELECT source.name AS source, target.name AS target, target.typname, target.sealed,
           CASE WHEN source.sealed THEN 'trias_private.open($1)' ELSE '$1' END AS value,
           CASE WHEN castcontext = 'e' THEN ''
                -- For COALESCE(small, 0), which takes the sealed operand's type.
                WHEN (source.name, target.name) = ('pg_catalog.int4', 'trias_private.sealed_int2') THEN 'AS IMPLICIT'
                -- Beside a char(n), text is compared as text.
                WHEN (source.name, target.typname) = ('trias_private.sealed_text', 'bpchar') THEN 'AS ASSIGNMENT'
                WHEN castcontext = 'a' OR (source.sealed AND NOT target.sealed AND source.typcategory <> 'S')
                THEN 'AS ASSIGNMENT' ELSE 'AS IMPLICIT' END AS context
    FROM pg_cast JOIN forms source ON source.oid = castsource JOIN forms target ON target.oid = casttarget
    WHERE pg_cast.oid < 16384 AND castsource <> casttarget AND (source.sealed OR target.sealed)
      AND (source.typname, target.name) <> ('jsonb', 'pg_catalog.json')
  LOOP
    EXECUTE format(CASE WHEN pair.sealed THEN $$
      CREATE FUNCTION trias_private.seal_as_%3$s(%1$s, integer, boolean) RETURNS %2$s LANGUAGE sql STABLE PARALLEL SAFE
        RETURN trias_private.seal(CAST(%4$s AS pg_catalog.%3$I), $2, $3);
      CREATE CAST (%1$s AS %2$s) WITH FUNCTION trias_private.seal_as_%3$s(%1$s, integer, boolean) %5$s
    $$ WHEN pair.typname = 'bit' THEN $$
      CREATE FUNCTION trias_private.open_as_bit(%1$s, integer) RETURNS bit LANGUAGE sql STABLE PARALLEL SAFE
        RETURN pg_catalog.bit(%4$s, $2);
      CREATE CAST (%1$s AS bit) WITH FUNCTION trias_private.open_as_bit(%1$s, integer) %5$s
    $$ ELSE $$
      CREATE FUNCTION trias_private.open_as_%3$s(%1$s) RETURNS %2$s LANGUAGE sql STABLE PARALLEL SAFE
        RETURN CAST(%4$s AS %2$s);
      CREATE CAST (%1$s AS %2$s) WITH FUNCTION trias_private.open_as_%3$s(%1$s) %5$s
    $$ END, pair.source, pair.target, pair.typname, pair.value, pair.context);
  END LOOP;
END
$install$;
