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
events(event, trigger_bit) AS (VALUES ('insert', 4), ('delete', 8), ('update', 16), ('truncate', 32)),
-- What calls a user's routine, other than a routine's body: a part of a relation, or something with a name.
calls AS (
  SELECT p.proname, coalesce(ev_class, polrelid, adrelid, nullif(conrelid, 0), indrelid) AS relation,
         coalesce(ev_type <> '1', polrelid IS NULL) AS on_write, coalesce(f.proname, oprname, typname) AS name
  FROM pg_depend JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND p.oid = refobjid
  LEFT JOIN pg_rewrite w ON classid = 'pg_rewrite'::regclass AND w.oid = objid
  LEFT JOIN pg_policy y ON classid = 'pg_policy'::regclass AND y.oid = objid
  LEFT JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND d.oid = objid
  LEFT JOIN pg_constraint k ON classid = 'pg_constraint'::regclass AND k.oid = objid
  LEFT JOIN pg_index ON classid = 'pg_class'::regclass AND indexrelid = objid
  LEFT JOIN pg_proc f ON classid = 'pg_proc'::regclass AND f.oid = objid
  LEFT JOIN pg_operator o ON classid = 'pg_operator'::regclass AND o.oid = objid
  LEFT JOIN pg_cast a ON classid = 'pg_cast'::regclass AND a.oid = objid
  LEFT JOIN pg_type t ON t.oid = coalesce(contypid, casttarget, CASE classid WHEN 'pg_type'::regclass THEN objid END)
  WHERE refobjid >= 16384 AND p.prolang NOT IN (12, 13)
    AND p.pronamespace NOT IN ('trias'::regnamespace, 'trias_private'::regnamespace)),
base_types AS (
  SELECT atttypid AS declared, coalesce(s.declared::oid, atttypid) AS base, s.trusted
    FROM pg_attribute JOIN reached ON attrelid = oid
    LEFT JOIN trias_private.slots s ON to_regtype('trias_private.slot_' || s.id) = atttypid
  UNION SELECT declared, typbasetype, trusted FROM base_types JOIN pg_type ON oid = base AND typtype = 'd')
SELECT json_build_object(
  'fingerprint', (:fingerprint),
  'relations', (SELECT json_agg(json_build_object(
      'oid', c.oid::bigint, 'schema', nspname, 'name', relname, 'kind', relkind, 'partition', relispartition,
      -- A view may read any table.
      'on_workers', trias_private.is_distributed(c.oid) OR (relkind = 'v' AND trias_private.has_citus()),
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
      WHEN prosrc = '' THEN trias_private.standard_body(p.oid) ELSE prosrc END))
    FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
    WHERE p.oid >= 16384 AND (prokind = 'a' OR prolang NOT IN (12, 13))
      AND pronamespace NOT IN ('trias'::regnamespace, 'trias_private'::regnamespace)),
  -- Using `name`, or a write to it of the kind `event`, also uses `uses`, or `does` something to its rows.
  'links', (SELECT json_agg(links) FROM (
      SELECT relname AS name, event, proname AS uses, NULL AS does FROM calls
        JOIN pg_class c ON c.oid = relation LEFT JOIN events ON on_write
      UNION SELECT name, NULL, proname, NULL FROM calls WHERE name IS NOT NULL
      UNION SELECT relname, event, proname, NULL FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
        JOIN pg_proc p ON p.oid = tgfoid JOIN events ON tgtype & trigger_bit <> 0
        WHERE NOT tgisinternal AND pronamespace <> 'trias_private'::regnamespace
      UNION SELECT relname, event, typname, NULL FROM pg_depend JOIN pg_class c ON c.oid = objid
        JOIN pg_type t ON t.oid = refobjid AND typtype = 'd' AND typname IN (SELECT name FROM calls), events
        WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_type'::regclass
      UNION SELECT o.relname, e.event, c.relname, CASE WHEN is_view THEN e.event ELSE d.event END FROM rewrites
        JOIN pg_class o ON o.oid = owner JOIN pg_class c ON refclassid = 'pg_class'::regclass AND c.oid = refobjid,
        LATERAL (SELECT event FROM events UNION ALL SELECT NULL WHERE is_view) e, events d
      UNION SELECT o.relname, NULL, c.relname, 'select' FROM pg_policy y JOIN pg_class o ON o.oid = polrelid
        JOIN pg_depend ON classid = 'pg_policy'::regclass AND objid = y.oid AND refobjid <> polrelid
        JOIN pg_class c ON refclassid = 'pg_class'::regclass AND c.oid = refobjid
      UNION SELECT o.relname, event, c.relname, does FROM pg_constraint
        JOIN pg_class o ON o.oid = confrelid JOIN pg_class c ON c.oid = conrelid,
        LATERAL (VALUES ('truncate', 'truncate', 'c'), ('update', 'update', confupdtype),
                        ('delete', CASE confdeltype WHEN 'c' THEN 'delete' ELSE 'update' END, confdeltype)
        ) cascade(event, does, action) WHERE contype = 'f' AND action IN ('c', 'n', 'd')) links),
  'types', ARRAY(SELECT typname FROM pg_type WHERE oid >= 16384 AND typname IN (SELECT name FROM calls))
)::text
