"""Masks and column labels."""

import datetime
import uuid
from decimal import Decimal

import psycopg
import pytest
from harness.checks import all_fields, copy_in, copy_out, failure, refusal, rows, value

SCHEMA = """
CREATE TABLE card (id int PRIMARY KEY, name text, number text UNIQUE, pin int DEFAULT 1234,
                   memo text CHECK (memo <> 'bad'));
INSERT INTO card VALUES (1, 'a', '1111222233334444', 9001, 'secret memo'),
                        (2, 'b', '5555666677778888', 9002, NULL);
CREATE TABLE plain (id int PRIMARY KEY, v text);
INSERT INTO plain VALUES (1, '1111222233334444'), (3, '****8888');
CREATE VIEW passes AS SELECT id, number AS n, pin FROM card;
CREATE VIEW computes AS SELECT id, left(n, 6) AS start FROM passes;
CREATE VIEW filters AS SELECT id FROM card WHERE number LIKE '1%';
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC"""
POLICY = """
version: 1
labels: {levels: [low, high]}
users: {owner: {clearance: high}, analyst: {clearance: low}}
tables:
  public.card:
    columns:
      number: {mask: {with: {keep_last: 4}, except: [owner]}}
      pin: {label: high}
      memo: {label: high, when_hidden: nullify}
"""
MASKED = "****4444"
ROW = (1, "a", MASKED, None)
AS_JSON = {"id": 1, "name": "a", "number": MASKED, "memo": None}


@pytest.fixture
def cards(scene):
    return scene.load(SCHEMA, POLICY)


