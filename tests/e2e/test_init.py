"""`trias init` and `trias demo`"""

import re
import ssl

import pytest
from harness import ADMINISTRATORS, TRIAS, Server, free_port, run, trias
from harness.processes import Daemon


def failure(*arguments, env=None):
    result = trias(*arguments, env=env, check=False)
    assert result.returncode != 0 and result.stdout == ""
    return result.stderr


def test_generated_passwords_work_and_are_stored_nowhere(tmp_path):
    server = Server(tmp_path / "new/server")
    options = ["--port", server.port, "--admin-port", server.admin_port]
    options += ["--datanodes", 0, "--replicas", 1, "--default-storage", "heap"]
    printed = trias(
        "init", server.folder, *options, env={"TRIAS_AUDIT_ADMIN_PASSWORD": "my own password"}
    ).stdout
    secrets = dict(re.findall(r"^  (\w+_admin|recovery key) +(\w+)$", printed, re.MULTILINE))
    assert set(secrets) == {"data_admin", "security_admin", "recovery key"}
    assert len(set(secrets.values())) == 3 and "my own password" not in printed
    for secret in [*secrets.values(), "my own password"]:
        assert run("grep", "-rlF", secret, server.folder, check=False).returncode == 1

    server.passwords = secrets | {"audit_admin": "my own password"}
    server.start()
    for name in ADMINISTRATORS:
        assert name in server.cli("account", "list", user=name).stdout
    assert server.stop() == 0


def test_the_administrators_are_unprivileged_in_the_engine(server):
    engine = server.direct()
    powers = "rolsuper OR rolcreaterole OR rolreplication OR rolbypassrls"
    roles = engine.execute(f"SELECT rolname, rolcreatedb, {powers} FROM pg_roles WHERE rolname ~ '_admin$'")
    assert set(roles) == {(name, name == "data_admin", False) for name in ADMINISTRATORS}
    owner = engine.execute("SELECT datdba::regrole::text FROM pg_database WHERE datname = 'trias'")
    assert owner.fetchone() == ("data_admin",)


def test_the_folder_is_private_and_its_making_audited(server):
    for path in [server.folder, server.folder / "keys/root.key", server.folder / "tls/server.key"]:
        assert path.stat().st_mode & 0o077 == 0
    assert [event["objects"] for event in server.audit_events(action="init")] == [list(ADMINISTRATORS)]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_the_certificate_names_this_host(server, host):
    certificate = server.folder / "tls/server.crt"
    connection = server.connect("data_admin", host=host, sslmode="verify-full", sslrootcert=str(certificate))
    assert connection.pgconn.ssl_in_use
    assert ssl.get_server_certificate((host, server.admin_port)) == certificate.read_text()


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--datanodes", 2], "no tablets or datanodes, so it must be 0"),
        (["--replicas", 3], "must be 1"),
        (["--default-storage", "tablet"], "must be heap"),
        (["--port", 70000], "--port"),
        (["--port", "six"], "--port"),
        (["--port", 6580], "must differ"),
        (["--upstream", "mysql://host/db"], "write it as postgresql://"),
    ],
)
def test_bad_options_make_nothing(tmp_path, options, cause):
    assert cause in failure("init", tmp_path / "server", *options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("password", ["", "seven77"])
def test_a_short_password_makes_nothing(tmp_path, password):
    message = failure("init", tmp_path / "server", env={"TRIAS_SECURITY_ADMIN_PASSWORD": password})
    assert "TRIAS_SECURITY_ADMIN_PASSWORD" in message and "at least 8" in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["init", "demo"])
def test_a_folder_with_files_is_left_alone(tmp_path, command):
    (tmp_path / "notes").write_text("mine")
    assert "is not empty" in failure(command, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_passwords_that_cannot_be_printed_leave_no_folder(tmp_path):
    result = run("sh", "-c", '"$0" init "$1" >/dev/full', TRIAS, tmp_path / "server", check=False)
    assert result.returncode == 1 and "can't write the output" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_serve_points_to_init(tmp_path):
    assert "`trias init DIR`" in failure("serve", tmp_path)


def start_demo(log, *arguments, env=None):
    demo = Daemon([TRIAS, "demo", *arguments], log, env)
    demo.wait_for("Ctrl-C stops")
    return demo


def paste_commands(demo):
    """The names that each printed psql command shows."""
    shown = {}
    for command, user in re.findall(r"^  (psql postgresql://(\w+):.*)$", demo.output(), re.MULTILINE):
        rows = run("sh", "-c", command + " -XAt").stdout.splitlines()
        shown[user] = {row.split("|")[1] for row in rows}
    return shown


def test_the_demo_prints_commands_that_work_and_cleans_up(tmp_path):
    (tmp_path / "tmp").mkdir()
    ports = ["--port", free_port(), "--admin-port", free_port()]
    demo = start_demo(tmp_path / "log", *ports, env={"TMPDIR": str(tmp_path / "tmp")})
    assert paste_commands(demo) == {
        "chairman": {"Spider-Man", "Superman", "Rocket", "Flash", "Iron Man"},
        "hr_manager": {"Superman", "Rocket"},
        "chengdu_manager": {"Spider-Man", "Rocket"},
        "spiderman": {"Spider-Man"},
    }
    assert len(list((tmp_path / "tmp").iterdir())) == 1
    assert demo.stop() == 0
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_demo_in_a_named_folder_can_be_run_again(tmp_path):
    first = start_demo(
        tmp_path / "log", tmp_path / "demo", "--port", free_port(), "--admin-port", free_port()
    )
    shown = paste_commands(first)
    assert first.stop() == 0
    assert "has other ports" in failure("demo", tmp_path / "demo", "--port", free_port())
    second = start_demo(tmp_path / "log", tmp_path / "demo")
    assert len(shown) == 4 and paste_commands(second) == shown
    assert "recovery key" not in second.output()
    assert second.stop() == 0
