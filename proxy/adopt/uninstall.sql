-- Takes Trias out of a database, once dependents.sql has found nothing.
DO $$
DECLARE statement text;
BEGIN
  -- A policy's removal leaves none of these, unless it was cut short.
  FOR statement IN
      SELECT format('ALTER TABLE %s %s ROW LEVEL SECURITY, %s ROW LEVEL SECURITY', relid::regclass,
        CASE WHEN had_row_security THEN 'ENABLE' ELSE 'DISABLE' END, CASE WHEN had_force THEN 'FORCE' ELSE 'NO FORCE' END)
      FROM trias_private.bindings JOIN pg_class c ON c.oid = relid WHERE label_sql <> '' LOOP
    EXECUTE statement;
  END LOOP;
  PERFORM trias_private.fit_all_statistics('{}', false);
  -- No dependency records these, so a row type would be left with functions that are gone.
  IF to_regproc('trias_private.row_send') IS NOT NULL THEN
    UPDATE pg_type SET typsend = 'record_send', typreceive = 'record_recv' WHERE typsend = to_regproc('trias_private.row_send');
  END IF;
  IF (SELECT procost < 0 FROM pg_proc WHERE oid = 'hashnameextended'::regproc) THEN
    ALTER FUNCTION hashnameextended COST 1;
  END IF;
  DROP SCHEMA trias, trias_private CASCADE;
END $$
