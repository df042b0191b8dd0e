"""Admission, keys and installation."""

import shutil

import pytest
from harness import Postgres, run
from harness.processes import Daemon
from harness.sealed import SealedDatabase, column_key
from psycopg import errors


def rows(connection, statement):
    return connection.execute(statement).fetchall()


@pytest.fixture(scope="module")
def staff(sealed):
    phone, pay = sealed.slots("varchar(12)", "numeric(8,2)")
    sealed.create("staff", f"id int, phone {phone} UNIQUE, pay {pay}")
    sealed.control.execute("INSERT INTO staff SELECT n, 'canary' || n, n FROM generate_series(1, 1000) n")


def test_an_outsider_reads_and_writes_sealed_bytes(staff, outsider, app):
    [(text,)] = rows(outsider, "SELECT pay FROM staff WHERE id = 1")
    [(binary,)] = outsider.execute("SELECT pay FROM staff WHERE id = 1", binary=True)
    assert text == "\\x" + binary.hex() and binary.startswith(b"\1\0\0\2")
    outsider.execute("UPDATE staff SET pay = %s WHERE id = 1", [text])
    outsider.execute(f"UPDATE staff SET pay = '{text}' WHERE id = 1")
    assert rows(app, "SELECT pay FROM staff WHERE id = 1") == [("1.00",)]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT CAST(pay AS numeric) FROM staff",
        "SELECT CAST(pay AS float8) FROM staff",
        "SELECT upper(phone) FROM staff",
        "SELECT to_json(pay) FROM staff",
        "SELECT id FROM staff WHERE phone = 'canary1'",
        "SELECT id FROM staff WHERE greatest(phone, '\\x0063') IS NULL",
        "UPDATE staff SET pay = 1.5",
        "UPDATE staff SET pay = 1",
        "UPDATE staff SET phone = 'plain'",
        "UPDATE staff SET phone = '\\x00706c61696e'",
        "UPDATE staff SET phone = '\\x01000002" + "00" * 40 + "'",
        "SELECT trias_private.admit_session()",
    ],
)
def test_an_outsider_gets_and_gives_no_plaintext(staff, outsider, statement):
    with pytest.raises(errors.InsufficientPrivilege):
        outsider.execute(statement)


def test_only_a_superuser_admits_or_delivers(sealed):
    with sealed.postgres.connect(sealed.name) as connection:
        for call in ("admit_session()", "accept_keys('')"):
            with pytest.raises(errors.InsufficientPrivilege, match="only Trias"), connection.transaction():
                connection.execute("GRANT USAGE ON SCHEMA trias_private TO app; SET ROLE app")
                connection.execute(f"SELECT trias_private.{call}")
        with pytest.raises(errors.InvalidParameterValue, match="damaged"):
            connection.execute("SELECT trias_private.accept_keys(%s)", [b"x" * 100])


def test_admission_outlasts_rollback_and_discard_but_not_the_session(staff, sealed):
    with sealed.postgres.connect(sealed.name) as connection:
        connection.execute("BEGIN; SELECT trias_private.admit_session(); ROLLBACK")
        connection.execute("DISCARD ALL")
        assert rows(connection, "SELECT phone FROM staff WHERE id = 1") == [("canary1",)]
    for _ in range(5):
        with sealed.connect(admitted=False) as outsider:
            assert rows(outsider, "SELECT phone FROM staff WHERE id = 1")[0][0].startswith("\\x01")


def test_parallel_workers_share_their_leaders_admission(staff, app, outsider):
    query = "SELECT sum(CAST(pay AS numeric(8,2))) FROM staff"
    for connection in (app, outsider):
        connection.execute("SET force_parallel_mode = on; SET parallel_leader_participation = off")
    assert "Workers Launched: 1" in str(rows(app, "EXPLAIN ANALYZE " + query))
    assert rows(app, query) == [(500500,)]
    with pytest.raises(errors.InsufficientPrivilege):
        outsider.execute(query)


def test_a_damaged_value_is_an_error_that_shows_none_of_it(sealed, outsider, app):
    sealed.create("damaged", "v {}".format(*sealed.slots("text")))
    app.execute("INSERT INTO damaged VALUES ('canary')")
    [(text,)] = rows(outsider, "SELECT v FROM damaged")
    outsider.execute("UPDATE damaged SET v = %s", [text[:-1] + ("0" if text[-1] != "0" else "1")])
    with pytest.raises(errors.DataCorrupted) as raised:
        app.execute("SELECT CAST(v AS text) FROM damaged")
    assert "damaged" in str(raised.value) and text[12:20] not in str(raised.value)
    app.execute("ANALYZE damaged; DROP TABLE damaged")


def test_a_value_from_another_slot_is_sealed_again(sealed, app, outsider):
    first, second = sealed.slots("text", "text")
    sealed.create("pair", f"a {first}, b {second}")
    app.execute("INSERT INTO pair VALUES ('x'); UPDATE pair SET b = a")
    [(a, b)] = rows(outsider, "SELECT a, b FROM pair")
    assert int(b[4:10], 16) == int(a[4:10], 16) + 1
    with pytest.raises(errors.InsufficientPrivilege):
        outsider.execute("UPDATE pair SET b = a")


