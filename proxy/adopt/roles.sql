-- The roles to adopt, after powers.sql. $1: those named. $2: whether to add all that have a part in this database.
-- $3: the accounts' roles.
, users(oid) AS (
  SELECT refobjid FROM pg_shdepend, pg_database d
    WHERE $2 AND datname = current_database() AND refclassid = 'pg_authid'::regclass
      AND (dbid = d.oid OR (classid = d.tableoid AND objid = d.oid)) AND pg_get_userbyid(refobjid) <> current_user),

flaws(role, flaw, fix) AS (
  SELECT role, power, fix FROM powers
  UNION ALL SELECT role, format('can''t be managed by %I', current_user),
      format('GRANT %s TO %I WITH ADMIN OPTION', other::regrole, current_user)
    FROM becomes WHERE current_setting('server_version_num')::integer >= 160000
      AND NOT pg_has_role(other, 'MEMBER WITH ADMIN OPTION')),

wanted(oid, named) AS (
  SELECT oid, rolname = ANY ($1::name[]) FROM pg_roles
  WHERE rolname = ANY ($1::name[])
     OR (oid IN (SELECT role FROM becomes WHERE other IN (TABLE users)) AND rolname <> current_user AND rolname !~ '^pg_')),

-- An account's groups are accounts too, or the data administrator couldn't change their members.
chosen(oid, named) AS (
  SELECT oid, bool_or(named) FROM (
    TABLE wanted
    UNION ALL SELECT other, false FROM wanted JOIN becomes ON role = oid WHERE oid NOT IN (SELECT role FROM flaws)) found
  WHERE oid <> ALL ($3::oid[]) GROUP BY 1)

SELECT r.oid, rolname, named, flaw, fix, rolcanlogin,
  CASE WHEN rolvaliduntil < 'infinity' THEN greatest(date_part('epoch', rolvaliduntil), 1)::bigint ELSE 0 END,
  EXISTS (SELECT FROM pg_auth_members WHERE roleid = r.oid AND pg_get_userbyid(member) <> current_user),
  (SELECT split_part(setting, '=', 2) FROM unnest(rolconfig) setting WHERE setting ~ '^track_activities='),
  (SELECT string_agg(DISTINCT quote_ident(datname), ', ') FROM pg_shdepend s JOIN pg_database d ON d.oid = dbid
   WHERE refobjid = r.oid AND datname <> current_database())
FROM chosen JOIN pg_roles r USING (oid)
LEFT JOIN (SELECT DISTINCT ON (role) * FROM flaws ORDER BY role, flaw, fix) f ON role = r.oid
ORDER BY rolname
