-- Describes, as one JSON value, all of a database that bears on its protected tables.
-- :rules is an array of (rule, schema, name) rows, and :names the names in it.
WITH RECURSIVE
named AS (
  SELECT c.oid, r.rule FROM (:rules) r(rule, nspname, relname)
  JOIN pg_namespace n ON n.nspname = r.nspname::name
  JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = r.relname::name),
slots AS (
  SELECT s.*, t.oid AS domain, t.typbasetype AS stored FROM trias_private.slots s
  JOIN pg_type t ON typname = ('slot_' || id)::name AND typnamespace = 'trias_private'::regnamespace),
roots AS (
  SELECT oid FROM named UNION SELECT relid FROM trias_private.bindings JOIN pg_class c ON c.oid = relid
  -- A table keeps its sealed columns for a while after it has left the policy, and LIKE copies them.
  UNION SELECT c.oid FROM slots JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = domain
    JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
    WHERE relkind IN ('r', 'p') AND relnamespace <> 'trias_private'::regnamespace),
tables AS (
  SELECT oid FROM roots UNION SELECT inhrelid FROM pg_inherits JOIN tables ON inhparent = tables.oid),
view_reads AS (
  SELECT DISTINCT w.ev_class AS reader, d.refobjid AS source
  FROM pg_rewrite w JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
  WHERE w.oid >= 16384 AND w.ev_type = '1' AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> w.ev_class),
reached AS (
  SELECT oid FROM tables
  UNION SELECT reader FROM view_reads JOIN reached ON source = reached.oid
    JOIN pg_class c ON c.oid = reader AND c.relkind = 'v'),
-- TRUNCATE ... CASCADE on these empties a protected table.
referenced AS (
  SELECT oid FROM tables
  UNION SELECT confrelid FROM pg_constraint JOIN referenced ON conrelid = referenced.oid AND contype = 'f'),
