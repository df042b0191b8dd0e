"""What a table keeps when its columns change type."""

import psycopg
import pytest
from harness import run
from harness.conversions import Change, seal, widen

RICH = """
GRANT ALL ON SCHEMA public TO keeper;
SET ROLE keeper;
CREATE TABLE teams (id {key} GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text);
CREATE TABLE "Odd 100% ""name" (gone text, id {key} PRIMARY KEY, team {key} NOT NULL DEFAULT 1, "p ay" {key},
  note text COLLATE "C", twice integer GENERATED ALWAYS AS (length(note) * 2) STORED, span int4range,
  CONSTRAINT fair CHECK ("p ay" >= 0), CONSTRAINT late UNIQUE ("p ay", id) DEFERRABLE INITIALLY DEFERRED,
  EXCLUDE USING gist (span WITH &&) INCLUDE (team))
  WITH (fillfactor = 80, toast.autovacuum_enabled = false);
ALTER TABLE "Odd 100% ""name" DROP gone, ALTER note SET STORAGE EXTERNAL, ALTER team SET STATISTICS 50,
  ADD CONSTRAINT member FOREIGN KEY (team) REFERENCES teams ON UPDATE CASCADE DEFERRABLE,
  ADD CONSTRAINT unproven CHECK (id < 0 OR team > 0) NOT VALID;
CREATE VIEW staff AS SELECT * FROM "Odd 100% ""name";
CREATE TABLE badges (holder integer REFERENCES "Odd 100% ""name" ON DELETE CASCADE);
INSERT INTO teams (name) VALUES ('a'), ('b');
INSERT INTO staff (id, team, "p ay", note)
  SELECT n, 1 + n % 2, n * 10, repeat(md5(n::text), CASE n % 50 WHEN 0 THEN 500 ELSE 1 END)
  FROM generate_series(1, 500) n;
INSERT INTO badges VALUES (1), (2);
ALTER TABLE "Odd 100% ""name" ADD added {key} DEFAULT 7, ADD unchanged text DEFAULT 'missing',
  CLUSTER ON late, REPLICA IDENTITY USING INDEX "Odd 100% ""name_pkey",
  ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE INDEX "by ON sum" ON "Odd 100% ""name" ((id + team) DESC) WHERE "p ay" > 100;
CREATE INDEX by_range ON "Odd 100% ""name" USING brin (id);
CREATE INDEX by_hash ON "Odd 100% ""name" USING hash (team);
CREATE INDEX by_note ON "Odd 100% ""name" (left(note, 5));
CREATE STATISTICS both_keys ON id, team FROM "Odd 100% ""name";
CREATE POLICY paid ON "Odd 100% ""name" TO keeper, reader USING ("p ay" > 10) WITH CHECK (team > 0);
CREATE VIEW rich WITH (security_barrier) AS SELECT id, "p ay" + 1 AS more FROM staff WHERE "p ay" > 4000
  WITH LOCAL CHECK OPTION;
CREATE VIEW totals AS SELECT sum(more) FROM rich JOIN staff USING (id);
CREATE POLICY known ON badges USING (holder IN (SELECT id FROM rich));
ALTER VIEW rich ALTER id SET DEFAULT 9;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER raised BEFORE UPDATE OF "p ay" ON "Odd 100% ""name" FOR EACH ROW
  WHEN (NEW."p ay" > OLD."p ay") EXECUTE FUNCTION pass();
ALTER TABLE "Odd 100% ""name" DISABLE TRIGGER raised;
CREATE TRIGGER instead INSTEAD OF INSERT ON totals FOR EACH ROW EXECUTE FUNCTION pass();
CREATE RULE remove AS ON DELETE TO rich DO INSTEAD DELETE FROM staff WHERE id = OLD.id;
CREATE FUNCTION top_pay() RETURNS bigint RETURN (SELECT max("p ay") FROM staff);
CREATE FUNCTION all_teams() RETURNS SETOF teams LANGUAGE sql AS 'SELECT * FROM public.teams';
CREATE VIEW team_ids AS SELECT id FROM all_teams();
GRANT SELECT (id, "p ay"), INSERT ON "Odd 100% ""name", staff TO reader;
COMMENT ON COLUMN staff.id IS 'a'; COMMENT ON VIEW rich IS 'b';
COMMENT ON INDEX by_hash IS 'c';
COMMENT ON CONSTRAINT fair ON "Odd 100% ""name" IS 'd';
COMMENT ON TRIGGER raised ON "Odd 100% ""name" IS 'e';
RESET ROLE;
ANALYZE;
"""
ODD = '"Odd 100% ""name"'

