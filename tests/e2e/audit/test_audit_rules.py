"""Statement, user and object audit, in SQL and in YAML; alerts; kept values."""

import json
import queue
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from harness import wait_until
from harness.auditing import Audit
from harness.checks import copy_in, failure
from harness.scene import Scene

SCHEMA = """
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE other (id int);
CREATE SCHEMA hr;
CREATE TABLE hr.t (id int);
GRANT USAGE ON SCHEMA hr TO PUBLIC;
GRANT ALL ON t, other, hr.t TO PUBLIC;
GRANT ALL ON SCHEMA public TO PUBLIC;
"""


@pytest.fixture
def audit(scene):
    audit = Audit(scene.load(SCHEMA, "{version: 1, users: {ada: {}, bob: {}}}"))
    audit.apply()
    return audit


def order(audit, statement):
    return audit.scene["audit_admin"].execute(statement).statusmessage


def test_object_audit_covers_one_table_one_kind_and_one_user(audit):
    assert order(audit, "audit select on t by ada") == "AUDIT"
    reads = ["SELECT * FROM t", "INSERT INTO other SELECT id FROM public.t", "COPY t TO STDOUT"]
    others = ["SELECT * FROM other", "SELECT * FROM hr.t", "INSERT INTO t VALUES (1)", "EXPLAIN TABLE t"]
    others += ["WITH t AS (SELECT 1) TABLE t", "SET search_path = hr", "TABLE t", "RESET search_path"]
    assert audit.fired("ada", *reads, *others) == reads
    assert audit.fired("bob", *reads) == []
    record = audit.record_of("ada", "SELECT v FROM t")
    assert (record["objects"], record["columns"]) == (["public.t"], ["public.t.v"])
    assert record["audit_rules"] == [f"AUDIT SELECT ON {audit.scene.database}.public.t BY ada"]
    assert order(audit, "NOAUDIT SELECT ON t BY ada;") == "NOAUDIT"
    with audit.watching() as added:
        audit.scene["ada"].execute("SELECT v FROM t")
    assert added == []


def test_object_audit_follows_views_routines_and_triggers_even_within_their_transaction(audit):
    order(audit, "AUDIT SELECT, DELETE ON t")
    ways = [
        "SELECT * FROM w",
        "SELECT outer_f()",
        "INSERT INTO other VALUES (1)",
        "DO 'BEGIN DELETE FROM t; END'",
    ]
    fired = audit.fired(
        "ada",
        "BEGIN",
        "CREATE VIEW v AS TABLE t; CREATE VIEW w AS TABLE v",
        "CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql AS $$DECLARE n bigint; BEGIN "
        "EXECUTE 'SELECT count(*) FROM t' INTO n; RETURN n; END$$",
        "CREATE FUNCTION outer_f() RETURNS bigint RETURN f()",
        "CREATE FUNCTION g() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; RETURN NULL; END'",
        "CREATE TRIGGER g AFTER INSERT ON other EXECUTE FUNCTION g()",
        *ways,
        "COMMIT",
        *ways,
        "SELECT * FROM other",
        "CREATE TEMP VIEW x AS TABLE t; SELECT * FROM x",
    )
    assert fired == ways * 2 + ["CREATE TEMP VIEW x AS TABLE t; SELECT * FROM x"]


def test_statement_and_user_audit(audit):
    order(audit, "AUDIT INSERT, UPDATE BY ada, bob; AUDIT CREATE TABLE")
    writes = ["INSERT INTO other VALUES (1)", "WITH u AS (UPDATE t SET v = v) SELECT 1", "CREATE TABLE n ()"]
    assert audit.fired("bob", *writes, "SELECT 1 FROM t FOR UPDATE", "DELETE FROM t") == writes
    assert audit.fired("ada", "PREPARE p AS INSERT INTO other VALUES (2)", "EXECUTE p") == ["EXECUTE p"]
    with audit.watching() as added:
        copy_in(audit.scene["ada"], "COPY other FROM STDIN", "1\n2\n")
    assert [(record["rows"], record["audit_rules"]) for record in added] == [(2, ["AUDIT INSERT BY ada"])]
    order(audit, "AUDIT ALL BY ada")
    assert audit.record_of("ada", "SELECT id FROM other")["columns"] == ["other.id"]


def test_a_rule_reaches_a_statement_that_was_prepared_before_it(audit):
    ada = audit.scene["ada"]
    ada.execute("SELECT v FROM t WHERE id = %s", [1], prepare=True)
    order(audit, "AUDIT SELECT ON t")
    with audit.watching() as added:
        ada.execute("SELECT v FROM t WHERE id = %s", [1], prepare=True)
    assert len(added) == 1


