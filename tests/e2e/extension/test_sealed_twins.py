"""Each statement runs on a table of sealed columns and on its plain twin, and must give the same."""

import itertools

import pytest
from harness.sealed import DETERMINISTIC, SM4
from harness.twins import Twins, outcome

# The first three of each are distinct and fit the type. Those that don't fit must fail alike.
VALUES = {
    "bool": ["t", "f", "yes", "maybe"],
    "bytea": ["\\x00ff", "", "abc", "\\x" + "5a" * 9000, "\\xz"],
    "int2": ["7", "-3", "0", "32767", "-32768", "32768", "x"],
    "int4": ["7", "-3", "0", "2147483647", "-2147483648", "2147483648", "1.5"],
    "int8": ["7", "-3", "0", "9223372036854775807", "-9223372036854775808", "9223372036854775808"],
    "text": ["abc", "", "Zoë 北京", "abc ", "12", "\\x00", "long" * 50],
    "varchar(5)": ["abc", "", "北京北京北", "abc     ", "12", "abcdef"],
    "varchar": ["abc", "", "b "],
    "char(5)": ["abc", "", "北京", "abc     ", "12", "abcdef"],
    "bpchar": ["abc", "", "b ", "b"],
    "numeric": ["7", "-12.50", "0", "7.00", "1e-20", "NaN", "Infinity", "x"],
    "numeric(6,2)": ["7", "-12.505", "0", "9999.994", "9999.995"],
    "float4": ["1.1", "-3", "0", "-0", "NaN", "-Infinity", "1e39"],
    "float8": ["1.1", "-3", "0", "-0", "NaN", "1e308", "x"],
    "date": ["2020-02-29", "1999-12-31", "0044-03-15 BC", "infinity", "2021-02-29"],
    "timestamp": ["2020-02-29 10:00:00.123456", "1999-12-31", "2021-03-14 02:30", "-infinity", "x"],
    "timestamp(1)": ["2020-02-29 10:00:00.16", "1999-12-31", "2021-03-14 02:30"],
    "timestamptz": ["2020-02-29 10:00:00.123456+08", "1999-12-31", "2021-03-14 02:30", "infinity"],
    "timestamptz(0)": ["2020-02-29 10:00:00.6+08", "1999-12-31", "2021-03-14 02:30"],
    "uuid": ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "0" * 32, "f" * 32, "x"],
    "json": ['{"b": 1,  "a": [1.50], "b": 2}', "null", '"é"', "{"],
    "jsonb": ['{"b": 1,  "a": [1.50], "b": 2}', "null", '"é"', "1.0", "1.00", "{"],
}
COLUMNS = {declared: f"c{number}" for number, declared in enumerate(VALUES)}
ORDERED = [declared for declared in VALUES if declared != "json"]


@pytest.fixture(scope="module")
def twins(sealed):
    made = Twins(sealed)
    for table, options in (("t", {}), ("u", {"mode": DETERMINISTIC, "cipher": SM4})):
        for schema, types in (("plain", VALUES), ("sealed", sealed.slots(*VALUES, **options))):
            columns = ", ".join(f"{name} {type_name}" for name, type_name in zip(COLUMNS.values(), types))
            sealed.create(f"{schema}.{table}", f"id int PRIMARY KEY, {columns}")
    made.run("INSERT INTO t (id) SELECT generate_series(0, 8)")
    for declared, values in VALUES.items():
        made.agree(
            *(f"UPDATE t SET {COLUMNS[declared]} = '{v}' WHERE id = {n}" for n, v in enumerate(values))
        )
    yield made
    made.plain.close()
    made.sealed.close()


@pytest.fixture(autouse=True)
def empty_u(twins):
    twins.run("DELETE FROM u")


def each(template, types=VALUES):
    return [
        template.format(
            c=COLUMNS[name], type=name, first=f"'{VALUES[name][0]}'", second=f"'{VALUES[name][1]}'"
        )
        for name in types
    ]


