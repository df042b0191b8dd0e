"""What is said beforehand not to survive."""

import pytest
from harness.conversions import FORMS, Change, Failure, seal, widen

PLAIN, OPEN, DETERMINISTIC, RANDOMIZED = FORMS
NEVER = None

BASE = """
CREATE TABLE t (id integer, c text);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE VIEW v AS SELECT c, id::text AS other FROM t;
"""
TRIGGER = "CREATE TRIGGER x AFTER UPDATE OF c ON t FOR EACH ROW WHEN ({}) EXECUTE FUNCTION pass()"

# A statement, the first form that it stands in the way of, and the object that is named.
CASES = [
    ("CREATE MATERIALIZED VIEW x AS SELECT c FROM t", PLAIN, "materialized view public.x"),
    ("CREATE MATERIALIZED VIEW x AS SELECT c FROM v", PLAIN, "materialized view public.x"),
    ("CREATE MATERIALIZED VIEW x AS SELECT id FROM t", NEVER, ""),
    ("CREATE TABLE x (whole t[])", PLAIN, "table public.x"),
    ("CREATE TYPE pair AS (one v); CREATE TABLE x (two pair)", PLAIN, "table public.x"),
    ("ALTER TABLE t ADD x text GENERATED ALWAYS AS (c || '') STORED", PLAIN, "default value for public.t.x"),
    ("CREATE TABLE x (c text); ALTER TABLE t INHERIT x", PLAIN, "table public.t"),
    ("CREATE STATISTICS x ON lower(c), id FROM t", PLAIN, "statistics object public.x"),
    ("CREATE STATISTICS x ON c, id FROM t", NEVER, ""),
    ("ALTER TABLE t ADD CONSTRAINT x EXCLUDE (c WITH =)", PLAIN, "index public.x"),
    ("CREATE INDEX x ON t ((t.*))", PLAIN, "index public.x"),
    ("CREATE PUBLICATION x FOR TABLE t (c)", PLAIN, "publication relation public.t in publication x"),
    ("CREATE PUBLICATION x FOR ALL TABLES", PLAIN, "publication x"),
    (
        "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w; "
        "CREATE FOREIGN TABLE x () INHERITS (t) SERVER s",
        PLAIN,
        "foreign table public.x",
    ),
    ("CREATE INDEX x ON t (lower(c))", OPEN, "index public.x"),
    ("CREATE INDEX x ON t (id) WHERE c > 'a'", OPEN, "index public.x"),
    ("CREATE INDEX x ON t (c, (id + 1)) WHERE c IS NOT NULL AND id > 0", NEVER, ""),
    ("CREATE INDEX x ON t (c text_pattern_ops)", OPEN, "index public.x"),
    ('CREATE INDEX x ON t (c COLLATE "C")', OPEN, "index public.x"),
    ("CREATE INDEX x ON t USING brin (c)", OPEN, "index public.x"),
    (
        "CREATE TABLE u (c text UNIQUE); ALTER TABLE t ADD CONSTRAINT x FOREIGN KEY (c) REFERENCES u (c)",
        OPEN,
        "table constraint x on public.t",
    ),
    ("ALTER TABLE t ADD CONSTRAINT x CHECK (c <> '')", DETERMINISTIC, "table constraint x on public.t"),
    ("ALTER TABLE t ADD CHECK (c IS NULL OR id > 0)", NEVER, ""),
    ("CREATE POLICY x ON t USING (c = user)", DETERMINISTIC, "policy x on public.t"),
    (
        "CREATE POLICY x ON t USING (EXISTS (SELECT FROM v WHERE c = user))",
        DETERMINISTIC,
        "policy x on public.t",
    ),
    (TRIGGER.format("NEW.c <> OLD.c"), DETERMINISTIC, "trigger x on public.t"),
    (TRIGGER.format("NEW IS DISTINCT FROM OLD"), DETERMINISTIC, "trigger x on public.t"),
    (TRIGGER.format("NEW.c IS NULL"), NEVER, ""),
    (
        "CREATE RULE x AS ON INSERT TO v DO INSTEAD INSERT INTO t VALUES (1, 'a')",
        DETERMINISTIC,
        "rule x on public.v",
    ),
    ("ALTER TABLE t ALTER c SET DEFAULT now()::text", DETERMINISTIC, "default value for public.t.c"),
    ("ALTER TABLE t ALTER c SET DEFAULT 'constant'", NEVER, ""),
    ("ALTER VIEW v ALTER c SET DEFAULT 'constant'", DETERMINISTIC, "default value for public.v.c"),
    ("ALTER VIEW v ALTER other SET DEFAULT 'constant'", NEVER, ""),
    ("ALTER TABLE t ADD CONSTRAINT x UNIQUE (id, c)", RANDOMIZED, "index public.x"),
    ("ALTER TABLE t ADD UNIQUE (id) INCLUDE (c)", NEVER, ""),
]


