-- What roles own in this database: items of a WITH list. `uses` are the privileges by which an application uses the object.
owned AS MATERIALIZED (
  SELECT o.*, i.type, i.identity, n.nspname FROM (
    SELECT tableoid, oid, oid, nspowner, coalesce(nspacl, acldefault('n', nspowner)), 'SCHEMA', 1, '{USAGE}'::text[]
      FROM pg_namespace
    -- A sequence that belongs to a column follows its table, which must therefore come first.
    UNION ALL SELECT tableoid, oid, relnamespace, relowner, coalesce(relacl, acldefault('s', relowner)), 'SEQUENCE', 3,
        '{USAGE,SELECT,UPDATE}'
      FROM pg_class WHERE relkind = 'S'
    UNION ALL SELECT tableoid, oid, relnamespace, relowner, coalesce(relacl, acldefault('r', relowner)), 'TABLE', 2,
        '{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'
      FROM pg_class WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND oid >= 16384
    UNION ALL SELECT p.tableoid, p.oid, pronamespace, proowner, coalesce(proacl, acldefault('f', proowner)), 'ROUTINE', 4,
        '{EXECUTE}'
      FROM pg_proc p WHERE p.oid >= 16384
    UNION ALL SELECT tableoid, oid, typnamespace, typowner, coalesce(typacl, acldefault('T', typowner)), 'TYPE', 5,
        '{USAGE}'
      FROM pg_type WHERE oid >= 16384
        AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
    UNION ALL SELECT tableoid, oid, stxnamespace, stxowner, NULL, 'STATISTICS', 6, '{}' FROM pg_statistic_ext
  ) o(classid, oid, schema, owner, acl, keyword, stage, uses)
  JOIN pg_namespace n ON n.oid = o.schema, pg_identify_object(classid, o.oid, 0) i
  WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT (nspname IN ('trias', 'trias_private')
    AND nspowner IN (SELECT oid FROM pg_roles WHERE rolsuper OR rolname = current_user))),

-- Adoption leaves out extensions' objects, and code that only a superuser may write or that runs on a superuser's DDL.
ownable AS MATERIALIZED (
  SELECT * FROM owned o
  WHERE NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = o.classid AND objid = o.oid AND deptype = 'e')
    AND NOT EXISTS (SELECT FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.tableoid = classid AND p.oid = o.oid
      AND (NOT (lanpltrusted OR prokind = 'a') OR prorettype = 'event_trigger'::regtype))),

-- The grants that let another role run or add code which has the owner's rights.
openings(classid, oid, digest, privilege, grantee) AS (
  SELECT classid, oid, privilege_type || ' ' || grantee, privilege_type, grantee FROM owned o, aclexplode(acl)
  WHERE privilege_type = CASE keyword WHEN 'SCHEMA' THEN 'CREATE' WHEN 'TABLE' THEN 'TRIGGER'
    WHEN 'ROUTINE' THEN (SELECT 'EXECUTE' FROM pg_proc p WHERE p.oid = o.oid AND prosecdef) END),

-- A digest of each piece of code that an object carries, and that may come to run with its owner's rights.
code(classid, oid, digest) AS (
  SELECT classid, oid, left(encode(sha256(convert_to(text, 'UTF8')), 'hex'), 32) FROM owned o, LATERAL (
    SELECT CASE prokind WHEN 'a' THEN (SELECT a::text FROM pg_aggregate a WHERE aggfnoid = p.oid)
                        ELSE pg_get_functiondef(p.oid) END
      FROM pg_proc p WHERE keyword = 'ROUTINE' AND p.oid = o.oid
    UNION ALL SELECT pg_get_ruledef(w.oid) FROM pg_rewrite w WHERE keyword = 'TABLE' AND ev_class = o.oid
    UNION ALL SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
      WHERE keyword = 'TABLE' AND tgrelid = o.oid AND NOT tgisinternal
        AND pronamespace IS DISTINCT FROM to_regnamespace('trias_private')
    UNION ALL SELECT pg_get_expr(tree, o.oid) FROM (
        SELECT adbin FROM pg_attrdef WHERE adrelid = o.oid
        UNION ALL SELECT conbin FROM pg_constraint WHERE conrelid = o.oid
        UNION ALL SELECT indexprs FROM pg_index WHERE indrelid = o.oid
        UNION ALL SELECT indpred FROM pg_index WHERE indrelid = o.oid
        UNION ALL SELECT partexprs FROM pg_partitioned_table WHERE partrelid = o.oid
        UNION ALL SELECT polqual FROM pg_policy WHERE polrelid = o.oid AND polname !~ '^trias '
        UNION ALL SELECT polwithcheck FROM pg_policy WHERE polrelid = o.oid AND polname !~ '^trias ') trees(tree)
      WHERE keyword = 'TABLE'
    UNION ALL SELECT pg_get_constraintdef(c.oid) FROM pg_constraint c WHERE keyword = 'TYPE' AND contypid = o.oid
    UNION ALL SELECT typdefault FROM pg_type t WHERE keyword = 'TYPE' AND t.oid = o.oid
    UNION ALL SELECT pg_get_statisticsobjdef(o.oid) WHERE keyword = 'STATISTICS') pieces(text)
  -- A serial or constant default is none.
  WHERE text !~ $$^nextval\('[^']*'::regclass\)$|^\(*([0-9.]+|true|false|'([^']|'')*')\)*(::[a-z_. ]+(\([0-9,]+\))?\)*)*\Z$$)
