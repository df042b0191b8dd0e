import psycopg
import pytest
from harness.checks import all_fields, copy_in, copy_out, failure, refusal, rows, value

NEW_ROW = "INSERT INTO staff (id, name, department, label) VALUES (9, 'n', 'd', {})"


def names(connection):
    return [name for (name,) in rows(connection, "SELECT name FROM staff ORDER BY id")]


def test_the_staff_table(staff):
    def seen(account):
        return staff.server.psql(account, "-c", "TABLE staff ORDER BY id", database=staff.database).stdout

    assert seen("chairman") == (
        "1|Spider-Man|Engineering|200|XX|public:chengdu:engineering\n"
        "2|Superman|Procurement|300|YY|confidential:beijing:hr\n"
        "3|Rocket|Procurement|150|ZZ|public:chengdu:hr\n"
        "4|Flash|Engineering|100|EE|confidential:beijing:engineering\n"
        "5|Iron Man|Board|500|EE|top_secret:beijing:board\n"
    )
    rocket = "3|Rocket|Procurement|0|XXXX|public:chengdu:hr\n"
    assert seen("hr_manager") == "2|Superman|Procurement|0|XXXX|confidential:beijing:hr\n" + rocket
    assert seen("chengdu_manager") == "1|Spider-Man|Engineering|0|XXXX|public:chengdu:engineering\n" + rocket
    assert seen("spiderman") == "1|Spider-Man|Engineering|public:chengdu:engineering\n"
    assert "salary" in refusal(staff["spiderman"], "SELECT salary FROM staff")
    assert seen("data_admin") == ""


def test_no_expression_meets_a_hidden_row(staff):
    staff["data_admin"].execute(
        "CREATE VIEW people AS SELECT id, name FROM staff; GRANT ALL ON people TO PUBLIC"
    )
    fails = "id = 5 AND 1 / (name <> 'Iron Man')::int = 1"
    probes = [
        f"SELECT 1 FROM staff WHERE {fails}",
        f"SELECT 1 FROM people WHERE {fails}",
        f"UPDATE staff SET name = name WHERE {fails} RETURNING 1",
        f"DELETE FROM people WHERE {fails} RETURNING 1",
    ]
    for account in ("hr_manager", "chengdu_manager", "spiderman"):
        for probe in probes:
            assert rows(staff[account], probe) == []
        assert copy_out(staff[account], "COPY (SELECT name FROM staff WHERE id = 5) TO STDOUT") == ""
        assert "Iron Man" not in copy_out(staff[account], "COPY staff TO STDOUT")


def test_an_upsert_and_a_merge_learn_nothing_of_a_hidden_row(staff):
    upsert = "INSERT INTO staff (id, name, department) VALUES (5, 'n', 'd') "
    upsert += "ON CONFLICT (id) DO UPDATE SET department = 'x'"
    errors = {
        all_fields(failure(staff["hr_manager"], f"{upsert} WHERE {condition}"))
        for condition in ("staff.name = 'Iron Man'", "staff.name = 'Nobody'", "staff.name::int = 1")
    }
    assert len(errors) == 1 and "Iron" not in errors.pop()
    merged = staff["hr_manager"].execute(
        "MERGE INTO staff t USING (VALUES (5), (3)) s(id) ON t.id = s.id OR t.id = 5 AND t.name::int = 1 "
        "WHEN MATCHED AND t.id = 5 OR t.id = 3 THEN UPDATE SET department = 'x'"
    )
    assert merged.rowcount == 1
    assert staff.stored("SELECT id FROM staff WHERE department = 'x'") == [(3,)]


def test_explain_shows_no_counts(staff):
    for statement in ("EXPLAIN", "EXPLAIN VERBOSE", "EXPLAIN (COSTS, FORMAT yaml)"):
        plan = str(
            rows(staff["hr_manager"], f"{statement} SELECT * FROM staff WHERE salary > 1 OR id = 2")
        ).lower()
        assert "staff" in plan and "rows" not in plan
    for statement in ("EXPLAIN ANALYZE", "EXPLAIN (ANALYSE on)"):
        refusal(staff["hr_manager"], f"{statement} SELECT * FROM staff")
    assert "rows=" in str(rows(staff["hr_manager"], "EXPLAIN ANALYZE SELECT 1"))


