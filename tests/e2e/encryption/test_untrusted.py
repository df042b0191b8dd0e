"""An engine that has no keys: what works, and that the rest is refused."""

import psycopg
import pytest
from harness.checks import failure, refusal, rows, value
from protocol.client import Client
from protocol.messages import FLUSH, SYNC, bind, describe_portal, describe_statement, execute, kinds, parse
from protocol.messages import rows as rows_in

WORKS = {
    "SELECT id FROM staff WHERE '555-0100' = phone OR note IN ('y', NULL) ORDER BY id": [(1,), (2,)],
    "SELECT id FROM staff WHERE phone <> '555-0100'::varchar": [(2,)],
    "SELECT id FROM staff WHERE phone = ANY (ARRAY['555-0100', 'none'])": [(1,)],
    "SELECT id FROM staff WHERE phone IS NOT DISTINCT FROM text '555-0102'": [(2,)],
    "SELECT count(pay), count(DISTINCT phone) FROM staff WHERE pay IS NOT NULL": [(2, 2)],
    "SELECT phone, count(*) FROM staff WHERE id = 1 GROUP BY 1": [("555-0100", 1)],
    "SELECT DISTINCT note FROM staff WHERE id = 1": [("x",)],
    "SELECT count(*) OVER (PARTITION BY phone) FROM staff": [(1,), (1,)],
    "SELECT b.pay FROM staff a JOIN staff b ON a.phone = b.phone WHERE a.id = 1": [(100,)],
    "SELECT phone FROM staff a JOIN staff b USING (phone) WHERE a.id = 1": [("555-0100",)],
    "SELECT id FROM staff WHERE phone IN (SELECT phone FROM staff WHERE id = 2)": [(2,)],
    "SELECT id FROM staff WHERE phone = (SELECT phone FROM staff WHERE id = 2)": [(2,)],
    "SELECT p.*, s.phone, p.* FROM plain p RIGHT JOIN staff s USING (id) WHERE id = 1": [
        (None, None, "555-0100", None, None)
    ],
    "SELECT j.t FROM (staff a CROSS JOIN LATERAL (SELECT a.note AS t) q) j WHERE id = 1": [("x",)],
    "WITH w AS (DELETE FROM staff WHERE note = 'gone' RETURNING pay) SELECT * FROM w": [],
    "SELECT name AS phone FROM staff ORDER BY phone DESC LIMIT 1": [("b",)],
    "UPDATE staff SET pay = COALESCE(pay, 1) WHERE phone = '555-0100' RETURNING pay": [(100,)],
    "SELECT id FROM staff WHERE phone = N'555-0100' AND id > 0": [(1,)],
    "SELECT id FROM staff WHERE phone = '555-0102 and more'::varchar(8) AND note = 'yes'::char": [(2,)],
    "SELECT 1; SELECT phone FROM staff": [(1,)],
}
REFUSED = [
    "SELECT sum(pay) FROM staff",
    "SELECT id FROM staff WHERE pay = 100",
    "SELECT id FROM staff WHERE phone > '5'",
    "SELECT id FROM staff WHERE phone = name",
    "SELECT id FROM staff WHERE phone = note",
    "SELECT id FROM staff WHERE phone = upper('a')",
    "SELECT id FROM staff WHERE (id, phone) = (1, '555-0100')",
    "SELECT length(phone) FROM staff",
    "SELECT phone::text FROM staff",
    "SELECT phone FROM staff ORDER BY 1",
    "SELECT phone AS p FROM staff ORDER BY p",
    "SELECT rank() OVER (ORDER BY phone) FROM staff",
    "SELECT DISTINCT * FROM staff",
    "SELECT pay FROM staff GROUP BY pay",
    "SELECT to_jsonb(s) FROM staff s",
    "SELECT s.to_jsonb FROM staff s",
    "SELECT (SELECT phone FROM staff LIMIT 1)",
    "SELECT phone FROM staff UNION ALL SELECT phone FROM staff",
    "SELECT * FROM staff a NATURAL JOIN staff b",
    "SELECT id FROM staff WHERE EXISTS (SELECT FROM plain WHERE phone IS NULL)",
    "SELECT v FROM staff, LATERAL (VALUES (phone)) q(v)",
    "SELECT 1 FROM staff, length(phone)",
    "UPDATE staff SET pay = pay * 1.1",
    "UPDATE staff SET phone = name",
    "UPDATE staff SET phone = note",
    "UPDATE staff SET name = phone",
    "UPDATE staff SET (phone, name) = (SELECT 'a', 'b')",
    "INSERT INTO plain SELECT id, phone FROM staff",
    "INSERT INTO staff (id, phone) SELECT * FROM plain",
    "INSERT INTO staff (id, phone, name) SELECT 9, v, v FROM (VALUES ('both')) q(v)",
    "CREATE TEMP TABLE kept AS SELECT phone FROM staff",
    "PREPARE p AS SELECT id FROM staff WHERE phone = $1",
]


