-- Keeps hidden values out of the planner's statistics. Continues schema.sql.
-- `withheld` lists the numbers of a table's columns that are to have none. NULL stands for all, and for later ones too.

-- What ANALYZE passes over for now: a column of a table or an index, or a statistics object (`number` 0).
CREATE TABLE trias_private.muted (
  relid oid NOT NULL,
  object oid NOT NULL,
  number smallint NOT NULL,
  target integer NOT NULL,  -- its own, to be put back
  lingers boolean NOT NULL, -- what ANALYZE had stored could not be removed
  PRIMARY KEY (relid, object, number)
);

-- What clients' catalogs and dumps show in place of a target of 0. From PostgreSQL 17 the default is NULL.
CREATE FUNCTION trias.own_target(relation oid, attribute smallint) RETURNS smallint
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own integer := coalesce((SELECT target FROM trias_private.muted WHERE object = relation AND number = attribute), 0);
BEGIN
  RETURN CASE WHEN own >= 0 OR current_setting('server_version_num')::integer < 170000 THEN own END;
END $$;

-- All that ANALYZE gathers for a table, and whether it would describe something hidden.
CREATE FUNCTION trias_private.gathered(relation oid, withheld smallint[] DEFAULT '{}')
RETURNS TABLE (object oid, number smallint, target integer, tells boolean, name text, alteration text)
LANGUAGE sql STABLE AS $$
  WITH hidden AS (
    SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND (attnum = ANY (withheld)) IS NOT FALSE)
  SELECT attrelid, attnum, coalesce(attstattarget, -1)::integer, attnum IN (TABLE hidden), quote_ident(attname),
      format('ALTER TABLE ONLY %s ALTER %I', attrelid::regclass, attname)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
  UNION ALL SELECT attrelid, attnum, coalesce(attstattarget, -1),
      withheld IS NULL OR EXISTS (SELECT FROM hidden h WHERE indexprs::text ~ format(':varattno (0|%s) ', h.attnum)),
      format('index %s', attrelid::regclass), format('ALTER INDEX %s ALTER %s', attrelid::regclass, attnum)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid AND relkind = 'i'
    JOIN pg_attribute ON attrelid = indexrelid AND indkey[attnum - 1] = 0 WHERE indrelid = relation
  UNION ALL SELECT oid, 0::smallint, coalesce(stxstattarget, -1),
      EXISTS (SELECT FROM hidden WHERE attnum = ANY (stxkeys) OR 'e' = ANY (stxkind)), name, 'ALTER ' || name
    FROM pg_statistic_ext, format('statistics %s.%I', stxnamespace::regnamespace, stxname) name WHERE stxrelid = relation
$$;

-- Whether an expression runs nothing that could need approval, which covers its exact stored form.
CREATE FUNCTION trias_private.is_inert(tree text) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT tree !~ ':relid ([1-9]\d{0,3}|1[0-5]\d{3}) ' AND NOT EXISTS (
    SELECT FROM regexp_matches(tree, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') m JOIN pg_proc p ON p.oid = m[1]::oid
    WHERE p.oid >= 16384 OR proname ~ '_to_xml|^pg_' OR (provolatile = 'v' AND proname <> 'nextval'))
$$;

-- Before PostgreSQL 18, an owner can remove a column's statistics only by giving it its own type again. That reads no
-- rows, given the few kinds of dependent that are let through here. Views keep their OIDs while they stand aside.
CREATE FUNCTION trias_private.retype_in_place(relation regclass, number smallint) RETURNS boolean
LANGUAGE plpgsql SET default_tablespace = '' AS $$
DECLARE
  is_simple boolean;
  retyping text;
  stand_aside text;
  come_back text;
BEGIN
  SELECT attstorage = typstorage AND coalesce(to_jsonb(a) ->> 'attcompression', '') = '' AND attgenerated = ''
      AND attinhcount = 0 AND relkind = 'r' AND NOT relhassubclass,
    format('ALTER TABLE %s ALTER %I TYPE %s %s', relation, attname, format_type(atttypid, atttypmod),
           'COLLATE ' || nullif(attcollation, 0)::regcollation::text) INTO is_simple, retyping
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid = relation AND attnum = number;
  IF NOT is_simple OR EXISTS (SELECT FROM pg_depend
      WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND refobjsubid = number AND (CASE classid
        WHEN 'pg_class'::regclass THEN
          NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = objid AND (indexprs IS NOT NULL OR indpred IS NOT NULL))
        WHEN 'pg_constraint'::regclass THEN (SELECT contype IN ('p', 'u', 'f') FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT trias_private.is_inert(adbin::text) FROM pg_attrdef WHERE oid = objid)
        WHEN 'pg_rewrite'::regclass THEN (
          SELECT relkind = 'v' AND ev_type = '1' AND ev_action::text !~ ':funcid 1574 ' AND trias_private.is_inert(ev_action::text)
          FROM pg_rewrite w JOIN pg_class c ON c.oid = ev_class WHERE w.oid = objid) END) IS NOT TRUE) THEN
    RETURN false;
  END IF;
  SELECT string_agg(format('CREATE OR REPLACE VIEW %s AS SELECT %s;', oid::regclass, (
           SELECT string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                                    'COLLATE ' || nullif(attcollation, 0)::regcollation::text, attname), ', ' ORDER BY attnum)
           FROM pg_attribute WHERE attrelid = oid AND attnum > 0)), ''),
         string_agg(format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass, (
           SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
           FROM pg_options_to_table(reloptions)), pg_get_viewdef(oid)), '') INTO stand_aside, come_back
    FROM pg_class WHERE oid IN (
      SELECT ev_class FROM pg_depend JOIN pg_rewrite w ON classid = w.tableoid AND objid = w.oid
      WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND refobjsubid = number);
  EXECUTE concat(stand_aside, retyping, ';', come_back);
  RETURN true;