READS = {
    "SELECT * FROM card WHERE id = 1": [ROW],
    "TABLE card ORDER BY id LIMIT 1": [ROW],
    "SELECT c.* FROM ONLY (public.card) c WHERE id = 1 FOR UPDATE OF c": [ROW],
    "SELECT upper(number), number || '', to_jsonb(s) ->> 'number' FROM card s WHERE id = 1": [(MASKED,) * 3],
    "SELECT card.to_jsonb, row_to_json(card.*) FROM card * WHERE id = 1": [(AS_JSON, AS_JSON)],
    "SELECT number(c), (c).number FROM card c WHERE id = 1": [(MASKED, MASKED)],
    "SELECT public.card.number FROM public.card WHERE public.card.id = 1": [(MASKED,)],
    'SELECT U&"n\\0075mber" FROM U&"c\\0061rd" WHERE id = 1': [(MASKED,)],
    "SELECT count(*) FROM card WHERE number LIKE '1%' OR memo IS NOT NULL": [(0,)],
    "SELECT c FROM card AS t(a, b, c) WHERE a = 1": [(MASKED,)],
    "SELECT j.number FROM (card JOIN plain USING (id)) j": [(MASKED,)],
    "SELECT card.id FROM card JOIN plain ON v = number": [(2,)],
    "SELECT count(*) FROM card NATURAL JOIN (SELECT '1111222233334444' AS number) guess": [(0,)],
    "SELECT count(*) FROM card JOIN (SELECT v AS number FROM plain WHERE id = 1) g USING (number)": [(0,)],
    "SELECT number FROM card c TABLESAMPLE SYSTEM (100) REPEATABLE (1) WHERE c.id = 1": [(MASKED,)],
    "SELECT n FROM card c, LATERAL (SELECT c.number AS n) q WHERE id = 1": [(MASKED,)],
    "WITH card AS (SELECT * FROM card) SELECT number FROM card WHERE id = 1": [(MASKED,)],
    "WITH a AS (SELECT number FROM card WHERE id = 1), card AS (SELECT 1) TABLE a": [(MASKED,)],
    "(WITH card AS (SELECT 'x' AS number) TABLE card) UNION ALL SELECT number FROM card WHERE id = 1": [
        ("x",),
        (MASKED,),
    ],
    "SELECT c.*, count(*) FROM card c WHERE id = 1 GROUP BY c.id": [(*ROW, 1)],
    "SELECT id, name, number FROM card WHERE id = 1 GROUP BY 1": [ROW[:3]],
    "SELECT c.id AS k, c.number FROM card c WHERE id = 1 GROUP BY k": [(1, MASKED)],
    "SELECT ctid::text, number FROM card WHERE id = 1": [("(0,1)", MASKED)],
    "SELECT * FROM passes WHERE id = 1": [(1, MASKED)],
    "SELECT * FROM computes WHERE id = 1": [(1, "****44")],
    "SELECT count(*) FROM filters": [(0,)],
    "UPDATE card SET name = name WHERE id = 1 RETURNING *": [ROW],
    "UPDATE card c SET name = 'a' FROM plain WHERE c.id = plain.id RETURNING *": [
        (*ROW, 1, "1111222233334444")
    ],
    "UPDATE card c SET name = 'a' WHERE id = 1 RETURNING to_jsonb(c), to_jsonb(c.*), c.to_jsonb": [
        (AS_JSON,) * 3
    ],
    "UPDATE card SET name = 'a' WHERE id = 1 RETURNING ROW(card.*)::text": [(f"(1,a,{MASKED},)",)],
    "UPDATE card SET name = 'a' WHERE id = 1 RETURNING (SELECT number), (SELECT public.card.number), "
    "(SELECT to_jsonb(card)), ARRAY(SELECT card.number)": [(MASKED, MASKED, AS_JSON, [MASKED])],
    "UPDATE card SET name = 'a' WHERE number LIKE '1%' OR number IN (SELECT v FROM plain WHERE id = 1) "
    "OR EXISTS (SELECT FROM plain WHERE v = number AND id = 1) RETURNING id": [],
    "UPDATE card SET (name) = (SELECT number) WHERE id = 1 RETURNING name": [(MASKED,)],
    "UPDATE plain SET v = number FROM card WHERE card.id = plain.id RETURNING v": [(MASKED,)],
    "UPDATE passes SET id = id WHERE id = 1 RETURNING *": [(1, MASKED)],
    "DELETE FROM card WHERE id = 1 RETURNING number, memo": [(MASKED, None)],
    "INSERT INTO card (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET name = card.number RETURNING name": [
        (MASKED,)
    ],
    "INSERT INTO plain SELECT 5, number FROM card WHERE id = 1 RETURNING v": [(MASKED,)],
    "WITH gone AS (DELETE FROM card WHERE id = 1 RETURNING *) TABLE gone": [ROW],
}


def test_every_way_to_read_a_column_sees_the_mask(cards):
    analyst = cards["analyst"]
    for statement, expected in READS.items():
        with analyst.transaction(force_rollback=True):
            assert rows(analyst, statement) == expected, statement


def test_an_excepted_account_reads_everything(cards):
    assert rows(cards["owner"], "SELECT * FROM card WHERE id = 1") == [
        (1, "a", "1111222233334444", 9001, "secret memo")
    ]
    assert rows(cards["owner"], "TABLE computes ORDER BY id LIMIT 1") == [(1, "111122")]


def test_merge_cursors_prepare_and_copy_see_the_mask(cards):
    analyst = cards["analyst"]
    analyst.execute(
        "MERGE INTO card USING plain ON card.id = plain.id WHEN MATCHED AND number = v THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET name = number"
    )
    assert cards.stored("SELECT name FROM card WHERE id = 1") == [(MASKED,)]
    analyst.execute("DECLARE c CURSOR WITH HOLD FOR SELECT number FROM card ORDER BY id")
    assert value(analyst, "FETCH 1 FROM c") == MASKED
    analyst.execute("PREPARE p(int) AS SELECT number FROM card WHERE id = $1")
    assert value(analyst, "EXECUTE p(1)") == MASKED
    assert f"1\t{MASKED}\t{MASKED}\t\\N\n" in copy_out(analyst, "COPY card TO STDOUT")
    assert (
        copy_out(analyst, "COPY card (number) TO STDOUT (FORMAT csv, HEADER)")
        == f"number\n****8888\n{MASKED}\n"
    )
    analyst.execute("CREATE TEMP TABLE kept AS SELECT number FROM card WHERE id = 1")
    assert value(analyst, "TABLE kept") == MASKED


