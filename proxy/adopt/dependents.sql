-- Other people's objects that would be dropped with Trias's schemas. $1: whether columns are still
-- sealed, and so depend on our types and their functions until they are decrypted.
WITH ours(classid, oid) AS (
  SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
    AND refobjid IN (to_regnamespace('trias'), to_regnamespace('trias_private'))
  UNION SELECT tableoid, oid FROM pg_type WHERE typnamespace IN (to_regnamespace('trias'), to_regnamespace('trias_private')))
SELECT DISTINCT pg_describe_object(d.classid, objid, objsubid)
FROM pg_depend d JOIN ours o ON o.classid = refclassid AND o.oid = refobjid,
  pg_identify_object_as_address(d.classid, objid, objsubid) address
WHERE object_names[1] !~ '^(trias|trias_private|pg_toast)(\.|$)'
  AND (NOT $1 OR refclassid = 'pg_class'::regclass OR refobjid IN (
    SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE lanname = 'plpgsql' AND refclassid = p.tableoid))
  AND CASE d.classid::regclass::text
  WHEN 'pg_amop' THEN false WHEN 'pg_amproc' THEN false WHEN 'pg_opclass' THEN false WHEN 'pg_opfamily' THEN false
  WHEN 'pg_cast' THEN NOT EXISTS (SELECT FROM pg_cast c WHERE c.oid = objid AND (castfunc = 0 OR castfunc IN (SELECT oid FROM ours)))
  WHEN 'pg_proc' THEN object_names[1] <> 'pg_catalog' WHEN 'pg_operator' THEN object_names[1] <> 'pg_catalog'
  WHEN 'pg_policy' THEN object_names[3] !~ '^trias '
  WHEN 'pg_trigger' THEN object_names[3] !~ '^trias[ _]'
  ELSE true END
ORDER BY 1