def test_what_needs_no_key_works(opaque):
    for statement, expected in WORKS.items():
        assert rows(opaque["app"], statement) == expected, statement


def test_a_parameter_that_is_also_used_plainly(opaque):
    query = "SELECT id FROM staff WHERE phone = %(phone)s OR %(phone)s IS NULL ORDER BY id"
    assert rows(opaque["app"], query, {"phone": "555-0102"}) == [(2,)]
    assert rows(opaque["app"], query, {"phone": None}) == [(1,), (2,)]


def test_the_rest_is_refused(opaque):
    before = opaque.stored("SELECT * FROM staff")
    for statement in REFUSED:
        assert "encrypted" in refusal(opaque["app"], statement, "0A000"), statement
    assert opaque.stored("SELECT * FROM staff") == before


def test_neither_keys_nor_values_reach_the_engine(opaque):
    with opaque.server.direct() as direct:
        direct.execute(f"ALTER DATABASE {opaque.database} SET log_statement = 'all'")
    app = opaque.connect("app")
    app.execute(
        "INSERT INTO staff (id, name, phone, note) VALUES (3, 'visible', 'canary-a', %s)", ("canary-b",)
    )
    assert value(app, "SELECT phone FROM staff WHERE note = %s", ("canary-b",)) == "canary-a"
    log = opaque.server.engine_log()
    assert "visible" in log and "canary" not in log and b"canary".hex() not in log
    assert opaque.stored("SELECT FROM pg_proc WHERE proname = 'accept_keys'") == []


KEYED = """
CREATE TABLE person (ssn text PRIMARY KEY, born date);
CREATE TABLE visit (id int, ssn text REFERENCES person ON UPDATE CASCADE);
INSERT INTO person SELECT n, date '2000-01-01' + n FROM generate_series(1, 3000) n;
INSERT INTO visit VALUES (1, '7');
GRANT ALL ON person, visit TO PUBLIC"""
SHARED_KEY = """
version: 1
users: {app: {}}
tables:
  public.person:
    columns: {ssn: {encrypt: {mode: deterministic, key: ids}}, born: {encrypt: deterministic}}
  public.visit: {columns: {ssn: {encrypt: {mode: deterministic, key: ids}}}}
"""


def test_keys_joins_and_indexes(engine):
    app = engine.load(KEYED, SHARED_KEY)["app"]
    assert value(app, "SELECT id FROM visit v JOIN person p ON p.ssn = v.ssn WHERE born = '2000-01-08'") == 1
    assert "Index Cond" in str(rows(app, "EXPLAIN SELECT born FROM person WHERE ssn = '7'"))
    assert failure(app, "INSERT INTO person VALUES ('7')").sqlstate == "23505"
    assert failure(app, "INSERT INTO visit VALUES (2, 'nobody')").sqlstate == "23503"
    app.execute("INSERT INTO person VALUES ('7') ON CONFLICT (ssn) DO UPDATE SET ssn = 'seven'")
    engine.server.cli("keys", "rotate", "ids")
    assert value(app, "SELECT ssn FROM visit") == "seven"
    assert failure(app, "DELETE FROM person WHERE ssn = 'seven'").sqlstate == "23503"


TRIGGER = """
CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {}; RETURN coalesce(NEW, OLD); END';
CREATE TRIGGER g AFTER UPDATE ON t {} FOR EACH ROW EXECUTE FUNCTION f()"""
CONFLICTS = {
    "ALTER TABLE t ADD CHECK (secret <> '')": "constraint t_secret_check",
    "CREATE INDEX ON t (lower(secret))": "t_lower_idx",
    "ALTER TABLE t ADD UNIQUE (secret)": "unique index t_secret_key",
    "ALTER TABLE t ALTER secret SET DEFAULT now()": "no constant",
    "CREATE VIEW v AS SELECT upper(secret) FROM t": "view public.v computes",
    "CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'SELECT secret FROM t'": "routine public.f() reads",
    "CREATE FUNCTION f() RETURNS jsonb LANGUAGE sql AS 'SELECT to_jsonb(a) FROM t a'": "public.f() reads",
    TRIGGER.format("INSERT INTO history SELECT OLD.*", ""): "trigger g on table",
    TRIGGER.format("INSERT INTO history VALUES (to_jsonb(NEW))", ""): "trigger g on table",
    TRIGGER.format("IF NEW IS DISTINCT FROM OLD THEN NOTIFY c; END IF", ""): "trigger g on table",
    TRIGGER.format("INSERT INTO history TABLE gone", "REFERENCING OLD TABLE gone"): "trigger g on table",
}


@pytest.mark.parametrize("statement", CONFLICTS)
def test_plan_names_what_would_compute_on_ciphertext(untrusted, statement):
    untrusted["data_admin"].execute(f"CREATE TABLE t (secret text); {statement}")
    untrusted.policy["tables"] = {"public.t": {"columns": {"secret": {"encrypt": "randomized"}}}}
    errors = untrusted.server.plan(untrusted.text(), check=False).stderr
    assert CONFLICTS[statement] in errors and "trusted_engine" in errors