def test_naming_a_hidden_column_is_refused(cards):
    for statement in [
        "SELECT pin FROM card",
        "SELECT id FROM card c WHERE c.pin > 0",
        "SELECT (c).pin FROM card c",
        "SELECT id FROM card ORDER BY pin",
        "SELECT 1 FROM card JOIN (SELECT 1 AS pin) g USING (pin)",
        "SELECT pin FROM passes",
        "UPDATE card SET name = pin",
        "UPDATE card SET pin = 1",
        "UPDATE card SET name = (SELECT pin)",
        "UPDATE card SET name = (SELECT public.card.pin)",
        "DELETE FROM card RETURNING pin",
        "INSERT INTO card (id, pin) VALUES (7, 1)",
        "INSERT INTO card VALUES (7, 'n', 'x', 1)",
        "COPY card (pin) TO STDOUT",
        "COPY card FROM STDIN",
    ]:
        assert "pin" in refusal(cards["analyst"], statement), statement


def test_errors_show_no_hidden_value(cards):
    cards.approve("ALTER TABLE card ADD CHECK (name <> 'bad')")
    for statement in [
        "SELECT number::date FROM card WHERE id = 1",
        "UPDATE card SET name = 'bad' WHERE id = 1",
        "UPDATE passes SET id = NULL WHERE id = 1",
        "UPDATE card SET id = 2 WHERE id = 1",
    ]:
        text = all_fields(failure(cards["analyst"], statement))
        assert not any(secret in text for secret in ("1111", "9001", "secret")), text


def test_an_errors_position_is_in_the_clients_own_text(cards):
    statement = "SELECT 'é', number FROM card WHERE nonsense"
    assert failure(cards["analyst"], statement).diag.statement_position == str(
        statement.index("nonsense") + 1
    )


def test_writing_back_what_was_read_keeps_the_stored_value(cards):
    analyst = cards["analyst"]
    before = cards.stored("SELECT number, memo FROM card ORDER BY id")
    analyst.execute("UPDATE card SET name = %s, number = %s, memo = %s WHERE id = 1", ["new", MASKED, None])
    analyst.execute("UPDATE card SET (number, memo) = (number, NULL)")
    analyst.execute(
        f"INSERT INTO card (id, number) VALUES (1, '{MASKED}') "
        "ON CONFLICT (id) DO UPDATE SET number = excluded.number"
    )
    for change in (
        "number = '1111222233334444'",
        "number = NULL",
        "number = DEFAULT",
        "memo = 'x'",
        "(number) = (SELECT 'x')",
    ):
        refusal(analyst, f"UPDATE card SET {change} WHERE id = 1")
    assert cards.stored("SELECT number, memo FROM card ORDER BY id") == before
    assert cards.stored("SELECT name FROM card WHERE id = 1") == [("new",)]


def test_a_masked_account_inserts_but_cannot_find_a_row_by_a_guess(cards):
    analyst = cards["analyst"]
    assert value(analyst, "INSERT INTO card (id, number) VALUES (3, '12345') RETURNING number") == "****2345"
    assert copy_in(analyst, "COPY card (id, number) FROM STDIN", "4\t54321\n") == 1
    for key in ("(number)", "ON CONSTRAINT card_number_key"):
        refusal(
            analyst,
            f"INSERT INTO card (id, number) VALUES (9, '12345') ON CONFLICT {key} DO UPDATE SET name = 'x'",
        )


def test_a_masked_read_is_refused_with_row_security_off(cards):
    admin = cards["data_admin"]
    admin.execute("SET row_security = off")
    refusal(admin, "SELECT number FROM card")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        copy_out(admin, "COPY card TO STDOUT")
    assert len(rows(admin, "SELECT id FROM card")) == 2


