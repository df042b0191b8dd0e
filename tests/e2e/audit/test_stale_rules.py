"""While Trias can't read which names lead to an audited table, a new name must not get past a rule."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from harness import wait_until
from harness.auditing import Audit

SCHEMA = """
CREATE TABLE t (id int); INSERT INTO t VALUES (1);
CREATE TABLE other (id int); CREATE VIEW over_other AS TABLE other;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
"""


@pytest.fixture
def audit(scene):
    audit = Audit(scene.load(SCHEMA, "{version: 1, users: {bob: {}}}"))
    audit.apply(t={"table": "public.t"}, other={"table": "public.other", "condition": "id > 0"})
    for name in ("data_admin", "bob"):
        scene[name].execute("SELECT 1")
    return audit


def assert_a_new_view_is_no_way_around(audit):
    with suppress(psycopg.errors.SystemError):  # 58000
        audit.scene["data_admin"].execute("CREATE VIEW fresh AS TABLE t")
    record = audit.record_of("bob", "TABLE fresh")
    assert record.get("audit_rules") == ["t"] or record["sqlstate"] == "58000"


def test_while_another_audited_table_is_locked(audit):
    holder = audit.scene.connect("data_admin")
    holder.execute("BEGIN; LOCK over_other")
    audit.scene["bob"].execute("CREATE TEMP TABLE unrelated (id int)")
    assert audit.scene["bob"].execute("SELECT 1").fetchall() == [(1,)]
    assert_a_new_view_is_no_way_around(audit)
    holder.execute("ROLLBACK")
    assert audit.fired("bob", "TABLE fresh") == ["TABLE fresh"]


def test_while_a_drop_of_the_database_waits(audit):
    scene = audit.scene
    holder, dropper = (scene.server.connect("data_admin") for _ in range(2))
    holder.execute(f"BEGIN; COMMENT ON DATABASE {scene.database} IS 'held'")
    with ThreadPoolExecutor() as pool:
        pool.submit(dropper.execute, f"DROP DATABASE {scene.database} (FORCE)")
        try:
            wait_until(
                lambda: scene.server.sql("data_admin", "SELECT FROM pg_locks WHERE NOT granted"), "the wait"
            )
            assert_a_new_view_is_no_way_around(audit)
        finally:
            dropper.cancel()
