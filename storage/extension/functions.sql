-- Functions that the proxy and the extension's hooks put into statements.

CREATE FUNCTION trias.row_of(record, anyelement) RETURNS anyelement
  LANGUAGE c STABLE PARALLEL SAFE COST 50 AS :library, 'trias_row_of';
-- The proxy doesn't know every table's columns, so what it takes for a whole row may be a column of that name.
CREATE FUNCTION trias.row_of(anyelement, anycompatible) RETURNS anyelement
  LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';

-- In binary, a row that has sealed fields goes by their declared types. No DDL sets a row type's functions.
CREATE FUNCTION trias_private.row_send(record) RETURNS bytea
  LANGUAGE c STABLE STRICT PARALLEL SAFE AS :library, 'trias_row_send';
CREATE FUNCTION trias_private.row_receive(internal, oid, integer) RETURNS record
  LANGUAGE c STABLE STRICT PARALLEL SAFE AS :library, 'trias_row_receive';
CREATE PROCEDURE trias_private.fit_row_types() LANGUAGE plpgsql AS $$
BEGIN
  WITH sealed AS (
    SELECT objid FROM trias_private.slots JOIN pg_depend ON refclassid = 'pg_type'::regclass
      AND refobjid = to_regtype('trias_private.slot_' || id) WHERE trusted AND classid = 'pg_class'::regclass)
  UPDATE pg_type SET
    typsend = CASE WHEN typrelid IN (TABLE sealed) THEN 'trias_private.row_send' ELSE 'record_send' END::regproc,
    typreceive = CASE WHEN typrelid IN (TABLE sealed) THEN 'trias_private.row_receive' ELSE 'record_recv' END::regproc
  WHERE oid >= 16384 AND typtype = 'c' AND typrelid IN (TABLE sealed) = (typsend = 'record_send'::regproc);
END $$;

CREATE FUNCTION trias_private.unless_same(anyelement, anyelement) RETURNS anyelement
  LANGUAGE c STABLE PARALLEL SAFE COST 20 AS :library, 'trias_unless_same';

-- Quotes the strings at `places` once more. That is true, or an object with the places within each field.
DO $install$
DECLARE type text;
BEGIN
  FOREACH type IN ARRAY '{json, jsonb}'::text[] LOOP
    EXECUTE format($function$
      CREATE FUNCTION trias.quote_strings(document %1$s, places jsonb) RETURNS %1$s
      LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
      DECLARE kind text := %1$s_typeof(document);
      BEGIN
        IF places = 'true' AND kind = 'string' THEN
          RETURN to_%1$s(to_json(document #>> '{}')::text);
        ELSIF jsonb_typeof(places) = 'object' AND kind = 'object' THEN
          RETURN (SELECT coalesce(%1$s_object_agg(key, trias.quote_strings(value, places -> key)), document)
                  FROM %1$s_each(document));
        ELSIF jsonb_typeof(places) = 'object' AND kind = 'array' THEN
          RETURN (SELECT coalesce(%1$s_agg(trias.quote_strings(value, places)), document)
                  FROM %1$s_array_elements(document));
        END IF;
        RETURN document;
      END $$
    $function$, type);
  END LOOP;
END
$install$;

-- Stored code that no hook sees would otherwise take the functions for text, which drop trailing spaces.
CREATE FUNCTION pg_catalog.octet_length(trias_private.sealed_bpchar) RETURNS integer
  LANGUAGE sql STABLE PARALLEL SAFE RETURN pg_catalog.octet_length(trias_private.open($1));
CREATE FUNCTION trias_private.smaller(bpchar, trias_private.sealed_bpchar) RETURNS bpchar
  LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT COALESCE(pg_catalog.bpchar_smaller($1, $2), $1, $2)';
CREATE FUNCTION trias_private.larger(bpchar, trias_private.sealed_bpchar) RETURNS bpchar
  LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT COALESCE(pg_catalog.bpchar_larger($1, $2), $1, $2)';
CREATE AGGREGATE pg_catalog.min(trias_private.sealed_bpchar) (SFUNC = trias_private.smaller, STYPE = bpchar);
CREATE AGGREGATE pg_catalog.max(trias_private.sealed_bpchar) (SFUNC = trias_private.larger, STYPE = bpchar);
