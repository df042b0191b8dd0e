-- What puts a role outside the policy: items of a WITH RECURSIVE list.
-- Each role with itself, and with every role that it can become.
becomes(role, other) AS (
  SELECT oid, oid FROM pg_roles UNION SELECT role, roleid FROM becomes JOIN pg_auth_members ON member = other),

-- `kind` is null for a power that no account may have, but that leads no other role to protected data.
own_powers(holder, kind, power, fix) AS (
  SELECT oid, kind, power, format('ALTER ROLE %I %s', rolname, attribute) FROM pg_roles, LATERAL (VALUES
      (rolsuper, 'superuser', 'is a superuser', 'NOSUPERUSER'),
      (rolbypassrls, 'bypassrls', 'has BYPASSRLS, so row labels don''t hold it', 'NOBYPASSRLS'),
      (rolreplication, 'replication', 'has REPLICATION, so it can copy every table', 'NOREPLICATION'),
      (rolcreaterole, CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'createrole' END,
       'has CREATEROLE, so it can take over other roles', 'NOCREATEROLE')) attributes(has, kind, power, attribute)
    WHERE has AND rolname <> current_user AND (kind = 'superuser' OR NOT rolsuper)
  UNION ALL SELECT oid, 'superuser', 'is the role by which Trias manages the engine', NULL
    FROM pg_roles WHERE rolname = current_user
  UNION ALL SELECT oid, CASE WHEN rolname ~ '_server_' THEN 'server_files' WHEN rolname ~ 'all_stats' THEN 'statistics' END,
      CASE WHEN rolname ~ '_server_' THEN 'reaches the server''s files'
           WHEN rolname ~ 'all_stats' THEN 'reads every session''s statements, with their values'
           ELSE 'is built into PostgreSQL' END, NULL
    FROM pg_roles WHERE rolname ~ '^pg_'
  UNION ALL SELECT member, NULL, format('can change the members of %s', roleid::regrole),
      format('REVOKE ADMIN OPTION FOR %s FROM %s', roleid::regrole, member::regrole)
    FROM pg_auth_members WHERE admin_option AND pg_get_userbyid(member) <> current_user
  UNION ALL SELECT setrole, NULL, format('starts its sessions with %s set', name),
      format('ALTER ROLE %s %sRESET %s', setrole::regrole,
             (SELECT format('IN DATABASE %I ', datname) FROM pg_database WHERE oid = setdatabase), name)
    FROM pg_db_role_setting, unnest(setconfig) setting, split_part(setting, '=', 1) name
    WHERE setrole <> 0 AND name IN ('session_replication_role', 'session_preload_libraries', 'allow_system_table_mods')),

powers(role, kind, power, fix) AS (
  SELECT holder, kind, power, fix FROM own_powers
  UNION SELECT member, kind,
      format('is a member of %s, which %s', other::regrole, power), format('REVOKE %s FROM %s', roleid::regrole, member::regrole)
    FROM pg_auth_members JOIN becomes ON role = roleid JOIN own_powers ON holder = other
    WHERE pg_get_userbyid(member) <> current_user)
