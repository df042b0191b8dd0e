-- Ways around Trias that hold for the whole engine, after powers.sql. $1: the accounts' roles.
-- $2: the protected databases. Each row has a severity, a check, an object, what was found, and its fix.
, logging(name, is_grave, safe, effect) AS (VALUES
  ('log_statement', true, '{none}'::text[], 'statements'),
  ('log_min_duration_statement', true, '{-1}', 'slow statements'),
  ('log_min_duration_sample', true, '{-1}', 'a sample of statements'),
  ('log_transaction_sample_rate', true, '{0}', 'a sample of transactions'),
  ('log_parameter_max_length_on_error', true, '{0}', 'failed statements'' parameters'),
  ('debug_print_parse', true, '{off,false}', 'parsed statements'),
  ('debug_print_rewritten', true, '{off,false}', 'rewritten statements'),
  ('debug_print_plan', true, '{off,false}', 'plans'),
  ('auto_explain.log_min_duration', true, '{-1}', 'slow statements'' plans'),
  ('pgaudit.log', true, '{none,""}', 'statements'),
  ('log_min_error_statement', false, '{panic}', 'failed statements'),
  ('log_error_verbosity', false, '{terse}', 'errors'' details')),

-- This session's own overrides say nothing of the accounts' sessions.
settings(name, value, scope) AS (
  SELECT name, setting, 'SYSTEM' FROM pg_settings WHERE source NOT IN ('client', 'session', 'user', 'database', 'database user')
  UNION ALL SELECT split_part(setting, '=', 1), split_part(setting, '=', 2),
      CASE WHEN setrole <> 0 THEN concat('ROLE ', setrole::regrole, ' IN DATABASE ' || quote_ident(datname))
           ELSE coalesce('DATABASE ' || quote_ident(datname), 'ROLE ALL') END
    FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
    WHERE setrole = 0 OR setrole = ANY ($1::oid[]))

SELECT 'problem', 'account', rolname::text, format('account %I %s', rolname, power), fix
  FROM powers JOIN pg_roles r ON r.oid = role WHERE role = ANY ($1::oid[])
-- The first superuser can't be dropped, and on a managed service is not the customer's.
UNION ALL SELECT CASE WHEN r.oid = 10 OR kind = 'statistics' THEN 'note' ELSE 'problem' END, kind, rolname,
    format('role %I can log in directly, and %s', rolname, power),
    CASE WHEN r.oid = 10 THEN 'Keep its password from the three administrators, and limit it in pg_hba.conf'
         ELSE format('%s, or ALTER ROLE %I NOLOGIN', fix, rolname) END
  FROM powers JOIN pg_roles r ON r.oid = role
  WHERE role <> ALL ($1::oid[]) AND rolcanlogin AND kind IS NOT NULL AND rolname <> current_user
UNION ALL SELECT DISTINCT 'problem', 'direct_access', rolname,
    format('role %I can log in directly, and become the account %s', rolname, other::regrole),
    'trias adopt --role {object}, or take it out of that role'
  FROM becomes JOIN pg_roles r ON r.oid = role
  WHERE other = ANY ($1::oid[]) AND role <> ALL ($1::oid[]) AND rolcanlogin AND NOT rolsuper AND rolname <> current_user
UNION ALL SELECT CASE WHEN is_grave THEN 'problem' ELSE 'note' END, 'logging', name,
    format('%s is %s%s, so the engine''s log records %s, with their values', name, value,
           ' for ' || lower(split_part(nullif(scope, 'SYSTEM'), ' ', 1)) || substring(scope FROM ' .*'), effect),
    format('ALTER %s SET %s = %L%s', scope, name, safe[1], CASE scope WHEN 'SYSTEM' THEN '; SELECT pg_reload_conf()' END)
  FROM settings JOIN logging USING (name) WHERE lower(value) <> ALL (safe)
UNION ALL SELECT 'problem', 'drift', name, format('%s is %s, so the triggers that guard labels don''t fire', name, value),
    format('ALTER %s RESET %s', scope, name)
  FROM settings WHERE name = 'session_replication_role' AND value = 'replica' AND scope !~ '^ROLE [^A]'
UNION ALL SELECT CASE slot_type WHEN 'logical' THEN 'problem' ELSE 'note' END, 'replication', slot_name,
    format('the %s replication slot %I feeds a copy%s that is neither masked nor audited', slot_type, slot_name,
           ' of database ' || quote_ident(database)),
    format('Guard that copy as the engine is guarded, or SELECT pg_drop_replication_slot(%L)', slot_name)
  FROM pg_replication_slots WHERE database IS NULL OR database = ANY ($2::name[])
UNION ALL SELECT 'note', 'replication', usename, format('role %I is streaming a copy of the engine', usename),
    'Guard that copy as the engine is guarded: whoever logs in there is neither masked nor audited'
  FROM pg_stat_replication
UNION ALL SELECT 'note', 'replication', 'archive_mode', 'the engine archives its log of changes, which holds all but encrypted values',
    'Keep the archive from the three administrators'
  WHERE current_setting('archive_mode') <> 'off'
ORDER BY 2, 3, 4