@pytest.mark.parametrize("binary", [False, True])
def test_values_read_back_in_the_declared_forms(twins, binary):
    twins.agree("SELECT * FROM t ORDER BY id", binary=binary)
    twins.agree(*each("SELECT CAST({c} AS {type}) FROM t ORDER BY id"), binary=binary)
    assert outcome(twins.sealed, f"SELECT {COLUMNS['char(5)']} FROM t WHERE id = 0") == [[b"abc  "]]


def test_a_cast_describes_itself_with_the_declared_typmod(twins):
    for statement in each("SELECT CAST({c} AS {type}) FROM t"):
        plain, opened = (side.execute(statement).pgresult for side in (twins.plain, twins.sealed))
        assert (opened.ftype(0), opened.fmod(0)) == (plain.ftype(0), plain.fmod(0)), statement


def test_untyped_parameters(twins):
    twins.run("INSERT INTO u (id) VALUES (1)")
    for declared, values in VALUES.items():
        for value in [*values, None]:
            column = COLUMNS[declared]
            twins.agree(f"UPDATE u SET {column} = %s RETURNING {column}", parameters=[value])


@pytest.mark.parametrize("form", ["text", "csv", "binary"])
def test_copy(twins, form):
    def dump(connection, table):
        with connection.cursor().copy(
            f"COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT (FORMAT {form})"
        ) as copy:
            return b"".join(copy)

    data = dump(twins.plain, "t")
    with twins.sealed.cursor().copy(f"COPY u FROM STDIN (FORMAT {form})") as copy:
        copy.write(data)
    assert dump(twins.sealed, "u") == data


def test_whole_rows(twins):
    twins.agree(
        "SELECT t, to_jsonb(t), row_to_json(t) FROM t ORDER BY id",
        "SELECT (jsonb_populate_record(NULL::u, to_jsonb(t))).* FROM t WHERE id = 0",
    )


def test_assignments_between_all_types_and_slots(twins):
    twins.run("INSERT INTO u (id) SELECT generate_series(0, 8)")
    assign = "UPDATE u SET {0} = {1} FROM t WHERE t.id = u.id AND u.id = {2} RETURNING u.{0}"
    twins.agree(
        *(
            assign.format(target, source, row)
            for target in COLUMNS.values()
            for declared, column in COLUMNS.items()
            for source in (f"t.{column}", f"CAST(t.{column} AS {declared})")
            for row in (1, 3)
        )
    )


def test_casts_to_other_types(twins):
    targets = [*VALUES, "numeric(2,1)", "varchar(2)", "oid", "money", "name", "time", "bit(4)", "inet"]
    # These have a cast to json, for to_json's sake, that the plain types lack.
    extra = {name for name in VALUES if name.startswith(("bool", "int", "numeric", "float", "date", "time"))}
    for target in targets:
        sources = [name for name in VALUES if target != "json" or name not in extra]
        for row in (0, 4):
            twins.agree(*each(f"SELECT CAST({{c}} AS {target}) FROM t WHERE id = {row}", sources))


