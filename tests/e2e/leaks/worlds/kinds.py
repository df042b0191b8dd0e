"""A statement of each kind, aimed at the protected table `staff` where the kind has a way to it."""

OK = "runs"
APPROVAL = "needs approval"
DENIED = "refused by Trias"
PRIVILEGE = "refused by the engine"
NO_OBJECT = "42704"  # only a superuser could have made one

PARTS_OF_STATEMENTS = {"RawStmt", "ReturnStmt", "PLAssignStmt", "SetOperationStmt", "ReplicaIdentityStmt"}

AROUND_STAFF = """
    GRANT SELECT, INSERT, UPDATE, DELETE ON staff TO PUBLIC;
    CREATE TABLE plain (id serial PRIMARY KEY, v text);
    CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM plain;
    CREATE STATISTICS both_columns ON id, v FROM plain;
    CREATE TYPE mood AS ENUM ('fine');
    CREATE DOMAIN code AS text;
    ALTER TABLE staff ADD COLUMN mood mood, ADD COLUMN code code;
    CREATE EXTENSION citext;
    CREATE COLLATION bytewise FROM "C";
    CREATE FUNCTION same(int, int) RETURNS bool LANGUAGE sql RETURN $1 = $2;
    CREATE PROCEDURE rest() LANGUAGE sql AS 'SELECT 1';
    CREATE OPERATOR === (FUNCTION = same, LEFTARG = int, RIGHTARG = int);
    CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple);
    CREATE TEXT SEARCH CONFIGURATION prose (COPY = simple);
    CREATE PUBLICATION news;
    CREATE SCHEMA elsewhere;
"""

OVERSEERS_MAY = {
    "SELECT count(*) FROM pg_class",
    "SET work_mem = '8MB'",
    "SHOW search_path",
    "SAVEPOINT here",
    "DISCARD PLANS",
    "DEALLOCATE ALL",
    "ALTER USER CURRENT_USER PASSWORD 'another-password'",
}

