-- The objects to adopt, after ownable.sql. $1: schemas, and $2: tables, as written in SQL. $3: whether to take everything.
, named(written, classid, oid) AS (
  SELECT 'schema ' || written, classid, oid FROM unnest($1::text[]) written
    LEFT JOIN ownable ON keyword = 'SCHEMA' AND ARRAY[nspname::text] = parse_ident(written)
  UNION ALL SELECT 'table ' || written, classid, oid FROM unnest($2::text[]) written
    LEFT JOIN ownable ON keyword = 'TABLE' AND parse_ident(identity) IN (parse_ident(written), 'public'::text || parse_ident(written))),

-- A table brings its partitions, its sequences, the views over it, and the routines that it or they use.
reached(classid, oid) AS (
  SELECT classid, oid FROM named WHERE oid IS NOT NULL
  UNION SELECT next.* FROM reached r, LATERAL (
    SELECT r.classid, inhrelid FROM pg_inherits WHERE inhparent = r.oid
    UNION ALL SELECT r.classid, coalesce(ev_class, objid) FROM pg_depend d
      LEFT JOIN pg_rewrite w ON w.tableoid = d.classid AND w.oid = objid AND ev_type = '1'
      WHERE refclassid = r.classid AND refobjid = r.oid
        AND (w.oid IS NOT NULL OR (d.classid = r.classid AND deptype IN ('a', 'i')))
    UNION ALL SELECT used.refclassid, used.refobjid FROM pg_depend part
      JOIN pg_depend used ON used.classid = part.classid AND used.objid = part.objid
      WHERE part.refclassid = r.classid AND part.refobjid = r.oid AND part.deptype IN ('a', 'i')
        AND (used.refclassid = 'pg_proc'::regclass
             OR (part.classid = 'pg_attrdef'::regclass AND used.refclassid = r.classid))) next
  WHERE r.classid = 'pg_class'::regclass),

picked AS (
  SELECT * FROM ownable WHERE $3 OR (classid, oid) IN (TABLE reached)
    OR schema IN (SELECT oid FROM named WHERE classid = 'pg_namespace'::regclass)),

taken AS MATERIALIZED (
  SELECT * FROM ownable WHERE NOT pg_has_role('data_admin', owner, 'USAGE') AND (
    (classid, oid) IN (SELECT classid, oid FROM picked) OR (keyword = 'SCHEMA' AND oid IN (SELECT schema FROM picked)))),

moves AS (
  SELECT t.*, digests, rolname, pg_has_role(owner, 'USAGE') AS may,
    -- An application that owned its tables goes on working.
    (SELECT string_agg(DISTINCT privilege_type, ', ') FROM aclexplode(acl)
     WHERE grantee = owner AND privilege_type = ANY (uses) AND NOT rolsuper AND rolname <> current_user) AS keeps
  FROM taken t LEFT JOIN (
    SELECT classid, oid, array_agg(digest) AS digests
    FROM (TABLE code UNION ALL SELECT classid, oid, digest FROM openings) marks GROUP BY 1, 2) c USING (classid, oid)
  JOIN pg_roles r ON r.oid = owner),

-- Code that stays behind with rights beyond the policy. An event trigger has the control role's, whenever Trias runs DDL.
mighty(runner, fix, words) AS (
  SELECT runner, fix, regexp_split_to_array(' ' || lower(coalesce(nullif(prosrc, ''), pg_get_functiondef(p.oid))), '\W+')
  FROM owned o JOIN pg_proc p ON p.tableoid = classid AND p.oid = o.oid JOIN pg_language l ON l.oid = prolang, LATERAL (
    SELECT format('event trigger %I', evtname), format('ALTER EVENT TRIGGER %I DISABLE', evtname)
      FROM pg_event_trigger WHERE evtfoid = p.oid AND evtenabled <> 'D'
    UNION ALL SELECT 'routine ' || identity, format('adopt it too, or ALTER ROUTINE %s SECURITY INVOKER', identity)
      FROM pg_roles r WHERE r.oid = proowner AND prosecdef AND (rolsuper OR rolbypassrls OR rolcreaterole OR rolname = current_user)
        AND (classid, o.oid) NOT IN (SELECT classid, oid FROM taken)) runs(runner, fix)
  WHERE lanname NOT IN ('c', 'internal') AND EXISTS (TABLE taken)),