def test_an_expanded_view_still_needs_its_grant(cards):
    cards["data_admin"].execute("REVOKE ALL ON computes FROM PUBLIC")
    assert "computes" in str(failure(cards["analyst"], "TABLE computes"))


def test_a_clients_own_functions_are_never_handed_a_value(cards):
    admin = cards["data_admin"]
    admin.execute(
        """CREATE FUNCTION "right"(text, int) RETURNS text LANGUAGE sql RETURN $1;
           CREATE FUNCTION textcat(text, text) RETURNS text LANGUAGE sql RETURN $2;
           SET search_path = public, pg_catalog"""
    )
    assert value(admin, "SELECT number FROM card WHERE id = 1") == MASKED


def test_a_name_means_what_the_search_path_says(scene):
    scene.load(
        """CREATE SCHEMA hr; CREATE TABLE hr."Staff" ("Phone" text); CREATE TABLE "Staff" ("Phone" text);
           INSERT INTO hr."Staff" VALUES ('hidden'); INSERT INTO "Staff" VALUES ('open')""",
        """{version: 1, tables: {'hr."Staff"': {columns: {'"Phone"': {mask: {with: redact}}}}}}""",
    )
    admin = scene["data_admin"]
    admin.execute('PREPARE p AS SELECT "Phone" FROM "Staff"')
    for path, expected in [("public", "open"), ("hr", "XXXX"), ("public", "open")]:
        admin.execute(f"SET search_path = {path}")
        assert admin.execute('SELECT "Phone" FROM "Staff"', prepare=True).fetchall() == [(expected,)]
        assert value(admin, "EXECUTE p") == expected
    assert value(admin, """SELECT set_config('search_path', 'hr', false)""") == "hr"
    admin.execute('CREATE TEMP VIEW mine AS TABLE hr."Staff"')
    assert value(admin, "TABLE mine") == value(admin, "TABLE pg_temp.mine") == "XXXX"


MASKS = [
    ("text", None, "redact", "XXXX"),
    ("varchar(2)", "ab", "redact", "XX"),
    ("numeric(6,2)", "12.5", "redact", Decimal("0.00")),
    ("boolean", "true", "redact", False),
    ("date", "2001-02-03", "redact", datetime.date(1970, 1, 1)),
    ("uuid", str(uuid.uuid4()), "redact", uuid.UUID(int=0)),
    ("jsonb", "[1]", "redact", {}),
    ("int[]", "{1}", "redact", []),
    ("int", "5", "nullify", None),
    ("text", "x", {"value": "it's \\ é"}, "it's \\ é"),
    ("int", "5", {"value": -1}, -1),
    ("text", "张三丰先生", {"keep_first": 2}, "张三****"),
    ("text", "1234", {"keep_last": 4}, "****"),
    ("text", None, {"keep_last": 4}, None),
    ("text", "Mary@example.org", "email", "M***@example.org"),
    ("text", "no address", "email", "****"),
    ("date", "1999-12-31", "year", datetime.date(1999, 1, 1)),
    ("timestamp", "1999-12-31 23:00", "year", datetime.datetime(1999, 1, 1)),
]


def test_each_mask_keeps_its_columns_type(scene):
    admin = scene["data_admin"]
    admin.execute(f"CREATE TABLE t ({', '.join(f'c{n} {mask[0]}' for n, mask in enumerate(MASKS))})")
    admin.execute(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(MASKS))})", [mask[1] for mask in MASKS])
    types = [column[1:] for column in admin.execute("TABLE t").description]
    scene.policy["tables"] = {
        "public.t": {"columns": {f"c{n}": {"mask": {"with": mask[2]}} for n, mask in enumerate(MASKS)}}
    }
    scene.apply()
    cursor = admin.execute("TABLE t")
    assert list(cursor.fetchone()) == [mask[3] for mask in MASKS]
    assert [column[1:] for column in cursor.description] == types


