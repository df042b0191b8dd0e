"""Writes and reads that other encrypting proxies have got wrong."""

from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from harness import run
from harness.checks import all_fields, copy_in, copy_out, failure, refusal, rows, value


def is_trusted(scene):
    return scene.server.upstream is None


def test_existing_values_are_sealed_and_read_back(sealed):
    assert all(sealed.is_sealed("staff", column) for column in ("phone", "pay", "note"))
    assert rows(sealed["app"], "SELECT * FROM staff WHERE id = 1") == [
        (1, "a", "555-0100", Decimal(100), "x", "1111222233334444")
    ]


def test_returning_a_constant(sealed):
    insert = "INSERT INTO staff(id,phone) VALUES (3,'555-0103') RETURNING 7, phone AS p"
    assert rows(sealed["app"], insert) == [(7, "555-0103")]
    assert sealed.is_sealed("staff", "phone")


def test_a_batch(sealed):
    people = [(number, f"555-{number}") for number in range(10, 30)]
    with sealed["app"].transaction(), sealed["app"].cursor() as cursor:
        cursor.executemany("INSERT INTO staff(id,phone) VALUES (%s,%s)", people)
        assert cursor.rowcount == 20
    assert rows(sealed["app"], "SELECT id, phone FROM staff WHERE id > 2 ORDER BY id") == people
    assert sealed.is_sealed("staff", "phone")


def test_a_jdbc_batch(sealed):
    url = f"jdbc:postgresql://127.0.0.1:{sealed.server.port}/{sealed.database}"
    program = Path(__file__).with_name("Batch.java")
    result = run(
        "java", "-cp", "/usr/share/java/postgresql.jar", program, url, sealed.server.passwords["app"]
    )
    assert result.stdout.strip() == str([1] * 20)
    expected = [(3, None, None), (4, "", "")] + [(number, None, f"555-{number}") for number in range(10, 30)]
    assert rows(sealed["app"], "SELECT id, name, phone FROM staff WHERE id > 2 ORDER BY id") == expected
    assert sealed.is_sealed("staff", "phone")


def test_null_and_the_empty_string(sealed):
    for row in ((3, None, None), (4, "", "")):
        sealed["app"].execute("INSERT INTO staff(id,name,phone) VALUES (%s,%s,%s)", row)
    found = rows(sealed["app"], "SELECT id, name IS NULL, phone IS NULL FROM staff WHERE id > 2 ORDER BY id")
    assert found == [(3, True, True), (4, False, False)]


def test_a_default(sealed):
    sealed["app"].execute("INSERT INTO staff(id) VALUES (3)")
    assert rows(sealed["app"], "SELECT id, note FROM staff WHERE note = ''") == [(3, "")]
    assert sealed.is_sealed("staff", "note")
    sealed.approve("ALTER TABLE staff ALTER note SET DEFAULT 'none'")
    assert value(sealed["app"], "INSERT INTO staff(id) VALUES (4) RETURNING note") == "none"
    assert sealed.is_sealed("staff", "note")


def test_schemas_and_quoted_names(engine):
    engine.load(
        """CREATE SCHEMA hr; CREATE TABLE hr."Staff" (id int, "Phone" text);
           CREATE TABLE hr.staff (id int, phone text);
           GRANT USAGE ON SCHEMA hr TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA hr TO PUBLIC""",
        """{version: 1, users: {app: {}},
            tables: {'hr."Staff"': {columns: {'"Phone"': {encrypt: randomized}}}}}""",
    )
    engine["app"].execute(
        """INSERT INTO hr."Staff"(id,"Phone") VALUES (1,'p'); INSERT INTO HR.STAFF(id,phone) VALUES (1,'q')"""
    )
    assert engine.is_sealed('hr."Staff"', '"Phone"')
    assert engine.stored("SELECT phone FROM hr.staff") == [("q",)]
    engine.policy["tables"]['hr."Staff"']["columns"]["phone"] = {"encrypt": "randomized"}
    assert "has no column phone" in engine.apply(check=False).stderr


def test_an_upsert_with_parameters(sealed):
    upsert = (
        "INSERT INTO staff(id,phone) VALUES (%s,%s) ON CONFLICT (id) "
        "DO UPDATE SET phone = %s, note = excluded.phone RETURNING phone, note"
    )
    assert rows(sealed["app"], upsert, (1, "m", "n")) == [("n", "m")]
    assert rows(sealed["app"], upsert % (1, "'o'", "'p'")) == [("p", "o")]
    assert sealed.is_sealed("staff", "phone") and sealed.is_sealed("staff", "note")