cascades AS (
  SELECT oid, oid AS reaches FROM tables
  UNION SELECT confrelid, reaches FROM pg_constraint JOIN cascades ON conrelid = cascades.oid AND contype = 'f'
    AND (confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd'))),
-- Deleting a row of `source`, or changing its `keys`, acts on the rows of `relation` that match in `columns`.
links(source, relation, columns, on_delete, keys) AS (
  SELECT confrelid, conrelid, conkey, confdeltype IN ('c', 'n', 'd'),
         CASE WHEN confupdtype IN ('c', 'n', 'd') THEN confkey ELSE '{}' END
    FROM pg_constraint JOIN tables ON conrelid = tables.oid AND contype = 'f'
  UNION SELECT confrelid, relation, columns,
         (confdeltype = 'c' AND on_delete) OR (confdeltype IN ('n', 'd') AND conkey && keys),
         CASE WHEN confupdtype IN ('c', 'n', 'd') AND conkey && keys THEN confkey ELSE '{}' END
    FROM pg_constraint JOIN links ON conrelid = source AND contype = 'f' AND (on_delete OR keys <> '{}')),
-- The same by way of a view or a parent, whose columns may have any names.
routes AS (
  SELECT source AS route, * FROM links WHERE on_delete OR keys <> '{}'
  UNION SELECT reader, routes.source, relation, columns, on_delete, keys FROM routes
    JOIN (TABLE view_reads UNION ALL SELECT inhparent, inhrelid FROM pg_inherits) above ON above.source = route),
types AS (
  SELECT atttypid AS oid FROM pg_attribute JOIN tables ON attrelid = tables.oid WHERE atttypid >= 16384
  UNION SELECT reltype FROM pg_class JOIN tables USING (oid)
  UNION SELECT part FROM types JOIN pg_type t USING (oid), LATERAL (
      VALUES (t.typbasetype), (t.typelem)
      UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
      UNION ALL SELECT rngtypid FROM pg_range r WHERE t.typtype = 'm'
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid) parts(part)
    WHERE part >= 16384),
base_types AS (
  SELECT atttypid AS declared, coalesce(s.declared::oid, atttypid) AS base, coalesce(s.typmod, -1) AS typmod
    FROM pg_attribute JOIN reached ON attrelid = oid LEFT JOIN slots s ON domain = atttypid
  UNION SELECT declared, typbasetype, greatest(typmod, typtypmod) FROM base_types
    JOIN pg_type ON oid = base AND typtype = 'd'),
own AS (SELECT oid FROM pg_proc WHERE oid >= 16384 AND pronamespace = 'trias_private'::regnamespace),
-- Functions that came with an extension, which a superuser's script made.
packaged AS (
  SELECT p.oid FROM pg_proc p JOIN pg_roles o ON o.oid = proowner
  WHERE p.oid >= 16384 AND (pronamespace IN ('trias'::regnamespace, 'trias_private'::regnamespace)
    OR (prolang = 12 AND prokind <> 'a')
    OR (o.rolsuper AND pronamespace = 'pg_catalog'::regnamespace AND EXISTS (SELECT FROM pg_type t
      WHERE t.oid = proargtypes[0] AND typnamespace = 'trias_private'::regnamespace))
    OR (o.rolsuper AND EXISTS (SELECT FROM pg_depend
      WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')))),
-- Everything stored, other than a routine's body, that can call a function.
code(kind, class, id, relation, tree, functions, handles) AS (
  SELECT CASE WHEN ev_type <> '1' THEN 'rule' WHEN relkind = 'm' THEN 'materialized view' ELSE 'view' END,
         'pg_rewrite', w.oid, ev_class, concat(ev_qual, ' ', ev_action), '{}'::oid[],
         relkind = 'm' AND EXISTS (SELECT FROM view_reads JOIN reached ON source = reached.oid WHERE reader = c.oid)
    FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class WHERE w.oid >= 16384
  UNION ALL SELECT 'trigger', 'pg_trigger', oid, tgrelid, concat(tgtype, tgattr, tgargs, tgqual), ARRAY[tgfoid],
         tgrelid IN (SELECT oid FROM reached)
    FROM pg_trigger t WHERE NOT tgisinternal AND tgparentid = 0 AND NOT EXISTS (
      SELECT FROM pg_proc p WHERE p.oid = tgfoid AND pronamespace = 'trias_private'::regnamespace)
  UNION ALL SELECT CASE attgenerated WHEN '' THEN 'default' ELSE 'generated column' END, 'pg_attrdef', oid,
         adrelid, adbin::text, '{}', attgenerated <> '' AND adrelid IN (SELECT oid FROM tables)
    FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
  UNION ALL SELECT 'default', 'pg_type', oid, 0, typdefaultbin::text, '{}', false
    FROM pg_type WHERE oid >= 16384 AND typdefaultbin IS NOT NULL
  UNION ALL SELECT 'check', 'pg_constraint', oid, conrelid, conbin::text, '{}',
         conrelid IN (SELECT oid FROM tables) OR contypid IN (SELECT oid FROM types)
    FROM pg_constraint WHERE oid >= 16384 AND conbin IS NOT NULL
  UNION ALL SELECT 'index', 'pg_class', indexrelid, indrelid, concat(indexprs, indpred), '{}',
         indrelid IN (SELECT oid FROM tables)
    FROM pg_index WHERE indexprs IS NOT NULL OR indpred IS NOT NULL
  UNION ALL SELECT 'index', 'pg_class', partrelid, partrelid, partexprs::text, '{}',
         partrelid IN (SELECT oid FROM tables)
    FROM pg_partitioned_table WHERE partexprs IS NOT NULL
  UNION ALL SELECT 'index', 'pg_statistic_ext', oid, stxrelid, to_jsonb(s) ->> 'stxexprs', '{}',
         stxrelid IN (SELECT oid FROM tables)
    FROM pg_statistic_ext s
  UNION ALL SELECT 'policy', 'pg_policy', oid, polrelid, concat(polqual, polwithcheck), '{}',
         polrelid IN (SELECT oid FROM tables)
    FROM pg_policy WHERE NOT (starts_with(polname, 'trias ') AND polrelid IN (SELECT oid FROM roots))
  UNION ALL SELECT 'cast', 'pg_cast', oid, 0, castcontext::text, ARRAY[castfunc],
         castsource IN (SELECT oid FROM types) OR casttarget IN (SELECT oid FROM types)
    FROM pg_cast WHERE oid >= 16384 AND castfunc <> 0 AND castfunc NOT IN (SELECT oid FROM own)
  UNION ALL SELECT 'operator', 'pg_operator', oid, 0, oprname, ARRAY[oprcode::oid],
         oprleft IN (SELECT oid FROM types) OR oprright IN (SELECT oid FROM types)
    FROM pg_operator WHERE oid >= 16384 AND oprcode NOT IN (SELECT oid FROM own)
  UNION ALL SELECT 'range type', 'pg_type', rngtypid, 0, '', ARRAY[rngsubdiff::oid, rngcanonical::oid], false
    FROM pg_range WHERE rngtypid >= 16384
  UNION ALL SELECT 'routine', 'pg_proc', oid, 0, proargdefaults::text,
         ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[], false
    FROM pg_proc LEFT JOIN pg_aggregate ON aggfnoid = oid
    WHERE oid >= 16384 AND oid NOT IN (SELECT oid FROM packaged)),
-- What the engine would compute on ciphertext, if it couldn't open it.
expressions AS MATERIALIZED (
  SELECT kind, class::regclass, id, relation, tree FROM code
  WHERE kind IN ('check', 'index', 'generated column', 'policy', 'trigger') AND handles),
analysed AS MATERIALIZED (
  SELECT code.*,
    ARRAY(SELECT DISTINCT p.proname FROM pg_proc p WHERE p.oid = ANY (called)
          AND (p.oid >= 16384 OR p.provolatile = 'v' OR p.proname ~ '_to_xml|^pg_stat_get_|^pg_lock_status')
          AND (p.oid NOT IN (SELECT oid FROM packaged) OR p.proname = 'trias_pseudonym'
               OR p.provolatile = 'v' OR p.proname ~ '^(crosstab|connectby)')) AS calls,
    ARRAY(SELECT DISTINCT c.relname FROM regexp_matches(tree, ':relid (\d+)', 'g') m
          JOIN pg_class c ON c.oid = m[1]::oid
          WHERE c.oid < 16384 OR c.relnamespace = 'trias_private'::regnamespace
             OR (kind = 'policy' AND c.oid <> relation AND c.oid IN (SELECT oid FROM reached))) AS reads
  FROM code, LATERAL (SELECT functions || ARRAY(
    SELECT m[1]::oid FROM regexp_matches(tree, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') m)
    OFFSET 0) f(called))
SELECT json_build_object(
  'fingerprint', trias_private.fingerprint(:names),
  'citus', trias_private.describe_citus(ARRAY(TABLE tables)),
  'conversions', (SELECT conversions FROM trias_private.state),
  'slots', (SELECT json_agg(json_build_object(
      'id', id, 'key', key_id, 'key_check', key_check, 'deterministic', deterministic, 'trusted', trusted,
      'domain', domain::bigint, 'stored', stored::bigint, 'type', t.oid::bigint, 'typmod', typmod,
      'size', typlen, 'storage', typstorage,
      'collation', coalesce(to_regcollation(nullif(collated, ''))::oid, typcollation)::bigint))
    FROM slots JOIN pg_type t ON t.oid = declared),
  'relations', (SELECT json_agg(json_build_object(
      'oid', c.oid::bigint, 'schema', n.nspname, 'name', c.relname, 'kind', c.relkind,
      'temporary', c.relpersistence = 't', 'owner', o.rolname, 'owner_bypasses', o.rolsuper OR o.rolbypassrls,
      'named_by', named.rule, 'bound_to', b.rule, 'installed_label', b.label_sql,
      'guard_intact', b.guard = trias_private.guard_of(c.oid),
      'own_row_security', coalesce(b.had_row_security, c.relrowsecurity) OR EXISTS (
        SELECT FROM pg_policy WHERE polrelid = c.oid AND polpermissive AND NOT starts_with(polname, 'trias ')),
      'has_own_policies', EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND NOT starts_with(polname, 'trias ')),
      'had_row_security', coalesce(b.had_row_security, c.relrowsecurity),
      'had_force', coalesce(b.had_force, c.relforcerowsecurity),
      'homonyms', (SELECT count(*) > 1 FROM pg_class h WHERE h.relname = c.relname),
      'parents', ARRAY(SELECT inhparent::bigint FROM pg_inherits WHERE inhrelid = c.oid),
      'has_default_partition', p.partdefid <> 0,
      'definition', CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) END,
      'reads', ARRAY(SELECT d.refobjid::bigint FROM pg_rewrite w JOIN pg_depend d ON d.objid = w.oid
        AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> c.oid
        WHERE w.ev_class = c.oid AND w.ev_type = '1' AND c.relkind = 'v'),
      'columns', (SELECT json_agg(json_build_object(
          'name', attname, 'number', attnum, 'bound_to', b.columns ->> attnum::text,
          'type', format_type(t.oid, greatest(atttypmod, bt.typmod)), 'type_name', t.typname,
          'type_schema', t.typnamespace::regnamespace, 'category', t.typcategory, 'domain', atttypid <> t.oid AND s.id IS NULL,
          'type_oid', t.oid::bigint, 'typmod', greatest(atttypmod, bt.typmod), 'slot', s.id,
          'collation', coalesce(s.collated, nullif(nullif(attcollation, t.typcollation), 0)::regcollation::text),
          'inexact', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
          'default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum),
          'generated', attgenerated <> '', 'identity', attidentity <> '',
          'refers_to', (SELECT json_agg(ARRAY[confrelid::bigint, confkey[array_position(conkey, attnum)]])
            FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND attnum = ANY (conkey)),
          'computed_on_by', (SELECT pg_describe_object(class, id, 0) FROM expressions
            WHERE relation = c.oid AND tree ~ (':varattno (0|' || attnum || ') ') LIMIT 1),
          'partitions', attnum = ANY (p.partattrs) OR p.partexprs::text ~ (':varattno ' || attnum || ' '))
        ORDER BY attnum)
        FROM pg_attribute JOIN base_types bt ON bt.declared = atttypid
        JOIN pg_type t ON t.oid = bt.base AND t.typtype <> 'd' LEFT JOIN slots s ON domain = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
      'indexes', (SELECT json_agg(json_build_object(
          'oid', indexrelid::bigint, 'name', i.relname, 'primary', indisprimary AND indimmediate,
          'unique', indisunique, 'plain', NOT (indisunique OR indisexclusion) AND indexprs IS NULL AND indpred IS NULL,
          'leakproof', indkey[0] <> 0 AND EXISTS (SELECT FROM pg_opclass k
            JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype
            JOIN pg_operator op ON op.oid = amopopr JOIN pg_proc f ON f.oid = oprcode
            WHERE k.oid = indclass[0] AND proleakproof),
          'keys', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND (
            attnum = ANY (indkey[:indnkeyatts - 1]) OR indexprs::text ~ (':varattno ' || attnum || ' '))),
          'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND (attnum = ANY (indkey)
            OR concat(indexprs, indpred) ~ (':varattno ' || attnum || ' ')))))
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = c.oid),
      -- The columns that meet in an expression which can make a write fail.
      'weighed', (SELECT json_agg(ARRAY(SELECT attname FROM pg_attribute
          WHERE attrelid = c.oid AND attnum > 0 AND whole ~ (':varattno (0|' || attnum || ') ')))
        FROM expressions, concat(tree, (SELECT string_agg(adbin::text, ' ') FROM pg_attrdef
          WHERE adrelid = c.oid AND tree ~ (':varattno ' || adnum || ' '))) whole
        WHERE relation = c.oid AND kind NOT IN ('policy', 'trigger') AND class <> 'pg_statistic_ext'::regclass),
      -- No unapproved statement may take one of these away.
      'parts', CASE WHEN c.relkind <> 'v' THEN ARRAY(
        SELECT concat_ws(' ', 'name', n.nspname, c.relname, c.relowner)
        UNION ALL SELECT concat_ws(' ', 'column', attnum, attname, atttypid, atttypmod, attnotnull)
          FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT 'default ' || oid FROM pg_attrdef WHERE adrelid = c.oid
        UNION ALL SELECT 'constraint ' || oid FROM pg_constraint WHERE conrelid = c.oid
        UNION ALL SELECT 'index ' || indexrelid FROM pg_index WHERE indrelid = c.oid AND indisunique
        UNION ALL SELECT 'trigger ' || oid FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
        UNION ALL SELECT 'policy ' || oid FROM pg_policy WHERE polrelid = c.oid
        UNION ALL SELECT 'parent ' || inhparent FROM pg_inherits WHERE inhrelid = c.oid) END) ORDER BY c.oid)
    FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_roles o ON o.oid = c.relowner LEFT JOIN named ON named.oid = c.oid
    LEFT JOIN trias_private.bindings b ON b.relid = c.oid LEFT JOIN pg_partitioned_table p ON partrelid = c.oid),
  'referenced', ARRAY(SELECT relname FROM pg_class JOIN referenced USING (oid)),
  'cascades', (SELECT json_agg(json_build_object('from', relname, 'to', reaches::bigint))
    FROM pg_class JOIN cascades USING (oid) WHERE oid <> reaches),
  'links', (SELECT json_agg(json_build_object(
      'from', (SELECT relname FROM pg_class WHERE oid = route), 'to', relation::bigint, 'on_delete', on_delete,
      'on_any_update', route <> source AND keys <> '{}',
      'keys', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = source AND attnum = ANY (keys)),
      'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum = ANY (columns))))
    FROM routes),
  'types', ARRAY(SELECT typname FROM pg_type JOIN types USING (oid)),
  'sequences', ARRAY(SELECT s.relname FROM pg_class s WHERE s.relkind = 'S' AND s.oid IN (
    SELECT objid FROM pg_depend JOIN tables ON refobjid = tables.oid WHERE classid = 'pg_class'::regclass
    UNION SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON objid = d.oid JOIN tables ON adrelid = tables.oid
      WHERE classid = 'pg_attrdef'::regclass)),
  'extensions', (SELECT json_agg(extname) FROM pg_extension),
  'publications', (SELECT json_agg(json_build_object('name', pubname, 'table', tablename))
    FROM pg_publication_tables WHERE tablename IN (SELECT relname FROM pg_class JOIN tables USING (oid))),
  'routines', (SELECT json_agg(json_build_object(
      'schema', n.nspname, 'name', proname, 'signature', p.oid::regprocedure, 'language', lanname,
      'aggregate', prokind = 'a', 'takes_one_argument', pronargs >= 1 AND pronargs - pronargdefaults <= 1,
      'body', CASE WHEN prosrc = '' AND prokind <> 'a' THEN trias_private.standard_body(p.oid) ELSE prosrc END,
      'settings', proconfig,
      -- Citus's workers would take its owner for the account.
      'bypasses_labels', prosecdef AND (o.rolsuper OR o.rolbypassrls
        OR EXISTS (SELECT FROM tables WHERE trias_private.is_distributed(tables.oid))),
      'traits', concat_ws(' ', o.rolname, prosecdef, pg_get_function_arguments(p.oid), functions::regproc[]),
      'calls', calls) ORDER BY p.oid)
    FROM analysed JOIN pg_proc p ON p.oid = id JOIN pg_namespace n ON n.oid = pronamespace
    JOIN pg_language l ON l.oid = prolang JOIN pg_roles o ON o.oid = proowner WHERE kind = 'routine'),
  'code', (SELECT json_agg(json_build_object(
      'kind', kind, 'relation', relation::bigint, 'handles', handles, 'calls', calls, 'reads', reads,
      'name', CASE WHEN kind LIKE '%view' THEN pg_describe_object('pg_class'::regclass, relation, 0)
              ELSE pg_describe_object(class::regclass, id, 0) END,
      'relation_name', (SELECT relname FROM pg_class WHERE oid = relation),
      'users', ARRAY(WITH RECURSIVE above(oid) AS (
          SELECT relation UNION SELECT reader FROM view_reads JOIN above ON source = above.oid)
        SELECT relname FROM above JOIN pg_class USING (oid)),
      'sql', CASE kind WHEN 'trigger' THEN pg_get_triggerdef(id) WHEN 'rule' THEN pg_get_ruledef(id)
        WHEN 'generated column' THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE oid = id)
        WHEN 'policy' THEN (SELECT concat_ws(' ', 'USING ' || pg_get_expr(polqual, polrelid),
          'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE oid = id) END,
      'symbol', CASE kind WHEN 'operator' THEN tree END,
      'transitions', (SELECT array_remove(ARRAY[tgoldtable, tgnewtable], NULL) FROM pg_trigger t
                      WHERE kind = 'trigger' AND t.oid = id),
      'identity', encode(sha256(convert_to(concat_ws(' ', kind, id, functions, tree), 'UTF8')), 'hex'),
      'column', (SELECT attname FROM pg_attrdef d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
                 WHERE kind = 'generated column' AND d.oid = id),
      'inputs', ARRAY(SELECT attname FROM pg_attribute WHERE kind IN ('generated column', 'policy')
                      AND attrelid = relation AND attnum > 0
                      AND tree ~ (':varattno (0|' || attnum || ') '))) ORDER BY id)
    FROM analysed
    WHERE kind <> 'routine' AND NOT trias_private.is_of_citus('pg_class', relation) AND (kind = 'rule' OR reads <> '{}' OR (handles AND kind <> 'check')
      OR (calls <> '{}' AND NOT (kind = 'default' AND calls = '{nextval}'))))
)::text
