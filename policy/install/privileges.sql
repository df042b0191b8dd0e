-- Default privileges of the control role must not open anything in the two schemas.
DO $$
DECLARE grantee text;
BEGIN
  FOR grantee IN SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
      FROM pg_default_acl, aclexplode(defaclacl) a WHERE a.grantee <> current_user::regrole LOOP
    EXECUTE 'REVOKE ALL ON SCHEMA trias_private FROM ' || grantee;
    EXECUTE 'REVOKE CREATE ON SCHEMA trias FROM ' || grantee;
    EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA trias_private FROM ' || grantee;
  END LOOP;
END $$;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA trias, trias_private TO PUBLIC;
