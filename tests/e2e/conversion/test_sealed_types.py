"""Conversions to, between and from the extension's sealed types."""

import psycopg
import pytest
from harness import run
from harness.conversions import CHECK_FILES, Change, Driver
from harness.sealed import DETERMINISTIC, SealedDatabase

SCHEMA = """
CREATE TABLE teams (code varchar(8) PRIMARY KEY);
CREATE TABLE staff (id serial PRIMARY KEY, team varchar(8) DEFAULT 'red'
  REFERENCES teams ON UPDATE CASCADE,
  pay numeric(8, 2) NOT NULL DEFAULT 100 CHECK (pay BETWEEN 0 AND 5000.5),
  age integer CHECK (age IN (20, 30)),
  hired date DEFAULT current_date, story text, UNIQUE (age, id));
CREATE INDEX ON staff (pay DESC) WHERE story IS NOT NULL;
CREATE POLICY adults ON staff USING (age >= 18);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER raised BEFORE UPDATE ON staff FOR EACH ROW WHEN (NEW.pay > OLD.pay) EXECUTE FUNCTION pass();
CREATE VIEW listed AS SELECT id, team, pay, coalesce(age, 0) AS age, upper(story) AS story FROM staff
  WHERE team LIKE 'r%' OR age > 25.5;
CREATE VIEW totals AS SELECT code, sum(pay), max(age), count(DISTINCT story)
  FROM listed JOIN teams ON code = team GROUP BY code;
CREATE VIEW ages AS SELECT age FROM staff UNION SELECT 40;
CREATE RULE hire AS ON INSERT TO listed DO INSTEAD INSERT INTO staff (pay, story) VALUES (NEW.pay, 'new');
INSERT INTO teams VALUES ('red'), ('blue');
INSERT INTO staff (team, pay, age, story) SELECT (ARRAY['red', 'blue'])[1 + n % 2],
  n * 1.5, 20 + n % 3 / 2 * 10,
  repeat(md5(n::text), CASE n % 100 WHEN 0 THEN 900 WHEN 1 THEN NULL ELSE 1 END)
  FROM generate_series(1, 1000) n;
"""
COLUMNS = [
    ("teams", "code", "varchar(8)"),
    ("staff", "team", "varchar(8)"),
    ("staff", "id", "integer"),
    ("staff", "pay", "numeric(8, 2)"),
    ("staff", "age", "integer"),
    ("staff", "hired", "date"),
    ("staff", "story", "text"),
]


def convert(db, columns, types, form):
    changes = [
        Change(table, name, type, declared, form) for (table, name, declared), type in zip(columns, types)
    ]
    driver = Driver(db.postgres, db.name, *changes)
    try:
        driver("SELECT trias_private.admit_session()")
        assert driver("obstacles") == []
        for command in ("BEGIN", "rehearse", "COMMIT"):
            driver(command)
        driver.finish()
        driver("purge")
    finally:
        driver.kill()
    assert db.control.execute(CHECK_FILES).fetchall()[0][0] == 0


def test_encrypting_rotating_and_decrypting(engine):
    db = SealedDatabase(engine, "sealed_types")
    db.control.execute("CREATE EXTENSION amcheck")
    app = db.connect()
    app.execute(SCHEMA)

    def seen():
        views = ("listed ORDER BY id", "totals ORDER BY code", "ages ORDER BY age")
        return [app.execute(f"SELECT v::text FROM (SELECT * FROM {view}) v").fetchall() for view in views]

    def definitions():
        text = run("pg_dump", "--schema-only", "--schema=public", engine.url(db.name)).stdout
        return [line for line in text.splitlines() if "restrict " not in line]

    expected = seen()
    rounds = []
    for _ in range(2):
        rounds.append(definitions())
        first = db.slots(*[declared for _, _, declared in COLUMNS])
        convert(db, COLUMNS, first, "open_to_engine")
        assert seen() == expected
        second = db.slots(*[declared for _, _, declared in COLUMNS], mode=DETERMINISTIC)
        convert(db, COLUMNS[:1], second, "open_to_engine")
        convert(db, COLUMNS[1:], second[1:], "open_to_engine")
        db.control.execute(f"DROP DOMAIN {', '.join(first)}")
        assert seen() == expected
        with app.transaction(force_rollback=True):
            app.execute("INSERT INTO listed (pay) VALUES (7.125)")
            app.execute("UPDATE teams SET code = 'pink' WHERE code = 'red'")
            added = app.execute("SELECT team::text, pay::text FROM staff WHERE story = 'new'").fetchall()
            assert added == [("pink", "7.13")]
        for refused in ("(team) VALUES ('green')", "(pay) VALUES (6000)", "(id) VALUES (1)"):
            with pytest.raises(psycopg.IntegrityError):
                app.execute(f"INSERT INTO staff {refused}")
        convert(db, COLUMNS, [declared for _, _, declared in COLUMNS], "plain")
        db.control.execute(f"DROP DOMAIN {', '.join(second)}")
        assert seen() == expected
    assert definitions() == rounds[1]
    assert not [line for line in rounds[1] if "trias" in line]
