-- Changes owners, as the setting trias.moves lists them.
DO $$
DECLARE
  move json;
  schema regnamespace;
  lends boolean;
BEGIN
  FOR move IN SELECT json_array_elements(current_setting('trias.moves')::json) LOOP
    schema := (move ->> 'schema')::oid;
    -- Only a superuser can give an object to a role that couldn't have made it.
    lends := current_setting('is_superuser') = 'off' AND move ->> 'keyword' <> 'SCHEMA'
      AND NOT has_schema_privilege(move ->> 'to', schema, 'CREATE');
    IF lends THEN EXECUTE format('GRANT CREATE ON SCHEMA %s TO %I', schema, move ->> 'to'); END IF;
    EXECUTE format('ALTER %s %s OWNER TO %I', move ->> 'keyword', move ->> 'identity', move ->> 'to');
    IF lends THEN EXECUTE format('REVOKE CREATE ON SCHEMA %s FROM %I', schema, move ->> 'to'); END IF;
    IF move ->> 'then' IS NOT NULL THEN EXECUTE move ->> 'then'; END IF;
  END LOOP;
END $$
