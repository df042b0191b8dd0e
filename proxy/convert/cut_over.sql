-- Puts the shadows' files in the place of the tables' own.

-- The relations to lock, in the order in which a client's query takes them: outer views, inner views, parents,
-- children. LOCK on a view would take every table under it, so a statement that changes nothing stands in.
CREATE FUNCTION trias_private.convert_locks() RETURNS TABLE (relid oid, polite text, exclusive text)
LANGUAGE sql STABLE AS $$
  WITH wanted(relid, position) AS (
    SELECT relid, depth FROM trias_private.convert_targets()
    UNION ALL SELECT relid, CASE WHEN view IS NULL THEN 0 ELSE -depth END
    FROM trias_private.convert_dependents(), LATERAL (
      SELECT ev_class FROM pg_rewrite WHERE classid = tableoid AND oid = objid
      UNION ALL SELECT polrelid FROM pg_policy WHERE classid = tableoid AND oid = objid
      UNION ALL SELECT tgrelid FROM pg_trigger WHERE classid = tableoid AND oid = objid
      UNION ALL SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint WHERE classid = tableoid AND oid = objid
    ) owners(relid))
  SELECT relid,
    CASE WHEN relkind = 'r' THEN format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', relid::regclass) END,
    CASE WHEN relkind = 'v' THEN format('ALTER VIEW %s SET SCHEMA %s', relid::regclass, relnamespace::regnamespace)
         ELSE format('LOCK TABLE ONLY %s', relid::regclass) END
  FROM (SELECT relid, CASE WHEN min(position) < 0 THEN min(position) ELSE max(position) END AS position
        FROM wanted GROUP BY 1) w JOIN pg_class c ON c.oid = relid
  WHERE relkind IN ('r', 'p', 'v') AND relpersistence <> 't' ORDER BY position, relid
$$;

-- A TOAST pointer names its table, so that table moves whole.
CREATE FUNCTION trias_private.convert_swap_files(one oid, other oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE pg_class a SET relfilenode = b.relfilenode, reltoastrelid = b.reltoastrelid, relfrozenxid = b.relfrozenxid,
      relminmxid = b.relminmxid, relpages = b.relpages, reltuples = b.reltuples, relallvisible = b.relallvisible
    FROM pg_class b WHERE a.oid IN (one, other) AND b.oid IN (one, other) AND a.oid <> b.oid;
  UPDATE pg_depend SET refobjid = c.oid FROM pg_class c
    WHERE c.oid IN (one, other) AND classid = 'pg_class'::regclass AND objid = reltoastrelid AND deptype = 'i';
END $$;

CREATE FUNCTION trias_private.convert_swap_leaf(leaf oid, originals oid[], twins oid[], retyped oid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  toast_options text[] := (
    SELECT t.reloptions FROM pg_class c JOIN pg_class t ON t.oid = c.reltoastrelid WHERE c.oid = leaf);
  toast oid;
BEGIN
  FOR i IN 1 .. cardinality(originals) LOOP
    -- Moves nothing, but locks the index, which some functions open without its table.
    EXECUTE format('ALTER INDEX %s SET TABLESPACE %I', originals[i]::regclass,
                   trias_private.convert_tablespace(twins[i]));
    IF originals[i] = ANY (retyped) THEN PERFORM trias_private.convert_copy_index(originals[i], twins[i]); END IF;
    PERFORM trias_private.convert_swap_files(originals[i], twins[i]);
  END LOOP;
  PERFORM trias_private.convert_swap_files(leaf, trias_private.convert_shadow(leaf));
  PERFORM trias_private.convert_drop_leaf(leaf);
  SELECT reltoastrelid INTO toast FROM pg_class WHERE oid = leaf;
  UPDATE pg_class SET relname = 'pg_toast_' || leaf, reloptions = toast_options WHERE oid = toast;
  UPDATE pg_class SET relname = 'pg_toast_' || leaf || '_index'
    WHERE oid = (SELECT indexrelid FROM pg_index WHERE indrelid = toast);
END $$;

CREATE FUNCTION trias_private.convert_cut_over() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  retyped oid[] := ARRAY(SELECT indexrelid FROM trias_private.convert_indexes());
  swaps text[] := ARRAY(
    SELECT format('SELECT trias_private.convert_swap_leaf(%s, %L, %L, $1)', relid, originals, twins)
    FROM trias_private.convert_leaves, LATERAL (
      SELECT coalesce(array_agg(original), '{}'), coalesce(array_agg(twin::oid), '{}')
      FROM trias_private.convert_twins(relid)) pairs(originals, twins));
  -- The shadows' rows hold one more column, which the tables must know as a dropped one.
  widenings text[] := ARRAY(
    SELECT DISTINCT format('ALTER TABLE %1$s ADD trias_convert_place tid; ALTER TABLE %1$s DROP trias_convert_place',
                           top::regclass)
    FROM trias_private.convert_targets() JOIN pg_class c ON c.oid = relid
    WHERE relkind = 'r' AND trias_private.convert_place(relid) > relnatts);
  renewals text[] := trias_private.convert_renewals();
  statement text;
BEGIN
  FOREACH statement IN ARRAY widenings || swaps LOOP
    EXECUTE statement USING retyped;
  END LOOP;
  PERFORM trias_private.convert_renew(renewals);
  -- A session keeps the types of a record's fields until the function's row changes.
  UPDATE pg_proc SET procost = procost WHERE oid >= 16384
    AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
    AND pronamespace::regnamespace::text NOT IN ('trias', 'trias_private');
END $$;

CREATE FUNCTION trias_private.convert_list_for_purge() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  CREATE TABLE IF NOT EXISTS trias_private.converted (relid oid NOT NULL);
  INSERT INTO trias_private.converted SELECT DISTINCT relid FROM trias_private.convert_targets()
    JOIN pg_class c ON c.oid = relid WHERE NOT relispartition;
END $$;
