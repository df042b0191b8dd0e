"""The audit log on a small file system that really fills."""

import errno
import shutil
from pathlib import Path

import psycopg
import pytest
from harness import run, wait_until
from harness.monitoring import health

# The mount is in a namespace of the server's own, so nothing is left behind if the test dies.
MOUNT = 'mount -t tmpfs -o size=2m audit "$0" && cp -a "$0.seed/." "$0" && exec "$@"'


@pytest.fixture
def cramped(template, tmp_path):
    """A server, and its audit folder as it sees it."""
    if run("unshare", "--mount", "mount", "-t", "tmpfs", "audit", tmp_path, check=False).returncode != 0:
        pytest.skip("a tmpfs can't be mounted here")
    server = template.copy(tmp_path / "server")
    folder = server.folder / "audit"
    shutil.copytree(folder, folder.with_suffix(".seed"))
    server.start(["unshare", "--mount", "sh", "-c", MOUNT, folder])
    yield server, Path(f"/proc/{server.daemon.pid}/root{folder}")
    assert server.stop() == 0
    shutil.rmtree(server.folder)


def fill(folder):
    with pytest.raises(OSError) as full, (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC


def succeeds(connection, statement):
    try:
        return bool(connection.execute(statement))
    except psycopg.errors.IoError:
        return False


def test_a_full_disk_refuses_statements_but_not_administrators(cramped):
    server, folder = cramped
    server.load_staff_example()
    reader = server.connect("chairman")
    served = []

    def is_refused():
        served.append(succeeds(reader, "SELECT name FROM staff"))
        return not served[-1]

    for _ in range(2):  # the second time shows that the reserve came back
        fill(folder)
        wait_until(is_refused, "the full disk to be noticed")
        wait_until(lambda: health(server)[1]["audit"] == "down", "the health check to fail")
        for _ in range(3):
            with pytest.raises(psycopg.OperationalError):
                server.connect("stranger", password="wrong")
            assert server.cli("audit", "search", user="stranger", check=False).returncode == 1
            assert (
                server.cli(
                    "account", "password", user="chairman", TRIAS_NEW_PASSWORD="never-set", check=False
                ).returncode
                == 1
            )
            server.audit("search", "user=" + "x" * 4000 + str(len(served)))
            fill(folder)
            assert is_refused()
        assert not server.audit_events("user=stranger")
        assert '"signature"' in server.audit("export").stdout
        (folder / "filler").unlink()
        wait_until(lambda: health(server)[0] == 200, "health to return with no statement's help")
        assert not is_refused()
    assert "No space left on device" in server.log()
    assert len(server.audit_events("user=chairman action=select outcome=ok")) == sum(served)
    server.audit("verify")