@pytest.mark.parametrize(
    "template",
    [
        "SELECT id FROM t ORDER BY {c} DESC NULLS LAST, id",
        "SELECT min(id), count(*) FROM t GROUP BY {c} ORDER BY 1",
        "SELECT count(DISTINCT {c}) FROM t",
        "SELECT id, rank() OVER (ORDER BY {c}) FROM t ORDER BY id",
        "SELECT a.id, b.id FROM t a JOIN t b USING ({c}) ORDER BY 1, 2",
        "SELECT count(*) FROM (SELECT {c} FROM t UNION SELECT {first}) s",
        "SELECT {c} = {first}, {c} <> {first}, {c} < {second}, {first} >= {c} FROM t ORDER BY id",
        "SELECT {c} IN ({first}, {second}), {c} IS DISTINCT FROM {first} FROM t ORDER BY id",
        "SELECT coalesce({c}, {first}), nullif({c}, {first}), greatest({c}, {second}) FROM t ORDER BY id",
        "SELECT CASE WHEN id < 2 THEN {c} ELSE {second} END FROM t ORDER BY id",
        "SELECT CASE {c} WHEN {first} THEN 1 END FROM t ORDER BY id",
        "SELECT sum({c}), avg({c}), stddev({c}) FROM t WHERE id < 3",
        "SELECT array_agg({c} ORDER BY id), jsonb_agg({c} ORDER BY id) FROM t",
        "SELECT concat({c}, '.'), format('%L', {c}), quote_nullable({c}) FROM t ORDER BY id",
        "SELECT {c} || {first}, {second} || {c} FROM t ORDER BY id",
        "SELECT {c} || {c} FROM t ORDER BY id",
        "SELECT {c} LIKE 'abc', {c} NOT LIKE '%c_' FROM t ORDER BY id",
        "SELECT {c} ILIKE 'ABC', {c} ~ 'c$', {c} !~* 'C$', {c} SIMILAR TO 'abc' FROM t ORDER BY id",
        "SELECT length({c}), md5({c}) FROM t ORDER BY id",
        "SELECT upper({c}), substr({c}, 2), {c} COLLATE \"und-x-icu\" < 'B' FROM t ORDER BY id",
        "SELECT {c} * 1.1, 10.0 - {c}, {c} / 2, {c} + '1', -{c}, abs({c}) FROM t WHERE id < 3 ORDER BY id",
        "SELECT {c} > 1.1, {c} = 1.1, {c} < 2::float8, {c} * 1.5::float4 FROM t WHERE id < 3 ORDER BY id",
        "SELECT coalesce({c}, 0), coalesce(NULL, {c}, 0) / 2 FROM t ORDER BY id",
        "SELECT sqrt(abs({c})), {c} ^ 2 FROM t WHERE id < 3 ORDER BY id",
        "SELECT {c} * interval '1 day', interval '1 hour' * {c} FROM t WHERE id < 3 ORDER BY id",
        "SELECT {c} + interval '1d', {c} - {c}, {c} < now(), {c} - {second} FROM t WHERE id < 3 ORDER BY id",
        "SELECT extract(year FROM {c}), now() - {c} > '1 day' FROM t WHERE id < 3 ORDER BY id",
        "SELECT {c} -> 'a', {c} ->> 'b', {c} #> '{{a,0}}' FROM t ORDER BY id",
        "SELECT {c} @> '{{\"b\": 2}}', {c} ? 'a', {c}['a'][0] FROM t ORDER BY id",
        "SELECT id FROM t WHERE {c} AND NOT {c} IS FALSE ORDER BY id",
    ],
)
def test_expressions_on_the_sealed_types(twins, template):
    twins.agree(*each(template))


def test_functions_on_the_sealed_types(twins):
    def but(*prefixes):
        return [name for name in VALUES if not name.startswith(prefixes)]

    twins.agree(*each("SELECT min({c}), max({c}) FROM t WHERE id < 3"))
    twins.agree(*each("SELECT round({c}), floor({c}) FROM t ORDER BY id", but("int", "float4")))
    twins.agree(
        *each("SELECT to_char({c}, 'YYYY'), date_trunc('month', {c}) FROM t ORDER BY id", but("date"))
    )
    # A function that needs a wider type is refused, and never given an inexact one.
    for call in (f"round({COLUMNS['int4']})", f"age({COLUMNS['date']})"):
        assert outcome(twins.sealed, f"SELECT {call} FROM t") == "refused"


def test_grouping_by_hash(twins):
    twins.run("SET enable_sort = off; SET jit = off")
    twins.agree(*each("SELECT min(id), count(*) FROM t GROUP BY {c} ORDER BY 1", ORDERED))
    twins.run("RESET enable_sort")


