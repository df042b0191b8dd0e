"""What a session has made follows it to another connection, or keeps it where it is. Nobody else gets it."""

import pytest
from harness import wait_until
from harness.checks import failure, rows, value
from harness.pooling import BACKEND, census
from harness.scene import Scene
from protocol.client import raw_client
from protocol.messages import SYNC, bind, describe_statement, execute, int32, kinds, parse, query
from protocol.messages import rows as data
from protocol.messages import sqlstates

TABLES = """
CREATE TABLE staff (id serial PRIMARY KEY, phone text, card text, label text DEFAULT 'public');
INSERT INTO staff (phone, card, label) VALUES ('555-0100', '1111222233334444', 'public'),
                                              ('555-0102', '5555666677778888', 'secret');
CREATE TABLE plain (id int, v text);
INSERT INTO plain VALUES (1, 'one');
CREATE SEQUENCE counter;
GRANT ALL ON staff, plain, counter, staff_id_seq TO app, analyst;
"""
ROUTINES = """
CREATE FUNCTION enter(tenant text) RETURNS text LANGUAGE sql RETURN set_config('shop.tenant', tenant, false);
CREATE FUNCTION put(key text) RETURNS text LANGUAGE sql RETURN set_config('made.' || key, 'x', false);
CREATE FUNCTION put_twice(key text) RETURNS text LANGUAGE sql AS $$ SELECT put(key) || put(key) $$;
CREATE FUNCTION hold() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_lock(7) $$;
CREATE FUNCTION harmless() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE 'UPDATE ' || TG_ARGV[0] || ' SET ' || TG_ARGV[1] || ' = 1'; EXECUTE format('SET ROLE %I', 'set');
  PERFORM set_config('made.' || TG_OP, 'x', true); RETURN NEW; END $$;
"""
OTHER_LANGUAGE = """
CREATE TRUSTED LANGUAGE plother HANDLER plpgsql_call_handler INLINE plpgsql_inline_handler;
CREATE FUNCTION foreign_tongue() RETURNS int LANGUAGE plother AS 'BEGIN RETURN 1; END';
"""
POLICY = """
version: 1
labels: {levels: [public, secret]}
users: {app: {clearance: secret}, analyst: {clearance: public}}
tables:
  public.staff:
    rows: {label_column: label}
    columns: {phone: {encrypt: randomized}, card: {mask: {with: {keep_last: 4}, except: [app]}}}
"""


@pytest.fixture(scope="module")
def shop(server):
    server.sql("data_admin", "CREATE DATABASE shop")
    scene = Scene(server, "shop")
    scene["data_admin"].execute("CREATE ROLE clerk")
    with server.direct("shop") as engine:
        engine.execute(OTHER_LANGUAGE)
    scene.load(TABLES + ROUTINES, POLICY.split("tables:")[0])
    scene["data_admin"].execute("GRANT clerk TO app")
    return scene


@pytest.fixture(scope="module")
def protected(shop):
    """The routines stay where nothing is protected, and so need no approval."""
    shop.server.sql("data_admin", "CREATE DATABASE vault")
    return Scene(shop.server, "vault").load(TABLES, POLICY)


@pytest.fixture
def scene(shop):
    yield shop
    shop.server.close_connections()


