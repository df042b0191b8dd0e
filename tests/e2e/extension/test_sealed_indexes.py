"""Indexes, keys and statistics on sealed columns."""

import re

import pytest
from psycopg import errors

# For each type, its value in row `n`.
SERIES = {
    "bool": "n % 2 = 0",
    "bytea": "int4send(n)",
    "int2": "n",
    "int4": "n - 100",
    "int8": "n * 4000000000",
    "text": "'t' || n",
    "varchar(9)": "'v' || n",
    "char(9)": "'c' || n",
    "numeric(9,2)": "n / 4.0",
    "float4": "n / 4.0",
    "float8": "n / 4.0",
    "date": "date '2020-01-01' + n",
    "timestamp(3)": "date '2020-01-01' + n",
    "timestamptz": "date '2020-01-01' + n",
    "uuid": "md5(n::text)::uuid",
    "jsonb": "jsonb_build_array(n)",
}


def rows(connection, statement):
    return connection.execute(statement).fetchall()


def plan(connection, statement):
    return "\n".join(line for (line,) in connection.execute("EXPLAIN (COSTS OFF) " + statement))


@pytest.fixture(scope="module")
def series(sealed):
    """Tables `hidden` and `shown`, which hold the same 300 rows."""
    for table, types in (("hidden", sealed.slots(*SERIES)), ("shown", SERIES)):
        sealed.create(table, "id int, " + ", ".join(f"c{n} {name}" for n, name in enumerate(types)))
        sealed.control.execute(
            f"INSERT INTO {table} SELECT n, {', '.join(SERIES.values())} FROM generate_series(1, 300) n"
        )
    with sealed.connect(admitted=False) as outsider:
        for number in range(len(SERIES)):
            outsider.execute(f"CREATE INDEX ON hidden (c{number}, id)")
        outsider.execute("ANALYZE hidden, shown")


@pytest.mark.parametrize("scan", ["indexscan", "bitmapscan"])
@pytest.mark.parametrize("number, declared", enumerate(SERIES))
def test_a_condition_on_the_cast_uses_the_index(series, app, scan, number, declared):
    app.execute(
        "SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off"
    )
    app.execute(f"SET enable_indexscan = off; SET enable_bitmapscan = off; SET enable_{scan} = on")
    a, b, c = (
        text for (text,) in rows(app, f"SELECT quote_literal(c{number}) FROM shown WHERE id IN (20, 70, 110)")
    )
    opened = f"CAST(t.c{number} AS {declared})"
    conditions = [f"{opened} BETWEEN {a} AND {b}", f"({opened}, t.id) > ({b}, 5)", f"{opened} = o.c{number}"]
    if declared != "bool":
        conditions += [
            f"{opened} = {a}",
            f"{b} > {opened}",
            f"{opened} IN ({c}, {a}, {b}) AND {opened} > {a}",
        ]
        conditions += [f"{opened} < ANY (ARRAY[{a}, {b}]::{declared}[])"]
    for condition in conditions:
        query = f"SELECT t.id FROM shown o, hidden t WHERE o.id = 7 AND {condition} ORDER BY 1"
        assert re.search(rf"Index Cond: .*c{number}\b", plan(app, query)), condition
        assert rows(app, query) == rows(app, query.replace("hidden", "shown")), condition


def test_conditions_with_other_types_and_parameters_use_the_index(series, app):
    app.execute("SET jit = off; SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan")
    app.execute("PREPARE find AS SELECT id FROM hidden WHERE CAST(c8 AS numeric(9,2)) = $1")
    for query, found in {
        "EXECUTE find(1.25)": [(5,)],
        "SELECT id FROM hidden WHERE CAST(c2 AS int2) IN (5, 70000, 5000000000)": [(5,)],
        "SELECT id FROM hidden WHERE CAST(c11 AS date) = timestamptz '2020-01-06'": [(5,)],
        "SELECT id FROM hidden WHERE CAST(c5 AS text) = name 't5' COLLATE \"default\"": [(5,)],
        "SELECT id FROM hidden WHERE c6 = 'v5'": [(5,)],
    }.items():
        assert "Index Cond" in plan(app, query), query
        assert rows(app, query) == found


