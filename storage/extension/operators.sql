-- Operators that make PostgreSQL choose for a sealed operand what it would for a plain one, where the implicit
-- cast to the declared type isn't enough. They must be found by name, so they are in pg_catalog, and they must
-- change nothing for plain operands: no plain type is cast to all that one of them takes.
DO $install$
DECLARE
  comparisons constant text[] := '{=, <>, <, <=, >, >=}';
  arithmetic constant text[] := '{+, -, *, /}';
  overload record;
  number integer := 0;
BEGIN
  -- Of the plain types, only floats are cast to this one, while every number is cast to float8.
  CREATE FUNCTION trias_private.any_float(float8, integer, boolean) RETURNS trias.sealed_float8
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS :library, 'trias_seal';
  CREATE FUNCTION trias_private.any_float(float4) RETURNS trias.sealed_float8
    LANGUAGE sql STABLE PARALLEL SAFE RETURN trias_private.any_float($1::float8, -1, false);
  CREATE FUNCTION trias_private.any_float(trias_private.sealed_float4) RETURNS trias.sealed_float8
    LANGUAGE sql STABLE PARALLEL SAFE RETURN trias_private.any_float(trias_private.open($1));
  CREATE CAST (float8 AS trias.sealed_float8)
    WITH FUNCTION trias_private.any_float(float8, integer, boolean) AS IMPLICIT;
  CREATE CAST (float4 AS trias.sealed_float8) WITH FUNCTION trias_private.any_float(float4) AS IMPLICIT;
  CREATE CAST (trias_private.sealed_float4 AS trias.sealed_float8)
    WITH FUNCTION trias_private.any_float(trias_private.sealed_float4) AS IMPLICIT;

  -- Beside a sealed date, a quoted literal would be read as the category's preferred type, timestamptz. A
  -- candidate from another category makes PostgreSQL give the literal the other operand's type instead.
  CREATE TYPE trias_private.nothing AS ENUM ();

  FOR overload IN
    WITH operands(name, type, plain) AS (VALUES
      ('integer', 'trias.sealed_int8', 'int8'), ('decimal', 'trias.sealed_numeric', 'numeric'),
      ('float', 'trias.sealed_float8', 'float8'), ('real', 'trias.sealed_float4', 'float4'),
      ('date', 'trias.sealed_date', 'date'), ('timestamp', 'trias.sealed_timestamp', 'timestamp'),
      ('char', 'trias_private.sealed_bpchar', 'bpchar'), ('bytea', 'trias_private.sealed_bytea', 'bytea'),
      ('jsonb', 'trias_private.sealed_jsonb', 'jsonb'), ('nothing', 'trias_private.nothing', NULL),
      ('plain numeric', 'numeric', 'numeric'), ('plain float8', 'float8', 'float8'),
      ('plain interval', 'interval', 'interval'), ('plain text', 'text', 'text'),
      ('plain date', 'date', 'date'), ('plain timestamp', 'timestamp', 'timestamp'),
      ('plain timestamptz', 'timestamptz', 'timestamptz')),
    either_way(one, other, symbols) AS (VALUES
      ('integer', 'plain numeric', comparisons || arithmetic || '{^}'),
      ('integer', 'float', comparisons || arithmetic), ('decimal', 'float', comparisons || arithmetic),
      ('integer', 'plain float8', '{^}'), ('float', 'plain float8', '{^}'),
      ('integer', 'plain interval', '{*}'), ('decimal', 'plain interval', '{*}'),
      ('float', 'plain interval', '{*}'),
      ('date', 'plain timestamp', '{-}'), ('date', 'plain timestamptz', '{-}'),
      ('timestamp', 'plain date', '{-}'), ('timestamp', 'plain timestamptz', '{-}'),
      ('real', 'nothing', comparisons || arithmetic), ('date', 'nothing', comparisons || '{-}'),
      ('timestamp', 'nothing', comparisons || '{-}')),
    wanted(one, other, symbols) AS (
      TABLE either_way UNION ALL SELECT other, one, symbols FROM either_way
      UNION ALL VALUES ('plain interval', 'integer', '{/}'::text[]), ('plain interval', 'decimal', '{/}'),
        ('plain interval', 'float', '{/}'),
        -- Otherwise the operators for text would be taken.
        ('char', 'char', comparisons), ('char', 'plain text', '{~~, !~~, ~~*, !~~*, ~, !~, ~*, !~*}'),
        ('bytea', 'bytea', '{||}'), ('jsonb', 'jsonb', '{||}'))
    SELECT symbol, l.type AS left_type, r.type AS right_type,
           -- Parsed where it is used, to take the operands' collation. So it can't name trias_private.
           CASE WHEN l.plain IS NULL OR r.plain IS NULL THEN 'SELECT NULL::pg_catalog.bool'
                ELSE format('SELECT $1::pg_catalog.%I OPERATOR(pg_catalog.%s) $2::pg_catalog.%I',
                            l.plain, symbol, r.plain) END AS body,
           CASE WHEN symbol <> ALL (arithmetic || '{^, ||}') OR l.plain IS NULL OR r.plain IS NULL THEN 'bool'
                WHEN ARRAY[l.plain, r.plain] && '{interval, timestamp, timestamptz}' THEN 'interval'
                WHEN 'float8' IN (l.plain, r.plain) THEN 'float8'
                WHEN 'numeric' IN (l.plain, r.plain) THEN 'numeric' ELSE l.plain END AS result
    FROM wanted JOIN operands l ON l.name = one JOIN operands r ON r.name = other, unnest(symbols) AS symbol
  LOOP
    number := number + 1;
    EXECUTE format($$
      CREATE FUNCTION trias_private.operator_%1$s(%2$s, %3$s) RETURNS %4$s LANGUAGE sql STABLE PARALLEL SAFE AS %5$L;
      CREATE OPERATOR pg_catalog.%6$s (FUNCTION = trias_private.operator_%1$s, LEFTARG = %2$s, RIGHTARG = %3$s)
    $$, number, overload.left_type, overload.right_type, overload.result, overload.body, overload.symbol);
  END LOOP;
END
$install$;