def test_the_declared_types_limits_hold_for_binary_parameters(sealed, app):
    sealed.create("short", "v {}".format(*sealed.slots("varchar(3)")))
    insert = b"INSERT INTO short VALUES ($1) RETURNING v"
    assert app.pgconn.exec_params(insert, ["é    ".encode()], None, [1]).get_value(0, 0) == "é  ".encode()
    assert (
        b"too long for type character varying(3)"
        in app.pgconn.exec_params(insert, [b"four"], None, [1]).error_message
    )
    assert b"invalid byte sequence" in app.pgconn.exec_params(insert, [b"\xff"], None, [1]).error_message


def test_a_default_holds_no_key(sealed, app):
    old, new = sealed.slots("text", "text")
    sealed.create("notes", f"id int, note {old} DEFAULT 'none'")
    sealed.control.execute(f"ALTER TABLE notes ALTER note TYPE {new}; DROP DOMAIN {old}")
    assert rows(app, "INSERT INTO notes VALUES (1) RETURNING note") == [("none",)]
    [(stored,)] = rows(app, "SELECT adbin FROM pg_attrdef WHERE adrelid = 'notes'::regclass")
    assert " 0 " + " ".join(map(str, b"none")) + " ]" in stored


def test_a_direct_dump_keeps_ciphertext_and_restores(upstream):
    original = SealedDatabase(upstream, "original")
    original.create("t", "v {} PRIMARY KEY DEFAULT 'none'".format(*original.slots("char(8)")))
    original.control.execute("INSERT INTO t VALUES ('canary')")
    dump = run("pg_dump", upstream.url("original")).stdout
    assert "canary" not in dump
    original.control.execute("CREATE DATABASE restored")
    run("psql", "--set=ON_ERROR_STOP=1", upstream.url("restored"), input=dump)
    original.name = "restored"
    with original.connect() as app:
        # Keys belong to one database.
        with pytest.raises(errors.DataCorrupted, match="doesn't hold"):
            app.execute("SELECT v FROM t")
        original.install(*original.delivered)
        app.execute("INSERT INTO t DEFAULT VALUES")
        assert rows(app, "SELECT v FROM t ORDER BY v") == [("canary  ",), ("none    ",)]


def test_a_delivery_replaces_a_slot_in_running_sessions(sealed, app):
    [domain] = sealed.slots("varchar(3)")
    number = domain.rpartition("_")[2]
    sealed.create("codes", f"code {domain}")
    with pytest.raises(errors.StringDataRightTruncation):
        app.execute("INSERT INTO codes VALUES ('four')")
    sealed.install(f"slot:{number}:8:{number}")
    app.execute("INSERT INTO codes VALUES ('four')")


def test_installing_again_changes_nothing_and_a_new_library_takes_over(staff, sealed, app):
    libraries = "SELECT probin, max(xmin::text) FROM pg_proc WHERE probin LIKE './%' GROUP BY 1"
    [(path, _)] = before = rows(sealed.control, libraries)
    sealed.install()
    assert rows(sealed.control, libraries) == before

    data = sealed.postgres.folder / "data"
    shutil.copy(data / path, data / "older.so")
    sealed.control.execute("UPDATE pg_proc SET probin = './older.so' WHERE probin = %s", [path])
    query = "SELECT id FROM staff WHERE CAST(phone AS varchar(12)) = 'canary5'"
    assert rows(app, query) == [(5,)]
    sealed.install()
    assert [row[0] for row in rows(sealed.control, libraries)] == [path]
    assert rows(app, query) == [(5,)]


def test_objects_of_another_format_are_refused(upstream):
    database = SealedDatabase(upstream, "newer")
    database.control.execute(
        """CREATE OR REPLACE FUNCTION trias_private.extension_format() RETURNS integer RETURN 2;
           UPDATE pg_proc SET probin = './newer.so' WHERE probin LIKE './%'"""
    )
    assert "of format 2" in database.install(check=False).stderr


def test_no_file_holds_a_key_or_plaintext_and_a_restart_loses_the_keys():
    postgres = Postgres("--log_statement=all", "--log_parameter_max_length=-1")
    try:
        database = SealedDatabase(postgres, "logged")
        database.create("t", "v {} PRIMARY KEY".format(*database.slots("text")))
        key = column_key(1)
        database.install(f"key:{key.hex()}")
        database.control.execute(
            "INSERT INTO t SELECT reverse('yranac') || generate_series(1, 500); ANALYZE t"
        )
        postgres.daemon.stop()
        assert "accept_keys" in postgres.daemon.output()
        for file in filter(lambda path: path.is_file(), postgres.folder.rglob("*")):
            content = file.read_bytes()
            assert not any(
                secret in content for secret in (key[6:], key[6:].hex().encode(), b"canary1")
            ), file

        # A crash can leave the library cut short.
        [library] = (postgres.folder / "data").glob("trias_*.so")
        library.write_bytes(library.read_bytes()[:1000])
        postgres.daemon = Daemon(postgres.daemon.process.args[2:], postgres.folder / "log")
        postgres.daemon.wait_for("ready to accept connections")
        database.install()
        with database.connect() as app:
            with pytest.raises(errors.DataCorrupted):
                app.execute("SELECT v FROM t")
            with pytest.raises(errors.ObjectNotInPrerequisiteState):
                app.execute("INSERT INTO t VALUES ('x')")
            database.install("slot:1:-1:1", f"key:{key.hex()}")
            assert rows(app, "SELECT min(v) FROM t") == [("canary1",)]
    finally:
        postgres.remove()
