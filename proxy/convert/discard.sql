-- Removes all that a conversion has made, whichever release made it. The functions go first, and take the
-- triggers with them, so that no client is left writing to a log.
DO $$
DECLARE statement text;
BEGIN
  FOR statement IN
      SELECT format('DROP FUNCTION %s CASCADE', oid::regprocedure) FROM pg_proc
      WHERE pronamespace = to_regnamespace('trias_private') AND proname LIKE 'convert\_%' LOOP
    EXECUTE statement;
  END LOOP;
  FOR statement IN
      SELECT format('DROP TABLE %s', oid::regclass) FROM pg_class
      WHERE relnamespace = to_regnamespace('trias_private') AND relname LIKE 'convert\_%'
        AND relkind = 'r' LOOP
    EXECUTE statement;
  END LOOP;
END $$