def test_an_orm(sealed):
    app = sealed["app"]
    assert value(app, 'INSERT INTO "staff" ("phone","id") VALUES (%s,%s) RETURNING "id"', ("z", 3)) == 3
    found = rows(app, 'SELECT "staff".* FROM "staff" WHERE "staff"."phone" = %s LIMIT %s', ("z", 1))
    assert found == [(3, None, "z", None, "", None)]
    app.execute(
        "INSERT INTO staff (id, phone) SELECT p0::INTEGER, p1::VARCHAR "
        "FROM (VALUES (%s::INTEGER, %s::VARCHAR, 0),"
        " (%s::INTEGER, %s::VARCHAR, 1)) AS imp_sen(p0, p1, sen_counter) ORDER BY sen_counter",
        (4, "d", 5, None),
    )
    app.execute(
        "UPDATE staff SET pay = "
        "(CASE WHEN id = 4 THEN %s WHEN id = 5 THEN -1.25 ELSE NULL END)::numeric(5, 1) "
        "WHERE id IN (4, 5)",
        (Decimal("7.77"),),
    )
    found = rows(app, "SELECT phone, pay FROM staff WHERE id > 3 ORDER BY id")
    assert found == [("d", Decimal("7.8")), (None, Decimal("-1.3"))]
    assert sealed.is_sealed("staff", "phone")


def test_other_write_paths(sealed):
    app = sealed["app"]
    app.execute("INSERT INTO staff VALUES (3, 'c', 'it''s', -3), (4, 'd', E'a\\\\b', DEFAULT)")
    app.execute("INSERT INTO staff (id, phone, note) SELECT id + 10, phone, $$n$$ FROM staff WHERE id = 1")
    app.execute(
        "MERGE INTO staff t USING (VALUES (2), (5)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET "
        "(phone, pay) = ('two', 2e1) WHEN NOT MATCHED THEN INSERT (id, phone) VALUES (s.id, %s)",
        ("five",),
    )
    assert rows(app, "SELECT id, phone, pay, note FROM staff WHERE id > 1 ORDER BY id") == [
        (2, "two", 20, "y"),
        (3, "it's", -3, ""),
        (4, "a\\b", None, ""),
        (5, "five", None, ""),
        (11, "555-0100", None, "n"),
    ]
    assert all(sealed.is_sealed("staff", column) for column in ("phone", "pay", "note"))


def test_views(sealed):
    sealed["data_admin"].execute("CREATE VIEW sv AS SELECT id, phone AS tel, card AS c FROM staff")
    found = rows(sealed["app"], "SELECT tel, c FROM sv WHERE tel = '555-0100'")
    assert found == [("555-0100", "1111222233334444")]
    assert value(sealed["analyst"], "SELECT c FROM sv WHERE id = 1") == "****4444"
    assert value(sealed["app"], "UPDATE sv SET tel = 'new' WHERE tel = '555-0102' RETURNING tel") == "new"


def test_subqueries_aliases_and_with(sealed):
    for query in (
        "SELECT q.id FROM (SELECT id, phone AS t FROM staff) q WHERE q.t = '555-0102'",
        "WITH staff(k,t) AS (SELECT id, phone FROM public.staff) SELECT k FROM staff WHERE t = '555-0102'",
    ):
        assert rows(sealed["app"], query) == [(2,)]


def test_like(sealed):
    queries = {
        "SELECT id FROM staff WHERE phone LIKE '%2'": 2,
        "SELECT count(*) FROM staff WHERE phone LIKE '0100%'": 0,
    }
    for query, expected in queries.items():
        if is_trusted(sealed):
            assert value(sealed["app"], query) == expected
        else:
            assert "phone" in refusal(sealed["app"], query, "0A000")


def test_a_mask_holds_in_functions_conditions_and_errors(sealed):
    analyst = sealed["analyst"]
    assert rows(analyst, "SELECT upper(card), card || '' FROM staff WHERE id = 1") == [("****4444",) * 2]
    whole_row = "SELECT to_jsonb(s) ->> 'card' FROM staff s WHERE id = 1"
    if is_trusted(sealed):
        assert value(analyst, whole_row) == "****4444"
    else:
        assert "whole-row" in refusal(analyst, whole_row, "0A000")
    for digit in "19":
        assert value(analyst, f"SELECT count(*) FROM staff WHERE card LIKE '{digit}%'") == 0
    error = all_fields(failure(analyst, "SELECT card::date FROM staff WHERE id = 1"))
    assert "****4444" in error and "1111" not in error


