-- Takes back what data_admin was granted on the database and its schemas. What it granted to others stays, as if
-- their owners had given it.
DO $$
DECLARE item record;
BEGIN
  FOR item IN
      SELECT object, (SELECT string_agg(format('GRANT %s ON %s TO %s%s', privilege_type, object,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '; ')
          FROM aclexplode(acl) WHERE grantor = to_regrole('data_admin') AND grantee <> grantor) AS passed_on
      FROM (SELECT format('DATABASE %I', datname), datdba, datacl FROM pg_database WHERE datname = current_database()
            UNION ALL SELECT format('SCHEMA %I', nspname), nspowner, nspacl FROM pg_namespace) found(object, owner, acl)
      WHERE owner <> to_regrole('data_admin')
        AND EXISTS (SELECT FROM aclexplode(acl) WHERE grantee = to_regrole('data_admin')) LOOP
    EXECUTE format('REVOKE ALL ON %s FROM data_admin CASCADE', item.object);
    IF item.passed_on IS NOT NULL THEN EXECUTE item.passed_on; END IF;
  END LOOP;
END $$
