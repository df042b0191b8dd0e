-- The working copies of a conversion. Each table that stores rows (a leaf) has a shadow, with the new types
-- and the place of each row's original, and a log of the places that clients have changed.
CREATE TABLE trias_private.convert_job (format integer NOT NULL, changes jsonb NOT NULL);

-- The pages from next_page up to end_page are still to be copied.
CREATE TABLE trias_private.convert_leaves (
  relid oid PRIMARY KEY, signature text NOT NULL, next_page bigint NOT NULL, end_page bigint NOT NULL
);

CREATE FUNCTION trias_private.convert_name(part text, leaf oid) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT 'trias_private.convert_' || part || '_' || leaf::text
$$;

CREATE FUNCTION trias_private.convert_shadow(leaf oid) RETURNS regclass LANGUAGE sql STABLE AS $$
  SELECT to_regclass(trias_private.convert_name('shadow', leaf))
$$;

-- Changes when the shadow can no longer stand in for the leaf. The trigger's row version shows whether it was
-- ever disabled.
CREATE FUNCTION trias_private.convert_signature(leaf oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE pair oid[] := ARRAY[leaf, trias_private.convert_shadow(leaf)];
BEGIN
  RETURN encode(sha256(convert_to(concat(
    ARRAY(SELECT (relfilenode, reltablespace, relowner) FROM pg_class WHERE oid = ANY (pair) ORDER BY oid),
    ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
          WHERE attrelid = ANY (pair) AND attnum > 0 ORDER BY attrelid, attnum),
    (SELECT xmin FROM pg_trigger WHERE tgrelid = leaf AND tgname = 'trias_convert')), 'UTF8')), 'hex');
END $$;

-- The leaves that the changes reach now, and those that have a shadow. `intact` is NULL for one that has none.
CREATE FUNCTION trias_private.convert_survey()
RETURNS TABLE (relid oid, name text, intact boolean, next_page bigint, end_page bigint) LANGUAGE sql STABLE AS $$
  SELECT relid, relid::regclass::text,
    CASE WHEN l.relid IS NOT NULL THEN t.relid IS NOT NULL AND signature = trias_private.convert_signature(relid) END,
    coalesce(next_page, 0), coalesce(end_page, 0)
  FROM (SELECT DISTINCT relid FROM trias_private.convert_targets() JOIN pg_class c ON c.oid = relid
        WHERE relkind = 'r') t
  FULL JOIN trias_private.convert_leaves l USING (relid) ORDER BY 1
$$;

CREATE FUNCTION trias_private.convert_tablespace(relation oid) RETURNS name LANGUAGE sql STABLE AS $$
  SELECT spcname FROM pg_class c, pg_database, pg_tablespace s
  WHERE c.oid = relation AND datname = current_database() AND s.oid = coalesce(nullif(reltablespace, 0), dattablespace)
$$;

-- The number of the shadow's extra column. What an earlier conversion left of its own is used again.
CREATE FUNCTION trias_private.convert_place(leaf oid) RETURNS integer LANGUAGE sql STABLE AS $$
  SELECT coalesce((SELECT min(attnum) FROM pg_attribute WHERE attrelid = leaf AND attisdropped
                   AND attlen = 6 AND attalign = 's' AND NOT attbyval), relnatts + 1)
  FROM pg_class WHERE oid = leaf
$$;

