"""`trias audit verify`, on a log that is tampered with."""

import shutil
import signal

import pytest
from harness import trias, wait_until


def segments(server):
    return sorted(server.folder.glob("audit/*.log"))


def flip(file):
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        byte = opened.read(1)
        opened.seek(-1, 1)
        opened.write(bytes([byte[0] ^ 1]))


def cut(file):
    file.write_bytes(file.read_bytes()[:-200])


def assert_fails(result, cause="the first bad record is"):
    assert result.returncode == 1 and cause in result.stdout + result.stderr


@pytest.mark.parametrize("tamper", [flip, cut, lambda file: file.unlink()], ids=["edit", "cut", "removal"])
def test_tampering_while_stopped_is_found_and_the_server_still_serves(own_server, tamper):
    server = own_server
    server.sql("data_admin", "; ".join(f"CREATE TABLE t{n} ()" for n in range(10)))
    server.stop()
    assert "Verified" in server.audit("verify").stdout
    tamper(segments(server)[-1])
    offline = server.audit("verify", check=False)
    assert_fails(offline)
    server.start()
    assert "run `trias audit verify`" in server.log()
    server.sql("data_admin", "CREATE TABLE after ()")
    assert server.audit_events("statement=after outcome=ok")
    online = server.audit("verify", check=False)
    assert (online.returncode, online.stdout) == (1, offline.stdout)
    export = server.audit("export", check=False)
    assert_fails(export, "the export is not signed")
    assert "after" in export.stdout and '"signature"' not in export.stdout


def test_tampering_while_serving_is_found(own_server):
    server = own_server
    first = segments(server)[0]
    wait_until(lambda: first.read_bytes().startswith(b"trias-audit 1 zst"), "compression")
    server.sql("data_admin", "CREATE TABLE t ()")
    for file in segments(server):
        flip(file)
        assert_fails(server.audit("verify", check=False), file.name)
        if file == first:
            flip(file)
            server.audit("verify")


def test_a_kept_checkpoint_shows_that_all_was_put_back(own_server, tmp_path):
    server, kept, copy = own_server, tmp_path / "checkpoint", tmp_path / "copy"
    server.stop()
    shutil.copytree(server.folder / "audit", copy)
    head = (server.folder / "audit.head").read_bytes()
    server.start()
    server.sql("data_admin", "CREATE TABLE hushed_up ()")
    kept.write_text(server.audit("checkpoint").stdout)
    server.audit("verify", "--checkpoint", kept)
    server.stop()

    offline = ["audit", "verify", copy, "--public-key", server.folder / "audit.pub"]
    assert "Verified" in trias(*offline).stdout
    assert_fails(trias(*offline, "--checkpoint", kept, check=False))
    shutil.rmtree(server.folder / "audit")
    shutil.copytree(copy, server.folder / "audit")
    assert_fails(server.audit("verify", check=False), "is missing")
    (server.folder / "audit.head").write_bytes(head)
    server.start()
    server.audit("verify")
    assert_fails(server.audit("verify", "--checkpoint", kept, check=False))
    assert_fails(
        server.audit("verify", "--checkpoint", server.folder / "audit.pub", check=False), "is not as"
    )


def test_a_kill_and_the_loss_of_the_indexes_are_no_alarm(own_server):
    server = own_server
    server.sql("data_admin", "CREATE TABLE t ()")
    before = server.audit_events()
    server.stop(signal.SIGKILL)
    wait_until(lambda: not (server.folder / "engine/data/postmaster.pid").exists(), "the engine to stop")
    for file in server.folder.glob("audit/*.index"):
        file.unlink()
    server.audit("verify")
    server.start()
    server.audit("verify")
    assert server.audit_events()[: len(before)] == before
    assert len(server.audit_events("action='audit recovery'")) == 1
