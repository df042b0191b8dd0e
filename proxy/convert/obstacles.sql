-- What would not survive the changes. Continues scope.sql.
,
-- The changed columns, and the views' columns that show them as they are.
carriers(number, relid, attnum, atttypid) AS (
  SELECT number, relid, attnum, atttypid FROM targets
  UNION SELECT c.number, ev_class, a.attnum, c.atttypid FROM carriers c
  JOIN dependents d ON d.number = c.number AND d.view IS NOT NULL JOIN pg_rewrite w ON w.oid = d.objid
  CROSS JOIN regexp_matches(ev_action::text, format(
    ':resno (\d+) :resname (?:\\.|\S)+ :ressortgroupref \d+ :resorigtbl %s :resorigcol %s ', c.relid, c.attnum),
    'g') AS m(found)
  JOIN pg_attribute a ON attrelid = ev_class AND a.attnum = found[1]::integer AND a.atttypid = c.atttypid),

-- The types whose values hold a changed column.
holders(number, type) AS (
  SELECT DISTINCT number, (SELECT reltype FROM pg_class WHERE oid = relid) FROM reach WHERE relid IS NOT NULL
  UNION SELECT number, CASE classid WHEN 'pg_type'::regclass THEN objid ELSE
      (SELECT reltype FROM pg_class WHERE classid = 'pg_class'::regclass AND oid = objid AND relkind IN ('c', 'v')) END
  FROM holders JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type),

-- Conditions that may use a changed column, less their tests for NULL. Whole rows leave no dependency.
conditions(number, classid, objid, tree) AS (
  SELECT number, classid, objid, regexp_replace(CASE classid
      WHEN 'pg_constraint'::regclass THEN (SELECT conbin::text FROM pg_constraint WHERE oid = objid)
      WHEN 'pg_trigger'::regclass THEN (SELECT tgqual::text FROM pg_trigger WHERE oid = objid)
      WHEN 'pg_policy'::regclass THEN (SELECT concat(polqual, polwithcheck) FROM pg_policy WHERE oid = objid) END,
    '\{NULLTEST :arg \{VAR [^}]*\}', '', 'g')
  FROM (SELECT number, classid, objid FROM dependents
        UNION SELECT number, classid, objid FROM targets
        JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = relid) candidates),

of_tables(number, classid, objid, reason) AS (
  SELECT number, 'pg_class'::regclass::oid, relid, CASE
    WHEN relkind NOT IN ('r', 'p') THEN 'only the engine''s own tables can be converted'
    WHEN relpersistence = 't' THEN 'a temporary table can''t be converted'
    WHEN reloftype <> 0 THEN 'its columns come from a composite type'
    WHEN relnatts >= 1600 THEN 'it has no room for the one more column that converting needs'
    WHEN attinhcount > (SELECT count(*) FROM pg_inherits WHERE inhrelid = t.relid
                        AND (t.number, inhparent) IN (SELECT number, relid FROM targets))
      THEN 'it inherits the column from a table that is not converted'
    WHEN EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = relid AND (
        t.attnum = ANY (partattrs) OR partexprs::text ~ format(':varattno (0|%s) ', t.attnum)))
      THEN 'the column is in its partition key'
    WHEN attgenerated <> '' THEN 'the column is generated'
    WHEN attidentity <> '' AND (form <> 'plain' OR converts)
      THEN 'an identity column must have an integer type in the engine: use a sequence as its default' END
  FROM targets t JOIN changes USING (number) JOIN pg_class c ON c.oid = relid
  JOIN pg_attribute a ON attrelid = relid AND a.attnum = t.attnum
  UNION ALL SELECT number, 'pg_class'::regclass, objid, 'it stores whole rows that include the column'
  FROM holders JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
  WHERE classid = 'pg_class'::regclass AND (SELECT relkind NOT IN ('c', 'v') FROM pg_class WHERE oid = objid)
  UNION ALL SELECT number, 'pg_trigger'::regclass, g.oid,
    'it takes only columns of a plain string type: set the tsvector in a PL/pgSQL trigger'
  FROM targets t JOIN changes c USING (number) JOIN pg_trigger g ON tgrelid = relid AND tgparentid = 0
  WHERE form <> 'plain' AND tgfoid IN ('tsvector_update_trigger'::regproc, 'tsvector_update_trigger_column'::regproc)
    AND position(decode('00', 'hex') || convert_to(c.name, 'UTF8') || decode('00', 'hex') IN tgargs) > 0
  UNION ALL SELECT number, 'pg_publication'::regclass, oid,
    'it publishes all tables, so its subscribers would stop at the working copy'
  FROM changes, pg_publication WHERE puballtables),

