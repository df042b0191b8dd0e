-- Who gets what data_admin owns, after ownable.sql. $1: the moves of this database's adoptions, oldest first.
-- $2: whether data_admin is about to be dropped. $3: the accounts' roles.
-- Each row has an object, the change in words, the move, and whether it holds code that was written under Trias.
, moves AS MATERIALIZED (
  SELECT (move ->> 'class')::oid AS classid, (move ->> 'oid')::oid AS oid, move ->> 'identity' AS identity,
      move -> 'code' AS digests, r.oid AS former, position
    FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY m(move, position) JOIN pg_roles r ON rolname = move ->> 'from'),

-- An object is known by its OID if it was renamed, and by its name if it was made again.
known AS MATERIALIZED (
  SELECT DISTINCT ON (classid, oid) * FROM (
    SELECT classid, oid, former, digests, 1 AS rank, position FROM ownable JOIN moves USING (classid, oid)
    UNION ALL SELECT classid, o.oid, former, digests, 2, position FROM ownable o JOIN moves USING (classid, identity)) found
  ORDER BY classid, oid, rank, position DESC),

-- What is new goes to whoever had most of its schema, or else to the database's owner.
heirs(schema, usual) AS (
  SELECT schema, mode() WITHIN GROUP (ORDER BY former) FROM ownable JOIN known USING (classid, oid) GROUP BY 1),

written AS MATERIALIZED (
  SELECT DISTINCT classid, oid FROM code LEFT JOIN known USING (classid, oid) WHERE (digests ? digest) IS NOT TRUE),

returns AS (
  SELECT o.*, heir, k.oid IS NULL AS is_new, w.oid IS NOT NULL AS is_written,
    -- With another's rights, such code would give whoever wrote it more than data_admin had.
    keyword = 'ROUTINE' AND w.oid IS NOT NULL AND heir <> ALL ($3::oid[])
      AND (SELECT prosecdef FROM pg_proc p WHERE p.oid = o.oid) AS is_disarmed
  FROM ownable o LEFT JOIN known k USING (classid, oid) LEFT JOIN written w USING (classid, oid)
    LEFT JOIN heirs h USING (schema), pg_database d,
    LATERAL (SELECT coalesce(former, usual, nullif(datdba, owner),
                             (SELECT oid FROM pg_roles WHERE $2 AND rolname = current_user))) chosen(heir)
  WHERE datname = current_database() AND owner = to_regrole('data_admin') AND heir IS NOT NULL)

SELECT identity,
  format('%s %s%s goes %sto %s%s', type, identity, CASE WHEN is_new THEN ', made under Trias,' END,
         CASE WHEN NOT is_new THEN 'back ' END, heir::regrole,
         CASE WHEN is_disarmed THEN ', as SECURITY INVOKER, since its code was written under Trias' END),
  json_build_object('keyword', keyword, 'identity', identity, 'schema', schema::bigint, 'to', pg_get_userbyid(heir),
    'then', CASE WHEN is_disarmed THEN format('ALTER ROUTINE %s SECURITY INVOKER', identity)
                 WHEN keyword = 'SCHEMA' THEN format('REVOKE GRANT OPTION FOR ALL ON SCHEMA %s FROM %s', identity, heir::regrole) END),
  is_written
FROM returns ORDER BY stage, identity COLLATE "C"