# The statement; the data administrator's answer; that of other accounts, or a pair of answers: for one with a
# clearance, and for one with no entry. The other two administrators are refused all but OVERSEERS_MAY.
KINDS = [
    # Queries
    ("SELECT id FROM staff", OK, OK),
    ("SELECT salary FROM staff", DENIED, (OK, DENIED)),
    ("SELECT count(*) FROM pg_class", OK, OK),
    ("INSERT INTO staff (id, name, department) VALUES (9, 'n', 'd')", DENIED, (OK, DENIED)),
    ("UPDATE staff SET name = 'n'", APPROVAL, (OK, APPROVAL)),
    ("DELETE FROM staff", APPROVAL, (OK, APPROVAL)),
    (
        "MERGE INTO staff USING (VALUES (2)) v (k) ON id = k WHEN MATCHED THEN DELETE",
        APPROVAL,
        (OK, APPROVAL),
    ),
    ("COPY staff (id) TO STDOUT", OK, OK),
    ("COPY staff TO PROGRAM 'true'", DENIED, DENIED),
    ("EXPLAIN SELECT id FROM staff", OK, OK),
    ("EXPLAIN ANALYZE SELECT id FROM staff", DENIED, DENIED),
    ("PREPARE ids AS SELECT id FROM staff", OK, OK),
    ("PREPARE names AS SELECT name FROM staff; EXECUTE names", OK, OK),
    ("DEALLOCATE ALL", OK, OK),
    ("DECLARE c CURSOR FOR SELECT id FROM staff", OK, OK),
    ("DECLARE c CURSOR FOR SELECT id FROM staff; FETCH c", OK, OK),
    ("CLOSE ALL", OK, OK),
    ("CALL rest()", OK, OK),
    ("DO 'BEGIN PERFORM FROM staff; END'", APPROVAL, APPROVAL),
    # The session
    ("SET work_mem = '8MB'", OK, OK),
    ("SET search_path = elsewhere", OK, OK),
    ("SHOW search_path", OK, OK),
    ("SAVEPOINT here", OK, OK),
    ("SET CONSTRAINTS ALL IMMEDIATE", OK, OK),
    ("DISCARD PLANS", OK, OK),
    ("LISTEN news", OK, OK),
    ("NOTIFY news", OK, OK),
    ("UNLISTEN news", OK, OK),
    ("LOCK staff", OK, OK),
    ("LOAD 'auto_explain'", PRIVILEGE, PRIVILEGE),
    # Upkeep
    (";VACUUM staff", OK, OK),
    ("CHECKPOINT", PRIVILEGE, PRIVILEGE),
    ("CLUSTER staff USING staff_pkey", APPROVAL, APPROVAL),
    ("REINDEX TABLE staff", APPROVAL, APPROVAL),
    ("REFRESH MATERIALIZED VIEW totals", OK, PRIVILEGE),
    ("TRUNCATE staff", APPROVAL, APPROVAL),
    # Accounts and grants
    ("CREATE USER someone", OK, DENIED),
    ("ALTER USER chairman NOLOGIN", OK, DENIED),
    ("ALTER USER CURRENT_USER PASSWORD 'another-password'", OK, OK),
    ("ALTER USER chairman SET search_path = elsewhere", APPROVAL, DENIED),
    ("CREATE USER someone; DROP USER someone", OK, DENIED),
    ("CREATE ROLE team; GRANT team TO chairman", OK, DENIED),
    ("GRANT SELECT ON plain TO chairman", OK, PRIVILEGE),
    ("ALTER DEFAULT PRIVILEGES FOR ROLE data_admin GRANT SELECT ON TABLES TO PUBLIC", OK, PRIVILEGE),
    ("DROP OWNED BY data_admin", APPROVAL, PRIVILEGE),
    ("GRANT chairman TO data_admin; REASSIGN OWNED BY data_admin TO chairman", APPROVAL, DENIED),
    ("ALTER SCHEMA public OWNER TO data_admin", APPROVAL, APPROVAL),
    # Tables, and what belongs to them
    ("CREATE TABLE other (id int)", OK, PRIVILEGE),
    ("CREATE TABLE child () INHERITS (staff)", APPROVAL, APPROVAL),
    ("CREATE MATERIALIZED VIEW ids AS SELECT id FROM staff", APPROVAL, APPROVAL),
    ("CREATE VIEW ids AS SELECT id FROM staff", OK, PRIVILEGE),
    ("ALTER TABLE staff ADD COLUMN more int", OK, PRIVILEGE),
    ("ALTER TABLE staff DISABLE ROW LEVEL SECURITY", APPROVAL, APPROVAL),
    ("ALTER TABLE staff RENAME TO people", APPROVAL, APPROVAL),
    ("ALTER TABLE staff SET SCHEMA elsewhere", APPROVAL, APPROVAL),
    ("ALTER TABLE ALL IN TABLESPACE pg_default SET TABLESPACE pg_default", APPROVAL, APPROVAL),
    ("DROP TABLE staff", APPROVAL, APPROVAL),
    ("CREATE INDEX ON staff (name)", OK, PRIVILEGE),
    ("ALTER INDEX staff_pkey DEPENDS ON EXTENSION citext", APPROVAL, APPROVAL),
    ("CREATE SEQUENCE numbers OWNED BY staff.id", APPROVAL, APPROVAL),
    ("ALTER SEQUENCE plain_id_seq OWNED BY public.staff.id", APPROVAL, APPROVAL),
    ("ALTER SEQUENCE plain_id_seq OWNED BY NONE", OK, PRIVILEGE),
    ("CREATE POLICY everyone ON staff USING (true)", APPROVAL, APPROVAL),
    ('ALTER POLICY "trias select" ON staff USING (true)', APPROVAL, APPROVAL),
    ("CREATE RULE r AS ON UPDATE TO staff DO ALSO NOTIFY news", APPROVAL, APPROVAL),
    (
        "CREATE TRIGGER t BEFORE UPDATE ON staff FOR EACH ROW "
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        APPROVAL,
        APPROVAL,
    ),
    ("CREATE STATISTICS s ON id, name FROM staff", APPROVAL, APPROVAL),
    ("ALTER STATISTICS both_columns SET STATISTICS 10", OK, PRIVILEGE),
    ("COMMENT ON TABLE staff IS 'everyone'", OK, PRIVILEGE),
    ("SECURITY LABEL ON TABLE staff IS 'none'", APPROVAL, APPROVAL),
    ("CREATE SCHEMA mine CREATE TABLE staff (id int)", APPROVAL, APPROVAL),
    # Types and code
    ("CREATE TYPE pair AS (a int, b int)", OK, PRIVILEGE),
    ("CREATE TYPE size AS ENUM ('small')", OK, PRIVILEGE),
    ("CREATE TYPE span AS RANGE (SUBTYPE = float8)", OK, PRIVILEGE),
    ("CREATE DOMAIN positive AS int CHECK (VALUE > 0)", OK, PRIVILEGE),
    ("ALTER TYPE mood RENAME VALUE 'fine' TO 'poor'", APPROVAL, APPROVAL),
    ("ALTER TYPE citext SET (STORAGE = main)", PRIVILEGE, PRIVILEGE),
    ("ALTER DOMAIN code ADD CHECK (VALUE < 'm')", APPROVAL, APPROVAL),
    ("ALTER COLLATION bytewise REFRESH VERSION", OK, PRIVILEGE),
    ("CREATE FUNCTION total() RETURNS bigint RETURN (SELECT sum(salary) FROM staff)", APPROVAL, APPROVAL),
    ("ALTER FUNCTION same LEAKPROOF", PRIVILEGE, PRIVILEGE),
    ("CREATE AGGREGATE total (int) (SFUNC = int4pl, STYPE = int)", OK, PRIVILEGE),
    ("ALTER OPERATOR === (int, int) SET (RESTRICT = eqsel)", OK, PRIVILEGE),
    ("CREATE CAST (staff AS text) WITH INOUT", OK, PRIVILEGE),
    (
        "CREATE FUNCTION peek(staff) RETURNS int RETURN 1; CREATE CAST (staff AS int) WITH FUNCTION peek",
        APPROVAL,
        PRIVILEGE,
    ),
    ("CREATE CONVERSION c FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8", OK, PRIVILEGE),
    ("ALTER TEXT SEARCH DICTIONARY words (ACCEPT = false)", OK, PRIVILEGE),
    ("ALTER TEXT SEARCH CONFIGURATION prose DROP MAPPING FOR word", OK, PRIVILEGE),
    ("CREATE EXTENSION tablefunc", APPROVAL, APPROVAL),
    ("ALTER EXTENSION citext UPDATE", OK, PRIVILEGE),
    # A dump leaves out an extension's members.
    ("ALTER EXTENSION citext ADD TABLE staff", APPROVAL, APPROVAL),
    ("ALTER EXTENSION citext ADD SCHEMA public", APPROVAL, APPROVAL),
    ("ALTER EXTENSION citext ADD TYPE mood", APPROVAL, APPROVAL),
    # A superuser's objects
    ("CREATE ACCESS METHOD pile TYPE TABLE HANDLER heap_tableam_handler", PRIVILEGE, PRIVILEGE),
    ("CREATE OPERATOR CLASS o FOR TYPE int USING hash AS OPERATOR 1 ===", PRIVILEGE, PRIVILEGE),
    ("CREATE OPERATOR FAMILY o USING hash", PRIVILEGE, PRIVILEGE),
    ("ALTER OPERATOR FAMILY integer_ops USING hash DROP OPERATOR 1 (int, int)", PRIVILEGE, PRIVILEGE),
    ("CREATE LANGUAGE other HANDLER plpgsql_call_handler", PRIVILEGE, PRIVILEGE),
    ("CREATE TRANSFORM FOR int LANGUAGE sql (TO SQL WITH FUNCTION int4recv(internal))", PRIVILEGE, PRIVILEGE),
    ("CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION rest()", PRIVILEGE, PRIVILEGE),
    ("ALTER EVENT TRIGGER e DISABLE", NO_OBJECT, NO_OBJECT),
    (";ALTER SYSTEM SET work_mem = '8MB'", PRIVILEGE, PRIVILEGE),
    (";CREATE TABLESPACE more LOCATION '/nowhere'", PRIVILEGE, PRIVILEGE),
    ("ALTER TABLESPACE pg_default SET (seq_page_cost = 2)", PRIVILEGE, PRIVILEGE),
    (";DROP TABLESPACE pg_default", PRIVILEGE, PRIVILEGE),
    # Other servers
    ("CREATE FOREIGN DATA WRAPPER w", PRIVILEGE, PRIVILEGE),
    ("ALTER FOREIGN DATA WRAPPER w NO HANDLER", PRIVILEGE, PRIVILEGE),
    ("CREATE SERVER s FOREIGN DATA WRAPPER w", NO_OBJECT, NO_OBJECT),
    ("ALTER SERVER s VERSION '2'", NO_OBJECT, NO_OBJECT),
    ("CREATE USER MAPPING FOR PUBLIC SERVER s", NO_OBJECT, NO_OBJECT),
    ("ALTER USER MAPPING FOR PUBLIC SERVER s OPTIONS (a 'b')", NO_OBJECT, NO_OBJECT),
    ("DROP USER MAPPING FOR PUBLIC SERVER s", NO_OBJECT, NO_OBJECT),
    ("CREATE FOREIGN TABLE far () INHERITS (staff) SERVER s", APPROVAL, APPROVAL),
    ("IMPORT FOREIGN SCHEMA public FROM SERVER s INTO elsewhere", NO_OBJECT, NO_OBJECT),
    ("CREATE PUBLICATION p FOR TABLE staff", APPROVAL, APPROVAL),
    ("ALTER PUBLICATION news ADD TABLE staff", APPROVAL, APPROVAL),
    ("CREATE SUBSCRIPTION s CONNECTION '' PUBLICATION news WITH (connect = false)", PRIVILEGE, PRIVILEGE),
    ("ALTER SUBSCRIPTION s DISABLE", NO_OBJECT, NO_OBJECT),
    ("DROP SUBSCRIPTION s", NO_OBJECT, NO_OBJECT),
    # Databases
    (";CREATE DATABASE twin TEMPLATE THIS_DATABASE", APPROVAL, APPROVAL),
    ("ALTER DATABASE THIS_DATABASE IS_TEMPLATE true", APPROVAL, APPROVAL),
    ("ALTER DATABASE THIS_DATABASE SET search_path = elsewhere", APPROVAL, APPROVAL),
    ("ALTER DATABASE THIS_DATABASE REFRESH COLLATION VERSION", APPROVAL, APPROVAL),
    (";DROP DATABASE THIS_DATABASE", APPROVAL, APPROVAL),
]