def test_a_view_as_postgresql_prints_it(twins):
    for declared, column in COLUMNS.items():
        for expression in ("{0} * 1.1", "round({0}, 1)", "{0} = 'abc'", "upper({0})", "coalesce({0}, 1.5)"):
            view = f"CREATE TEMP VIEW v AS SELECT {expression.format(column)} AS x FROM t WHERE id = 0"
            if outcome(twins.plain, view) == []:
                [(printed,)] = twins.plain.execute("SELECT pg_get_viewdef('v')")
                twins.plain.execute("DROP VIEW v")
                twins.agree(printed)


def test_row_variables_and_triggers(twins):
    pay, name = COLUMNS["numeric(6,2)"], COLUMNS["varchar(5)"]
    twins.run(
        f"""CREATE FUNCTION raise_pay() RETURNS trigger LANGUAGE plpgsql AS $$
            DECLARE old_row t%ROWTYPE; amount t.{pay}%TYPE := 1;
            BEGIN
              SELECT * INTO old_row FROM t WHERE id = NEW.id;
              IF old_row.{name} = 'abc' THEN NEW.{name} := upper(old_row.{name}) || '!'; END IF;
              NEW.{pay} := coalesce(NEW.{pay}, 0) * 1.115 + amount;
              RETURN NEW;
            END $$;
            CREATE TRIGGER raise_pay BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION raise_pay()"""
    )
    twins.agree(*(f"INSERT INTO u SELECT * FROM t WHERE id = {row} RETURNING *" for row in range(9)))
    twins.run("DROP TRIGGER raise_pay ON u")


def test_assigning_to_a_subscript(twins):
    twins.agree("INSERT INTO u SELECT * FROM t", f"UPDATE u SET {COLUMNS['jsonb']}['b'] = '[3]' WHERE id = 0")
    twins.agree(
        f"UPDATE u SET {COLUMNS['jsonb']}['x'] = '1', {COLUMNS['jsonb']}['y'][1] = NULL WHERE id IN (0, 8)"
    )
    twins.agree("SELECT * FROM u ORDER BY id")


SYMBOLS = "= <> < >= + - * / % ^ || ~~ ~*".split()
OPERANDS = [
    *("'1.1'", "'7'", "'abc '", "'2020-02-29 10:00+08'", "NULL", "7::int2", "7", "7::int8", "1.1"),
    *("1.1::float4", "1.1::float8", "'abc '::text", "'abc '::varchar", "'abc'::char(4)", "interval '1 day'"),
    *("date '2020-02-29'", "timestamp '2020-02-29'", "timestamptz '2020-02-29'"),
]


def test_the_extension_changes_no_operator_for_plain_operands(twins, upstream):
    with upstream.connect() as without:
        without.execute("SET timezone = 'America/New_York'")
        for left, symbol, right in itertools.product(OPERANDS, SYMBOLS, OPERANDS):
            statement = f"SELECT x, pg_typeof(x) FROM (SELECT {left} {symbol} {right} AS x) s"
            assert outcome(twins.plain, statement) == outcome(without, statement), statement


def may_need_a_cast(left, symbol, right):
    """The pairs for which docs/extension.md asks for an explicit cast."""
    types = {name for name, column in COLUMNS.items() if column in (left, right)}
    on_two_times = symbol == "-" and len(types & {"date", "timestamp", "timestamptz"}) == 2
    return (
        symbol in "%^"
        or on_two_times
        or ("int2" in types and ("jsonb" in types or "date" in f"{types}{left}{right}"))
    )


def test_operators_on_every_pair_of_operands(twins):
    columns = [COLUMNS[name] for name in VALUES if name == "char(5)" or "(" not in name]
    pairs = [*itertools.product(columns, columns + OPERANDS), *itertools.product(OPERANDS, columns)]
    for (left, right), symbol in itertools.product(pairs, SYMBOLS):
        statement = f"SELECT x, pg_typeof(x) FROM (SELECT {left} {symbol} {right} AS x FROM t WHERE id = 0) s"
        opened = outcome(twins.sealed, statement)
        if opened != "refused" or not may_need_a_cast(left, symbol, right):
            assert opened == outcome(twins.plain, statement), statement
