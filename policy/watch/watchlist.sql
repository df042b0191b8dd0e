-- Describes, as one JSON value, the ways to the tables that audit rules name.
-- :tables is an array of (watch, schema, name) rows.
WITH RECURSIVE
named AS (
  SELECT watch, c.oid FROM (:tables) r(watch, nspname, relname)
  JOIN pg_namespace n ON n.nspname = r.nspname::name
  JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = r.relname::name AND relkind IN ('r', 'p', 'f', 'v', 'm')),
parts AS (SELECT * FROM named UNION SELECT watch, inhrelid FROM pg_inherits JOIN parts ON inhparent = oid),
tables AS (SELECT * FROM parts UNION SELECT watch, inhparent FROM pg_inherits JOIN tables ON inhrelid = oid),
rewrites AS (
  SELECT DISTINCT ev_class AS owner, ev_type = '1' AS is_view, refclassid, refobjid
  FROM pg_rewrite w JOIN pg_depend d ON classid = 'pg_rewrite'::regclass AND objid = w.oid
  WHERE w.oid >= 16384 AND refobjid <> ev_class),
reached AS (
  SELECT oid FROM tables
  UNION SELECT owner FROM rewrites JOIN reached ON refobjid = oid AND is_view AND refclassid = 'pg_class'::regclass),
base_types AS (
  SELECT atttypid AS declared, coalesce(s.declared::oid, atttypid) AS base, s.trusted
    FROM pg_attribute JOIN reached ON attrelid = oid
    LEFT JOIN trias_private.slots s ON to_regtype('trias_private.slot_' || s.id) = atttypid
  UNION SELECT declared, typbasetype, trusted FROM base_types JOIN pg_type ON oid = base AND typtype = 'd')
SELECT json_build_object(
  'fingerprint', (:fingerprint),
  'relations', (SELECT json_agg(json_build_object(
      'oid', c.oid::bigint, 'schema', nspname, 'name', relname, 'kind', relkind, 'partition', relispartition,
      'homonyms', (SELECT count(*) > 1 FROM pg_class h WHERE h.relname = c.relname),
      'named_by', ARRAY(SELECT watch FROM named WHERE oid = c.oid),
      'part_of', ARRAY(SELECT watch FROM parts WHERE oid = c.oid),
      'holds', ARRAY(SELECT watch FROM tables WHERE oid = c.oid),
      'definition', CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
      'triggers', ARRAY(SELECT tgname FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid AND proname = tgname
        WHERE tgrelid = c.oid AND tgenabled IN ('O', 'A') AND pronamespace = 'trias_private'::regnamespace),
      -- A type of a user's is compared as text: reading a constant of it could run that user's code.
      'columns', (SELECT json_agg(json_build_object(
          'name', attname, 'type', CASE WHEN trusted IS NOT false THEN
            format_type(CASE WHEN base < 16384 THEN base ELSE 'text'::regtype END, -1) END) ORDER BY attnum)
        FROM pg_attribute JOIN base_types ON declared = atttypid JOIN pg_type t ON t.oid = base AND typtype <> 'd'
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)))
    FROM reached JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace),
  'routines', (SELECT json_agg(json_build_object('name', proname, 'body', CASE
      WHEN prokind = 'a' THEN concat_ws(' ', aggtransfn, aggfinalfn)
      WHEN prosrc = '' THEN pg_get_function_sqlbody(p.oid) ELSE prosrc END))
    FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
    WHERE p.oid >= 16384 AND (prokind = 'a' OR prolang NOT IN (12, 13))
      AND pronamespace NOT IN ('trias'::regnamespace, 'trias_private'::regnamespace)),
  -- Using or writing `name` also runs the routine `calls`, or reads or writes the relation `uses`.
  'links', (SELECT json_agg(links) FROM (
      SELECT o.relname AS name, NOT is_view AS on_write, proname AS calls, c.relname AS uses, NOT is_view AS writes
        FROM rewrites JOIN pg_class o ON o.oid = owner
        LEFT JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
        LEFT JOIN pg_class c ON refclassid = 'pg_class'::regclass AND c.oid = refobjid
      UNION SELECT relname, true, proname, NULL, false FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
        JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND pronamespace <> 'trias_private'::regnamespace
      UNION SELECT o.relname, true, NULL, c.relname, true FROM pg_constraint
        JOIN pg_class o ON o.oid = confrelid JOIN pg_class c ON c.oid = conrelid
        WHERE contype = 'f' AND (confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd'))) links)
)::text
