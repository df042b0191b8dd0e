"""How the administration commands log in, read files and print."""

import csv
import io
import json
import os
import pty
import subprocess
import termios

import pytest
from harness import EXAMPLES, TRIAS, free_port, trias, wait_until
from harness.processes import environment

POLICY = "version: 1\n# 注释\nlabels:\n  levels: [low, high]\n"


def list_accounts(server, *options):
    login = {"TRIAS_PASSWORD": server.passwords["audit_admin"]}
    return trias("account", "list", "-U", "audit_admin", *options, env=login, check=False)


@pytest.mark.parametrize("example", ["staff.yaml", "pagila.yaml"])
def test_check_needs_no_server(example):
    assert "is well formed" in trias("policy", "check", EXAMPLES / example).stdout


@pytest.mark.parametrize(
    "contents, message",
    [
        (b"version: 1\nlables: {}\n", 'p.yaml:2:1: unknown key "lables"'),
        (b"version: 1\n# caf\xe9\n", "p.yaml:2: this is not UTF-8"),
        (POLICY.encode("utf-16"), "p.yaml:1: this is not UTF-8"),
        (b"version: 1\n\x1b[2J: 1\n", "p.yaml:2:"),
        (None, "p.yaml: No such file"),
    ],
)
def test_check_names_the_fault(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "p.yaml").write_bytes(contents)
    result = trias("policy", "check", tmp_path / "p.yaml", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and "\x1b" not in result.stderr


def test_an_endless_file_meets_a_limit():
    assert "larger than the limit" in trias("policy", "check", "/dev/zero", check=False).stderr


def test_only_a_sound_apply_changes_what_show_prints(own_server):
    assert own_server.cli("policy", "show").stdout == "version: 1\n"
    assert "Policy version 1 is in force" in own_server.apply(POLICY).stdout
    own_server.plan("version: 1\n")
    faulty = own_server.apply("version: 1\nuser: {}\n", check=False)
    assert faulty.returncode == 1 and "policy.yaml:2:1" in faulty.stderr
    own_server.restart()
    assert own_server.cli("policy", "show").stdout == POLICY


def test_plan_lists_what_a_script_needs(own_server, tmp_path):
    own_server.load_staff_example()
    script = "\ufeffSELECT 1;\nTRUNCATE /* \x1b[2J\n*/ staff;\n"
    printed = own_server.plan(script=script).stdout
    assert "needs approval" in printed and "\x1b" not in printed and "    | */ staff" in printed

    (tmp_path / "s.sql").write_text(script)
    lines = own_server.cli("policy", "plan", "--sql", tmp_path / "s.sql", "--format", "json").stdout
    [needed] = [row for row in map(json.loads, lines.splitlines()) if row["kind"] == "statement"]
    assert not needed["approved"] and needed["digest"] in printed

    approving = (EXAMPLES / "staff.yaml").read_text() + printed[printed.rindex("approved:") :]
    assert "needs approval" not in own_server.plan(approving, script).stdout
    assert "The script needs no approval" in own_server.plan(script="SELECT 1").stdout


def test_plan_survives_deeply_nested_sql(server):
    result = server.plan(script="SELECT 1" + "+1" * 1_000_000, check=False)
    assert result.returncode == 1 and "levels deep" in result.stderr
    assert "needs no approval" in server.plan(script="SELECT 1" + "+1" * 5_000).stdout


def test_listings_keep_names_as_text(server):
    names = ["=1+1", "a,b", "two\nlines\x1b[2J"]
    for name in names:
        server.create_account(name, claim=False)
    printed = {
        form: list_accounts(server, "--dir", server.folder, "--format", form).stdout
        for form in ["table", "json", "csv"]
    }
    assert set(names) < {json.loads(line)["name"] for line in printed["json"].splitlines()}
    in_csv = {row["name"] for row in csv.DictReader(io.StringIO(printed["csv"]))}
    assert {"'=1+1", "a,b", r"two\u{a}lines\u{1b}[2J"} < in_csv
    assert len(printed["table"].splitlines()) == 1 + len(in_csv)
    assert "\x1b" not in "".join(printed.values())


def test_a_server_is_found_by_url_and_its_certificate_is_checked(server):
    https = f"https://localhost:{server.admin_port}"
    assert list_accounts(server, "--server", f"http://127.0.0.1:{server.admin_port}/").returncode == 0
    assert (
        list_accounts(server, "--server", https, "--ca-file", server.folder / "tls/server.crt").returncode
        == 0
    )
    assert "certificate verify failed" in list_accounts(server, "--server", https).stderr


def test_a_server_that_cannot_be_found_is_explained(server):
    assert "--dir DIR or --server URL" in list_accounts(server).stderr
    assert "looks like https://" in list_accounts(server, "--server", "localhost:6580").stderr
    nobody = f"http://127.0.0.1:{free_port()}"
    assert "is `trias serve` running?" in list_accounts(server, "--server", nobody).stderr


def test_nothing_prompts_without_a_terminal(server):
    result = trias("policy", "show", "--dir", server.folder, "-U", "security_admin", check=False)
    assert result.returncode == 1 and "set TRIAS_PASSWORD" in result.stderr
    assert "set TRIAS_NEW_PASSWORD" in server.cli("account", "password", check=False).stderr


def test_a_terminal_is_asked_for_the_password_without_echo(server):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", TRIAS, "policy", "show", "--dir", server.folder, "-U", "security_admin"]
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment())
    os.close(terminal)
    with open(keyboard, "r+b", buffering=0) as screen:
        assert screen.read(100).startswith(b"Password for security_admin")
        wait_until(lambda: not termios.tcgetattr(screen)[3] & termios.ECHO, "echo to be turned off")
        screen.write(server.passwords["security_admin"].encode() + b"\n")
        assert process.wait(timeout=60) == 0
        assert screen.read(1000).split() == [b"version:", b"1"]