FAMILIES = """
CREATE TABLE whole (day integer, id {key} DEFAULT 3 CHECK (id > 0), PRIMARY KEY (day, id))
  PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF whole FOR VALUES FROM (0) TO (10) PARTITION BY HASH (day);
CREATE TABLE earliest PARTITION OF early FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE late (gone text, id {key} NOT NULL CONSTRAINT whole_id_check CHECK (id > 0),
  day integer NOT NULL);
ALTER TABLE late DROP gone;
ALTER TABLE whole ATTACH PARTITION late DEFAULT;
CREATE INDEX ON whole ((id + 1));
CREATE TABLE parts (day integer, id {key}, FOREIGN KEY (day, id) REFERENCES whole) PARTITION BY LIST (day);
CREATE TABLE all_parts PARTITION OF parts DEFAULT;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER big AFTER INSERT ON whole FOR EACH ROW WHEN (NEW.id > 5) EXECUTE FUNCTION pass();
CREATE TABLE parent (id {key} CHECK (id <> 0));
CREATE TABLE child (own text, CHECK (id < 1000)) INHERITS (parent);
INSERT INTO whole SELECT n % 20, n FROM generate_series(1, 300) n;
INSERT INTO parts SELECT * FROM whole;
INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2, 'two');
"""


def dump(db):
    text = run("pg_dump", "--schema=public", db.postgres.url(db.name)).stdout
    return [line for line in text.splitlines() if "restrict " not in line]


def dump_of(db, script):
    """What pg_dump gives for a database made by the script, which is then removed."""
    db.sql(script)
    made = dump(db)
    db.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE EXTENSION amcheck")
    return made


@pytest.fixture
def bare(db):
    dump_of(db, "SELECT")
    return db


def test_a_converted_schema_dumps_like_one_made_with_the_new_types(bare):
    expected = dump_of(bare, RICH.format(key="bigint"))
    bare.sql(RICH.format(key="integer"))
    objects = "SELECT oid, relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    before = bare.sql(objects)
    bare.convert(widen("teams", "id"), *[widen(ODD, name) for name in ("id", "team", "p ay", "added")])
    assert dump(bare) == expected
    assert bare.sql(objects) == before
    assert bare.sql("SELECT * FROM totals, top_pay(), (SELECT max(id) FROM team_ids) t") == [
        (450600, 5000, 2)
    ]

    bare.sql("UPDATE teams SET id = DEFAULT WHERE id = 2; DELETE FROM staff WHERE id = 1")
    assert bare.sql("SELECT team, holder FROM badges JOIN staff ON id = holder") == [(1, 2)]
    assert bare.value("SELECT count(*) FROM staff WHERE team = 3") == 249
    bare.sql("INSERT INTO staff (id) VALUES (5000000000)")
    for refused in ("(id, team) VALUES (600, 4294967297)", '(id, "p ay") VALUES (600, -4294967295)'):
        with pytest.raises(psycopg.IntegrityError):
            bare.sql(f"INSERT INTO staff {refused}")
    rows = bare.sql(f"SELECT * FROM {ODD} ORDER BY id")
    bare.crash_and_recover()
    bare.check()
    bare.sql(f"VACUUM FULL {ODD}")
    assert bare.sql(f"SELECT * FROM {ODD} ORDER BY id") == rows


def test_partitions_and_children_follow(bare):
    expected = dump_of(bare, FAMILIES.format(key="bigint"))
    bare.sql(FAMILIES.format(key="integer"))
    bare.convert(widen("whole", "id"), widen("parts", "id"), widen("parent", "id"))
    assert dump(bare) == expected
    bare.sql("CREATE TABLE newest PARTITION OF whole FOR VALUES FROM (20) TO (30)")
    bare.sql("INSERT INTO whole VALUES (25, 5000000000); INSERT INTO parts VALUES (25, 5000000000)")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        bare.sql("DELETE FROM whole WHERE id = 15")
    bare.check()


