-- Gives the columns and all that depends on them their new types, in place, so that every object keeps its OID
-- and whatever hangs on that. Where no DDL does so, ordinary DDL makes a model, and its catalog rows are copied.

-- Printed SQL spells out the casts that the engine added. Those to the old slots become casts to the declared
-- types, without a length, since one base type serves many columns.
CREATE FUNCTION trias_private.convert_without_slots(printed text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE slot record;
BEGIN
  IF printed !~ '::(trias_private\.|trias\.|bytea)' THEN RETURN printed; END IF;
  printed := trias_private.convert_replace_in_sql(printed, '::trias\.sealed_', '::pg_catalog.');
  FOR slot IN SELECT DISTINCT y.typname, y.typbasetype, format_type(declared::regtype, -1) AS declared,
        regexp_replace(quote_ident(name), '\W', '\\\&', 'g') AS name_pattern
      FROM trias_private.convert_targets() JOIN pg_type s ON s.oid = atttypid
      JOIN pg_type y ON y.oid IN (s.oid, s.typbasetype) WHERE y.typnamespace = 'trias_private'::regnamespace LOOP
    printed := trias_private.convert_replace_in_sql(
      printed, '::trias_private\.' || slot.typname || '\M(\(\d+\))?', '::' || slot.declared);
    IF slot.typbasetype = 'bytea'::regtype THEN
      printed := regexp_replace(
        printed, '(''[^'']*'')|(\((?:(?:\w+|"[^"]*")\.)?' || slot.name_pattern || '\))::bytea\M', '\1\2', 'g');
    END IF;
  END LOOP;
  RETURN printed;
END $$;

CREATE FUNCTION trias_private.convert_copy_dependencies(catalog regclass, object oid, model oid,
  part integer DEFAULT 0, model_part integer DEFAULT 0) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM pg_depend WHERE classid = catalog AND objid = object AND objsubid = part AND deptype = 'n';
  INSERT INTO pg_depend SELECT classid, object, part, refclassid, refobjid, refobjsubid, deptype FROM pg_depend
    WHERE classid = catalog AND objid = model AND objsubid = model_part AND deptype = 'n';
END $$;

CREATE FUNCTION trias_private.convert_copy_column(relation oid, number integer, model oid, model_number integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE pg_attribute a SET atttypid = m.atttypid, atttypmod = m.atttypmod, attcollation = m.attcollation,
      attlen = m.attlen, attbyval = m.attbyval, attalign = m.attalign, attndims = m.attndims,
      attstorage = m.attstorage, attcompression = m.attcompression, atthasmissing = false, attmissingval = NULL
    FROM pg_attribute m
    WHERE a.attrelid = relation AND a.attnum = number AND m.attrelid = model AND m.attnum = model_number;
  PERFORM trias_private.convert_copy_dependencies('pg_class', relation, model, number, model_number);
  DELETE FROM pg_statistic WHERE starelid = relation AND staattnum = number;
END $$;

CREATE FUNCTION trias_private.convert_copy_index(index oid, model oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE pg_index i SET indclass = m.indclass, indcollation = m.indcollation, indexprs = m.indexprs,
      indpred = m.indpred
    FROM pg_index m WHERE i.indexrelid = index AND m.indexrelid = model AND i.indkey = m.indkey;
  IF NOT FOUND THEN RAISE 'the copy of index % has other columns', index::regclass; END IF;
  PERFORM trias_private.convert_copy_column(index, attnum, model, attnum) FROM pg_attribute WHERE attrelid = model;
  PERFORM trias_private.convert_copy_dependencies('pg_class', index, model);
END $$;

CREATE FUNCTION trias_private.convert_renew_columns(change integer, type text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE model oid;
BEGIN
  EXECUTE format('CREATE TABLE trias_private.convert_model (value %s) PARTITION BY LIST ((value IS NULL))', type);
  model := to_regclass('trias_private.convert_model');
  PERFORM trias_private.convert_copy_column(relid, attnum, model, 1) FROM trias_private.convert_targets()
    WHERE number = change;
  DROP TABLE trias_private.convert_model;
END $$;

CREATE FUNCTION trias_private.convert_renew_parent_index(index oid, body text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  parent regclass := (SELECT indrelid FROM pg_index WHERE indexrelid = index);
  model text := (SELECT relnamespace::regnamespace || '.trias_convert_model' FROM pg_class WHERE oid = parent);
BEGIN
  EXECUTE format('CREATE INDEX trias_convert_model ON ONLY %s %s', parent, body);
  PERFORM trias_private.convert_copy_index(index, to_regclass(model));
  EXECUTE 'DROP INDEX ' || model;
END $$;

CREATE FUNCTION trias_private.convert_set_default(relation regclass, number integer, expression text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', relation,
    (SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum = number), expression);
END $$;

CREATE FUNCTION trias_private.convert_renew_view(view regclass, query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE model oid;
BEGIN
  EXECUTE 'CREATE VIEW trias_private.convert_model AS ' || query;
  model := to_regclass('trias_private.convert_model');
  PERFORM trias_private.convert_copy_column(view, attnum, model, attnum) FROM pg_attribute WHERE attrelid = model;
  DROP VIEW trias_private.convert_model;
  EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', view,
    (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
     FROM pg_class, pg_options_to_table(reloptions) WHERE oid = view), query);
END $$;

-- The values are the same as before, so a check that was valid stays so without a scan.
CREATE FUNCTION trias_private.convert_renew_check(object oid, condition text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  relation regclass := (SELECT conrelid FROM pg_constraint WHERE oid = object);
  model oid;
BEGIN
  EXECUTE format('ALTER TABLE %s ADD CONSTRAINT trias_convert_model CHECK (%s) %s NOT VALID', relation, condition,
    (SELECT 'NO INHERIT' FROM pg_class WHERE oid = relation AND relkind <> 'p'));
  SELECT oid INTO model FROM pg_constraint WHERE conrelid = relation AND conname = 'trias_convert_model';
  UPDATE pg_constraint SET conbin = (SELECT conbin FROM pg_constraint WHERE oid = model) WHERE oid = object;
  PERFORM trias_private.convert_copy_dependencies('pg_constraint', object, model);
  EXECUTE format('ALTER TABLE %s DROP CONSTRAINT trias_convert_model', relation);
END $$;

CREATE FUNCTION trias_private.convert_renew_trigger(object oid, definition text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  relation regclass := (SELECT tgrelid FROM pg_trigger WHERE oid = object);
  model oid;
BEGIN
  EXECUTE regexp_replace(definition, '^(CREATE (CONSTRAINT )?TRIGGER) ("[^"]*"|[^" ])+', '\1 trias_convert_model');
  SELECT oid INTO model FROM pg_trigger WHERE tgrelid = relation AND tgname = 'trias_convert_model';
  UPDATE pg_trigger SET tgqual = (SELECT tgqual FROM pg_trigger WHERE oid = model) WHERE oid = object;
  PERFORM trias_private.convert_copy_dependencies('pg_trigger', object, model);
  EXECUTE format('DROP TRIGGER trias_convert_model ON %s', relation);
END $$;

-- All that a foreign key knows of types is the operators that compare each pair of columns.
CREATE FUNCTION trias_private.convert_renew_foreign_keys() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  pair record;
  model pg_constraint;
BEGIN
  FOR pair IN WITH changed AS MATERIALIZED (SELECT relid, attnum FROM trias_private.convert_targets())
      SELECT p.atttypid::regtype AS referenced, f.atttypid::regtype AS referencing, n, array_agg(k.oid) AS keys
      FROM pg_constraint k CROSS JOIN generate_subscripts(conkey, 1) n
      JOIN pg_attribute f ON f.attrelid = conrelid AND f.attnum = conkey[n]
      JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = confkey[n]
      WHERE contype = 'f' AND ((conrelid, conkey[n]) IN (TABLE changed) OR (confrelid, confkey[n]) IN (TABLE changed))
      GROUP BY 1, 2, 3 LOOP
    EXECUTE format('CREATE TABLE trias_private.convert_model (referenced %s UNIQUE, referencing %s REFERENCES '
      'trias_private.convert_model (referenced)) PARTITION BY HASH (referenced)', pair.referenced, pair.referencing);
    SELECT * INTO model FROM pg_constraint WHERE conrelid = to_regclass('trias_private.convert_model') AND contype = 'f';
    UPDATE pg_constraint SET conpfeqop[pair.n] = model.conpfeqop[1], conppeqop[pair.n] = model.conppeqop[1],
      conffeqop[pair.n] = model.conffeqop[1] WHERE oid = ANY (pair.keys);
    DROP TABLE trias_private.convert_model;
    DELETE FROM pg_depend
      WHERE classid = 'pg_constraint'::regclass AND objid = ANY (pair.keys) AND refclassid = 'pg_operator'::regclass;
    INSERT INTO pg_depend SELECT DISTINCT k.tableoid, k.oid, 0, 'pg_operator'::regclass, operator, 0, 'n'::"char"
      FROM pg_constraint k, unnest(conpfeqop || conppeqop || conffeqop) operator
      WHERE k.oid = ANY (pair.keys) AND operator >= 16384;
  END LOOP;
END $$;

-- The statements that do it all, each with its object's name. They are printed first, while the catalog still
-- agrees with itself.
CREATE FUNCTION trias_private.convert_renewals() RETURNS text[] LANGUAGE sql STABLE AS $$
  WITH targets AS MATERIALIZED (SELECT * FROM trias_private.convert_targets()),
  dependents AS MATERIALIZED (
    SELECT classid, objid, max(view) AS view, max(depth) AS depth,
      (SELECT concat_ws(' ', type, identity) FROM pg_identify_object(classid, objid, 0)) AS name
    FROM trias_private.convert_dependents() GROUP BY 1, 2),
  steps(stage, depth, name, template, arguments, printed) AS (
    SELECT DISTINCT 1, 0, format('column %s.%I', top::regclass, name) COLLATE "default",
        'SELECT trias_private.convert_renew_columns(%s, %L)', ARRAY[number::text], type FROM targets
    UNION ALL SELECT 2, 0, 'a foreign key', 'SELECT trias_private.convert_renew_foreign_keys()', '{}', ''
    UNION ALL SELECT DISTINCT 2, 0, format('index %s', indexrelid::regclass),
        'SELECT trias_private.convert_renew_parent_index(%s, %L)', ARRAY[indexrelid::text],
        trias_private.convert_index_body(indexrelid)
      FROM trias_private.convert_indexes() JOIN pg_class c ON c.oid = indexrelid WHERE relkind = 'I'
    UNION ALL SELECT 2, 0, 'an identity', 'ALTER SEQUENCE %s AS %s',
        ARRAY[pg_get_serial_sequence(relid::regclass::text, name)], type
      FROM targets t JOIN pg_attribute a ON attrelid = relid AND a.attnum = t.attnum WHERE attidentity <> '' AND depth = 0
    UNION ALL SELECT 3, depth, format('view %s', view::regclass), 'SELECT trias_private.convert_renew_view(%s, %L)',
        ARRAY[view::text], pg_get_viewdef(view)
      FROM dependents WHERE view IS NOT NULL
    UNION ALL SELECT 4, 0, name, 'SELECT trias_private.convert_set_default(%s, %s, %L)',
        ARRAY[adrelid::text, adnum::text], pg_get_expr(adbin, adrelid)
      FROM dependents JOIN pg_attrdef d ON classid = d.tableoid AND d.oid = objid
      WHERE objid NOT IN (SELECT oid FROM trias_private.convert_constants())
    UNION ALL SELECT 4, 0, name, 'SELECT trias_private.convert_renew_check(%s, %L)', ARRAY[objid::text],
        pg_get_expr(conbin, conrelid)
      FROM dependents JOIN pg_constraint k ON classid = k.tableoid AND k.oid = objid WHERE contype = 'c'
    UNION ALL SELECT 4, 0, name, 'SELECT trias_private.convert_renew_trigger(%s, %L)', ARRAY[objid::text],
        pg_get_triggerdef(objid)
      FROM dependents JOIN pg_trigger t ON classid = t.tableoid AND t.oid = objid WHERE tgqual IS NOT NULL
    UNION ALL SELECT 4, 0, name, 'ALTER POLICY %I ON %s%s',
        ARRAY[polname::text COLLATE "default", polrelid::regclass::text],
        concat(' USING (' || pg_get_expr(polqual, polrelid) || ')',
               ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
      FROM dependents JOIN pg_policy p ON classid = p.tableoid AND p.oid = objid
    UNION ALL SELECT 4, 0, name, 'CREATE OR REPLACE %s', '{}', substr(pg_get_ruledef(objid), length('CREATE ') + 1)
      FROM dependents WHERE classid = 'pg_rewrite'::regclass AND view IS NULL
    UNION ALL SELECT 4, 0, name, '%s', '{}', pg_get_functiondef(objid) FROM dependents WHERE classid = 'pg_proc'::regclass
    UNION ALL SELECT 4, 0, name, 'UPDATE pg_statistic_ext_data SET stxdndistinct = NULL, stxddependencies = NULL, '
        'stxdmcv = NULL WHERE stxoid = %s', '{}', objid::text
      FROM dependents WHERE classid = 'pg_statistic_ext'::regclass)
  SELECT array_agg(ARRAY[name, format(template, VARIADIC arguments || trias_private.convert_without_slots(printed))]
                   ORDER BY stage, depth) FROM steps
$$;

CREATE FUNCTION trias_private.convert_renew(renewals text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE renewal text[];
BEGIN
  FOREACH renewal SLICE 1 IN ARRAY renewals LOOP
    EXECUTE renewal[2];
  END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
  RAISE feature_not_supported USING MESSAGE = format('%s doesn''t work with the new type: %s', renewal[1], SQLERRM);
END $$;

-- Opens a cursor on a constant default, so that the proxy can convert it without its text in a statement.
-- It is cast to the type under any domains, whose checks may be a user's code.
CREATE FUNCTION trias_private.convert_open_default(object oid, result refcursor) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  OPEN result FOR EXECUTE (
    WITH RECURSIVE layers(expression, type, typmod) AS (
      SELECT pg_get_expr(adbin, adrelid), atttypid, atttypmod
      FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE oid = object
      UNION ALL SELECT expression, typbasetype, typtypmod FROM layers JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT format('SELECT CAST(%s AS %s)', expression, format_type(type, typmod))
    FROM layers JOIN pg_type ON oid = type WHERE typtype <> 'd');
END $$;

-- Leaves strings and quoted names alone.
CREATE FUNCTION trias_private.convert_replace_in_sql(printed text, pattern text, replacement text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT string_agg(CASE WHEN piece[1] ~ '^[''"]' THEN piece[1]
                         ELSE regexp_replace(piece[1], pattern, replacement, 'g') END, '' ORDER BY position)
  FROM regexp_matches(printed, '''[^'']*''|"[^"]*"|[^''"]+', 'g') WITH ORDINALITY AS m(piece, position)
$$;
