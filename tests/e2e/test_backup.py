"""Backing up, restoring, and recovering an administrator's password."""

import base64
import hashlib
import http.client
import json
import os
import random
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest
from harness import ADMINISTRATORS, TRIAS, Server, trias, wait_until
from harness.monitoring import get
from harness.processes import environment

HEADER = 15 + 104
FRAME = 65536 + 17
STAFF = "SELECT * FROM staff ORDER BY id"


def initialized(folder, *options, upstream=None, **env):
    """A new server, with its recovery key."""
    server = Server(folder, upstream)
    options += ("--port", server.port, "--admin-port", server.admin_port)
    options += ("--upstream", upstream) if upstream else ()
    passwords = {f"TRIAS_{name.upper()}_PASSWORD": server.passwords[name] for name in ADMINISTRATORS}
    printed = trias("init", folder, *options, env=passwords | env).stdout
    server.key = re.search(r"recovery key +(\w+)", printed)[1]
    return server


@pytest.fixture
def start(tmp_path):
    """Starts a server, which is stopped and removed when the test ends."""
    with ExitStack() as stack:

        def started(server, **env):
            stack.callback(shutil.rmtree, server.folder, ignore_errors=True)
            stack.callback(server.start(**env).stop)
            return server

        yield started
    for file in tmp_path.glob("*.backup"):
        file.unlink()


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """The staff example, with a backup."""
    server = initialized(tmp_path_factory.mktemp("origin") / "server").start()
    server.load_staff_example()
    (server.folder / "logins.yaml").write_text("version: 1\n")
    server.sql("data_admin", "CREATE TABLE notes AS SELECT 'canary' AS note")
    server.backup = back_up(server, server.folder.with_name("first.backup"))
    yield server
    assert server.stop() == 0
    shutil.rmtree(server.folder.parent)


def back_up(server, file, *options):
    server.cli("backup", file, *options, user="data_admin")
    return file


def restored(server, file, folder):
    twin = Server(folder, server.upstream)
    twin.passwords, twin.key = dict(server.passwords), server.key
    ports = ["--port", twin.port, "--admin-port", twin.admin_port]
    twin.printed = trias("restore", file, folder, *ports, env={"TRIAS_RECOVERY_KEY": server.key}).stdout
    return twin


def refusal(file, folder, key):
    result = trias("restore", file, folder, env={"TRIAS_RECOVERY_KEY": key} if key else {}, check=False)
    assert result.returncode == 1
    return result.stderr


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_all_comes_back_after_rotations_with_the_folder_deleted(start, tmp_path):
    key_file = tmp_path / "master.key"
    server = start(initialized(tmp_path / "server", "--key-file", key_file))
    server.load_staff_example()
    server.cli("keys", "rotate")
    server.cli("keys", "rotate", "--master")
    server.sql("audit_admin", "AUDIT SELECT ON staff")
    server.sql("data_admin", "CREATE DATABASE other")
    server.sql("data_admin", "CREATE TABLE t AS SELECT 7 AS id", database="other")

    def state():
        return {
            "rows": [
                server.sql(user, STAFF) for user in ("chairman", "hr_manager", "spiderman", "data_admin")
            ],
            "other": server.sql("data_admin", "TABLE t", database="other"),
            "policy": server.cli("policy", "show").stdout,
            "accounts": server.cli("account", "list").stdout,
            "keys": server.cli("keys", "list", "--format", "json").stdout,
            "rules": server.audit("rules", "show").stdout,
        }

    before = state()
    assert [len(rows) for rows in before["rows"]] == [5, 2, 1, 0]
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_text(server.audit("checkpoint").stdout)
    file = back_up(server, tmp_path / "all.backup")
    server.sql("chairman", "DELETE FROM staff WHERE id = 1")
    server.cli("keys", "rotate")
    server.cli("keys", "rotate", "--master")
    server.stop()
    shutil.rmtree(server.folder)
    key_file.unlink()

    trias("restore", file, server.folder, env={"TRIAS_RECOVERY_KEY": server.key})
    server.start()
    assert state() == before
    server.audit("verify", "--checkpoint", checkpoint)
    assert server.audit_events("action=backup user=data_admin") and server.audit_events("action=restore")
    assert all(path.stat().st_mode & 0o077 == 0 for path in [server.folder, *server.folder.glob("[kt]*/*")])
    server.cli("keys", "rotate")
    server.sql("chairman", "UPDATE staff SET salary = salary + 1 WHERE id = 1")
    again = start(restored(server, back_up(server, file), tmp_path / "again"))
    assert again.sql("chairman", "SELECT salary FROM staff WHERE id = 1") == [(201,)]


