-- Who gets what data_admin owns, after ownable.sql. $1: the moves of this database's adoptions, oldest first.
-- $2: whether data_admin is about to be dropped, with the other data administrators. $3: the accounts' roles.
-- Each row has an object, the change in words, the move, and whether it holds code that was written under Trias.
-- Unless $2, a way by which an account could come to use an heir's rights counts as such code, and has no move.
, leaving(role) AS (
  SELECT oid FROM pg_roles WHERE rolname = 'data_admin'
  UNION SELECT member FROM pg_auth_members WHERE $2 AND roleid = to_regrole('data_admin') AND member = ANY ($3::oid[])),

moves AS MATERIALIZED (
  SELECT (move ->> 'class')::oid AS classid, (move ->> 'oid')::oid AS oid, move ->> 'identity' AS identity,
      move -> 'code' AS digests, r.oid AS former, position
    FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY m(move, position), LATERAL (
      SELECT oid FROM pg_roles WHERE oid = (move ->> 'owner')::oid OR rolname = move ->> 'from'
      ORDER BY oid = (move ->> 'owner')::oid DESC LIMIT 1) r
    WHERE r.oid NOT IN (TABLE leaving)),

-- An object is known by its OID if it was renamed, and by its name if it was made again.
known AS MATERIALIZED (
  SELECT DISTINCT ON (classid, oid) * FROM (
    SELECT classid, oid, former, digests, 1 AS rank, position FROM owned JOIN moves USING (classid, oid)
    UNION ALL SELECT classid, o.oid, former, digests, 2, position FROM owned o JOIN moves USING (classid, identity)) found
  ORDER BY classid, oid, rank, position DESC),

-- What is new goes to whoever had most of its schema, or else to the database's owner.
heirs(schema, usual) AS (
  SELECT schema, mode() WITHIN GROUP (ORDER BY former) FROM owned JOIN known USING (classid, oid) GROUP BY 1),

written AS MATERIALIZED (
  SELECT DISTINCT classid, oid FROM code LEFT JOIN known USING (classid, oid) WHERE (digests ? digest) IS NOT TRUE),

returns AS (
  SELECT o.*, heir, k.oid IS NULL AS is_new, w.oid IS NOT NULL AS is_written, digests,
    -- With another's rights, such code would give whoever wrote it more than data_admin had.
    keyword = 'ROUTINE' AND w.oid IS NOT NULL AND heir <> ALL ($3::oid[])
      AND (SELECT prosecdef FROM pg_proc p WHERE p.oid = o.oid) AS is_disarmed
  FROM owned o LEFT JOIN known k USING (classid, oid) LEFT JOIN written w USING (classid, oid)
    LEFT JOIN heirs h USING (schema), pg_database d,
    LATERAL (SELECT coalesce(former, usual, CASE WHEN datdba NOT IN (TABLE leaving) THEN datdba END,
                             (SELECT oid FROM pg_roles WHERE $2 AND rolname = current_user))) chosen(heir)
  WHERE datname = current_database() AND owner IN (TABLE leaving) AND heir IS NOT NULL
    -- A column's sequence can have no other owner than its table's, and follows by itself.
    AND NOT EXISTS (SELECT FROM pg_depend WHERE keyword = 'SEQUENCE' AND classid = o.classid AND objid = o.oid
                      AND refclassid = classid AND deptype IN ('a', 'i'))),

-- Code that goes back unchanged still calls others by name, and serves whoever has a grant.
ways(way) AS (
  SELECT format('%s (which belongs to the account %s)', identity, owner::regrole)
    FROM owned LEFT JOIN known USING (classid, oid)
    WHERE owner = ANY ($3::oid[]) AND owner NOT IN (TABLE leaving) AND (owner <> former OR (classid, oid) IN (TABLE written))
  UNION SELECT format('%s (on which %s has gained %s)', identity, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), privilege)
    FROM returns JOIN openings USING (classid, oid)
    WHERE heir <> ALL ($3::oid[]) AND grantee <> heir AND grantee NOT IN (TABLE leaving) AND (digests ? digest) IS NOT TRUE)

SELECT identity, text, move, is_written FROM (SELECT stage, identity,
  format('%s %s%s goes %sto %s%s', type, identity, CASE WHEN is_new THEN ', made under Trias,' END,
         CASE WHEN NOT is_new THEN 'back ' END, heir::regrole,
         CASE WHEN is_disarmed THEN ', as SECURITY INVOKER, since its code was written under Trias' END),
  json_build_object('keyword', keyword, 'identity', identity, 'schema', schema::bigint, 'to', pg_get_userbyid(heir),
    'then', CASE WHEN is_disarmed THEN format('ALTER ROUTINE %s SECURITY INVOKER', identity)
                 WHEN keyword = 'SCHEMA' THEN format('REVOKE GRANT OPTION FOR ALL ON SCHEMA %s FROM %s', identity, heir::regrole) END),
  is_written FROM returns
UNION ALL SELECT 0, way, NULL, NULL, true FROM ways
  WHERE NOT $2 AND EXISTS (SELECT FROM returns WHERE keyword <> 'SCHEMA' AND heir <> ALL ($3::oid[]))
) found(stage, identity, text, move, is_written) ORDER BY stage, identity COLLATE "C"
