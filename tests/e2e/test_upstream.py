"""`trias init --upstream`"""

import pytest
from harness import ADMINISTRATORS, Postgres, Server, free_port, trias


@pytest.fixture(scope="module")
def bare():
    """A PostgreSQL that no Trias uses."""
    postgres = Postgres()
    yield postgres
    postgres.remove()


def roles(postgres):
    with postgres.connect() as connection:
        return {name for (name,) in connection.execute("SELECT rolname FROM pg_roles WHERE rolcanlogin")}


def test_serves_the_database_of_the_url(upstream_server, upstream):
    upstream_server.sql("data_admin", "CREATE TABLE t (id int); INSERT INTO t VALUES (7)")
    assert upstream.connect("app").execute("SELECT id FROM t").fetchall() == [(7,)]
    assert not (upstream_server.folder / "engine").exists()
    assert roles(upstream) == {"postgres", *ADMINISTRATORS}


def test_the_password_is_not_in_the_settings(upstream_server, upstream):
    assert upstream.password not in (upstream_server.folder / "trias.yaml").read_text()
    assert (upstream_server.folder / "keys/upstream.password").stat().st_mode & 0o077 == 0


def test_survives_a_restart(upstream_server):
    upstream_server.restart()
    assert upstream_server.sql("data_admin", "SELECT current_database()") == [("app",)]


def test_needs_a_superuser(bare, tmp_path):
    bare.connect().execute("CREATE USER modest CREATEROLE CREATEDB PASSWORD 'modest-password'")
    url = f"postgresql://modest:modest-password@127.0.0.1:{bare.port}/postgres"
    result = trias("init", tmp_path / "server", "--upstream", url, check=False)
    assert result.returncode == 1 and "SUPERUSER" in result.stderr
    assert not (tmp_path / "server").exists()


def test_a_role_in_the_way_leaves_the_upstream_as_it_was(bare, tmp_path):
    bare.connect().execute("CREATE USER audit_admin")
    before = roles(bare)
    with pytest.raises(RuntimeError, match="already has a role audit_admin"):
        Server(tmp_path / "server", bare.url()).init()
    assert roles(bare) == before
    assert not (tmp_path / "server").exists()


def test_failures_to_connect_name_the_cause_but_not_the_password(bare, tmp_path):
    for port, cause in [(bare.port, "password authentication failed"), (free_port(), "Connection refused")]:
        url = f"postgresql://postgres:canary-secret@127.0.0.1:{port}/postgres"
        result = trias("init", tmp_path / "server", "--upstream", url, check=False)
        assert result.returncode == 1 and cause in result.stderr
        assert "canary" not in result.stderr
