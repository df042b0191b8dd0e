"""What Trias does in another way when its role on the engine is no superuser."""

import itertools

import psycopg
import pytest
from harness.checks import failure, refusal, rows, value

LABELS = "version: 1\nlabels: {levels: [low, high]}\nusers: {analyst: {clearance: low}}\n"


@pytest.fixture
def scene(managed_server, new_scene):
    yield new_scene(managed_server)
    managed_server.close_connections()


@pytest.mark.parametrize("rule", ["label_column: level", "label_from: lower(level)"])
def test_no_condition_runs_before_the_label_test(scene, rule):
    scene.load(
        "CREATE TABLE t (id int PRIMARY KEY, level text, name text);"
        "INSERT INTO t VALUES (1, 'high', 'secret');"
        "CREATE VIEW v AS TABLE t; GRANT ALL ON t, v TO PUBLIC",
        LABELS + f"tables: {{public.t: {{rows: {{{rule}}}}}}}",
    )
    assert scene.stored("SELECT procost FROM pg_proc WHERE proname = 'hashnameextended'") == [(1,)]
    analyst = scene["analyst"]
    fails = "(SELECT 1 / (random() * 0)::int = 1)"
    for scan, cost, table in itertools.product(("on", "off"), (0.0025, 100), "tv"):
        analyst.execute(f"SET enable_seqscan = {scan}; SET cpu_operator_cost = {cost}")
        for condition in (
            f"id = 1 AND (name IS NULL OR {fails})",
            f"name IS NOT NULL AND {fails} IS NULL OR id = 2",
        ):
            assert rows(analyst, f"SELECT FROM {table} WHERE {condition}") == []
            # Here the planner lists the client's conditions before row security's.
            assert rows(analyst, f"SELECT FROM (TABLE {table} UNION ALL TABLE t) u WHERE {condition}") == []
            assert rows(analyst, f"DELETE FROM {table} WHERE {condition} RETURNING 1") == []
    assert value(analyst, "SHOW cpu_operator_cost") == "100"
    # The planner would run this one too.
    for body in ("SET cpu_operator_cost = 1", "SELECT set_config('cpu_operator_cost', '1', true)"):
        undoes = f"CREATE FUNCTION pg_temp.undo() RETURNS void LANGUAGE sql AS $${body}$$"
        assert "approval" in refusal(analyst, undoes)


def test_labels_are_read_and_given_past_a_tables_own_policies_and_triggers(scene):
    scene["data_admin"].execute(
        "CREATE TABLE t (id int PRIMARY KEY, level text, touched boolean); GRANT ALL ON t TO PUBLIC;"
        "INSERT INTO t VALUES (1, 'low'), (2, NULL), (3, 'nonsense');"
        "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN NEW.touched := true; RETURN NEW; END';"
        "CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch();"
        "ALTER TABLE t ENABLE ALWAYS TRIGGER touch, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
        "CREATE POLICY own ON t USING (id = 1)"
    )
    with pytest.raises(RuntimeError, match="NULL or malformed"):
        scene.load("", LABELS + "tables: {public.t: {rows: {label_column: level}}}")
    scene.load_approving("", LABELS + "tables: {public.t: {rows: {label_column: level, unlabelled: high}}}")
    assert scene.stored("SELECT level, touched FROM t ORDER BY id") == [
        ("low", None),
        ("high", None),
        ("high", None),
    ]
    assert scene.stored("SELECT tgenabled FROM pg_trigger WHERE tgname = 'touch'") == [("A",)]
    assert rows(scene["analyst"], "UPDATE t SET id = 1 RETURNING touched") == [(True,)]


def test_a_table_that_the_control_role_cant_manage_is_named(scene):
    with scene.server.direct(scene.database) as engine:
        engine.execute("CREATE ROLE stranger; CREATE TABLE t (level text); ALTER TABLE t OWNER TO stranger")
        with pytest.raises(RuntimeError, match="(?s)owner of public.t.*GRANT stranger TO customer"):
            scene.load("", LABELS + "tables: {public.t: {rows: {label_column: level}}}")
        engine.execute("GRANT stranger TO customer")
    scene.apply()


def test_a_role_that_logs_in_gets_no_members_while_they_would_see_its_statements(scene):
    admin = scene["data_admin"]
    admin.execute(
        "CREATE USER one PASSWORD 'long-enough'; CREATE USER two; CREATE ROLE team; GRANT team TO one"
    )
    for statement in ("GRANT one TO two", "ALTER ROLE team LOGIN", "CREATE USER three IN ROLE one"):
        assert "track_activities" in refusal(admin, statement)
    with scene.server.direct() as engine:
        if engine.info.server_version < 150000:
            return
        engine.execute("GRANT SET ON PARAMETER track_activities TO customer")
    admin.execute("GRANT one TO two")
    assert value(scene.connect("one", password="long-enough"), "SHOW track_activities") == "off"


def test_a_claim_ends_the_sessions_that_came_before_it(scene):
    scene.server.create_account("holder", claim=False)
    early = scene.connect("holder")
    scene.server.claim("holder", scene.server.cli("account", "invite", "holder").stdout.strip())
    assert isinstance(failure(early, "SELECT 1"), psycopg.OperationalError)


def test_the_engine_cant_be_trusted_with_keys(scene):
    with pytest.raises(RuntimeError, match="only a superuser can add the extension"):
        scene.load(
            "CREATE TABLE t (v text)",
            "{version: 1, trusted_engine: true, tables: {public.t: {columns: {v: {encrypt: randomized}}}}}",
        )