def test_the_index_gives_the_order_of_the_cast(series, app):
    for number, declared in enumerate(SERIES):
        query = f"SELECT id FROM hidden ORDER BY CAST(c{number} AS {declared}) DESC, id DESC LIMIT 3"
        assert "Sort" not in plan(app, query), declared
        assert rows(app, query) == rows(app, query.replace("hidden", "shown"))


def test_the_index_serves_under_row_security(sealed, app):
    sealed.create("guarded", "id int, phone {} UNIQUE".format(*sealed.slots("varchar(9)")))
    app.execute(
        """INSERT INTO guarded SELECT n, n FROM generate_series(1, 2000) n; ANALYZE guarded;
           ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY odd ON guarded USING (id % 2 = 1)"""
    )
    query = "SELECT id FROM (SELECT id, CAST(phone AS varchar(9)) FROM guarded) t WHERE phone IN ('7', '8')"
    assert "Index Cond" in plan(app, query)
    assert rows(app, query) == [(7,)]


def test_a_cast_that_can_fail_sees_no_hidden_row(sealed, app):
    sealed.create("pay", "id int, amount {}".format(*sealed.slots("numeric(9,2)")))
    app.execute(
        """INSERT INTO pay VALUES (1, 5), (2, 99999);
           ALTER TABLE pay ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY dear ON pay USING (id = ANY (ARRAY(SELECT generate_series(1, 1))))"""
    )
    assert rows(app, "SELECT id FROM pay WHERE CAST(amount AS numeric(2)) IS NOT NULL") == [(1,)]


def test_unique_keys_and_upserts_compare_plaintext(sealed, app):
    sealed.create("prices", "price {} PRIMARY KEY, hits int".format(*sealed.slots("numeric")))
    app.execute("INSERT INTO prices VALUES (1.0, 1)")
    with pytest.raises(errors.UniqueViolation, match=r"\(price\)=\(1.00\)"):
        app.execute("INSERT INTO prices VALUES (1.00, 1)")
    upsert = "INSERT INTO prices VALUES (1, 1) ON CONFLICT (price) DO UPDATE SET hits = 2 RETURNING hits"
    assert rows(app, upsert) == [(2,)]