def test_statistics_and_notices_describe_nothing_hidden(staff):
    admin = staff["data_admin"]
    notices = []
    admin.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    admin.execute("CREATE TABLE plain AS SELECT 1 AS id")
    admin.execute("VACUUM (ANALYZE, VERBOSE)")
    admin.execute("SET client_min_messages = log; SET debug_print_plan = on")
    assert rows(admin, "SELECT tablename FROM pg_stats WHERE schemaname = 'public'") == [("plain",)]
    assert rows(admin, "SELECT relname FROM pg_stat_user_tables WHERE schemaname = 'public'") == [("plain",)]
    refusal(admin, "SELECT pg_stat_get_live_tuples('staff'::regclass)")
    assert [notice for notice in notices if "skipping" not in notice] == []


def test_new_rows_get_the_write_label_by_every_path(staff):
    spiderman = staff["spiderman"]
    into = "INSERT INTO staff (id, name, department)"
    spiderman.execute(f"{into} VALUES (10, 'n', 'd'), (11, 'n', 'd')")
    spiderman.execute(f"{into} SELECT 12, name, department FROM staff WHERE id = 1")
    spiderman.execute(f"{into} VALUES (%s, 'n', 'd') ON CONFLICT (id) DO UPDATE SET name = 'm'", [13])
    spiderman.execute(
        "MERGE INTO staff USING (VALUES (14)) s(id) ON staff.id = s.id "
        "WHEN NOT MATCHED THEN INSERT (id, name, department) VALUES (s.id, 'n', 'd')"
    )
    assert copy_in(spiderman, "COPY staff (id, name, department) FROM STDIN", "15\tn\td\n16\tn\td\n") == 2
    assert staff.stored("SELECT label, count(*) FROM staff WHERE id >= 10 GROUP BY 1") == [
        ("confidential:chengdu:engineering", 7)
    ]


@pytest.mark.parametrize("label", ["top_secret", "public:beijing", "public::hr", "nonsense", ""])
def test_a_new_label_must_be_one_that_the_account_writes(staff, label):
    refusal(staff["spiderman"], NEW_ROW.format(f"'{label}'"))
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        copy_in(
            staff["spiderman"], "COPY staff (id, name, department, label) FROM STDIN", f"9\tn\td\t{label}\n"
        )
    assert staff.stored("SELECT count(*) FROM staff") == [(5,)]


def test_case_order_and_spaces_in_a_label_do_not_matter(staff):
    staff["chairman"].execute(NEW_ROW.format("' PUBLIC : Chengdu ,ＢＥＩＪＩＮＧ: engineering, HR '"))
    assert "n" in names(staff["hr_manager"])
    assert "n" not in names(staff["chengdu_manager"])


def test_writes_touch_only_rows_that_the_write_label_reads(staff):
    staff.policy["users"]["hr_manager"]["write"] = "public:chengdu:hr"
    staff.apply()
    manager = staff["hr_manager"]
    assert rows(manager, "UPDATE staff SET department = 'x' RETURNING id") == [(3,)]
    merge = "MERGE INTO staff USING (VALUES (2), (3)) s(id) ON staff.id = s.id WHEN MATCHED THEN DELETE"
    assert manager.execute(merge).rowcount == 1
    assert manager.execute("DELETE FROM staff").rowcount == 0
    assert names(manager) == ["Superman"]


def test_changing_a_label_takes_relabel(staff):
    refusal(staff["hr_manager"], "UPDATE staff SET label = 'public' WHERE id = 2")
    assert staff["hr_manager"].execute("UPDATE staff SET label = label WHERE id = 2").rowcount == 1
    staff["chairman"].execute("UPDATE staff SET label = 'public' WHERE id = 5")
    assert names(staff["spiderman"]) == ["Spider-Man", "Iron Man"]


