"""Each test file gets a server of its own; a test that needs more takes `own_server` or `database`."""

import itertools
import shutil
from contextlib import contextmanager, nullcontext

import pytest
from harness import EXAMPLES, Postgres, Server
from harness.outside import OUTSIDE, PROGRAMS, Engine, managed, outside_engine, what_is_lacking
from harness.scene import Scene

_numbers = itertools.count(1)


def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("bundled") if OUTSIDE else []:
            item.add_marker(pytest.mark.skip(f"needs the bundled engine: {mark.args[0]}"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A test runs as far as the outside engine lets it."""
    report = (yield).get_result()
    if OUTSIDE and report.failed and (why := what_is_lacking(str(call.excinfo.value))):
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], f"needs {why}")


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A server that never runs, and is only copied."""
    if OUTSIDE:
        pytest.skip("needs the bundled engine: it copies a server's folder, engine and all")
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


@contextmanager
def running_on(place, folder):
    with place as engine:
        made = Server(folder, engine.url)
        made.direct_url, made.engine_log_file = engine.direct_url, engine.log
        with running(made.init()) as started:
            yield started


def new_server(request, folder):
    if OUTSIDE:
        return running_on(outside_engine(), folder)
    return running(request.getfixturevalue("template").copy(folder))


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """Shared by the tests of one file."""
    with new_server(request, tmp_path_factory.mktemp("shared") / "server") as started:
        yield started


@pytest.fixture
def own_server(request, tmp_path):
    """For one test, which may stop or reconfigure it."""
    with new_server(request, tmp_path / "server") as started:
        yield started


@pytest.fixture(scope="module")
def managed_server(tmp_path_factory):
    """A server in front of a PostgreSQL on which it is no superuser."""
    with running_on(managed(), tmp_path_factory.mktemp("managed") / "server") as started:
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
    policy = (EXAMPLES / "staff.yaml").read_text()
    if OUTSIDE:  # its tests compute on salaries, which takes a trusted engine if they are encrypted
        policy = policy.replace("encrypt: randomized", "")
    return scene.load((EXAMPLES / "staff.sql").read_text(), policy)


@pytest.fixture(scope="module")
def upstream():
    """A separate PostgreSQL."""
    postgres = Postgres(programs=PROGRAMS)
    yield postgres
    postgres.remove()


@pytest.fixture(scope="module")
def upstream_server(upstream, tmp_path_factory):
    """A server in front of the database `app` of `upstream`."""
    with upstream.connect() as connection:
        connection.execute("CREATE DATABASE app")
    engine = Engine(upstream.url("app"), upstream.url("app"), upstream.folder / "log")
    with running_on(nullcontext(engine), tmp_path_factory.mktemp("upstream") / "server") as started:
        yield started
