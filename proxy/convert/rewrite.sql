-- Converts with ordinary DDL, under the cut-over's locks. ALTER COLUMN TYPE carries indexes, checks and statistics
-- objects over. All else that uses a column is dropped first, and made again afterwards.

CREATE FUNCTION trias_private.convert_grant(object text, columns text, acl aclitem[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE item record;
BEGIN
  FOR item IN SELECT * FROM aclexplode(acl) LOOP
    EXECUTE format('GRANT %s %s ON %s TO %s %s', item.privilege_type, columns, object,
      coalesce(nullif(item.grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN item.is_grantable THEN 'WITH GRANT OPTION' END);
  END LOOP;
END $$;

CREATE FUNCTION trias_private.convert_give_view(view regclass, owner regrole, acl aclitem[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = view);
  -- Only a superuser can give an object to a role that couldn't have made it.
  lends boolean := NOT has_schema_privilege(owner, home, 'CREATE');
  holder text;
BEGIN
  IF lends THEN EXECUTE format('GRANT CREATE ON SCHEMA %s TO %s', home, owner); END IF;
  EXECUTE format('ALTER VIEW %s OWNER TO %s', view, owner);
  IF lends THEN EXECUTE format('REVOKE CREATE ON SCHEMA %s FROM %s', home, owner); END IF;
  IF acl IS NULL AND (SELECT relacl IS NULL FROM pg_class WHERE oid = view) THEN RETURN; END IF;
  -- The control role's default privileges may have added some.
  FOR holder IN SELECT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') FROM pg_class, aclexplode(relacl)
      WHERE oid = view UNION SELECT owner::text LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s', view, holder);
  END LOOP;
  PERFORM trias_private.convert_grant(view::text, '', coalesce(acl, acldefault('r', owner)));
END $$;

CREATE FUNCTION trias_private.convert_firing(relation regclass, object text, state "char") RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT format('; ALTER TABLE %s %s %s', relation,
    CASE state WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, object)
  WHERE state <> 'O'
$$;

-- A block that clears the way, and one that puts everything back.
CREATE FUNCTION trias_private.convert_detour(OUT clearing text, OUT restoring text) LANGUAGE sql STABLE AS $$
  WITH views AS MATERIALIZED (SELECT c.*, depth FROM trias_private.convert_remade() JOIN pg_class c ON c.oid = view),
  objects(classid, objid) AS MATERIALIZED (
    SELECT classid, objid FROM trias_private.convert_dependents()
    UNION SELECT classid, objid FROM pg_depend JOIN views ON refclassid = 'pg_class'::regclass AND refobjid = oid),
  steps(stage, depth, classid, objid, clearing, restoring) AS (
    -- The owner, too, would read only some rows, and validate keys against those.
    SELECT DISTINCT 0, 0, 0::oid, 0::oid, format('ALTER TABLE ONLY %s NO FORCE ROW LEVEL SECURITY', relid::regclass),
        format('ALTER TABLE ONLY %s FORCE ROW LEVEL SECURITY', relid::regclass) COLLATE "default"
      FROM trias_private.convert_targets() JOIN pg_class c ON c.oid = relid WHERE relforcerowsecurity
    UNION ALL SELECT 0, 0, 0, 0, format('ALTER TABLE ONLY %s ALTER %I DROP DEFAULT', relid::regclass, attname), NULL
      FROM trias_private.convert_constants() c JOIN pg_attribute a ON attrelid = relid AND a.attnum = c.attnum
    UNION ALL SELECT -1, 0, classid, objid, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(objid))
      FROM objects JOIN pg_constraint k ON classid = k.tableoid AND k.oid = objid WHERE contype = 'f' AND conparentid = 0
    UNION ALL SELECT 1, depth, 'pg_class'::regclass, oid, format('DROP VIEW %s', oid::regclass),
        format('CREATE VIEW %s %s AS %s PERFORM trias_private.convert_give_view(%1$L, %4$L, %5$L)', oid::regclass,
          (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
           FROM pg_options_to_table(reloptions)),
          trias_private.convert_without_slots(pg_get_viewdef(oid)), relowner::regrole, relacl)
      FROM views
    UNION ALL SELECT 2, 0, 0, 0, NULL, format('PERFORM trias_private.convert_grant(%L, %L, %L)', oid::regclass,
        format('(%I)', attname), attacl)
      FROM views JOIN pg_attribute ON attrelid = oid WHERE attacl IS NOT NULL
    UNION ALL SELECT 2, 0, 0, 0, NULL, format('PERFORM trias_private.convert_set_default(%L, %s, %L)', adrelid::regclass,
        adnum, pg_get_expr(adbin, adrelid))
      FROM views JOIN pg_attrdef ON adrelid = views.oid
    UNION ALL SELECT 2, 0, classid, objid, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass),
        concat(trias_private.convert_without_slots(pg_get_triggerdef(objid)),
               trias_private.convert_firing(tgrelid, format('TRIGGER %I', tgname), tgenabled))
      FROM objects JOIN pg_trigger t ON classid = t.tableoid AND t.oid = objid WHERE tgparentid = 0 AND NOT tgisinternal
    UNION ALL SELECT 2, 0, classid, objid, format('DROP RULE %I ON %s', rulename, ev_class::regclass),
        concat(trias_private.convert_without_slots(rtrim(pg_get_ruledef(objid), ';')),
               trias_private.convert_firing(ev_class, format('RULE %I', rulename), ev_enabled))
      FROM objects JOIN pg_rewrite w ON classid = w.tableoid AND w.oid = objid WHERE ev_type <> '1'
    UNION ALL SELECT 2, 0, classid, objid, format('DROP POLICY %I ON %s', polname, polrelid::regclass),
        format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s', polname, polrelid::regclass,
          CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
          CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
          (SELECT string_agg(coalesce(nullif(role, 0)::regrole::text, 'PUBLIC'), ', ') FROM unnest(polroles) role),
          trias_private.convert_without_slots(concat(' USING (' || pg_get_expr(polqual, polrelid) || ')',
                                                     ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')))
      FROM objects JOIN pg_policy p ON classid = p.tableoid AND p.oid = objid),
  comments AS (
    SELECT format('COMMENT ON %s %s IS %L', regexp_replace(type, '^\w+ ', ''), identity, description) AS statement
    FROM steps JOIN pg_description ON classoid = classid AND objoid = objid, pg_identify_object(classid, objid, objsubid))
  SELECT format('DO %L', concat('BEGIN ', string_agg(clearing || ';', '' ORDER BY stage DESC, depth DESC), ' END')),
    format('DO %L', concat('BEGIN ', string_agg(restoring || ';', '' ORDER BY stage, depth),
                           (SELECT string_agg(statement || ';', '') FROM comments), ' END'))
  FROM steps
$$;

-- Where a change's new values wait for the rewrite, each under its row's key. One that is missing is an error.
CREATE FUNCTION trias_private.convert_make_values(change integer, type text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE waiting text := 'trias_private.convert_values_' || change;
BEGIN
  EXECUTE format('CREATE UNLOGGED TABLE %s (key text COLLATE "C" PRIMARY KEY, value %s) USING heap', waiting, type);
  EXECUTE format(
    'CREATE FUNCTION trias_private.convert_value_%s(text) RETURNS %s.value%%TYPE LANGUAGE plpgsql STABLE AS '
    '''DECLARE kept record; BEGIN SELECT value INTO STRICT kept FROM %s WHERE key = $1 COLLATE "C"; RETURN kept.value; END''',
    change, waiting, waiting);
END $$;