-- Dropped columns are NULL in every row of the shadow, so their types don't matter.
CREATE FUNCTION trias_private.convert_make_shadow(leaf oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  shadow text := trias_private.convert_name('shadow', leaf);
  place integer := trias_private.convert_place(leaf);
  original pg_class := (SELECT c FROM pg_class c WHERE oid = leaf);
  columns text;
  finish text;
BEGIN
  SELECT string_agg(CASE
           WHEN n = place THEN 'trias_convert_place tid'
           WHEN attisdropped THEN format('trias_convert_gap_%s boolean', n)
           WHEN t.type IS NOT NULL THEN format('%I %s', attname, t.type)
           ELSE concat(quote_ident(attname), ' ', format_type(a.atttypid, atttypmod),
                       CASE attcompression WHEN 'l' THEN ' COMPRESSION lz4' WHEN 'p' THEN ' COMPRESSION pglz' END,
                       ' COLLATE ' || nullif(attcollation, 0)::regcollation::text) END, ', ' ORDER BY n),
         string_agg(CASE
           WHEN n = place OR t.type IS NOT NULL THEN NULL
           WHEN attisdropped THEN format('DROP trias_convert_gap_%s, ', n)
           ELSE format('ALTER %I SET STORAGE %s, ', attname, CASE attstorage
             WHEN 'p' THEN 'PLAIN' WHEN 'm' THEN 'MAIN' WHEN 'e' THEN 'EXTERNAL' ELSE 'EXTENDED' END) END, '')
    INTO columns, finish
    FROM generate_series(1, greatest(place, original.relnatts)) n
    LEFT JOIN pg_attribute a ON attrelid = leaf AND a.attnum = n
    LEFT JOIN trias_private.convert_targets() t ON t.relid = leaf AND t.attnum = n;
  EXECUTE format(
    'CREATE %s TABLE %s (%s) USING %I WITH (%s autovacuum_enabled = off) TABLESPACE %I',
    CASE original.relpersistence WHEN 'u' THEN 'UNLOGGED' END, shadow, columns,
    (SELECT amname FROM pg_am WHERE oid = original.relam),
    (SELECT string_agg(format('%s = %L, ', option_name, option_value), '') FROM pg_options_to_table(original.reloptions)
     WHERE option_name IN ('fillfactor', 'toast_tuple_target')), trias_private.convert_tablespace(leaf));
  EXECUTE format('CREATE INDEX convert_places_%s ON %s (trias_convert_place)', leaf, shadow);
  -- The engine builds an index with its owner's rights, but evaluates it for a new row with the writer's.
  -- So rows go in through a function of the owner's, whose body is resolved here, where the schema is open.
  EXECUTE format(
    'ALTER TABLE %1$s %2$s OWNER TO %3$s; '
    'CREATE FUNCTION %4$s(%1$s) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp '
    'BEGIN ATOMIC INSERT INTO %1$s SELECT ($1).*; END; '
    'REVOKE ALL ON FUNCTION %4$s FROM PUBLIC; ALTER FUNCTION %4$s OWNER TO %3$s',
    shadow, finish, original.relowner::regrole, trias_private.convert_name('store', leaf));
END $$;

-- Making the trigger waits for every writer, so any row that lies beyond end_page is in the log.
CREATE FUNCTION trias_private.convert_start_leaf(leaf oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', leaf::regclass);
  PERFORM trias_private.convert_make_shadow(leaf);
  EXECUTE format(
    'CREATE TABLE %1$s (was tid, is_now tid) WITH (autovacuum_enabled = off); '
    'CREATE FUNCTION %2$s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp '
    'AS ''BEGIN INSERT INTO %1$s VALUES (OLD.ctid, NEW.ctid); RETURN NULL; END''; '
    'REVOKE ALL ON FUNCTION %2$s FROM PUBLIC; '
    'CREATE TRIGGER trias_convert AFTER INSERT OR UPDATE OR DELETE ON %3$s FOR EACH ROW EXECUTE FUNCTION %2$s(); '
    'ALTER TABLE ONLY %3$s ENABLE ALWAYS TRIGGER trias_convert',
    trias_private.convert_name('log', leaf), trias_private.convert_name('note', leaf), leaf::regclass);
  INSERT INTO trias_private.convert_leaves VALUES (leaf, trias_private.convert_signature(leaf), 0,
    pg_relation_size(leaf) / current_setting('block_size')::integer);
END $$;

CREATE FUNCTION trias_private.convert_drop_leaf(leaf oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('DROP FUNCTION IF EXISTS %s() CASCADE; DROP TABLE IF EXISTS %s, %s CASCADE',
    trias_private.convert_name('note', leaf), trias_private.convert_name('log', leaf),
    trias_private.convert_name('shadow', leaf));
  DELETE FROM trias_private.convert_leaves WHERE relid = leaf;
END $$;

-- An index's definition from USING on, which names no table.
CREATE FUNCTION trias_private.convert_index_body(index oid) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT trias_private.convert_without_slots(
    regexp_replace(pg_get_indexdef(index), '^CREATE (UNIQUE )?INDEX ("[^"]*"|[^" ])+ ON (ONLY )?("[^"]*"|[^" ])+ ', ''))
$$;

-- The twin that each of a leaf's indexes needs on the shadow, named by a digest of what it must be.
CREATE FUNCTION trias_private.convert_twins(leaf oid)
RETURNS TABLE (original oid, twin regclass, definition text) LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT indexrelid, to_regclass('trias_private.' || name),
    format('CREATE %s INDEX %s ON %s %s', kind, name, trias_private.convert_name('shadow', leaf), body)
  FROM pg_index, trias_private.convert_index_body(indexrelid) AS body,
    concat(CASE WHEN indisunique AND indisvalid THEN 'UNIQUE' END) AS kind,
    concat('convert_index_', left(encode(sha256(convert_to(
      concat(indexrelid, kind, body, trias_private.convert_tablespace(indexrelid)), 'UTF8')), 'hex'), 32)) AS name
  WHERE indrelid = leaf;
END $$;

-- Drops the twins whose originals have gone: a unique one would refuse rows that the leaf now allows.
CREATE FUNCTION trias_private.convert_drop_old_twins(leaf oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE stale regclass;
BEGIN
  FOR stale IN SELECT indexrelid FROM pg_index WHERE indrelid = trias_private.convert_shadow(leaf)
      EXCEPT SELECT twin FROM trias_private.convert_twins(leaf)
      EXCEPT SELECT trias_private.convert_name('places', leaf)::regclass LOOP
    EXECUTE format('DROP INDEX %s', stale);
  END LOOP;
END $$;