-- A schema's owner can replace whatever is in it.
replaceable(identity, words) AS (
  SELECT identity, regexp_split_to_array(lower(name), '\W+') FROM owned
  JOIN (SELECT tableoid, oid, relname FROM pg_class UNION ALL SELECT tableoid, oid, proname FROM pg_proc) names(classid, oid, name)
    USING (classid, oid)
  WHERE schema IN (SELECT schema FROM taken))

SELECT kind, identity, text, move FROM (
  SELECT 'change', stage, identity,
      format('%s %s goes from %I to data_admin', type, identity, rolname) || coalesce(format('; %I keeps ', rolname) || keeps, ''),
      json_build_object('class', classid::bigint, 'oid', oid::bigint, 'keyword', keyword, 'identity', identity,
        'schema', schema::bigint, 'from', rolname, 'owner', owner::bigint, 'to', 'data_admin', 'code', digests,
        'then', 'GRANT ' || keeps || format(' ON %s %s TO %I', keyword, identity, rolname))::text
    FROM moves WHERE may
  UNION ALL SELECT 'note', stage, identity,
      format('schema %s stays with %I, of which %I is no member', identity, rolname, current_user), NULL
    FROM moves WHERE NOT may AND keyword = 'SCHEMA' AND has_schema_privilege('data_admin', schema, 'CREATE')
  UNION ALL SELECT 'obstacle', 0, min(identity),
      format('%I can''t hand over %s, nor anything else that %I owns: GRANT %3$I TO %1$I', current_user, min(identity), rolname), NULL
    FROM moves WHERE NOT may AND NOT (keyword = 'SCHEMA' AND has_schema_privilege('data_admin', schema, 'CREATE'))
    GROUP BY rolname
  UNION ALL SELECT 'note', stage, identity,
      format('the row security of table %s comes to filter what %I sees, since only an owner is exempt: give it a policy',
             identity, rolname), NULL
    FROM moves m JOIN pg_class c ON c.tableoid = classid AND c.oid = m.oid
    WHERE may AND keeps IS NOT NULL AND relrowsecurity AND NOT relforcerowsecurity
  UNION ALL SELECT CASE WHEN used IS NULL THEN 'note' ELSE 'obstacle' END, 0, runner,
      format('%s runs with rights beyond the policy%s', runner,
             coalesce(' and names ' || used || ', through which data_admin could gain them: ' || fix,
                      ': see that it uses nothing that data_admin can change')), NULL
    FROM mighty m, LATERAL (SELECT min(identity) FROM replaceable r WHERE r.words <@ m.words) named(used)
  UNION ALL SELECT 'obstacle', 0, written, format('there is no %s to adopt', written), NULL FROM named WHERE oid IS NULL
  UNION SELECT 'obstacle', 0, identity,
      format('view %s would stop working, since data_admin may not read %s: adopt that too, or grant it SELECT', identity,
             refobjid::regclass), NULL
    FROM taken t JOIN pg_rewrite w ON t.classid = 'pg_class'::regclass AND ev_class = t.oid AND ev_type = '1'
    JOIN pg_depend d ON d.classid = w.tableoid AND objid = w.oid AND refclassid = t.classid
    WHERE (refclassid, refobjid) NOT IN (SELECT classid, oid FROM taken)
      AND NOT has_table_privilege('data_admin', refobjid, 'SELECT')
) found(kind, stage, identity, text, move) ORDER BY stage, identity COLLATE "C"