def test_whenever_picks_the_outcome(audit):
    order(audit, "AUDIT INSERT ON t BY ada WHENEVER NOT SUCCESSFUL; AUDIT DELETE ON t WHENEVER SUCCESSFUL")
    ada = audit.scene["ada"]
    with audit.watching() as added:
        ada.execute("INSERT INTO t VALUES (1)")
        failure(ada, "INSERT INTO t VALUES (1)")
        failure(ada, "DELETE FROM t WHERE 1 / 0 = 1")
        ada.execute("DELETE FROM t")
    assert [(each["action"], each["outcome"], bool(each.get("audit_rules"))) for each in added] == [
        ("insert", "error", True),
        ("delete", "error", False),
        ("delete", "ok", True),
    ]


def test_noaudit_takes_part_of_a_rule_and_says_when_it_takes_nothing(audit):
    order(audit, "AUDIT ALL ON t; NOAUDIT SELECT ON t")
    assert audit.fired("ada", "TABLE t", "DELETE FROM t") == ["DELETE FROM t"]
    assert audit.fired("data_admin", "ALTER TABLE t ADD c int", "GRANT ALL ON hr.t TO ada") == [
        "ALTER TABLE t ADD c int"
    ]
    warnings = []
    audit.scene["audit_admin"].add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    order(audit, "NOAUDIT DELETE ON other")
    assert warnings == ["no audit rule matches, so nothing has changed"]
    order(audit, "NOAUDIT ALL ON t")
    assert audit.rules() == {}


def test_audit_takes_effect_with_its_transaction(audit):
    admin = audit.scene.connect("audit_admin", autocommit=False)
    admin.execute("AUDIT SELECT BY ada")
    admin.rollback()
    admin.execute("AUDIT SELECT BY bob", prepare=True)
    admin.execute("SAVEPOINT a; AUDIT DELETE; ROLLBACK TO a")
    assert audit.rules() == {}
    admin.commit()
    failure(audit.scene["audit_admin"], "AUDIT UPDATE; AUDIT SELECT ON nowhere")
    assert list(audit.rules()) == ["AUDIT SELECT BY bob"]


@pytest.mark.parametrize(
    "statement, sqlstate, words, position",
    [
        ("AUDIT SELEC ON t", "42601", "did you mean select", "7"),
        ("/* é */ AUDIT SELECT ON t WHENEVER", "42601", "SUCCESSFUL", "35"),
        ("AUDIT SELECT ON t ON t", "42601", "at most once", "19"),
        ("AUDIT SELECT ON nowhere", "42P01", "nowhere", None),
        ("AUDIT SELECT BY adda", "42704", "did you mean ada", None),
        ("AUDIT LOGIN ON t", "42601", "never about a table", None),
    ],
)
def test_a_faulty_audit_statement_names_its_fault(audit, statement, sqlstate, words, position):
    error = failure(audit.scene["audit_admin"], statement)
    assert (error.sqlstate, error.diag.statement_position) == (sqlstate, position)
    assert words in str(error)
    assert audit.rules() == {}


def test_rules_belong_to_the_audit_administrator(audit):
    for user in ("ada", "data_admin", "security_admin"):
        assert failure(audit.scene[user], "AUDIT ALL").sqlstate == "42501"
        for command in (["rules", "show"], ["open", "1"]):
            refused = audit.server.cli("audit", *command, user=user, check=False)
            assert refused.returncode != 0 and "audit administrator" in refused.stderr


def test_rules_survive_a_restart_and_show_gives_a_file_that_applies(own_server):
    audit = Audit(Scene(own_server, "trias").load('CREATE TABLE "Odd: #1" ("a b" int)', "version: 1"))
    audit.apply(no={"table": 'public."Odd: #1"', "columns": ['"a b"'], "condition": '"a b" > -1'})
    order(audit, 'AUDIT ALL ON "Odd: #1" BY data_admin WHENEVER SUCCESSFUL; NOAUDIT INSERT ON "Odd: #1"')
    shown = audit.cli("rules", "show").stdout
    own_server.restart()
    audit = Audit(Scene(own_server, "trias"))
    assert audit.record_of("data_admin", 'INSERT INTO "Odd: #1" VALUES (0)')["audit_rules"] == ["no"]
    audit.apply()
    audit.apply_text(b"\xef\xbb\xbf" + shown.replace("\n", "\r\n").encode())
    assert audit.cli("rules", "show").stdout == shown


