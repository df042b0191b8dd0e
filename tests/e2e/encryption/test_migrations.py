"""What migration tools send, on encrypted columns."""

from decimal import Decimal

import psycopg
import pytest
from harness.checks import failure, rows, value

SCHEMA = """
CREATE TABLE team (id int PRIMARY KEY);
CREATE TABLE t (
  s varchar(4) UNIQUE DEFAULT 'none', n numeric(4, 1), i smallint, wide text,
  team int REFERENCES team INITIALLY DEFERRED);
INSERT INTO team VALUES (1);
INSERT INTO t VALUES ('abcd', 123.4, -7, NULL, 1);
GRANT ALL ON t, team TO PUBLIC"""
POLICY = """
version: 1
users: {app: {}}
tables:
  public.t:
    columns:
      s: {encrypt: {mode: deterministic, key: strings}}
      wide: {encrypt: {mode: deterministic, key: strings}}
      n: {encrypt: randomized}
      i: {encrypt: deterministic}
"""


def test_a_column_is_widened(engine):
    engine.load(SCHEMA, POLICY).approve(
        "ALTER TABLE t ALTER s TYPE varchar(8) USING s::varchar(8), ALTER s SET NOT NULL",
        "ALTER TABLE t ALTER n TYPE numeric(6, 1) USING n",
        "ALTER TABLE t ALTER i TYPE bigint",
    )
    app = engine["app"]
    app.execute("INSERT INTO t VALUES ('abcdefgh', 12345.67, 1e12), (DEFAULT, 0, 0)")
    assert rows(
        app, "SELECT s, n, i FROM t WHERE s = 'abcd' OR i = 1000000000000 OR i = 0 ORDER BY ctid"
    ) == [
        ("abcd", Decimal("123.4"), -7),
        ("abcdefgh", Decimal("12345.7"), 10**12),
        ("none", 0, 0),
    ]
    assert failure(app, "INSERT INTO t (s) VALUES ('abcd')").sqlstate == "23505"
    assert failure(app, "INSERT INTO t (s) VALUES ('abcdefghi')").sqlstate == "22001"
    assert all(engine.is_sealed("t", column) for column in "sni")


def test_an_engine_with_no_keys_changes_no_value(untrusted):
    untrusted.load(SCHEMA, POLICY)
    for change in (
        "s TYPE varchar(3)",
        "s TYPE char(8)",
        "wide TYPE varchar(100)",
        "n TYPE numeric(8, 2)",
        "n TYPE numeric(3, 1)",
        "i TYPE numeric",
        "s TYPE text USING wide",
        "s TYPE varchar(8) USING s::varchar(2)",
    ):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="the engine has no key"):
            untrusted.approve(f"ALTER TABLE t ALTER {change}")
    app = untrusted["app"]
    assert value(app, "UPDATE t SET wide = s RETURNING wide") == "abcd"
    assert failure(app, "UPDATE t SET s = wide").sqlstate == "0A000"


def test_an_index_for_patterns_becomes_a_plain_one(engine):
    engine.load(SCHEMA, POLICY)["data_admin"].execute(
        "CREATE INDEX x ON t (s pg_catalog.varchar_pattern_ops)"
    )
    assert value(engine["app"], "SELECT pg_get_indexdef('x'::regclass)").endswith("(s)")


def test_a_deferred_key_is_still_deferred_after_ddl(engine):
    engine.load(SCHEMA, POLICY)["data_admin"].execute(
        """BEGIN; ALTER TABLE t ADD x int; INSERT INTO t (team) VALUES (2); INSERT INTO team VALUES (2);
           CREATE INDEX ON t (x); COMMIT"""
    )
    assert engine.stored("SELECT team FROM t ORDER BY 1") == [(1,), (2,)]


def test_settling_a_deferred_key_runs_no_trigger_as_the_control_role(engine):
    admin = engine.load(SCHEMA, POLICY)["data_admin"]
    admin.execute(
        """CREATE TABLE note (id int);
           CREATE FUNCTION who() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN RAISE ''as %'', current_user; END';
           CREATE CONSTRAINT TRIGGER t_team_fkey AFTER INSERT ON note INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION who()"""
    )
    error = failure(admin, "INSERT INTO note VALUES (1); CREATE INDEX ON t (team)")
    assert error.diag.message_primary == "as data_admin"
