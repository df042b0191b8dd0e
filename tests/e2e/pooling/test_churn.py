"""Clients of two accounts come, work, fail, cancel and vanish at random, on a pool of two."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
from harness import wait_until
from harness.checks import failure, rows, value
from harness.pooling import census
from protocol.client import raw_client
from protocol.messages import query

SCHEMA = """
CREATE TABLE t (v text, label text);
INSERT INTO t VALUES ('open', 'public'), ('hidden', 'secret');
GRANT SELECT ON t TO high, low;
"""
POLICY = """
version: 1
labels: {levels: [public, secret]}
users: {high: {clearance: secret}, low: {clearance: public}}
tables: {public.t: {rows: {label_column: label}, columns: {v: {encrypt: randomized}}}}
"""
VIEW = "SELECT session_user, current_setting('app.mark'), string_agg(v, ' ' ORDER BY v) FROM t"


def live(scene, chance, account):
    """One session, which must always find its own state and see its own rows."""
    with scene.connect(account) as session:
        assert value(session, "SELECT current_setting('app.mark', true)") is None
        mark, end_user = "first", ""
        session.execute("SET app.mark = first")
        for _ in range(12):
            step = chance.randrange(6)
            if step == 0:
                mark = value(session, "SELECT set_config('app.mark', %s, false)", [str(chance.random())])
            elif step == 1:
                end_user = chance.choice(["", "low"])
                session.execute(f"SET trias.end_user = '{end_user}'")
            elif step == 2:
                assert failure(session, "SET app.mark = undone; SELECT 1 / 0").sqlstate == "22012"
            elif step == 3:
                with raw_client(scene, account) as vanishing:
                    vanishing.send(query("BEGIN; SET app.mark = stranger; SET trias.end_user = low"))
            elif step == 4:
                session.cancel()
            seen = "hidden open" if account == "high" and not end_user else "open"
            assert view_of(session) == [(account, mark, seen)]


def view_of(session):
    try:
        return session.execute(VIEW, prepare=True).fetchall()
    except psycopg.errors.QueryCanceled:  # a cancel request may come late, as on PostgreSQL
        return rows(session, VIEW)


def test_each_keeps_its_own_state_and_the_pool_ends_empty(scene):
    scene.load(SCHEMA, POLICY)
    scene.server.close_connections()

    def work(seed):
        chance = random.Random(seed)
        for _ in range(3):
            live(scene, chance, "high" if seed % 4 else "low")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert census(scene.server, "handovers_total") > 0
    wait_until(lambda: census(scene.server, "connections") == 0, "the pool to be empty")
    assert census(scene.server, "waiting") == census(scene.server, "timeouts_total") == 0