@pytest.mark.parametrize(
    "rule, words",
    [
        ("{statement: select}", "3:7: unknown key"),
        ("{statements: [selct]}", "did you mean select"),
        ("{users: [adda]}", "3:3: there is no account adda"),
        ("{users: []}", "users is empty"),
        ("{table: t}", "needs its schema"),
        ("{table: DB.public.nowhere}", "there is no table or view"),
        ("{table: nowhere.public.t}", "there is no database"),
        ("{table: DB.public.t, columns: [vv]}", "has no column vv"),
        ("{table: DB.public.t, condition: v > 1}", "operator does not exist"),
        ("{table: DB.public.t, condition: pg_sleep(1) IS NULL}", "can't have a call of pg_sleep"),
        ("{table: DB.public.t, condition: true; DROP TABLE t}", "anything after its expression"),
        ("{table: DB.public.t, condition: id > 1, statements: ddl}", "read or write rows"),
        ("{condition: id > 1}", "needs a table"),
        ("{alert: 'file:///x'}", "https://"),
    ],
)
def test_a_faulty_file_names_its_fault_and_changes_nothing(audit, rule, words):
    order(audit, "AUDIT DELETE")
    text = f"version: 1\nrules:\n  r: {rule.replace('DB', audit.scene.database)}\n"
    refused = audit.apply_text(text, check=False)
    assert refused.returncode != 0 and words in refused.stderr
    assert list(audit.rules()) == ["AUDIT DELETE"]


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 204
            if status == 204:
                server.received.put(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.statuses, server.received = [], queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_a_rule_alerts_with_its_record_and_tries_again(audit, webhook):
    audit.apply(
        deletes={"table": "public.t", "statements": "delete", "alert": webhook.url},
        strangers={"statements": "login", "whenever": "not successful", "alert": webhook.url},
        changes={"statements": "policy apply", "alert": webhook.url},
    )
    webhook.statuses.append(503)
    record = audit.record_of("ada", "DELETE FROM t WHERE v = 'canary'")
    assert webhook.received.get(timeout=10) == {"version": 1, "rule": "deletes", "record": record}
    with pytest.raises(psycopg.OperationalError):
        audit.scene.connect("ada", password="wrong", sslmode="disable")
    audit.scene.apply()
    alerts = [webhook.received.get(timeout=10) for _ in range(2)]
    assert [(alert["rule"], alert["record"]["outcome"]) for alert in alerts] == [
        ("strangers", "denied"),
        ("changes", "ok"),
    ]


def test_an_alert_that_is_not_delivered_leaves_a_record(own_server, webhook):
    audit = Audit(Scene(own_server, "trias"))
    audit.apply(reads={"statements": "select", "alert": webhook.url})
    webhook.statuses += [500] * 9
    audit.scene["data_admin"].execute("SELECT 1")
    wait_until(lambda: len(webhook.statuses) < 9, "a post")
    own_server.restart()
    (record,) = own_server.audit_events(action="alert")
    assert (record["outcome"], record["audit_rules"]) == ("error", ["reads"])
    assert "secret-path" not in str(own_server.audit_events())


def test_kept_values_are_sealed_and_opened_only_with_approval(audit):
    audit.apply(kept={"users": ["ada", "data_admin"], "values": True})
    statement = "SELECT 'canary-1', %t::text, %b::int2, %t::text"
    record = audit.record_of("ada", statement, ["canary-2", 258, None])
    assert "canary" not in str(record) + audit.server.audit_text()
    refused = audit.cli("open", record["seq"], check=False)
    assert refused.returncode != 0 and "canary" not in refused.stdout
    audit.scene.policy["approved"] = re.findall(r"sha256:\w+", refused.stderr)
    audit.scene.apply()
    assert json.loads(audit.cli("open", record["seq"]).stdout) == {
        "seq": record["seq"],
        "statement": "SELECT 'canary-1', $1::text, $2::int2, $3::text",
        "parameters": ["canary-2", {"binary": "0102"}, None],
        "cut": False,
    }
    another = audit.record_of("ada", "SELECT %s::text", ["x" * 1_000_000])
    assert "approval" in audit.cli("open", another["seq"], check=False).stderr
    password = audit.record_of("data_admin", "CREATE USER carol PASSWORD 'canary-3'")
    assert "has no values" in audit.cli("open", password["seq"], check=False).stderr
    opened = audit.server.audit_events(action="audit open", objects=[str(record["seq"])])
    assert [event["outcome"] for event in opened] == ["denied", "ok"]
