"""Conversions among clients, and through crashes."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import run
from harness.conversions import Change, Failure, seal, widen

ROWS = 8000
TABLE = f"""
CREATE TABLE t (id integer, n integer, body text);
INSERT INTO t SELECT i, i, repeat('x', 100) || i FROM generate_series(1, {ROWS}) i;
"""


def contents(db):
    return db.sql("SELECT * FROM t ORDER BY id, n")


def write_until(stop, db, writer):
    """Changes its own rows at random, and returns what they should hold."""
    chance = random.Random(writer)
    rows = {id: id for id in range(1, ROWS + 1) if id % 3 == writer}
    with db.connect() as connection:
        while not stop.is_set():
            id, other = (chance.randrange(1, ROWS) * 3 + writer for _ in range(2))
            with connection.transaction(force_rollback=(undone := chance.random() < 0.1)):
                if id not in rows:
                    connection.execute(f"INSERT INTO accounts VALUES ({id}, 0, 'abc')")
                    change = {id: 0}
                elif other not in rows:
                    moved = connection.execute(f"UPDATE accounts SET id = {other} WHERE id = {id}")
                    assert moved.rowcount == 1
                    change = {id: None, other: rows[id]}
                elif chance.random() < 0.3:
                    connection.execute(f"DELETE FROM t WHERE id = {id}")
                    change = {id: None}
                else:
                    found = connection.execute(f"UPDATE t SET n = n + 1 WHERE id = {id} RETURNING n")
                    assert found.fetchall() == [(rows[id] + 1,)]
                    change = {id: rows[id] + 1}
            if not undone:
                rows.update(change)
                if rows[id] is None:
                    del rows[id]
    return rows


def test_no_write_is_lost(db):
    db.sql(
        f"""
        CREATE TABLE t (id integer PRIMARY KEY, n integer, body bytea) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE INDEX ON odd ((n + 1));
        CREATE VIEW accounts AS TABLE t;
        INSERT INTO t SELECT i, i, repeat('x', 100)::bytea FROM generate_series(1, {ROWS}) i;
        """
    )
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until, stop, db, writer) for writer in range(3)]
        try:
            for type, slot in (("bigint", 1), ("numeric", 2), ("integer", 1)):
                changes = Change("t", "n", type, "bigint"), seal("t", "body", "bytea")
                changes[1].type = f"trias_private.slot_{slot}"
                for _ in range(2):
                    driver = db.driver(*changes)
                    driver("one_batch")
                    driver.kill()
                    db.sql("VACUUM t")
                db.driver(*changes).finish()
        finally:
            stop.set()
    expected = {id: n for writer in writers for id, n in writer.result().items()}
    assert len(expected) > ROWS
    assert db.sql("SELECT id, n FROM t ORDER BY id") == sorted(expected.items())
    db.crash_and_recover()
    assert db.sql("SELECT id, n FROM t ORDER BY id") == sorted(expected.items())
    db.check()


def test_work_resumes_after_a_crash_of_both_sides(db):
    db.sql(TABLE)
    first = db.driver(widen("t", "n"))
    [[done, total]] = first("one_batch")
    assert 0 < done < total
    first.kill()
    db.sql("UPDATE t SET n = -n WHERE id % 100 = 0; INSERT INTO t SELECT * FROM t WHERE id < 300")
    db.crash_and_recover()
    db.sql("SET session_replication_role = replica; DELETE FROM t WHERE id = 7")
    expected = contents(db)
    second = db.driver(widen("t", "n"))
    reports = second("catch_up")
    assert reports[0][0] > done and reports[-1] == [total, total]
    assert second("cut_over")
    assert contents(db) == expected
    db.check()


def test_other_work_is_discarded(db):
    db.sql(TABLE)
    db.driver(widen("t", "id"))("catch_up")
    db.convert(widen("t", "n"))
    assert db.sql("SELECT pg_typeof(id)::text, pg_typeof(n)::text FROM t LIMIT 1") == [("integer", "bigint")]
    driver = db.driver(widen("t", "id"))
    driver("one_batch")
    driver("discard")
    db.sql("UPDATE t SET n = 0 WHERE id = 1")
    db.check()


def test_ddl_meanwhile_sends_the_conversion_back(db):
    db.sql(TABLE + "CREATE UNIQUE INDEX single ON t (id)")
    driver = db.driver(widen("t", "n"))
    for ddl in [
        "VACUUM FULL t",
        "ALTER TABLE t ADD extra integer DEFAULT 5",
        "ALTER TABLE t DROP body",
        "CREATE INDEX CONCURRENTLY ON t (n)",
        "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (0, 0)",
        "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t WHERE id = 5; "
        "ALTER TABLE t ENABLE ALWAYS TRIGGER trias_convert",
        "DROP TABLE child",
        "UPDATE t SET n = n + 1",
        "TRUNCATE t; INSERT INTO t VALUES (1, 1)",
    ]:
        driver("catch_up")
        db.sql(ddl)
        assert not driver("cut_over"), ddl
    driver("catch_up")
    db.sql("DROP INDEX single; INSERT INTO t VALUES (1, 2); ALTER TABLE t RENAME TO renamed")
    db.sql("CREATE VIEW t AS TABLE renamed")
    assert driver("cut_over")
    assert contents(db) == [(1, 1, 5), (1, 2, 5)]
    db.check()


def test_a_new_obstacle_or_a_dropped_table_stops_the_conversion(db):
    db.sql(TABLE)
    driver = db.driver(widen("t", "n"))
    driver("catch_up")
    for ddl, complaint in [
        ("CREATE MATERIALIZED VIEW kept AS SELECT n FROM t", "materialized view public.kept"),
        ("DROP MATERIALIZED VIEW kept; DROP TABLE t", "doesn't exist"),
    ]:
        db.sql(ddl)
        assert not driver("cut_over")
        with pytest.raises(Failure, match=f"0A000.*{complaint}"):
            driver("catch_up")
    driver("discard")
    db.check()


def test_the_cut_over_gives_way_to_an_open_transaction(db):
    db.sql(TABLE)
    driver = db.driver(widen("t", "n"))
    driver("catch_up")
    with db.connect() as client, client.transaction():
        client.execute("UPDATE t SET n = 0 WHERE id = 1")
        start = time.monotonic()
        with pytest.raises(Failure, match="55P03"):
            driver("cut_over")
        assert time.monotonic() - start < 5
        driver("catch_up")
    assert driver("cut_over")
    assert contents(db)[0][:2] == (1, 0)


def test_a_deferred_unique_key_may_be_shuffled(db):
    db.sql(TABLE + "DELETE FROM t WHERE id > 500; ALTER TABLE t ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
    driver = db.driver(widen("t", "n"))
    driver("catch_up")
    db.sql("UPDATE t SET n = n + 1")
    assert driver("cut_over")
    db.sql("UPDATE t SET n = n + 1")
    assert db.value("SELECT count(*) FROM t WHERE n = id + 2") == 500
    db.check()


def test_no_old_value_is_left_in_any_file(db):
    def files_with_canaries():
        return run("grep", "-rl", "canary-", db.postgres.folder, check=False).stdout.split()

    # The statements spell the canary in two parts, since this engine logs them.
    db.sql(
        """
        CREATE TABLE t (id integer, secret text);
        ALTER TABLE t ALTER secret SET STORAGE EXTERNAL;
        INSERT INTO t SELECT i, 'can' || 'ary-' || i % 7 FROM generate_series(1, 3000) i;
        INSERT INTO t VALUES (0, repeat('can' || 'ary-', 3000));
        CREATE INDEX ON t (secret) WHERE id > 0; CREATE STATISTICS pairs ON id, secret FROM t;
        ALTER TABLE t ADD later text DEFAULT 'can' || 'ary-default';
        ANALYZE t; DELETE FROM t WHERE id % 5 = 1; ANALYZE t;
        """
    )
    db.sql("CHECKPOINT")
    assert len(files_with_canaries()) >= 6  # heap, TOAST, index, pg_statistic, pg_attribute, WAL
    driver = db.convert(seal("t", "secret", form="randomized"), seal("t", "later"))
    with db.connect() as client, client.transaction(), ThreadPoolExecutor() as pool:
        client.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        purge = pool.submit(driver, "purge")
        time.sleep(0.5)
        assert not purge.done()
        client.execute("COMMIT; BEGIN")
        purge.result()
    assert files_with_canaries() == []
    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 't'") == 3
    assert db.value("SELECT count(*) FROM t WHERE unflip(later) = ('can' || 'ary-default')::bytea") == 2401
