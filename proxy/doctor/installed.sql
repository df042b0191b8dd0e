-- What lies in Trias's schemas. Each row has an object, its state, the SQL that gives it that state, and the SQL that
-- removes it. Only what has the last is out of place when a fresh installation lacks it.
WITH schemas AS (SELECT * FROM pg_namespace WHERE nspname IN ('trias', 'trias_private')),
tables AS (
  SELECT * FROM pg_class WHERE relnamespace IN (SELECT oid FROM schemas) AND relkind = 'r' AND relname !~ '^(convert|broadcast)'),
routines AS (SELECT * FROM pg_proc WHERE pronamespace IN (SELECT oid FROM schemas) AND prokind IN ('f', 'p')),
owned(object, owner, acl, is_closed) AS (
  SELECT format('SCHEMA %I', nspname), nspowner, nspacl, true FROM schemas
  UNION ALL SELECT format('TABLE %s', oid::regclass), relowner,
    relacl || ARRAY(SELECT unnest(attacl) FROM pg_attribute WHERE attrelid = oid), true FROM tables
  UNION ALL SELECT format('ROUTINE %s', oid::regprocedure), proowner, proacl, false FROM routines)
SELECT format('routine %s', oid::regprocedure), pg_get_functiondef(oid), pg_get_functiondef(oid), NULL FROM routines
UNION ALL SELECT format('table %s', oid::regclass),
    concat(relrowsecurity, ARRAY(SELECT (attname, format_type(atttypid, atttypmod)) FROM pg_attribute
                                 WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)), NULL, NULL
  FROM tables
UNION ALL SELECT 'the owner of ' || lower(object), owner::text, format('ALTER %s OWNER TO %s', object, owner::regrole), NULL FROM owned
UNION SELECT format('the privilege %s of %s on %s', privilege_type, name, lower(object)), '',
    format('GRANT %s ON %s TO %s', privilege_type, object, name),
    CASE WHEN is_closed THEN format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, object, name) END
  FROM owned, unnest(acl) item, aclexplode(ARRAY[item]),
    LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) grantees(name)
  WHERE grantee <> owner AND (is_closed OR grantee = 0)
UNION ALL SELECT format('trigger %I on %s', tgname, tgrelid::regclass), '', NULL, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
  FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM tables)
UNION ALL SELECT format('rule %I on %s', rulename, ev_class::regclass), '', NULL, format('DROP RULE %I ON %s', rulename, ev_class::regclass)
  FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM tables)
UNION ALL SELECT 'the cost that puts the label test first', procost::text, '', NULL FROM pg_proc WHERE oid = 'hashnameextended'::regproc