@pytest.mark.parametrize("parent_sealed, child_sealed", [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize(
    "key_type, reference_type", [("int4", "int4"), ("varchar(9)", "text"), ("numeric", "numeric")]
)
def test_foreign_keys(sealed, app, parent_sealed, child_sealed, key_type, reference_type):
    key, reference = sealed.slots(key_type, reference_type)
    app.execute("DROP TABLE IF EXISTS child, parent")
    sealed.create("parent", f"id {key if parent_sealed else key_type} PRIMARY KEY")
    sealed.create("child", f"parent {reference if child_sealed else reference_type}")
    app.execute("INSERT INTO parent VALUES ('1'), ('2'); INSERT INTO child VALUES ('1'), ('2')")
    app.execute(
        "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent ON UPDATE CASCADE ON DELETE CASCADE"
    )
    with pytest.raises(errors.ForeignKeyViolation, match=r"\(parent\)=\(3\)"):
        app.execute("INSERT INTO child VALUES ('3')")
    app.execute("UPDATE parent SET id = '3' WHERE id = '1'; DELETE FROM parent WHERE id = '2'")
    app.execute("UPDATE child SET parent = '3'")
    assert rows(app, "SELECT parent::text FROM child") == [("3",)]


def test_a_sort_that_spills_keeps_the_order(series, outsider):
    outsider.execute("SET work_mem = '64kB'; SET enable_indexscan = off")
    for number in range(len(SERIES)):
        query = f"SELECT id FROM hidden, generate_series(1, 8) ORDER BY c{number} DESC, id"
        assert rows(outsider, query) == rows(outsider, query.replace("hidden", "shown"))


def test_maintenance_needs_no_admission(series, outsider, app):
    for command in (
        "REINDEX TABLE hidden",
        "CLUSTER hidden USING hidden_c3_id_idx",
        "VACUUM FULL ANALYZE hidden",
    ):
        outsider.execute(command)
    assert rows(outsider, "SELECT id FROM hidden ORDER BY c8 DESC LIMIT 1") == [(300,)]
    assert rows(app, "SELECT id FROM hidden WHERE CAST(c3 AS int4) = 0") == [(100,)]


def test_no_index_or_column_can_be_made_of_plaintext(series, app):
    for command in (
        "CREATE INDEX ON hidden (CAST(c5 AS text))",
        "CREATE INDEX ON hidden (lower(c6))",
        "ALTER TABLE hidden ADD twice int GENERATED ALWAYS AS (c3 * 2) STORED",
    ):
        with pytest.raises(errors.InvalidObjectDefinition, match="(?i)immutable"):
            app.execute(command)
    with pytest.raises(errors.FeatureNotSupported, match="a hash index would reveal"):
        app.execute("CREATE INDEX ON hidden USING hash (c3)")


def test_the_planner_knows_how_many_values_an_indexed_column_has(series, app):
    [(line,), *_] = rows(app, "EXPLAIN SELECT FROM hidden WHERE CAST(c3 AS int4) = ANY ('{1, 2, 3, 4}')")
    assert "rows=4 " in line


def test_a_columns_collation_orders_its_index_and_comparisons(sealed, app):
    text, padded = sealed.slots("text", "char(2)")
    sealed.create("words", f'a {text} COLLATE "und-x-icu" UNIQUE, b {padded} COLLATE "und-x-icu"')
    app.execute("INSERT INTO words SELECT w, w FROM unnest('{a,B,c}'::text[]) w; SET enable_seqscan = off")
    query = "SELECT a FROM words WHERE CAST(a AS text) < 'C' ORDER BY CAST(a AS text)"
    assert "Index Cond" in plan(app, query)
    assert rows(app, query) == [("a",), ("B",), ("c",)]
    assert rows(app, "SELECT count(*) FROM words WHERE b < 'C'") == [(3,)]


def test_partitions_by_a_sealed_key(sealed, app):
    [key] = sealed.slots("int4")
    sealed.control.execute(
        f"""CREATE TABLE parted (k {key} PRIMARY KEY) PARTITION BY HASH (k);
            CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            GRANT ALL ON parted TO app"""
    )
    app.execute("INSERT INTO parted SELECT generate_series(1, 2000)")
    query = "SELECT k FROM parted WHERE CAST(k AS int4) = 77"
    assert plan(app, query).count("Index Cond") == 2
    assert rows(app, query) == [("77",)]


def test_statistics_hold_no_values(sealed, app):
    sealed.create("towns", "id int, town {}".format(*sealed.slots("text")))
    app.execute(
        """INSERT INTO towns SELECT n % 5, CASE WHEN n % 4 > 0 THEN 'canary' || n % 5 END
           FROM generate_series(1, 1000) n;
           CREATE STATISTICS together ON id, town FROM towns; ANALYZE towns"""
    )
    kept = "null_frac, n_distinct, most_common_vals, histogram_bounds"
    assert rows(app, f"SELECT {kept} FROM pg_stats WHERE attname = 'town'") == [(0.25, 5, None, None)]
    [(listed,)] = rows(sealed.control, "SELECT stxdmcv::bytea FROM pg_statistic_ext_data")
    assert b"canary" not in listed
    app.execute("CREATE STATISTICS computed ON (upper(town)) FROM towns")
    with pytest.raises(errors.InsufficientPrivilege, match="statistics"):
        app.execute("ANALYZE towns")
    assert rows(app, "SELECT min(town) FROM towns") == [("canary0",)]