def test_sealing_and_opening_again_leaves_what_there_was(db):
    db.sql(
        """
        CREATE TABLE people (name text COLLATE "C" PRIMARY KEY, town varchar(20) DEFAULT 'O''Hara',
          age integer DEFAULT 1 + 2 CHECK (age IS NOT NULL), story text DEFAULT NULL::varchar(3));
        CREATE TABLE pets (owner text REFERENCES people ON UPDATE CASCADE);
        CREATE INDEX ON people (town) WHERE story IS NULL;
        CREATE VIEW owners AS SELECT name, town, '::bytea' AS remark FROM people JOIN pets ON name = owner;
        INSERT INTO people SELECT n, 'town', n, (SELECT string_agg(md5(n || '.' || i), '')
          FROM generate_series(1, n % 3 * 400) i) FROM generate_series(1, 100) n;
        INSERT INTO pets VALUES ('1'), (NULL);
        """
    )
    before = [
        line.replace("(1 + 2)", "3").replace(" DEFAULT NULL::character varying(3)", "") for line in dump(db)
    ]
    stories = db.sql("SELECT convert_to(story, 'UTF8') FROM people ORDER BY age")
    columns = [
        ("people", "name", 'text COLLATE "C"'),
        ("people", "town", "varchar(20)"),
        ("people", "age", "integer"),
        ("people", "story", "text"),
        ("pets", "owner", "text"),
    ]
    db.convert(*[seal(table, column, type.split()[0]) for table, column, type in columns])
    assert db.sql("SELECT unflip(story) FROM people ORDER BY unflip(age)") == stories
    assert db.sql("SELECT unflip(name), unflip(town) FROM owners") == [(b"1", b"town")]
    added = "INSERT INTO people (name) VALUES ('') RETURNING unflip(town), unflip(age), story"
    assert db.sql(added) == [(b"O'Hara", b"\0\0\0\3", None)]
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.sql("INSERT INTO pets VALUES ('nobody')")
    db.sql("DELETE FROM people WHERE name = ''")
    width = db.value("SELECT relnatts FROM pg_class WHERE relname = 'people'")

    db.convert(*[Change(table, column, type, type.split()[0], flip=True) for table, column, type in columns])
    db.sql("DROP DOMAIN trias_private.slot_1")
    assert sorted(dump(db)) == sorted(before)
    assert db.value("SELECT relnatts FROM pg_class WHERE relname = 'people'") == width


def test_casts_to_a_slot_do_not_outlive_it(db):
    db.sql(
        """
        CREATE TABLE notes (body trias_private.slot_3 DEFAULT 'a'::trias_private.slot_3 || 'b'
          CHECK (body <> 'c'::trias_private.slot_3));
        CREATE VIEW shown AS
          SELECT coalesce(body, '::trias_private.slot_3'::trias_private.slot_3) AS body FROM notes;
        INSERT INTO notes VALUES (NULL), (DEFAULT);
        """
    )
    db.convert(Change("notes", "body", "text"))
    db.sql("DROP DOMAIN trias_private.slot_3; INSERT INTO notes DEFAULT VALUES")
    assert db.sql("TABLE shown") == [("::trias_private.slot_3",), ("ab",), ("ab",)]


def test_unlogged_tables_tablespaces_and_invalid_indexes_stay_so(db):
    db.sql("CREATE TABLESPACE elsewhere LOCATION ''")
    db.sql(
        """
        CREATE UNLOGGED TABLE scratch (n integer, body text) TABLESPACE elsewhere;
        CREATE INDEX here ON scratch (n); CREATE INDEX there ON scratch (n) TABLESPACE elsewhere;
        INSERT INTO scratch VALUES (1), (1);
        """
    )
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.sql("CREATE UNIQUE INDEX CONCURRENTLY broken ON scratch (n)")
    facts = """SELECT relname, relpersistence, reltablespace, indisvalid FROM pg_class
        LEFT JOIN pg_index ON indexrelid = oid WHERE oid >= 16384 AND relname <> 'converted' ORDER BY 1"""
    before = db.sql(facts)
    db.convert(widen("scratch", "n"))
    assert db.sql(facts) == before
    assert db.value("SELECT count(*) FROM scratch") == 2
    db.crash_and_recover()
    assert db.value("SELECT count(*) FROM scratch") == 0
    db.check()


def test_an_owners_code_never_sees_a_row_with_a_superusers_rights(db):
    db.sql(
        """
        CREATE FUNCTION wary(n bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$
          BEGIN IF current_user <> 'keeper' THEN RAISE 'run by %', current_user; END IF; RETURN n; END $$;
        CREATE DOMAIN watched AS integer CHECK (wary(VALUE) > 0);
        CREATE TABLE t (n integer CHECK (wary(n) > 0), body text, other watched);
        CREATE INDEX ON t (wary(n));
        ALTER TABLE t OWNER TO keeper;
        SET ROLE keeper;
        INSERT INTO t VALUES (1, 'a', 1);
        """
    )
    driver = db.driver(widen("t", "n"), seal("t", "body"))
    driver("catch_up")
    db.sql("INSERT INTO t VALUES (2, 'b', 2); RESET ROLE")
    assert driver("cut_over")
    assert db.sql("SELECT n, unflip(body), other FROM t") == [(1, b"a", 1), (2, b"b", 2)]
    db.check()


def test_an_open_session_keeps_running_its_triggers(db):
    db.sql(
        """
        CREATE TABLE t (n integer, next bigint);
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN NEW.next := NEW.n + 1; RETURN NEW; END';
        CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill();
        INSERT INTO t VALUES (1); UPDATE t SET next = 0;
        """
    )
    db.convert(widen("t", "n"))
    db.sql("INSERT INTO t VALUES (5000000000)")
    assert db.sql("TABLE t") == [(1, 0), (5000000000, 5000000001)]
