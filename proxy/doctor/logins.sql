-- The lines of pg_hba.conf by which one of the roles in $1, or the control role, gets in without its password.
SELECT CASE WHEN auth_method IN ('peer', 'ident') THEN 'note' ELSE 'problem' END, 'pg_hba', 'line ' || line_number,
  format('line %s of pg_hba.conf lets %s log in directly by %s, without the password that only Trias knows', line_number,
         string_agg(quote_ident(rolname), ', ' ORDER BY rolname), auth_method),
  'Change its method to scram-sha-256, or narrow it to other roles'
FROM pg_hba_file_rules, pg_roles r
WHERE auth_method NOT IN ('scram-sha-256', 'md5', 'password', 'reject') AND rolcanlogin
  AND (r.oid = ANY ($1::oid[]) OR (rolname = current_user AND auth_method = 'trust'))
  AND (database <> '{replication}' OR rolreplication OR rolsuper)
  AND EXISTS (SELECT FROM unnest(user_name) name WHERE CASE left(name, 1)
    WHEN '+' THEN NOT r.rolsuper AND EXISTS (SELECT FROM pg_roles g WHERE g.rolname = substr(name, 2) AND pg_has_role(r.oid, g.oid, 'MEMBER'))
    WHEN '/' THEN rolname ~ substr(name, 2) ELSE name IN ('all', rolname) END)
GROUP BY line_number, auth_method ORDER BY line_number
