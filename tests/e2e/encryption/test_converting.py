"""Encrypting, rotating and decrypting while clients work, and across crashes."""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from harness import TRIAS, run
from harness.checks import failure, rows, value
from harness.scene import Scene

PEOPLE = """
CREATE TABLE person (id int PRIMARY KEY, name text NOT NULL DEFAULT 'nobody', visits int DEFAULT 0);
INSERT INTO person SELECT n, 'canary ' || n FROM generate_series(1, {count}) n;
CREATE INDEX ON person (name);
CREATE VIEW names AS SELECT id, name FROM person;
GRANT ALL ON person, names TO PUBLIC; ANALYZE person"""
PLAIN = "{version: 1, users: {app: {}}}"
ENCRYPTED = {"public.person": {"columns": {"name": {"encrypt": "deterministic"}}}}


class Worker:
    """Keeps renaming a person and searching for the new name."""

    def __init__(self, scene, person):
        self.scene, self.person = scene, person
        self.is_stopped = self.may_lose_server = False
        self.visits = 0

    def run(self):
        while not self.is_stopped:
            try:
                with self.scene.connect("app") as connection:
                    self.work(connection)
            except psycopg.OperationalError:
                assert self.may_lose_server
                time.sleep(0.05)

    def work(self, connection):
        stored = value(connection, "SELECT visits FROM person WHERE id = %s", (self.person,))
        assert stored - self.visits in (0, 1)  # a commit's reply may be lost with the server
        self.visits = stored
        while not self.is_stopped:
            name = f"canary {self.person} {self.visits}"
            with connection.transaction():
                rename = "UPDATE person SET name = %s, visits = visits + 1 WHERE id = %s"
                connection.execute(rename, (name, self.person))
                assert rows(connection, "SELECT id, name FROM names WHERE name = %s", (name,)) == [
                    (self.person, name)
                ]
            self.visits += 1
            assert value(connection, f"SELECT visits FROM person WHERE name = '{name}'") == self.visits


@contextmanager
def working(scene):
    workers = [Worker(scene, person) for person in (1, 2)]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(worker.run) for worker in workers]
        try:
            yield workers
        finally:
            for worker in workers:
                worker.is_stopped = True
            for each in runs:
                each.result()
    assert all(worker.visits > 0 for worker in workers)


def key_ids(scene):
    return scene.stored("SELECT DISTINCT left(concat(name), 10) FROM person")


def test_encrypt_rotate_and_decrypt_under_load(engine):
    engine.load(PEOPLE.format(count=5000), PLAIN)
    with working(engine):
        engine.policy["tables"] = ENCRYPTED
        engine.apply()
        assert engine.is_sealed("person", "name")
        first = key_ids(engine)
        engine.server.cli("keys", "rotate", f"{engine.database}.public.person.name")
        assert len(key_ids(engine)) == 1 and key_ids(engine) != first
        del engine.policy["tables"]
        engine.apply()
    assert engine.stored("SELECT count(*) FROM names WHERE name = 'canary ' || id") == [(4998,)]
    assert value(engine["data_admin"], "INSERT INTO person (id) VALUES (0) RETURNING name") == "nobody"
    engine["data_admin"].execute("DROP TABLE person CASCADE")


def copied_pages(scene):
    shadows = "relname LIKE 'convert%shadow%' AND relkind = 'r'"
    return scene.stored(f"SELECT sum(pg_relation_size(oid)) FROM pg_class WHERE {shadows}")[0][0] or 0


def files_with(folder, text):
    return run("grep", "-rlaF", text, folder, check=False).stdout.split()


@pytest.mark.bundled("it searches the engine's files")
def test_a_conversion_resumes_after_a_kill_and_leaves_no_plaintext(own_server):
    scene = Scene(own_server, "trias").load(PEOPLE.format(count=100_000), PLAIN)
    assert files_with(own_server.folder, "canary")
    scene.policy["tables"] = ENCRYPTED
    with working(scene) as workers, ThreadPoolExecutor() as pool:
        applying = pool.submit(scene.apply, check=False)
        while copied_pages(scene) == 0:
            assert not applying.done()
        for worker in workers:
            worker.may_lose_server = True
        own_server.daemon.stop(signal.SIGKILL)
        assert applying.result().returncode == 1
        own_server.start()
        deadline = time.monotonic() + 120
        while scene.stored("SELECT conversions, needs_purge FROM trias_private.state") != [(1, False)]:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    assert scene.is_sealed("person", "name")
    assert value(scene.connect("app"), "SELECT count(*) FROM person WHERE name = 'canary ' || id") == 99_998
    assert files_with(own_server.folder, "canary") == []