EXCEPTION WHEN feature_not_supported OR syntax_error_or_access_rule_violation OR object_in_use THEN
  RETURN false;
END $$;

-- Returns whether it could.
CREATE FUNCTION trias_private.forget_statistics(relation oid, object oid, number smallint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
    DELETE FROM pg_statistic WHERE starelid = object AND staattnum = number;
    IF number = 0 AND current_setting('server_version_num')::integer >= 150000 THEN
      DELETE FROM pg_statistic_ext_data WHERE stxoid = object;
    ELSIF number = 0 THEN
      UPDATE pg_statistic_ext_data SET stxdndistinct = NULL, stxddependencies = NULL, stxdmcv = NULL WHERE stxoid = object;
      RETURN NOT (SELECT 'e' = ANY (stxkind) FROM pg_statistic_ext WHERE oid = object);
    END IF;
    RETURN true;
  ELSIF number > 0 AND to_regproc('pg_clear_attribute_stats') IS NOT NULL THEN
    PERFORM pg_clear_attribute_stats(nspname, relname, attname, inherited)
      FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace,
        unnest('{f,t}'::boolean[]) inherited WHERE attrelid = object AND attnum = number;
    RETURN true;
  END IF;
  RETURN object = relation AND trias_private.retype_in_place(relation, number);
END $$;

-- After a client's DDL nothing is put back, and what is not yet muted is too new to be worth a change of type.
CREATE FUNCTION trias_private.fit_statistics(relation oid, withheld smallint[], after_ddl boolean) RETURNS void
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
  item record;
  may_have_some boolean := CASE WHEN (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN true END;
  restored boolean := false;
BEGIN
  IF trias_private.is_distributed(relation) THEN RETURN; END IF;  -- its workers see to its shards
  FOR item IN SELECT g.*, m.target AS own FROM trias_private.gathered(relation, withheld) g
      LEFT JOIN trias_private.muted m ON (m.relid, m.object, m.number) = (relation, g.object, g.number)
      WHERE CASE WHEN tells THEN g.target <> 0 OR m.target IS NULL ELSE m.target IS NOT NULL AND NOT after_ddl END LOOP
    DELETE FROM trias_private.muted WHERE (relid, object, number) = (relation, item.object, item.number);
    IF item.tells THEN
      -- pg_stats shows nothing of a table under row security.
      may_have_some := coalesce(may_have_some, NOT after_ddl AND (row_security_active(relation) OR EXISTS (
        SELECT FROM pg_stats s, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = relation AND schemaname = nspname AND tablename = relname)));
      EXECUTE item.alteration || ' SET STATISTICS 0';
      INSERT INTO trias_private.muted VALUES (relation, item.object, item.number, item.target,
        CASE WHEN may_have_some THEN NOT trias_private.forget_statistics(relation, item.object, item.number) ELSE false END);
    ELSE
      EXECUTE item.alteration || ' SET STATISTICS ' || item.own;
      restored := true;
    END IF;
  END LOOP;
  IF restored THEN EXECUTE format('ANALYZE %s', relation::regclass); END IF;
END $$;

-- `tables` maps an OID to its `withheld`, as text. Any other table withholds nothing.
CREATE FUNCTION trias_private.fit_all_statistics(tables jsonb, after_ddl boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM trias_private.muted m WHERE (object, number) NOT IN (SELECT object, number FROM trias_private.gathered(relid));
  PERFORM trias_private.fit_statistics(relid, CASE WHEN key IS NULL THEN '{}' ELSE value::smallint[] END, after_ddl)
    FROM (SELECT key::oid AS relid, key, value FROM jsonb_each_text(tables)) listed
    FULL JOIN (SELECT DISTINCT relid FROM trias_private.muted) earlier USING (relid);
END $$;
