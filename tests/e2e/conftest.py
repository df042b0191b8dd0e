"""Each test file gets a server of its own; a test that needs more takes `own_server` or `database`."""

import itertools
import shutil
from contextlib import contextmanager

import pytest
from harness import EXAMPLES, Postgres, Server
from harness.scene import Scene

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A server that never runs, and is only copied."""
    made = Server(tmp_path_factory.mktemp("template") / "server").init()
    with (made.folder / "engine/data/postgresql.conf").open("a") as settings:
        settings.write("fsync = off\n")
    yield made
    shutil.rmtree(made.folder)


@contextmanager
def running(server):
    server.start()
    yield server
    crashed = server.daemon.process.poll() not in (None, 0)
    status = server.stop()
    shutil.rmtree(server.folder / "engine", ignore_errors=True)
    assert status == 0, f"the server {'had ended' if crashed else 'stopped'} with {status}:\n{server.log()}"


@pytest.fixture(scope="module")
def server(template, tmp_path_factory):
    """Shared by the tests of one file."""
    with running(template.copy(tmp_path_factory.mktemp("shared") / "server")) as started:
        yield started


@pytest.fixture
def own_server(template, tmp_path):
    """For one test, which may stop or reconfigure it."""
    with running(template.copy(tmp_path / "server")) as started:
        yield started


@pytest.fixture
def database(server):
    """The name of a new database on `server`, owned by data_admin."""
    name = f"test_{next(_numbers)}"
    server.sql("data_admin", f"CREATE DATABASE {name}")
    return name


@pytest.fixture
def scene(server, database):
    yield Scene(server, database)
    server.close_connections()


@pytest.fixture
def staff(scene):
    """The staff example, in a database of its own."""
    return scene.load((EXAMPLES / "staff.sql").read_text(), (EXAMPLES / "staff.yaml").read_text())


@pytest.fixture(scope="module")
def upstream():
    """A separate PostgreSQL."""
    postgres = Postgres()
    yield postgres
    postgres.remove()


@pytest.fixture(scope="module")
def upstream_server(upstream, tmp_path_factory):
    """A server in front of the database `app` of `upstream`."""
    with upstream.connect() as connection:
        connection.execute("CREATE DATABASE app")
    with running(
        Server(tmp_path_factory.mktemp("upstream") / "server", upstream.url("app")).init()
    ) as started:
        yield started