def named(driver):
    return sorted({object for object, _ in driver("obstacles")})


def changes(form, *columns):
    return [Change(table, column, "no_such_type", form=form) for table, column in columns]


def test_each_form_has_its_obstacles(db):
    db.sql(BASE)
    for form in FORMS:
        driver = db.driver(*changes(form, ("t", "c")))
        for statement, first_form, object in CASES:
            driver(f"BEGIN; SET LOCAL search_path = public; {statement}; SET LOCAL search_path = pg_catalog")
            blocked = first_form is not NEVER and FORMS.index(form) >= FORMS.index(first_form)
            assert named(driver) == ([object] if blocked else []), (form, statement)
            driver("ROLLBACK")


def test_keys_and_computed_columns(db):
    db.sql(
        """
        CREATE TABLE p (day integer, kind text, free text) PARTITION BY RANGE (day);
        CREATE TABLE q PARTITION OF p DEFAULT PARTITION BY LIST (lower(kind));
        CREATE TABLE g (id integer GENERATED ALWAYS AS IDENTITY, n integer GENERATED ALWAYS AS (1) STORED);
        CREATE TABLE a (k text PRIMARY KEY); CREATE TABLE b (k text CONSTRAINT x REFERENCES a);
        """
    )
    key = "table constraint x on public.b"
    for wanted, expected in [
        (changes(PLAIN, ("p", "day")), ["table public.p"]),
        (changes(PLAIN, ("p", "kind")), ["table public.q"]),
        (changes(PLAIN, ("q", "free")), ["table public.q"]),
        (changes(PLAIN, ("p", "absent")), ["column public.p.absent"]),
        (changes(PLAIN, ("g", "n")), ["table public.g"]),
        (changes(OPEN, ("g", "id")), ["table public.g"]),
        (changes(DETERMINISTIC, ("a", "k"), ("b", "k")), []),
        (changes(DETERMINISTIC, ("a", "k")) + changes(OPEN, ("b", "k")), [key]),
        (changes(RANDOMIZED, ("a", "k"), ("b", "k")), ["index public.a_pkey", key]),
    ]:
        assert named(db.driver(*wanted)) == expected, wanted


def test_a_hash_index_needs_values_that_the_engine_cannot_open(db):
    db.sql(BASE + "CREATE INDEX x ON t USING hash (c)")
    assert named(db.driver(*changes(OPEN, ("t", "c")))) == ["index public.x"]
    assert named(db.driver(*changes(DETERMINISTIC, ("t", "c")))) == []


def test_a_view_that_cannot_take_the_new_type_is_named_and_nothing_changes(db):
    db.sql("CREATE TABLE t (n integer); CREATE VIEW v AS SELECT n + 1 FROM t; INSERT INTO t VALUES (1)")
    driver, other = db.driver(seal("t", "n", "integer")), db.driver(widen("t", "n"))
    complaint = "0A000: view public.v doesn't work with the new type"
    driver("BEGIN")
    with pytest.raises(Failure, match=complaint):
        driver("rehearse")
    assert db.sql("TABLE v") == [(2,)]
    driver("SELECT 1; COMMIT")
    assert db.leftovers() == []
    with pytest.raises(Failure, match=complaint):
        driver.finish()
    for command in ("BEGIN", "rehearse", "COMMIT"):
        other(command)
    assert db.sql("SELECT *, (SELECT pg_typeof(n)::text FROM t) FROM v") == [(2, "integer")]


def test_looking_for_obstacles_waits_for_no_lock(db):
    db.sql(BASE + "CREATE INDEX x ON t (lower(c))")
    driver = db.driver(*changes(RANDOMIZED, ("t", "c")))
    driver("SET lock_timeout = '1s'")
    with db.connection.transaction():
        db.sql("LOCK TABLE v")
        assert named(driver) == ["index public.x"]


def test_a_column_cannot_be_converted_twice_at_once(db):
    db.sql(BASE)
    with pytest.raises(Failure, match="42701"):
        db.driver(widen("t", "id"), widen("t", "id"))("catch_up")