def test_binary_values_keep_their_type_and_scale(sealed):
    cursor = sealed["app"].cursor(binary=True)
    cursor.execute("UPDATE staff SET pay = %b WHERE id = 1 RETURNING pay", (Decimal("-12.50"),))
    assert str(cursor.fetchone()[0]) == "-12.50" and cursor.description[0].type_code == 1700


def test_cursors_and_prepare(sealed):
    app = sealed["app"]
    with app.transaction(), app.cursor("named") as cursor:
        cursor.execute("SELECT phone FROM staff WHERE note <> %s ORDER BY id", ("",))
        assert [cursor.fetchone(), cursor.fetchone()] == [("555-0100",), ("555-0102",)]
    app.execute("PREPARE by_id AS SELECT phone FROM staff WHERE id = $1")
    assert value(app, "EXECUTE by_id(2)") == "555-0102"


@pytest.mark.parametrize("labelled", [False, True])
def test_copy(sealed, labelled):
    if labelled:
        sealed.policy |= {"labels": {"levels": ["low"]}, "users": {"app": {"clearance": "low"}}}
        sealed.policy["tables"]["public.staff"]["rows"] = {"label_from": "'low'"}
        sealed.apply()
    app = sealed["app"]
    with app.cursor().copy("COPY staff(id,phone) FROM STDIN (FORMAT csv)") as copy:
        copy.write("3,555-")
        copy.write('0103\n4,\n5,""\n')
    assert copy_in(app, "COPY staff(id,phone,pay) FROM STDIN", "6\ta\\tb\t1.50\n") == 1
    with app.cursor().copy("COPY staff(id,phone,pay) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "text", "numeric"])
        copy.write_row((7, "binary", Decimal("2.0")))
    assert copy_out(app, "COPY (SELECT phone, pay FROM staff WHERE id > 2 ORDER BY id) TO STDOUT CSV") == (
        '555-0103,\n,\n"",\na\tb,1.50\nbinary,2.0\n'
    )
    assert "6\t\\N\ta\\tb\t1.50\t\t\\N\n" in copy_out(app, "COPY staff TO STDOUT")
    with app.cursor().copy("COPY staff(phone,pay) TO STDOUT (FORMAT binary)") as copy:
        copy.set_types(["text", "numeric"])
        assert ("binary", Decimal("2.0")) in list(copy.rows())
    with pytest.raises(psycopg.errors.InvalidTextRepresentation):
        copy_in(app, "COPY staff(id,pay) FROM STDIN", "8\t1\n9\tmuch\n")
    assert value(app, "SELECT count(*) FROM staff") == 7
    assert sealed.is_sealed("staff", "phone") and sealed.is_sealed("staff", "pay")


def test_a_schema_change_under_a_prepared_statement(sealed):
    app = sealed["app"]
    app.execute("PREPARE everything AS SELECT * FROM staff WHERE id = 1")
    assert len(rows(app, "EXECUTE everything")[0]) == 6
    sealed.approve("ALTER TABLE staff DROP COLUMN name")
    assert failure(app, "EXECUTE everything").sqlstate == "0A000"
    assert rows(sealed["analyst"], "SELECT * FROM staff WHERE id = 1") == [
        (1, "555-0100", 100, "x", "****4444")
    ]


def test_an_account_with_no_entry_gets_no_plaintext(sealed):
    owner = sealed["data_admin"]
    assert rows(owner, "SELECT * FROM staff WHERE id = 1") == [(1, "a", "****4444")]
    assert "encrypted" in refusal(owner, "SELECT phone FROM staff")
    assert "555" not in str(rows(owner, "SELECT to_jsonb(s) - 'card' FROM staff s")) + copy_out(
        owner, "COPY staff (id, name) TO STDOUT"
    )
    assert "555" not in all_fields(failure(owner, "UPDATE staff SET id = NULL"))


def test_masks_on_encrypted_columns(sealed):
    columns = sealed.policy["tables"]["public.staff"]["columns"]
    columns["card"]["encrypt"] = "deterministic"
    columns["pay"]["mask"] = {"except": ["app"]}
    columns["phone"]["mask"] = {"with": "hash", "except": ["app"]}
    sealed.apply()
    pseudonym = value(sealed["analyst"], "SELECT phone FROM staff WHERE id = 1")
    for account in ("analyst", "data_admin"):
        for query in (
            "SELECT card, pay, phone FROM staff WHERE id = 1",
            "UPDATE staff SET name = 'a' WHERE id = 1 RETURNING card, pay, phone",
        ):
            assert rows(sealed[account], query) == [("****4444", 0, pseudonym)]
        assert copy_out(sealed[account], "COPY staff (card) TO STDOUT").count("****") == 2
    assert len(pseudonym) == 32 and sealed.is_sealed("staff", "card")
    sealed["analyst"].execute("UPDATE staff SET pay = 0 WHERE id = 1")
    assert value(sealed["app"], "SELECT pay FROM staff WHERE id = 1") == 100
    guess = "SELECT count(*) FROM staff WHERE card = '1111222233334444'"
    if is_trusted(sealed):
        assert value(sealed["analyst"], guess) == 0
    else:
        assert "mask" in refusal(sealed["analyst"], guess, "0A000")


def test_the_engine_rejects_what_is_not_sealed(sealed):
    with sealed.server.direct(sealed.database) as direct:
        for given in ("'555-0199'", "'555-0199'::text", "note"):
            failure(direct, f"UPDATE staff SET phone = {given}")
    assert value(sealed["app"], "SELECT phone FROM staff WHERE id = 1") == "555-0100"


def test_a_copy_made_on_the_engine_stays_sealed(sealed):
    with sealed.server.direct(sealed.database) as direct:
        direct.execute("CREATE TABLE public.kept AS SELECT phone FROM public.staff")
        direct.execute("GRANT SELECT ON public.kept TO PUBLIC")
    sealed["data_admin"].execute("CREATE VIEW unrelated AS SELECT 1")
    sealed.server.cli("keys", "rotate")
    assert "public.kept.phone holds encrypted values" in sealed.apply().stdout
    assert "has no rule" in refusal(sealed["app"], "TABLE kept")
    del sealed.policy["tables"]["public.staff"]["columns"]["phone"]
    sealed.apply()
    assert sealed.is_sealed("kept", "phone") and not sealed.is_sealed("staff", "phone")

    sealed.policy["tables"]["public.kept"] = {"columns": {"phone": {"encrypt": "randomized"}}}
    sealed.apply()
    assert value(sealed["app"], "SELECT count(phone) FROM kept") == 2


def test_a_damaged_value_is_an_error(sealed):
    ((good,),) = sealed.stored("SELECT concat(phone) FROM staff WHERE id = 2")
    sealed.stored(
        f"UPDATE staff SET phone = '{good[:-1]}{'1' if good[-1] == '0' else '0'}' WHERE id = 2 RETURNING 1"
    )
    app = sealed["app"]
    for statement in ("SELECT phone FROM staff ORDER BY id", "UPDATE staff SET name = 'z' RETURNING phone"):
        assert failure(app, statement).sqlstate == "XX001"
    with pytest.raises(psycopg.errors.DataCorrupted):
        copy_out(app, "COPY staff TO STDOUT")
    assert rows(app, "SELECT name, phone FROM staff WHERE id = 1") == [("a", "555-0100")]
    assert "staff.phone" in sealed.server.cli("keys", "rotate", check=False).stderr
    app.execute("UPDATE staff SET phone = 'mended' WHERE id = 2")
    sealed.apply()
    assert value(app, "SELECT phone FROM staff WHERE id = 2") == "mended"


def test_introspection_shows_a_default(sealed):
    query = "SELECT column_default FROM information_schema.columns WHERE column_name = 'note'"
    assert value(sealed["app"], query) == "''::text"
    assert (
        "''::text" in run("psql", "-Xc", r"\d staff", sealed.server.conninfo("app", sealed.database)).stdout
    )


def test_a_dump_restores_to_plain_postgresql(sealed, upstream):
    dump = run(
        "pg_dump", "--no-owner", "--no-privileges", sealed.server.conninfo("app", sealed.database)
    ).stdout
    copy = f"copy_of_{sealed.database}"
    with upstream.connect() as connection:
        connection.execute(f"CREATE DATABASE {copy}")
    run("psql", "-Xq", "-vON_ERROR_STOP=1", upstream.url(copy), input=dump)
    with upstream.connect(copy) as restored:
        assert rows(restored, "TABLE staff ORDER BY id") == rows(sealed["app"], "TABLE staff ORDER BY id")
        assert value(restored, "INSERT INTO staff (id) VALUES (3) RETURNING note") == ""


def test_no_secret_reaches_a_log(sealed):
    assert failure(sealed["app"], "UPDATE staff SET phone = 'canary-b' WHERE id = 1/0").sqlstate == "22012"
    server = sealed.server
    logs = server.log() + server.audit_text() + (server.engine_log() if is_trusted(sealed) else "")
    assert "UPDATE staff SET phone" in logs and "canary-b" not in logs