def test_old_and_new_are_no_way_to_a_masked_value(scene):
    scene.load(
        "CREATE TABLE t (id int, pay int); INSERT INTO t VALUES (1, 99); GRANT ALL ON t TO PUBLIC",
        LABELS + "tables: {public.t: {columns: {pay: {mask: {with: redact}}}}}",
    )
    for item in ("old.pay", "new.*", "old", "(SELECT to_json(new))", "(old).pay"):
        refusal(scene["analyst"], f"UPDATE t SET id = 1 RETURNING {item}", "0A000")
    beside = "UPDATE t SET id = 2 FROM (TABLE t) old WHERE old.id = t.id RETURNING old.id, old.pay"
    assert rows(scene["analyst"], beside) == [(1, 0)]


DEPENDENTS = """
CREATE TABLE person (code text COLLATE "C" PRIMARY KEY, pay numeric(8, 2) DEFAULT 5, level text, id int);
CREATE TABLE visit (code text REFERENCES person ON DELETE CASCADE, day int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF visit FOR VALUES FROM (0) TO (100);
CREATE TABLE late PARTITION OF visit FOR VALUES FROM (100) TO (9000);
INSERT INTO person SELECT 'p' || id, nullif(id % 7, 0), (ARRAY['low', 'high'])[id % 2 + 1], id
  FROM generate_series(1, 500) id;
INSERT INTO visit SELECT code, id FROM person;
CREATE VIEW paid WITH (security_barrier) AS SELECT id, pay FROM person WHERE id > 0 WITH CHECK OPTION;
CREATE VIEW counted AS SELECT count(*) FROM paid;
ALTER VIEW paid ALTER id SET DEFAULT 1000;
GRANT ALL ON person, visit TO PUBLIC; GRANT SELECT (pay) ON paid TO PUBLIC; GRANT SELECT ON counted TO PUBLIC;
COMMENT ON VIEW paid IS 'a view'; COMMENT ON COLUMN paid.pay IS 'a column';
COMMENT ON CONSTRAINT visit_code_fkey ON visit IS 'a key';
CREATE TRIGGER quiet BEFORE UPDATE OF pay ON person
  FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE person DISABLE TRIGGER quiet;
CREATE TABLE note ();
CREATE POLICY filled ON note AS RESTRICTIVE FOR INSERT WITH CHECK (
  EXISTS (SELECT FROM person WHERE pay IS NULL))
"""
DEFINITIONS = """
SELECT concat(relname, relowner, relacl, reloptions, relforcerowsecurity, pg_get_viewdef(oid),
              obj_description(oid))
  FROM pg_class WHERE relnamespace = 'public'::regnamespace
UNION ALL SELECT concat(attname, format_type(atttypid, atttypmod), attcollation, attacl,
                        col_description(c.oid, attnum))
  FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
  WHERE relnamespace = 'public'::regnamespace AND attnum > 0
UNION ALL SELECT concat(conname, pg_get_constraintdef(oid), obj_description(oid)) FROM pg_constraint
  WHERE connamespace = 'public'::regnamespace
UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE NOT tgisinternal
UNION ALL SELECT p::text FROM pg_policies p
UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid::regclass::text = 'paid'
UNION ALL SELECT p::text FROM person p UNION ALL SELECT v::text FROM visit v ORDER BY 1
"""


def test_columns_are_encrypted_rotated_and_decrypted_with_all_that_rests_on_them(scene):
    scene.load_approving(DEPENDENTS, LABELS + "tables: {public.person: {rows: {label_column: level}}}")
    before = scene.stored(DEFINITIONS)
    joined = "SELECT p.code, pay, day FROM person p JOIN visit v ON p.code = v.code ORDER BY id"
    seen = rows(scene["analyst"], joined)
    assert len(seen) == 250

    code = {"encrypt": {"mode": "deterministic", "key": "codes"}}
    tables = scene.policy["tables"]
    tables["public.person"]["columns"] = {"code": code, "pay": {"encrypt": "randomized"}}
    tables["public.visit"] = {"columns": {"code": {"encrypt": dict(code["encrypt"])}}}
    scene.apply()
    scene.server.cli("keys", "rotate")
    assert scene.is_sealed("person", "pay") and scene.is_sealed("visit", "code")
    assert scene.stored("SELECT count(DISTINCT pay) = count(pay) FROM person") == [(True,)]
    assert rows(scene["analyst"], joined) == seen
    assert value(scene["analyst"], "TABLE counted") == 250
    with scene["analyst"].transaction(force_rollback=True):
        assert value(scene["analyst"], "INSERT INTO person (code) VALUES ('new') RETURNING pay") == 5
    assert failure(scene["analyst"], "INSERT INTO visit VALUES ('nobody', 1)").sqlstate == "23503"

    del tables["public.person"]["columns"], tables["public.visit"]
    scene.apply()
    assert scene.stored(DEFINITIONS) == before


def test_what_rests_on_a_view_that_must_be_made_again_is_named_beforehand(scene):
    with pytest.raises(RuntimeError, match="function public.first.*depends on view public.v"):
        scene.load(
            "CREATE TABLE t (pay int); CREATE VIEW v AS TABLE t;"
            "CREATE FUNCTION first(v) RETURNS int LANGUAGE sql AS 'SELECT 1'",
            "{version: 1, tables: {public.t: {columns: {pay: {encrypt: randomized}}}}}",
        )