of_indexes(number, classid, objid, reason) AS (
  SELECT number, 'pg_class'::regclass::oid, indexrelid, CASE
    WHEN concat(indexprs, indpred) ~ ':varattno 0 ' THEN 'it is computed from the whole row'
    WHEN indisexclusion AND place IS NOT NULL THEN 'an exclusion constraint compares the column'
    WHEN form = 'plain' THEN NULL
    WHEN indexprs::text ~ mention THEN 'it indexes an expression of the column'
    WHEN regexp_replace(indpred::text, '\{NULLTEST :arg \{VAR [^}]*\}', '', 'g') ~ mention
      THEN 'its condition needs the column''s value'
    WHEN place IS NULL THEN NULL
    WHEN amname NOT IN ('btree', 'hash') THEN format('%s can''t index sealed values', amname)
    WHEN amname = 'hash' AND NOT opaque THEN 'a hash index would store unkeyed hashes of the values: use a B-tree'
    WHEN NOT (SELECT opcdefault FROM pg_opclass WHERE oid = indclass[place])
      THEN 'its operator class doesn''t take sealed values'
    WHEN indcollation[place] <> (SELECT attcollation FROM pg_attribute WHERE attrelid = indrelid AND attnum = i.attnum)
      THEN 'it gives the column another collation'
    WHEN form = 'randomized' AND indisunique THEN 'randomized values can''t be kept unique' END
  FROM indexes i JOIN changes USING (number) JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam
  CROSS JOIN format(':varattno %s ', attnum) AS mention
  LEFT JOIN generate_series(0, indnkeyatts - 1) AS place ON indkey[place] = attnum),

of_foreign_keys(number, classid, objid, reason) AS (
  SELECT t.number, classid, objid, CASE
    WHEN mine.form = 'randomized' THEN 'randomized values can''t be matched'
    WHEN theirs.form = mine.form THEN NULL
    WHEN theirs.form IS NULL AND NOT mine.converts AND mine.form = (
        SELECT CASE WHEN y.typnamespace::regnamespace::text <> 'trias_private' THEN 'plain'
                    WHEN y.typbasetype <> 'bytea'::regtype THEN 'open_to_engine' END
        FROM pg_attribute JOIN pg_type y ON y.oid = atttypid WHERE attrelid = far_table AND attnum = far_column)
      THEN NULL
    ELSE 'its other end must be converted in the same way' END
  FROM dependents d JOIN pg_constraint k ON classid = 'pg_constraint'::regclass AND k.oid = objid
  CROSS JOIN unnest(conkey, confkey) AS pair(referencing, referenced)
  CROSS JOIN LATERAL (VALUES (conrelid, referencing, confrelid, referenced),
                             (confrelid, referenced, conrelid, referencing))
    AS ends(near_table, near_column, far_table, far_column)
  JOIN targets t ON (t.number, t.relid, t.attnum) = (d.number, near_table, near_column)
  JOIN changes mine ON mine.number = t.number
  LEFT JOIN (targets far JOIN changes theirs USING (number)) ON (far.relid, far.attnum) = (far_table, far_column)
  WHERE contype = 'f' AND conparentid = 0),

-- The engine can compute nothing from a value that it can't open.
of_opaque_values(number, classid, objid, reason) AS (
  SELECT number, classid, objid, 'it uses the column''s value, which the engine can''t read'
  FROM conditions JOIN carriers USING (number) JOIN pg_class c ON c.oid = relid
  WHERE tree ~ format(':varattno (%s :vartype %s|0 :vartype %s) ', attnum, atttypid, reltype)
  UNION ALL SELECT number, classid, objid, 'it handles the column''s value, which the engine can''t read'
  FROM carriers JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = relid AND refobjsubid = attnum
  WHERE classid = 'pg_proc'::regclass
    OR classid = 'pg_rewrite'::regclass AND (SELECT ev_type <> '1' FROM pg_rewrite WHERE oid = objid)
  UNION ALL SELECT number, 'pg_attrdef'::regclass, oid, 'the engine can''t seal a default that is not a constant'
  FROM defaults WHERE NOT constant
  UNION ALL SELECT number, 'pg_attrdef'::regclass, d.oid, 'the engine can''t seal a view''s default'
  FROM carriers JOIN pg_attrdef d ON adrelid = relid AND adnum = attnum
  WHERE relid NOT IN (SELECT relid FROM targets)),