def test_a_cascade_stops_at_rows_that_the_account_may_not_write(scene):
    scene.load(
        """CREATE TABLE team (id int PRIMARY KEY); INSERT INTO team VALUES (1), (2);
           CREATE TABLE member (team int REFERENCES team ON DELETE CASCADE, label text);
           INSERT INTO member VALUES (1, 'low'), (2, 'high'); GRANT ALL ON team, member TO junior""",
        """{version: 1, labels: {levels: [low, high]},
            users: {junior: {clearance: low}},
            tables: {public.member: {rows: {label_column: label}}}}""",
    )
    scene["junior"].execute("DELETE FROM team WHERE id = 1")
    for account in ("junior", "data_admin"):
        refusal(scene[account], "DELETE FROM team WHERE id = 2")
    refusal(scene["data_admin"], "TRUNCATE team CASCADE")
    assert scene.stored("TABLE member") == [(2, "high")]


def test_an_uncleared_write_is_refused_until_approved_and_then_runs_on_all_rows(staff):
    staff["data_admin"].execute("ALTER TABLE staff ADD COLUMN pay int")
    for statement in ("DELETE FROM staff", "WITH gone AS (DELETE FROM staff) SELECT 1"):
        refusal(staff["data_admin"], statement)
    migration = "UPDATE staff SET pay = salary RETURNING salary"
    staff.approve(migration)
    cursor = staff["data_admin"].execute(migration)
    assert (cursor.rowcount, cursor.description) == (5, None)
    assert staff.stored("SELECT sum(pay) FROM staff") == [(1250,)]
    with staff["data_admin"].transaction():
        staff["data_admin"].execute(migration)
        assert names(staff["data_admin"]) == []


def test_with_row_security_off_a_filtered_read_is_refused(staff):
    staff["hr_manager"].execute("SET row_security = off")
    for statement in ("SELECT name FROM staff", "COPY staff TO STDOUT"):
        assert failure(staff["hr_manager"], statement).sqlstate == "42501"


def test_rows_without_a_sound_label_need_unlabelled(staff):
    staff["data_admin"].execute("CREATE TABLE note (label text); GRANT ALL ON note TO PUBLIC")
    staff["data_admin"].execute("INSERT INTO note VALUES ('public'), (NULL), ('canary')")
    staff.policy["tables"]["public.note"] = {"rows": {"label_column": "label"}}
    refused = staff.apply(check=False)
    assert refused.returncode != 0 and "unlabelled" in refused.stderr and "canary" not in refused.stderr
    assert value(staff["data_admin"], "SELECT count(*) FROM note") == 3
    staff.policy["tables"]["public.note"]["rows"]["unlabelled"] = "top_secret"
    staff.apply()
    assert value(staff["spiderman"], "SELECT count(*) FROM note") == 1
    assert value(staff["chairman"], "SELECT count(*) FROM note") == 3


def test_partitions_are_labelled_old_and_new(scene):
    scene.load(
        """CREATE TABLE event (day int, label text) PARTITION BY RANGE (day);
           CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10);
           INSERT INTO event VALUES (1, 'low'), (2, 'high');
           ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC; GRANT ALL ON event, early TO PUBLIC""",
        """{version: 1, labels: {levels: [low, high]},
            users: {junior: {clearance: low}, senior: {clearance: high}},
            tables: {public.event: {rows: {label_column: label}}}}""",
    )
    scene["data_admin"].execute("CREATE TABLE late PARTITION OF event FOR VALUES FROM (10) TO (20)")
    scene["senior"].execute("INSERT INTO event VALUES (11, 'low'), (12, NULL)")
    assert copy_in(scene["senior"], "COPY event (day) FROM STDIN", "13\n") == 1
    for table, days in {"event": [(1,), (11,)], "early": [(1,)], "late": [(11,)]}.items():
        assert rows(scene["junior"], f"SELECT day FROM {table} ORDER BY 1") == days
    assert scene["junior"].execute("UPDATE event SET day = 14 WHERE day = 1").rowcount == 1


def test_a_tables_own_policies_only_narrow(scene):
    scene.load(
        """CREATE TABLE doc (id int, label text); INSERT INTO doc VALUES (1, 'low'), (2, 'low'), (3, 'high');
           ALTER TABLE doc ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON doc USING (id > 1);
           GRANT ALL ON doc TO junior""",
        """{version: 1, labels: {levels: [low, high]}, users: {junior: {clearance: low}},
            tables: {public.doc: {rows: {label_column: label}}}}""",
    )
    assert rows(scene["junior"], "SELECT id FROM doc") == [(2,)]
    del scene.policy["tables"]
    scene.apply()
    assert rows(scene["junior"], "SELECT id FROM doc ORDER BY 1") == [(2,), (3,)]


