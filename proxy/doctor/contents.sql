-- The same for what the tables hold of the policy. Putting it in force again restores each of these.
SELECT object, encode(sha256(convert_to(state::text, 'UTF8')), 'hex'), '', NULL FROM (VALUES
  ('the policy''s version', ARRAY(SELECT (format, policy_version, fold_from, fold_to)::text FROM trias_private.state)),
  ('the keys of Trias''s routines', ARRAY(SELECT k::text FROM trias_private.keys k ORDER BY 1)),
  ('the labels'' names', ARRAY(SELECT n::text FROM trias_private.names n ORDER BY 1)),
  ('the clearances', ARRAY(SELECT (name, holder, reads, writes, write_label, relabel)::text FROM trias_private.clearances
                           WHERE reads <> '{}' OR writes <> '{}' OR write_label IS NOT NULL OR relabel ORDER BY 1)),
  ('the parsed labels', ARRAY(SELECT 'wrong' FROM trias_private.labels l, trias_private.parse(label) p
    WHERE (l.needs <@ p.needs AND l.needs @> p.needs AND l.any_of <@ p.any_of AND l.any_of @> p.any_of) IS NOT TRUE LIMIT 1))
) found(object, state)
