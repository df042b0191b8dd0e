-- What a set of changes reaches: the start of a WITH RECURSIVE list, after request(changes).
-- Stored expressions are searched as node trees, since printing one would lock its table.
changes AS MATERIALIZED (
  SELECT c.*, form IN ('deterministic', 'randomized') AS opaque FROM request, jsonb_to_recordset(request.changes)
    AS c(number integer, top oid, name name, type text, declared text, form text, converts boolean)),

family(number, relid, depth) AS (
  SELECT number, top, 0 FROM changes
  UNION SELECT number, inhrelid, depth + 1 FROM family JOIN pg_inherits ON inhparent = relid),

targets AS MATERIALIZED (
  SELECT number, relid, attnum, atttypid, depth
  FROM (SELECT number, relid, max(depth) AS depth FROM family GROUP BY 1, 2) f JOIN changes USING (number)
  JOIN pg_attribute ON attrelid = relid AND attname = name AND attnum > 0 AND NOT attisdropped),

-- Each row is a column that changes, or an object that uses one. Where that object is a view's query, any of
-- the view's columns may change in turn. Views can be made to form a circle, hence the limit.
reach(number, relid, attnum, depth, classid, objid) AS (
  SELECT number, relid, attnum, 0, 0::oid, 0::oid FROM targets
  UNION SELECT r.number,
    (SELECT c.oid FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class
     WHERE d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid AND ev_type = '1' AND relkind = 'v'),
    NULL, r.depth + 1, d.classid, d.objid
  FROM reach r, LATERAL (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = r.relid
      AND refobjsubid > 0 AND refobjsubid = coalesce(r.attnum, refobjsubid)
    UNION ALL  -- PostgreSQL doesn't record which columns of a function's result a query uses
    SELECT caller.classid, caller.objid FROM pg_class c
    JOIN pg_depend maker ON maker.refclassid = 'pg_type'::regclass AND maker.refobjid = reltype
      AND maker.classid = 'pg_proc'::regclass
    JOIN pg_proc p ON p.oid = maker.objid AND prorettype = reltype
    JOIN pg_depend caller ON caller.refclassid = 'pg_proc'::regclass AND caller.refobjid = p.oid
    WHERE c.oid = r.relid AND caller.classid = ANY ('{pg_rewrite,pg_policy,pg_proc}'::regclass[])) d
  WHERE r.relid IS NOT NULL AND r.depth < 200),

dependents AS MATERIALIZED (
  SELECT number, classid, objid, max(relid) AS view, max(depth) AS depth FROM reach WHERE classid <> 0
  GROUP BY 1, 2, 3),

-- Shadows take a superuser, and scans of a range of pages. Otherwise ordinary DDL rewrites the tables.
method(is_online) AS (
  SELECT current_setting('is_superuser')::boolean AND current_setting('server_version_num')::integer >= 140000),

-- The views that such DDL can't leave standing.
remade(number, view, depth) AS (
  SELECT number, view, 1 FROM dependents, method WHERE view IS NOT NULL AND NOT is_online
  UNION SELECT number, ev_class, depth + 1 FROM remade
  JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = view AND classid = 'pg_rewrite'::regclass
  JOIN pg_rewrite w ON w.oid = objid AND ev_type = '1' AND ev_class <> view
  JOIN pg_class c ON c.oid = ev_class AND relkind = 'v' WHERE depth < 200),

indexes AS MATERIALIZED (
  SELECT t.number, t.attnum, t.atttypid, i.* FROM targets t JOIN pg_index i ON indrelid = relid
  WHERE attnum = ANY (indkey) OR concat(indexprs, indpred) ~ format(':varattno (0|%s) ', attnum)),

-- A constant may be worked out by immutable built-ins, and by the casts of Trias's own types.
defaults AS MATERIALIZED (
  SELECT t.number, t.relid, t.attnum, d.oid,
    adbin::text !~ '\{(?!(CONST|FUNCEXPR|OPEXPR|RELABELTYPE|COERCETODOMAIN|COLLATEEXPR) )' AND NOT EXISTS (
      SELECT FROM regexp_matches(adbin::text, 'funcid (\d+)', 'g') AS m(found) JOIN pg_proc p ON p.oid = found[1]::oid
      WHERE NOT (p.oid < 16384 AND provolatile = 'i' OR pronamespace::regnamespace::text = 'trias_private'))
    AS constant
  FROM targets t JOIN pg_attrdef d ON adrelid = relid AND adnum = attnum)