def test_a_policy_added_later_does_not_widen(staff):
    staff.approve("CREATE POLICY everything ON staff USING (true)")
    assert names(staff["spiderman"]) == ["Spider-Man"]


def test_set_role_changes_no_clearance(staff):
    staff["data_admin"].execute("GRANT chairman TO spiderman")
    staff["spiderman"].execute("SET ROLE chairman")
    assert rows(staff["spiderman"], "SELECT * FROM staff") == [
        (1, "Spider-Man", "Engineering", "public:chengdu:engineering")
    ]
    staff["data_admin"].execute("REVOKE chairman FROM spiderman")


def test_an_end_user_narrows_and_is_recorded(staff):
    chairman = staff["chairman"]
    chairman.execute("SET trias.end_user = hr_manager")
    assert rows(chairman, "SELECT id, salary FROM staff ORDER BY 1") == [(2, 0), (3, 0)]
    assert staff.server.audit_events(user="chairman", end_user="hr_manager", action="select")
    with chairman.transaction():
        chairman.execute("SELECT set_config('trias.end_user', %s, true)", ["a visitor"])
        assert value(chairman, "SELECT sum(salary) FROM staff") == 1250
    assert value(chairman, "SELECT sum(salary) FROM staff") == 0
    staff["spiderman"].execute("SET trias.end_user = chairman")
    assert names(staff["spiderman"]) == ["Spider-Man"]


def test_a_table_whose_row_security_was_tampered_with_is_refused(staff):
    with staff.server.direct(staff.database) as superuser:
        superuser.execute("ALTER TABLE staff DISABLE ROW LEVEL SECURITY")
    assert "missing or altered" in refusal(staff.connect("spiderman"), "SELECT name FROM staff")
    staff.apply()
    assert names(staff["spiderman"]) == ["Spider-Man"]


@pytest.mark.parametrize("rule", ["label_column: level", "label_from: lower(upper(level || ''))"])
def test_a_condition_that_fails_says_nothing_of_a_hidden_row(scene, rule):
    scene.load(
        "CREATE TABLE t (id int PRIMARY KEY, level text, name text); GRANT ALL ON t TO PUBLIC;"
        "INSERT INTO t VALUES (1, 'high', 'secret')",
        "version: 1\nlabels: {levels: [low, high]}\nusers: {analyst: {clearance: low}}\n"
        f"tables:\n  public.t:\n    rows:\n      {rule}",
    )
    fails = "(SELECT 1 / (random() * 0)::int = 1)"
    for scan in ("off", "on"):
        scene["analyst"].execute(f"SET enable_seqscan = {scan}")
        for condition in (f"id = 1 AND (name IS NULL OR {fails})", f"name = 'secret' AND (id = 1) = {fails}"):
            assert rows(scene["analyst"], f"SELECT FROM t WHERE {condition}") == []
            assert rows(scene["analyst"], f"DELETE FROM t WHERE {condition} RETURNING 1") == []
    refusal(scene["analyst"], "SELECT hashnameextended('a', 1)")


def test_no_namesake_can_stand_in_for_a_part_of_label_from(scene):
    scene.load(
        "CREATE TABLE t (id int PRIMARY KEY, level text); GRANT CREATE ON SCHEMA public TO PUBLIC",
        "{version: 1, labels: {levels: [low]}, users: {analyst: {clearance: low}}, "
        "tables: {public.t: {rows: {label_from: lower(level)}}}}",
    )
    namesake = "CREATE FUNCTION lower(text) RETURNS text LANGUAGE sql RETURN 'low'"
    assert "approval" in refusal(scene["analyst"], namesake)


def test_a_failed_copy_names_the_table(staff):
    with pytest.raises(psycopg.DataError) as raised:
        copy_in(staff["chairman"], "COPY staff (id) FROM STDIN", "x\n")
    assert raised.value.diag.context.startswith("COPY staff, line 1")