def test_an_older_snapshot_never_sees_a_half_table(engine):
    engine.load(PEOPLE.format(count=3), PLAIN)
    engine.policy["tables"] = ENCRYPTED
    engine.apply()
    app = engine["app"]
    app.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with ThreadPoolExecutor() as pool:
        rotating = pool.submit(engine.server.cli, "keys", "rotate")
        while engine.stored("SELECT conversions FROM trias_private.state") != [(2,)]:
            assert not rotating.done()
        assert failure(app, "SELECT name FROM person").sqlstate == "40001"
        app.execute("ROLLBACK")
        rotating.result()
    assert value(app, "SELECT name FROM person WHERE id = 3") == "canary 3"


def test_plan_names_what_cannot_survive(trusted):
    trusted.load(PEOPLE.format(count=1) + "; CREATE INDEX lowered ON person (lower(name))", PLAIN)
    trusted.policy["tables"] = ENCRYPTED
    assert "lowered" in trusted.server.plan(trusted.text(), check=False).stderr
    assert trusted.apply(check=False).returncode == 1
    trusted["data_admin"].execute("DROP INDEX lowered")
    trusted["data_admin"].execute(
        """ALTER TABLE person ADD words tsvector; CREATE TRIGGER search BEFORE INSERT ON person
           FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', name)"""
    )
    assert "PL/pgSQL trigger" in trusted.server.plan(trusted.text(), check=False).stderr
    trusted["data_admin"].execute("DROP TRIGGER search ON person")
    with trusted.server.direct(trusted.database) as engine:
        engine.execute("CREATE POLICY mixed ON person USING (1 IN (SELECT visits UNION SELECT 1.5))")
    trusted.policy["tables"] = {"public.person": {"columns": {"visits": {"encrypt": "randomized"}}}}
    assert "mixed" in trusted.server.plan(trusted.text(), check=False).stderr
    trusted.policy["tables"] = ENCRYPTED
    assert "shows the order of the values" in trusted.server.plan(trusted.text()).stdout
    assert trusted.stored("SELECT name FROM person") == [("canary 1",)]


@pytest.fixture
def small(own_server):
    scene = Scene(own_server, "trias").load(PEOPLE.format(count=1), PLAIN)
    scene.policy["tables"] = ENCRYPTED
    scene.apply()
    return scene


@pytest.mark.bundled("it computes on encrypted columns")
def test_values_outlast_restarts_and_a_new_master_key(small):
    server = small.server
    server.cli("keys", "rotate", "--master")
    assert "did you mean" in server.cli("keys", "rotate", "trias.public.person.nam", check=False).stderr
    server.cli("keys", "rotate")
    listed = server.cli("keys", "list", "--format", "json").stdout.splitlines()
    assert [json.loads(line)["version"] for line in listed] == [1, 2]
    server.restart()
    assert server.sql("app", "SELECT upper(name) FROM person") == [("CANARY 1",)]

    postmaster = int((server.folder / "engine/data/postmaster.pid").read_text().split()[0])
    os.kill(postmaster, signal.SIGQUIT)
    deadline = time.monotonic() + 30
    while True:
        try:
            app = small.connect("app")
            break
        except psycopg.OperationalError:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    assert value(app, "SELECT upper(name) FROM person") == "CANARY 1"


def test_an_older_key_store_stops_the_start(small, tmp_path):
    server, store = small.server, small.server.folder / "keys/keys.db"
    shutil.copy(store, tmp_path / "older")
    server.cli("keys", "rotate")
    server.stop()
    shutil.copy(store, tmp_path / "latest")
    shutil.copy(tmp_path / "older", store)
    assert "keys/keys.db lacks" in run(TRIAS, "serve", server.folder, check=False).stderr
    shutil.copy(tmp_path / "latest", store)
    assert server.start().sql("app", "SELECT name FROM person") == [("canary 1",)]
