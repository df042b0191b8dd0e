-- Ways around Trias to one database's protected data, after powers.sql. $1: the accounts' roles. $2: the protected
-- tables and the views over them. $3: the routines that reach them.
, outsiders AS (
  SELECT role, rolname, other FROM becomes JOIN pg_roles r ON r.oid = role
  WHERE rolcanlogin AND NOT rolsuper AND role <> ALL ($1::oid[]) AND rolname <> current_user
    AND has_database_privilege(role, current_database(), 'CONNECT')),

ways(rolname, object) AS (
  SELECT rolname, c.oid::regclass::text FROM outsiders, pg_class c WHERE c.oid = ANY ($2::oid[])
    AND (relowner = other OR has_any_column_privilege(other, c.oid, 'SELECT, INSERT, UPDATE, REFERENCES')
         OR has_table_privilege(other, c.oid, 'DELETE, TRUNCATE, TRIGGER'))
  UNION SELECT rolname, p.oid::regprocedure::text FROM outsiders, pg_proc p
    WHERE prosecdef AND p.oid::regprocedure::text = ANY ($3::text[]) AND prorettype <> 'trigger'::regtype
      AND has_function_privilege(other, p.oid, 'EXECUTE'))

SELECT 'problem', 'direct_access', rolname::text,
    format('role %I can log in directly and use %s, unmasked and unaudited', rolname, string_agg(object, ', ' ORDER BY object)),
    format('trias adopt --role {object}, or revoke its privileges, or ALTER ROLE %I NOLOGIN', rolname)
  FROM ways GROUP BY rolname
UNION ALL SELECT 'problem', 'publication', pubname,
    format('publication %I sends out every row of %s', pubname, string_agg(name, ', ' ORDER BY name)),
    format('Take those tables out of it, or DROP PUBLICATION %I', pubname)
  FROM pg_publication_tables, format('%I.%I', schemaname, tablename) name
  WHERE (schemaname, tablename) IN (
    SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($2::oid[]))
  GROUP BY pubname
UNION ALL SELECT CASE WHEN relowner = ANY ($1::oid[]) THEN 'problem' ELSE 'note' END, 'owner', oid::regclass::text,
    format('%s belongs to %s, so the data administrator doesn''t decide who may use it', oid::regclass, relowner::regrole),
    'trias adopt --database {database} --table {object}'
  FROM pg_class WHERE oid = ANY ($2::oid[]) AND relowner IS DISTINCT FROM to_regrole('data_admin') AND relpersistence <> 't'
UNION ALL SELECT 'note', 'definer', p.oid::regprocedure::text,
    format('routine %s runs with the rights of %s, which is outside the policy', p.oid::regprocedure, proowner::regrole),
    'Adopt it, or see that it uses nothing that the data administrator can change'
  FROM pg_proc p WHERE prosecdef AND p.oid >= 16384 AND proowner IN (SELECT role FROM powers WHERE kind IS NOT NULL)
    AND pronamespace::regnamespace::text NOT IN ('trias', 'trias_private')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e')
UNION ALL SELECT 'note', 'definer', evtname,
    format('event trigger %I runs with the rights of the control role, whenever Trias changes the schema', evtname),
    'Disable it, or see that it uses nothing that the data administrator can change'
  FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid JOIN pg_language l ON l.oid = prolang
  WHERE evtenabled <> 'D' AND lanname NOT IN ('c', 'internal')
ORDER BY 2, 3