def test_hash_keeps_joins_and_tests_no_guess(scene):
    scene.load(
        """CREATE TABLE a (k text, n int); CREATE TABLE b (k text);
           INSERT INTO a VALUES ('x', 1), ('y', 1); INSERT INTO b VALUES ('x')""",
        """{version: 1, tables: {public.a: {columns: {k: {mask: {with: hash}}, n: {mask: {with: hash}}}},
                                 public.b: {columns: {k: {mask: {with: hash}}}}}}""",
    )
    admin = scene["data_admin"]
    assert value(admin, "SELECT count(*) FROM a JOIN b USING (k)") == 1
    assert rows(admin, "SELECT count(DISTINCT k), count(DISTINCT n), bool_or(k = 'x' OR n = 1) FROM a") == [
        (2, 1, False)
    ]
    refusal(admin, "INSERT INTO b VALUES ('y')")
    refusal(admin, "SELECT trias.trias_pseudonym('y')")
    refusal(
        admin, "CREATE FUNCTION f(bytea) RETURNS bytea LANGUAGE sql AS 'SELECT trias.trias_pseudonym($1)'"
    )


def test_a_mask_that_does_not_fit_is_an_error_with_its_line(cards):
    for mask in ("year", {"value": "many"}):
        cards.policy["tables"]["public.card"]["columns"]["id"] = {"mask": {"with": mask}}
        refused = cards.apply(check=False)
        assert refused.returncode != 0 and "policy.yaml:" in refused.stderr and "fit" in refused.stderr


ORDERED = """
CREATE TABLE person (id int PRIMARY KEY, town text, ssn text);
INSERT INTO person VALUES (1, 'x', '5-aaaa'), (2, 'x', '9-bbbb'), (3, 'x', '1-cccc');
CREATE INDEX ON person {index};
CREATE VIEW two AS SELECT id, ssn FROM person;
CREATE VIEW one AS SELECT ssn FROM two;
CREATE VIEW local AS SELECT id FROM person WHERE town = 'x';
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC"""


@pytest.mark.parametrize("index", ["(ssn)", "(town, ssn)", "(ssn) INCLUDE (id)", "(lower(ssn), town)"])
def test_no_index_gives_rows_in_the_order_of_masked_values(scene, index):
    scene.load(
        ORDERED.format(index=index),
        "{version: 1, users: {analyst: {}}, "
        "tables: {public.person: {columns: {ssn: {mask: {with: {keep_last: 4}}}}}}}",
    )
    analyst = scene["analyst"]
    analyst.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
    for source in ("person", "two", "one"):
        assert rows(analyst, f"SELECT ssn FROM {source}") == [("****aaaa",), ("****bbbb",), ("****cccc",)]
    assert copy_out(analyst, "COPY person (ssn) TO STDOUT") == "****aaaa\n****bbbb\n****cccc\n"
    for statement in (
        "SELECT id FROM person",
        "SELECT id FROM person WHERE town = 'x'",
        "SELECT id FROM local",
        "DELETE FROM person WHERE town = 'x' RETURNING id",
    ):
        assert rows(analyst, statement) == [(1,), (2,), (3,)], statement


def test_a_grant_on_a_view_is_enough_when_it_passes_an_indexed_column_on(cards):
    cards["data_admin"].execute("REVOKE ALL ON card FROM PUBLIC")
    assert rows(cards["analyst"], "SELECT n FROM passes") == [(MASKED,), ("****8888",)]


def test_a_migration_never_stores_masked_values_by_a_detour(cards):
    for statement in (
        "UPDATE card SET name = s.e FROM (SELECT id, number e FROM card) s WHERE s.id = card.id",
        "WITH s(k, a, e) AS (SELECT * FROM card) UPDATE card SET name = (SELECT e FROM s WHERE k = id)",
        "UPDATE card SET name = to_jsonb(card) ->> 'number'",
        "UPDATE card SET name = start FROM computes WHERE computes.id = card.id",
    ):
        assert "masked values" in refusal(cards["data_admin"], statement)
