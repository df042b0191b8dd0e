"""`trias init --upstream`"""

import re

import psycopg
import pytest
from harness import ADMINISTRATORS, Postgres, Server, free_port, trias
from harness.outside import managed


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


def test_names_each_privilege_that_it_lacks_and_how_to_get_it(bare, tmp_path):
    engine = bare.connect()
    engine.execute("CREATE USER modest NOINHERIT PASSWORD 'modest-password'")
    url = f"postgresql://modest:modest-password@127.0.0.1:{bare.port}/shop"
    engine.execute("CREATE DATABASE shop")

    def fixes():
        result = trias("init", tmp_path / "server", "--upstream", url, check=False)
        assert result.returncode == 1 and not (tmp_path / "server").exists()
        return re.findall(r"^    (.*);$", result.stderr, re.MULTILINE)

    wanted = fixes()
    assert wanted[:3] == [f"ALTER ROLE modest {name}" for name in ("CREATEROLE", "CREATEDB", "INHERIT")]
    assert [fix.split()[1] for fix in wanted[3:]] == ["CONNECT", "CREATE", "TEMPORARY"]
    for done, fix in enumerate(wanted):
        assert fixes() == wanted[done:]
        engine.execute(fix)
    Server(tmp_path / "server", url).init()
    engine.execute("DROP DATABASE shop WITH (FORCE)")
    engine.execute(f"DROP ROLE {', '.join(ADMINISTRATORS)}")


def test_leaves_a_database_that_is_in_use_as_it_was(tmp_path):
    with managed() as engine, psycopg.connect(engine.url, autocommit=True) as customer:
        customer.execute("CREATE TABLE t AS SELECT 7 AS id")
        privileges = (
            "SELECT datacl::text FROM pg_database UNION ALL SELECT concat(nspname, nspacl) FROM pg_namespace "
            "UNION ALL SELECT concat(relname, relowner, relacl) FROM pg_class ORDER BY 1"
        )
        before = customer.execute(privileges).fetchall()
        server = Server(tmp_path / "server", engine.url).init().start()
        assert server.sql("data_admin", "SELECT 1") == [(1,)]
        assert server.stop() == 0
        assert customer.execute(privileges).fetchall() == before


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


def test_refuses_opentenbase(tmp_path):
    with managed() as engine, psycopg.connect(engine.direct_url, autocommit=True) as superuser:
        # A stand-in: this catalog is what Trias knows it by.
        superuser.execute("ALTER TABLE information_schema.sql_parts RENAME TO pgxc_node")
        result = trias("init", tmp_path / "server", "--upstream", engine.url, check=False)
    assert result.returncode == 1 and not (tmp_path / "server").exists()
    assert "OpenTenBase" in result.stderr and "doesn't support yet" in result.stderr
