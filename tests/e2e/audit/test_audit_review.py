"""`trias audit search`, `tail`, `report` and `export`."""

import csv
import io
import json
import re
import signal

import psycopg
import pytest
from harness import TRIAS, trias, wait_until
from harness.processes import Daemon

HOSTILE = '=cmd|"x",\x1b[2J\u009b\u202e\n<1>1 forged]'


@pytest.fixture(scope="module", autouse=True)
def work(server):
    server.load_staff_example()
    server.sql("chairman", "SELECT name FROM staff")
    server.sql("chairman", "SELECT name FROM staff WHERE name = 'Rocket'")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        server.sql("spiderman", "SELECT salary FROM staff")
    with pytest.raises(psycopg.OperationalError):
        server.connect(HOSTILE, password="wrong", sslmode="require")


def listed(server, *arguments):
    return [json.loads(line) for line in server.audit(*arguments, "--format", "json").stdout.splitlines()]


def test_with_no_query_every_record_is_listed_in_order(server):
    with server.connect("chairman") as connection:
        for _ in range(1500):  # more than one part of the stream holds
            connection.execute("SELECT family FROM staff LIMIT 0")
    records = listed(server, "search")
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    members = {"seq", "time", "user", "client", "action", "objects", "statement", "outcome"}
    assert all(members <= record.keys() for record in records)
    assert sum("family" in record["statement"] for record in records if record["user"] == "chairman") == 1500
    assert listed(server, "search", "--limit", 2) == records[:2]
    rows = list(csv.DictReader(io.StringIO(server.audit("search", "--format", "csv").stdout)))
    assert [int(row["seq"]) for row in rows] == list(range(1, len(records) + 3))


def test_a_query_is_one_argument_or_several_and_is_itself_recorded(server):
    query = "user=spiderman outcome=denied object=staff since=2h"
    [refusal] = listed(server, "search", query)
    assert (refusal["objects"], refusal["sqlstate"]) == (["public.staff"], "42501")
    assert listed(server, "search", *query.split()) == [refusal]
    [own] = listed(server, "tail", "-n", 1, "action=audit search")
    assert (own["user"], own["outcome"]) == ("audit_admin", "ok") and own["statement"].endswith(query)
    assert server.audit("search", "user=nobody").stdout.split()[:3] == ["seq", "time", "user"]


def test_a_fault_in_a_query_is_pointed_at(server):
    result = server.audit("search", "user=库 outcom=denied", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        "trias: the query has a fault at column 8: there is no such field",
        "  user=库 outcom=denied",
        "         ^^^^^^",
        "  did you mean outcome?",
    ]
    assert "limit of 4 KiB" in server.audit("search", "user=" + "x" * 5000, check=False).stderr


@pytest.mark.parametrize("command", ["search", "tail", "report", "export", "verify", "checkpoint", "key"])
def test_only_an_audit_administrator_reviews_the_log(server, command):
    result = server.cli("audit", command, user="security_admin", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "only an audit administrator" in result.stderr
    assert server.audit_events(f"user=security_admin outcome=denied action='audit {command}'")


@pytest.mark.parametrize(
    "command, form",
    [("search", "table"), ("search", "json"), ("report", "table"), ("report", "json"), ("report", "csv")]
    + [("export", "jsonl"), ("export", "csv"), ("export", "syslog")],
)
def test_a_strangers_text_stays_text(server, command, form):
    printed = server.audit(command, "user~forged", "--format", form).stdout
    assert "forged" in printed and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\n<1>", printed)
    if form == "csv":
        [row] = csv.DictReader(io.StringIO(printed))
        assert row["user"].startswith('\'=cmd|"x",') and row["outcome"] == "denied"
    elif form == "syslog":
        header = re.fullmatch(
            r"<108>1 \d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z [!-~]+ trias - denied - (.*)\n", printed
        )
        assert json.loads(header[1])["user"] == HOSTILE
    elif form != "table":
        assert json.loads(printed)["user"] == HOSTILE


def test_a_report_sums_up_a_period(server):
    rows = listed(server, "report", "since=1h statement!=family")
    found = {(row["section"], row["user"], row["action"], row["object"]): row for row in rows}
    read = found["read", "chairman", "select", "public.staff"]
    assert (read["count"], read["rows"]) == (2, 6)
    assert found["refusal", "spiderman", "select", "public.staff"]["count"] == 1
    assert found["administration", "security_admin", "policy apply", ""]["count"] == 1
    assert any(key[:3] == ("administration", "data_admin", "create user") for key in found)
    assert server.audit("report", "until=1d").stdout.count("None.") == 4


def test_an_export_verifies_with_nothing_but_the_public_key(server, tmp_path):
    key = server.audit("key").stdout
    assert key == (server.folder / "audit.pub").read_text()
    lines = server.audit("export", "user=chairman", "statement!=family").stdout.splitlines(keepends=True)
    sequences = [json.loads(line)["seq"] for line in lines]
    file = tmp_path / "export.jsonl"

    def verify(kept, public_key=key.strip()):
        file.write_text("".join(kept))
        return trias("audit", "verify", file, "--public-key", public_key, check=False)

    assert f"Verified: {len(lines)} records" in verify(lines, server.folder / "audit.pub").stdout
    edited = verify([lines[0], lines[1].replace("chairman", "chairmen"), *lines[2:]])
    assert edited.returncode == 1 and f"line 2 (record {sequences[1]})" in edited.stdout
    for kept in [lines[1:], lines[:-1], [lines[1], lines[0], *lines[2:]], []]:
        assert verify(kept).returncode == 1
    assert "another log's" in verify(lines, "A" * 43 + "=").stdout
    assert "--public-key takes" in verify(lines, "nonsense").stderr


def test_a_follower_sees_new_records_and_adds_only_one(own_server, tmp_path):
    server = own_server
    command = [TRIAS, "audit", "tail", "-f", "--format=json", "--dir", server.folder, "-U", "audit_admin"]
    follower = Daemon(command, tmp_path / "followed", {"TRIAS_PASSWORD": server.passwords["audit_admin"]})
    try:
        follower.wait_for('"init"')
        server.sql("data_admin", "CREATE TABLE slow AS SELECT pg_sleep(0.5)::text")
        follower.wait_for("slow")
        [record] = [json.loads(line) for line in follower.output().splitlines() if "slow" in line]
        assert record["outcome"] == "ok"
        server.restart()  # which the follower must not hold up
        wait_until(lambda: follower.process.poll() is not None, "the follower to notice")
    finally:
        follower.stop(signal.SIGKILL)
    assert [event["outcome"] for event in server.audit_events("user=audit_admin")] == ["ok"]