-- Only the kinds of object that retype.sql renews may depend on a changed column.
of_dependents(number, classid, objid, reason) AS (
  SELECT number, classid, objid, CASE classid
    WHEN 'pg_class'::regclass THEN (
      SELECT CASE WHEN relkind IN ('r', 'p') THEN 'it has a column that is generated from the column'
                  WHEN relkind <> 'S' AND objid NOT IN (SELECT indexrelid FROM indexes) THEN unknown END
      FROM pg_class WHERE oid = objid)
    WHEN 'pg_attrdef'::regclass THEN (
      SELECT CASE WHEN objid IN (SELECT oid FROM defaults) OR adrelid IN (SELECT view FROM dependents) THEN NULL
                  WHEN attgenerated <> '' THEN 'it is generated from the column' ELSE unknown END
      FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE oid = objid)
    WHEN 'pg_rewrite'::regclass THEN (
      SELECT CASE WHEN relkind = 'm' THEN 'a materialized view stores what it reads from the column'
                  WHEN relpersistence = 't' THEN 'only its own session can change a temporary object'
                  WHEN depth >= 200 THEN 'it is defined in terms of itself' END
      FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class WHERE w.oid = objid)
    WHEN 'pg_statistic_ext'::regclass THEN (
      SELECT 'it keeps statistics on expressions' FROM pg_statistic_ext WHERE oid = objid AND 'e' = ANY (stxkind))
    WHEN 'pg_constraint'::regclass THEN (SELECT unknown FROM pg_constraint WHERE oid = objid AND conrelid = 0)
    WHEN 'pg_trigger'::regclass THEN NULL
    WHEN 'pg_policy'::regclass THEN NULL
    WHEN 'pg_proc'::regclass THEN (
      SELECT 'only its own session can change a temporary object' FROM pg_proc
      WHERE oid = objid AND pg_is_other_temp_schema(pronamespace))
    ELSE unknown END
  FROM dependents, text('it depends on the column''s type, and can''t be carried over') AS unknown),

-- rewrite.sql drops these views, and makes them again with their own rules and triggers.
of_remade_views(number, classid, objid, reason) AS (
  SELECT number, 'pg_class'::regclass::oid, view, CASE
    WHEN NOT pg_has_role(relowner, 'USAGE') THEN 'it must be made again, and the control role is no member of its owner'
    WHEN NOT has_schema_privilege(relnamespace, 'CREATE')
      THEN 'it must be made again, and the control role lacks CREATE on its schema' END
  FROM remade JOIN pg_class c ON c.oid = view
  UNION ALL SELECT number, classid, objid, format('it depends on view %s, which must be made again', view::regclass)
  FROM remade JOIN pg_type t ON typrelid = view
  JOIN pg_depend ON deptype = 'n' AND (refclassid, refobjid) IN (
    ('pg_class'::regclass, view), ('pg_type'::regclass, t.oid), ('pg_type'::regclass, typarray))
  WHERE NOT EXISTS (SELECT FROM pg_rewrite WHERE (classid, objid) = (tableoid, oid) AND ev_class IN (SELECT view FROM remade))
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE (classid, objid) = (tableoid, oid) AND tgrelid IN (SELECT view FROM remade))),

obstacles AS (
  TABLE of_remade_views UNION TABLE of_tables UNION TABLE of_indexes UNION TABLE of_foreign_keys UNION TABLE of_dependents
  UNION SELECT o.* FROM of_opaque_values o JOIN changes USING (number) WHERE opaque)

-- A view goes by its own name, and not by its rule's.
SELECT number, concat_ws(' ', o.type, o.identity), reason FROM obstacles
LEFT JOIN pg_rewrite w ON classid = 'pg_rewrite'::regclass AND w.oid = objid AND ev_type = '1'
CROSS JOIN pg_identify_object(coalesce(CASE WHEN w.oid > 0 THEN 'pg_class'::regclass::oid END, classid),
                              coalesce(ev_class, objid), 0) o
WHERE reason IS NOT NULL
UNION SELECT number, format('column %s.%I', top::regclass, name), 'it doesn''t exist' FROM changes
WHERE number NOT IN (SELECT number FROM targets)
ORDER BY 1, 2, 3