@pytest.mark.parametrize(
    "change, question, answer",
    [
        ("SET search_path = 'no where', public", "SHOW search_path", '"no where", public'),
        ("SET TIME ZONE INTERVAL '+05:30' HOUR TO MINUTE", "SHOW timezone", "<+05:30>-05:30"),
        ("SET work_mem = '9MB'", "SHOW work_mem", "9MB"),
        ("SET client_encoding = GBK; SET app.who = '张''三'", "SHOW app.who", "张'三"),
        ("SET standard_conforming_strings = off", r"SELECT 'a\tb'", "a\tb"),
        ("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "SHOW transaction_read_only", "on"),
        ("SET ROLE clerk", "SELECT current_user", "clerk"),
        ('SET /* quoted */ SESSION "App.Tenant" TO 7', "SHOW app.tenant", "7"),
        ("SELECT set_config('app.tenant', '8', false)", "SHOW app.tenant", "8"),
        ("BEGIN; SET LOCAL app.tenant = 9; COMMIT", "SHOW app.tenant", ""),
        ("BEGIN; SET work_mem = '9MB'; ROLLBACK", "SHOW work_mem", "4MB"),
        ("SELECT enter('acme')", "SHOW shop.tenant", "acme"),
        ("DO $$ BEGIN EXECUTE format('SET app.deep = %L', 'yes'); END $$", "SHOW app.deep", "yes"),
        ("SET plpgsql.print_strict_params = on", "SHOW plpgsql.print_strict_params", "on"),
        ("PREPARE one (int) AS SELECT v FROM plain WHERE id = $1", "EXECUTE one (1)", "one"),
    ],
)
def test_state_follows_its_session(scene, crowd, change, question, answer):
    session = scene.connect("app")
    session.execute(change)
    for _ in range(2):
        crowd.sweep()
        assert value(session, question) == answer


def test_a_setting_named_by_a_parameter_follows_too(scene, crowd):
    session = scene.connect("app")
    session.execute("SELECT set_config(%s, %s, false)", ["request.who", "ada"])
    crowd.sweep()
    assert value(session, "SHOW request.who") == "ada"


def test_a_restored_value_is_in_no_statements_text(scene, crowd):
    with raw_client(scene, "app") as client:
        client.ask(parse("SELECT set_config('request.token', $1, false)"), bind("canary"), execute(), SYNC)
        crowd.sweep()
        client.ask(SYNC)
        ((text,),) = scene.stored("SELECT query FROM pg_stat_activity WHERE usename = 'app'")
        assert "request.token" in text and "canary" not in text and b"canary".hex() not in text
        assert data(client.query("SHOW request.token")) == [[b"canary"]]


def test_reset_goes_back_to_the_sessions_own_start(scene, crowd):
    session = scene.connect("app", options="-c work_mem=5MB", application_name="mine")
    session.execute("SET work_mem = '6MB'; SET application_name = 'changed'")
    crowd.sweep(account="app")
    assert value(session, "SHOW application_name") == session.info.parameter_status("application_name")
    session.execute("RESET ALL")
    assert value(session, "SHOW work_mem") == "5MB"
    assert session.info.parameter_status("application_name") == "mine"


def test_the_next_client_on_a_connection_finds_it_as_new(scene, crowd):
    state = """SELECT current_user, current_setting('TimeZone'), current_setting('trias.end_user'),
               (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_settings
                WHERE source = 'session' AND name NOT LIKE 'transaction%')"""
    first = scene.connect("app")  # a lineage's first connection is never shared
    fresh = rows(first, state)
    session = scene.connect("app")
    backend = value(session, BACKEND)
    session.execute(
        "SET TIME ZONE 'Asia/Tokyo'; SET trias.end_user = 'ada'; PREPARE p AS SELECT 1; SET ROLE clerk"
    )
    crowd.occupy(1)
    assert rows(first, state) == fresh
    assert value(first, BACKEND) == backend
    assert first.info.parameter_status("TimeZone") == fresh[0][1]
    assert rows(session, state)[0][:4] == ("clerk", "Asia/Tokyo", "ada", 1)


def test_not_even_the_name_of_a_custom_setting_passes_on(scene, crowd):
    first, session = scene.connect("app"), scene.connect("app")
    session.execute("SET app.tenant = 7")
    crowd.occupy(1)
    assert value(first, "SELECT current_setting('app.tenant', true)") is None


def test_a_connection_never_passes_to_another_account(scene, crowd):
    crowd.occupy(1)
    sessions = [scene.connect(name) for name in ("app", "analyst", "app", "analyst")]
    backends = {"app": set(), "analyst": set()}
    for session in 2 * sessions:
        assert value(session, "SELECT session_user") == session.info.user
        backends[session.info.user].add(value(session, BACKEND.replace("pid", "(pid, backend_start)::text")))
    assert not backends["app"] & backends["analyst"]


@pytest.mark.parametrize(
    "tie, release",
    [
        ("CREATE TEMP TABLE mine AS SELECT 1", "DROP TABLE mine"),
        ("CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "DISCARD TEMP"),
        ("SELECT pg_advisory_lock_shared(1)", "SELECT pg_advisory_unlock_all()"),
        ("SELECT hold()", "SELECT pg_advisory_unlock(7)"),
        ("LISTEN news", "UNLISTEN *"),
        ("DECLARE kept CURSOR WITH HOLD FOR SELECT 1", "CLOSE kept"),
        ("SELECT nextval('counter'), currval('counter')", "DISCARD ALL"),
        ("DO $$ BEGIN EXECUTE 'PREPARE unseen AS SELECT 1'; END $$", "DEALLOCATE ALL"),
        ("SELECT setseed(0.5)", None),
        ("SELECT set_config('app.' || 'computed', 'x', false)", None),
        ("SELECT put_twice('key')", None),
        ("SELECT foreign_tongue()", None),
        ("DO LANGUAGE plother 'BEGIN END'", None),
    ],
)
def test_a_session_is_pinned_for_as_long_as_it_must_be(scene, crowd, tie, release):
    session = scene.connect("app")
    session.execute(tie)
    assert crowd.cannot_move(session)
    if release:
        session.execute(release)
        crowd.sweep()


def test_a_listener_hears_while_the_pool_is_short(scene, crowd):
    session, heard = scene.connect("app"), []
    session.add_notify_handler(lambda notification: heard.append(notification.payload))
    session.execute("LISTEN news")
    senders = [scene.connect("app") for _ in range(3)]
    for number, sender in enumerate(3 * senders):
        sender.execute(f"NOTIFY news, '{number}'")
    session.execute("SELECT")
    assert heard == [str(number) for number in range(9)]


def test_lastval_is_kept_though_it_was_never_asked_for(scene, crowd):
    session = scene.connect("app")
    taken = value(session, "SELECT nextval('counter')")
    assert crowd.cannot_move(session)
    assert value(session, "SELECT lastval()") == taken


def test_sequences_alone_do_not_use_up_the_pool_and_never_show_anothers_value(scene):
    sessions = [scene.connect("app") for _ in range(6)]
    taken = [value(session, "SELECT nextval('counter')") for session in sessions]
    assert len(set(taken)) == 6
    assert failure(sessions[0], "SELECT lastval()").sqlstate == "55000"


def test_sequence_values_are_kept_once_a_session_of_the_kind_has_read_one(scene, crowd):
    scene["app"].execute("SELECT")  # a kind is forgotten with its last session
    with scene.connect("app") as reader:
        reader.execute("SELECT nextval('counter'), lastval()")
    crowd.sweep()
    sessions = [scene.connect("app") for _ in range(2)]
    taken = [value(session, "SELECT nextval('counter')") for session in sessions]
    with raw_client(scene, "app") as waiter:
        waiter.send(query("SELECT 1"))
        wait_until(lambda: census(scene.server, "pinned") == 2, "both to be asked")
        assert not waiter.has_input(0.2)
        assert [value(session, "SELECT lastval()") for session in sessions] == taken
        sessions[0].execute("DISCARD SEQUENCES")
        assert data(waiter.ask()) == [[b"1"]]


def test_a_session_whose_state_cannot_be_read_stays_and_is_asked_again(scene, crowd):
    session = scene.connect("app")
    session.execute("SET work_mem = '9MB'")
    with scene.server.direct("shop") as engine:
        engine.execute(
            "REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC; GRANT USAGE ON LANGUAGE plpgsql TO other"
        )
        try:
            assert crowd.cannot_move(session)
        finally:
            engine.execute("GRANT USAGE ON LANGUAGE plpgsql TO PUBLIC")
    assert "reading its state failed with SQLSTATE 42501" in scene.server.log()
    crowd.sweep()
    assert value(session, "SHOW work_mem") == "9MB"


def test_a_lost_statement_is_still_there_for_every_purpose(scene, crowd):
    session = scene.connect("app")
    session.execute("PREPARE a AS SELECT 1; PREPARE b AS TABLE plain; PREPARE c AS SELECT 3")
    crowd.sweep()
    assert failure(session, "PREPARE a AS SELECT 2").sqlstate == "42P05"
    assert value(session, "EXECUTE a") == 1
    assert "plain" in value(session, "EXPLAIN EXECUTE b")
    session.execute("DEALLOCATE c")
    crowd.sweep()
    assert rows(session, "SELECT name FROM pg_prepared_statements ORDER BY 1") == [("a",), ("b",)]
    assert failure(session, "EXECUTE c").sqlstate == "26000"


def test_a_statement_keeps_its_parameters_types_and_fails_only_when_it_is_used(scene, crowd):
    scene.connect("data_admin").execute("CREATE TABLE typed AS SELECT 1 AS n; GRANT ALL ON typed TO app")
    with raw_client(scene, "app") as client:
        client.ask(parse("SELECT 'found' FROM typed WHERE n = $1", "s"), SYNC)
        crowd.sweep()
        scene.connect("data_admin").execute("ALTER TABLE typed ALTER n TYPE bigint")
        assert data(client.ask(bind(int32(1), statement="s", formats=[1]), execute(), SYNC)) == [[b"found"]]
        crowd.sweep()
        scene.connect("data_admin").execute("DROP TABLE typed")
        assert sqlstates(client.ask(parse("SELECT 1", "s"), SYNC)) == ["42P05"]
        assert data(client.query("SELECT 2")) == [[b"2"]]
        assert sqlstates(client.ask(bind("1", statement="s"), execute(), SYNC)) == ["42P01"]


def test_a_new_login_gets_the_roles_new_defaults_and_is_checked_by_the_engine(scene, crowd):
    admin = scene.connect("data_admin")
    elder = [scene.connect("analyst") for _ in range(3)]
    admin.execute("ALTER DATABASE shop SET work_mem = '7MB'")
    assert value(scene.connect("analyst"), "SHOW work_mem") == "7MB"
    admin.execute("ALTER DATABASE shop RESET work_mem")
    assert value(scene.connect("analyst"), "SHOW work_mem") == "4MB"
    admin.execute("REVOKE CONNECT ON DATABASE shop FROM PUBLIC")
    try:
        with pytest.raises(Exception, match="permission denied for database"):
            scene.connect(elder[0].info.user)
    finally:
        admin.execute("GRANT CONNECT ON DATABASE shop TO PUBLIC")


@pytest.mark.parametrize("name", ["stmtcache_1", ""])
@pytest.mark.parametrize("second", ["app", "analyst"])
def test_case_20_two_clients_use_one_name_on_one_connection(protected, crowd, name, second):
    crowd.occupy(1)
    expected = [[b"1111222233334444"], [b"5555666677778888"]] if second == "app" else [[b"****4444"]]
    with raw_client(protected, "app") as one, raw_client(protected, second) as two:
        described = one.ask(
            parse("SELECT phone, id FROM staff WHERE id = $1", name), describe_statement(name), SYNC
        )
        two.ask(parse("SELECT card FROM staff ORDER BY id", name), describe_statement(name), SYNC)
        assert kinds(described) == "1tTZ"
        for _ in range(3):
            replies = one.ask(bind("2", statement=name), execute(), SYNC)
            assert (kinds(replies), data(replies)) == ("2DCZ", [[b"555-0102", b"2"]])
            assert data(two.ask(bind(statement=name), execute(), SYNC)) == expected


def test_an_end_user_narrows_only_its_own_session(protected, crowd):
    crowd.occupy(1)
    narrowed, whole = protected.connect("app"), protected.connect("app")
    narrowed.execute("SET trias.end_user = 'analyst'")
    for _ in range(3):
        assert rows(narrowed, "SELECT phone, card FROM staff") == [("555-0100", "****4444")]
        assert value(whole, "SELECT count(*) FROM staff WHERE card LIKE '5555%' AND phone > '5'") == 1
    users = [event.get("end_user") for event in protected.server.audit_events(user="app", action="select")]
    assert users[-6:] == 3 * ["analyst", users[-1]] and not users[-1]