def test_the_login_sources_come_back(origin, tmp_path):
    twin = restored(origin, origin.backup, tmp_path / "server")
    assert (twin.folder / "logins.yaml").read_text() == "version: 1\n"
    shutil.rmtree(twin.folder)


def test_the_file_shows_nothing_and_only_its_owner_reads_it(origin):
    content = origin.backup.read_bytes()
    assert content.startswith(b"trias-backup 1\n") and (len(content) - HEADER) % FRAME == 0
    for text in ["canary", "Spider-Man", "top_secret", "SCRAM", "trias-key", "SQLite", "ustar", origin.key]:
        assert text.encode() not in content
    seed = hashlib.sha256(origin.key.encode()).hexdigest()
    assert seed not in (origin.folder / "keys/recovery.json").read_text()
    assert origin.backup.stat().st_mode & 0o077 == 0
    assert not re.search(r"^trias_backup_last_success_time_seconds 0$", get(origin, "/metrics")[1], re.M)


def swap_frames(content):
    first, second, rest = HEADER + FRAME, HEADER + 2 * FRAME, HEADER + 3 * FRAME
    return content[:first] + content[second:rest] + content[first:second] + content[rest:]


def flip(offset):
    return lambda content: content[:offset] + bytes([content[offset] ^ 1]) + content[offset:][1:]