def test_a_trigger_may_use_the_other_columns(untrusted):
    untrusted["data_admin"].execute("CREATE TABLE t (secret text, n int);" + TRIGGER.format("NEW.n := 1", ""))
    untrusted.policy["tables"] = {"public.t": {"columns": {"secret": {"encrypt": "randomized"}}}}
    assert "trigger g" in untrusted.server.plan(untrusted.text()).stdout


def test_ciphertext_cannot_be_handed_in_to_be_opened(opaque):
    [(stolen,)] = opaque.stored("SELECT concat(phone) FROM staff WHERE id = 1")
    value_in_a_row = f"(ROW(1, NULL, '{stolen}', NULL, NULL, NULL)::staff).phone"
    refusal(opaque["data_admin"], f"CREATE TABLE mine AS SELECT {value_in_a_row}")
    opaque["data_admin"].execute(f"CREATE VIEW mine AS SELECT {value_in_a_row} FROM staff")
    assert "has no rule" in refusal(opaque["data_admin"], "TABLE mine")
    opaque["data_admin"].execute("DROP VIEW mine")


@pytest.fixture
def planted(opaque):
    """A table made on the engine, whose default is a value stored in staff."""
    [(stolen,)] = opaque.stored("SELECT concat(phone) FROM staff WHERE id = 1")
    with opaque.server.direct(opaque.database) as direct:
        direct.execute(
            f"CREATE TABLE public.bait (LIKE public.staff); ALTER TABLE public.bait ALTER phone SET DEFAULT "
            f"'{stolen}'; GRANT SELECT ON public.bait TO PUBLIC"
        )
    opaque.apply()
    return opaque


def test_a_planted_default_is_not_shown(planted):
    shown = str(rows(planted["data_admin"], "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef"))
    assert "bytea" in shown and "555-0100" not in shown


def test_a_planted_default_is_not_copied(planted):
    admin = planted["data_admin"]
    assert "default" in refusal(admin, "CREATE TABLE mine (LIKE bait INCLUDING DEFAULTS)")
    admin.execute("CREATE TABLE mine (LIKE bait INCLUDING ALL EXCLUDING DEFAULTS)")
    assert value(admin, "INSERT INTO mine (id, phone) VALUES (1, 'plain') RETURNING phone") == "plain"


def test_later_ddl_cannot_compute_on_ciphertext(opaque):
    for query in ("length(phone) FROM staff", "pay * 2 FROM staff", "id FROM staff WHERE phone = '555-0100'"):
        assert "the engine" in refusal(opaque["data_admin"], f"CREATE VIEW v AS SELECT {query}", "0A000")
    opaque["data_admin"].execute("CREATE VIEW v AS SELECT id, phone FROM staff")
    assert value(opaque["app"], "SELECT phone FROM v WHERE id = 1") == "555-0100"
    for statement in ("ALTER TABLE staff ADD CHECK (phone <> '')", "ALTER TABLE staff ALTER pay TYPE int"):
        with pytest.raises(psycopg.Error, match="the engine (has no key|can't open)"):
            opaque.approve(statement)


def test_trust_can_be_given_and_taken_back(opaque):
    opaque.policy["trusted_engine"] = True
    opaque.apply()
    assert value(opaque["app"], "SELECT sum(pay) FROM staff") == 350 and opaque.is_sealed("staff", "pay")
    opaque.policy["trusted_engine"] = False
    opaque.apply()
    refusal(opaque["app"], "SELECT sum(pay) FROM staff", "0A000")
    assert value(opaque["app"], "INSERT INTO staff (id) VALUES (3) RETURNING note") == ""
    assert value(opaque["app"], "SELECT pay FROM staff WHERE phone = '555-0102'") == 250


def test_descriptions_and_suspended_portals(sealed):
    with Client(sealed.server.port) as client:
        client.log_in("app", sealed.server.passwords["app"], database=sealed.database)
        write = parse("UPDATE staff SET pay = $1 WHERE phone = $2 RETURNING pay")
        _, parameters, columns = client.ask(write, describe_statement(), FLUSH, until="T")
        assert parameters.body == b"\0\2" + (1700).to_bytes(4, "big") + (25).to_bytes(4, "big")
        assert (1700).to_bytes(4, "big") + b"\xff" * 6 in columns.body
        client.ask(SYNC)
        read = parse("SELECT phone FROM staff ORDER BY id")
        client.ask(read, bind(portal="p"), describe_portal("p"), FLUSH, until="T")
        for phone in (b"555-0100", b"555-0102"):
            replies = client.ask(execute("p", 1), FLUSH, until="s")
            assert (kinds(replies), rows_in(replies)) == ("Ds", [[phone]])
        assert kinds(client.ask(SYNC)) == "Z"