DAMAGE = {
    "empty": (lambda content: b"", "is not a Trias backup"),
    "a dump": (lambda content: b"PGDMP" * 100, "is not a Trias backup"),
    "newer": (lambda content: content.replace(b"backup 1", b"backup 2", 1), "is not of format 1"),
    "cut in the header": (lambda content: content[:50], "is cut short"),
    "cut in the engine": (lambda content: content[: 3 << 20], "is cut short"),
    "without its last frame": (lambda content: content[:-FRAME], "is cut short"),
    "without its last byte": (lambda content: content[:-1], "is cut short"),
    "longer": (lambda content: content + b"\n", "something follows its end"),
    "altered key": (flip(60), "doesn't open with this recovery key"),
    "altered nonce": (flip(HEADER - 1), f"is damaged, between bytes {HEADER} and"),
    "altered middle": (flip(5 << 20), "is damaged, between bytes"),
    "altered end": (flip(-1), "is damaged, between bytes"),
    "reordered": (swap_frames, "is damaged, between bytes"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_backup_is_refused_and_leaves_nothing(origin, tmp_path, kind):
    damage, cause = DAMAGE[kind]
    file = tmp_path / "damaged"
    file.write_bytes(damage(origin.backup.read_bytes()))
    assert cause in refusal(file, tmp_path / "new/server", origin.key)
    file.unlink()
    assert list(tmp_path.iterdir()) == []


def test_restore_needs_the_key_and_an_empty_folder(origin, tmp_path):
    assert "set TRIAS_RECOVERY_KEY" in refusal(origin.backup, tmp_path, None)
    assert "64 hexadecimal digits" in refusal(origin.backup, tmp_path, origin.passwords["data_admin"])
    assert "doesn't open with this recovery key" in refusal(origin.backup, tmp_path, "0" * 64)
    assert "can't open" in refusal(tmp_path / "missing", tmp_path, origin.key)
    assert "can't be read" in refusal(tmp_path, tmp_path, origin.key)
    assert "is in use" in refusal(origin.backup, origin.folder, origin.key)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "mine").write_text("kept")
    assert "is not empty" in refusal(origin.backup, tmp_path, origin.key)
    assert (tmp_path / "mine").read_text() == "kept"


def test_a_failed_backup_leaves_the_file_as_it_was(origin, tmp_path):
    file = tmp_path / "file"
    for content, user, options, cause in [
        ("my notes", "data_admin", [], "is not an earlier backup"),
        ("trias-backup 1", "security_admin", [], "only a data administrator"),
        ("trias-backup 1", "data_admin", ["--without-data"], "is for a server with an upstream"),
    ]:
        file.write_text(content)
        assert cause in origin.cli("backup", file, *options, user=user, check=False).stderr
        assert (file.read_text(), list(tmp_path.iterdir())) == (content, [file])


def test_the_public_key_alone_makes_no_backup_that_restores(origin, start, tmp_path):
    server = start(restored(origin, origin.backup, tmp_path / "server"))
    kept, file = server.folder / "keys/recovery.json", tmp_path / "forged.backup"
    check = json.loads(kept.read_text()) | {"authentication_key": base64.b64encode(bytes(32)).decode()}
    kept.write_text(json.dumps(check))
    assert "recovery.json is damaged" in server.cli("backup", file, user="data_admin", check=False).stderr
    summed = check["digest"].encode() + base64.b64decode(check["public_key"]) + bytes(32)
    kept.write_text(json.dumps(check | {"checksum": hashlib.sha256(summed).hexdigest()[:8]}))
    assert "is damaged" in refusal(back_up(server, file), tmp_path / "twin", origin.key)


def stalled_backup(server):
    """Has read the first lines, and reads no more until it is asked."""
    connection = http.client.HTTPConnection("127.0.0.1", server.admin_port, timeout=120)
    login = base64.b64encode(f"data_admin:{server.passwords['data_admin']}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/backup", "{}", headers)
    response = connection.getresponse()
    return response, [response.readline(), response.readline()]


def test_a_backup_shows_one_moment_and_holds_nobody_up(origin, start, tmp_path):
    server = start(restored(origin, origin.backup, tmp_path / "server"))
    server.sql("data_admin", "CREATE TABLE purses AS SELECT id, 100 AS coins FROM generate_series(1, 50) id")
    finished = threading.Event()

    def transfer():
        connection = server.connect("data_admin")
        while not finished.is_set():
            with connection.transaction():
                for change in (1, -1):
                    purse = random.randint(1, 50)
                    connection.execute("UPDATE purses SET coins = coins + %s WHERE id = %s", [change, purse])

    writer = threading.Thread(target=transfer)
    writer.start()
    try:
        response, lines = stalled_backup(server)
        assert (
            "another backup" in server.cli("backup", tmp_path / "no", user="data_admin", check=False).stderr
        )
        server.create_account("latecomer")
        server.sql("data_admin", "GRANT SELECT ON staff TO latecomer")
        entry = 'users:\n  latecomer: {clearance: "public:chengdu:hr"}\n'
        server.apply(server.cli("policy", "show").stdout.replace("users:\n", entry))
        server.cli("keys", "rotate")  # rewrites the table, and has old write-ahead log removed
        lines += response.readlines()
    finally:
        finished.set()
        writer.join()
    file = tmp_path / "busy.backup"
    file.write_bytes(b"".join(base64.b64decode(json.loads(line)["bytes"]) for line in lines[:-1]))
    assert json.loads(lines[-1]) == {"size": file.stat().st_size, "unlogged": []}
    twin = start(restored(server, file, tmp_path / "twin"))
    assert twin.sql("data_admin", "SELECT sum(coins), max(coins) > 100 FROM purses") == [(5000, True)]
    assert twin.sql("latecomer", "SELECT name FROM staff") == [("Rocket",)]
    assert twin.sql("chairman", STAFF) == origin.sql("chairman", STAFF)
    twin.audit("verify")


def test_a_backup_names_the_tables_whose_rows_it_lacks(origin, tmp_path):
    file = tmp_path / "file"
    assert "unlogged" not in origin.cli("backup", file, user="data_admin").stdout
    origin.sql("data_admin", "CREATE DATABASE other")
    origin.sql("data_admin", 'CREATE UNLOGGED TABLE "a cache" AS SELECT 1', database="other")
    printed = origin.cli("backup", file, user="data_admin").stdout
    origin.sql("data_admin", "DROP DATABASE other (FORCE)")
    file.unlink()
    assert printed.endswith('It lacks the rows of these unlogged tables:\n  other.public."a cache"\n')


def test_an_abandoned_backup_lets_go_of_the_engine(origin):
    stalled_backup(origin)[0].close()
    wait_until(lambda: origin.audit_events("action=backup outcome=error"), "the backup to fail")
    with origin.direct() as engine:
        wait_until(lambda: not engine.execute("TABLE pg_replication_slots").fetchall(), "its slot to go")
    assert "\ntrias_backup_failures_total 1" in get(origin, "/metrics")[1]


def test_memory_does_not_grow_with_the_data(origin, start, tmp_path):
    server = start(restored(origin, origin.backup, tmp_path / "server"))
    server.sql("data_admin", "CREATE TABLE big AS SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
    before = peak_megabytes(server.daemon.pid)
    file = tmp_path / "big.backup"
    env = {"TRIAS_PASSWORD": server.passwords["data_admin"], "TRIAS_RECOVERY_KEY": server.key}
    for command in (
        ["backup", file, "--dir", server.folder, "-U", "data_admin"],
        ["restore", file, tmp_path / "twin"],
    ):
        assert peak_of(command, env) < 60
    assert peak_megabytes(server.daemon.pid) - before < 30
    assert file.stat().st_size > 140e6
    shutil.rmtree(tmp_path / "twin")


def peak_of(arguments, env):
    """In megabytes. The kernel's own figure for a child would include this process's, from before exec."""
    process = subprocess.Popen([TRIAS, *arguments], env=environment(env), stdout=subprocess.DEVNULL)
    peaks = []

    def has_ended():
        with suppress(OSError, TypeError):
            peaks.append(peak_megabytes(process.pid))
        return process.poll() is not None

    wait_until(has_ended, "the command to end", 300)
    assert process.returncode == 0
    return peaks[-1]


def test_a_passphrase_stays_out_of_the_backup(start, tmp_path):
    secret = {"TRIAS_MASTER_PASSPHRASE": "twelve characters and more"}
    server = start(initialized(tmp_path / "server", "--master-key", "passphrase", **secret), **secret)
    server.load_staff_example()
    twin = restored(server, back_up(server, tmp_path / "sealed.backup"), tmp_path / "twin")
    assert "The master key is not in the backup" in twin.printed
    assert "set TRIAS_MASTER_PASSPHRASE" in trias("serve", twin.folder, check=False).stderr
    assert start(twin, **secret).sql("chairman", STAFF) == server.sql("chairman", STAFF)


def test_with_an_upstream_only_the_servers_own_state_is_backed_up(upstream, start, tmp_path):
    server = start(initialized(tmp_path / "server", upstream=upstream.url()))
    server.load_staff_example()
    rows = server.sql("chairman", STAFF)
    file = tmp_path / "state.backup"
    assert "add --without-data" in server.cli("backup", file, user="data_admin", check=False).stderr
    back_up(server, file, "--without-data")
    server.stop()
    shutil.rmtree(server.folder)
    twin = start(restored(server, file, tmp_path / "twin"))
    assert "no table data" in twin.printed and twin.sql("chairman", STAFF) == rows


def test_the_recovery_key_resets_an_administrators_password_on_record(origin, start, tmp_path):
    server = start(restored(origin, origin.backup, tmp_path / "server"))

    def recover(*options, key=server.key, **env):
        return trias("recover", server.folder, *options, env={"TRIAS_RECOVERY_KEY": key, **env}, check=False)

    assert "is in use" in recover("-U", "audit_admin").stderr
    server.stop()
    for options in [[], ["-U", "chairman"], ["-U", "nobody"]]:
        assert "-U: audit_admin, data_admin, security_admin" in recover(*options).stderr
    assert "at least 8" in recover("-U", "data_admin", TRIAS_NEW_PASSWORD="short").stderr
    assert "not the server's recovery key" in recover("-U", "data_admin", key="0" * 64).stderr
    from_paper = " ".join(re.findall("....", server.key.upper()))
    assert recover("-U", "security_admin", key=from_paper, TRIAS_NEW_PASSWORD="chosen-anew").returncode == 0
    server.passwords |= {
        "security_admin": "chosen-anew",
        "audit_admin": recover("-U", "audit_admin").stdout.split()[-1],
    }

    server.start()
    assert [server.sql(name, "SELECT 1") for name in ADMINISTRATORS] == [[(1,)]] * 3
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect("security_admin", password=origin.passwords["security_admin"])
    assert [(event["objects"], event["outcome"]) for event in server.audit_events("action=recover")] == [
        (["data_admin"], "denied"),
        (["security_admin"], "ok"),
        (["audit_admin"], "ok"),
    ]
    server.audit("verify")
    assert "chosen-anew" not in server.audit_text() and server.key not in server.audit_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter another user's folder")
def test_recover_leaves_another_users_folder_alone(template, tmp_path):
    server = template.copy(tmp_path / "server")
    shutil.chown(server.folder / "control.db", "nobody")
    assert "run this as its owner" in trias("recover", server.folder, "-U", "data_admin", check=False).stderr
    shutil.rmtree(server.folder)
