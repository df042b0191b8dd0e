"""Every kind of statement that the parser knows, by every role, in a database with a protected table."""

import ctypes
import json
import re
from contextlib import nullcontext
from pathlib import Path

import psycopg
import pytest
from harness.checks import failure, refusal, rows
from worlds.kinds import (
    APPROVAL,
    AROUND_STAFF,
    DENIED,
    KINDS,
    OK,
    OVERSEERS_MAY,
    PARTS_OF_STATEMENTS,
    PRIVILEGE,
)

ROLES = ("data_admin", "security_admin", "audit_admin", "hr_manager", "visitor")


class ParseResult(ctypes.Structure):
    _fields_ = [("tree", ctypes.c_char_p), ("warnings", ctypes.c_char_p), ("error", ctypes.c_void_p)]


def kind_of(statement):
    parse = ctypes.CDLL("libpg_query.so").pg_query_parse
    parse.restype = ParseResult
    (kind,) = json.loads(parse(statement.encode()).tree)["stmts"][-1]["stmt"]
    return kind


def outcome(connection, script):
    """Runs the statements and undoes them. One that starts with a semicolon can't be in a transaction."""
    try:
        with nullcontext() if script.startswith(";") else connection.transaction(force_rollback=True):
            if "STDOUT" in script:
                with connection.cursor().copy(script) as copy:
                    list(copy)
            else:
                connection.execute(script)
    except psycopg.Error as error:
        if error.sqlstate != "42501":
            return error.sqlstate
        if error.diag.source_function:
            return PRIVILEGE
        assert error.diag.message_hint, error
        return APPROVAL if "sha256:" in error.diag.message_primary else DENIED
    return OK


def expected(role, statement, by_data_admin, by_others):
    if role in ("security_admin", "audit_admin"):
        return OK if statement in OVERSEERS_MAY else DENIED
    if role == "data_admin":
        return by_data_admin
    return by_others[role == "visitor"] if isinstance(by_others, tuple) else by_others


def state(staff):
    with staff.server.direct(staff.database) as direct:
        catalogs = ("pg_class", "pg_proc", "pg_rewrite", "pg_policy", "pg_trigger", "pg_authid")
        return [rows(direct, "SELECT xmin::text, id FROM staff ORDER BY id")] + [
            rows(direct, f"SELECT oid, xmin::text FROM {table} ORDER BY 1") for table in catalogs
        ]


def test_the_matrix_has_every_kind():
    messages = re.findall(
        r"^message (\w+Stmt)\b", Path("/usr/include/pg_query/pg_query.proto").read_text(), re.M
    )
    assert {kind_of(statement) for statement, _, _ in KINDS} == set(messages) - PARTS_OF_STATEMENTS


@pytest.mark.parametrize("role", ROLES)
def test_each_kind_has_its_answer(staff, role):
    if "visitor" not in staff.server.passwords:
        staff.server.create_account("visitor", claim=False)
    staff["data_admin"].execute(AROUND_STAFF)
    before = state(staff)
    wrong = {}
    for statement, *answers in KINDS:
        got = outcome(staff[role], statement.replace("THIS_DATABASE", staff.database))
        if got != expected(role, statement, *answers):
            wrong[statement] = got
    assert not wrong, "\n".join(f"{got}: {statement}" for statement, got in wrong.items())
    assert state(staff) == before


@pytest.mark.parametrize("role", ROLES[:4])
def test_an_unknown_kind_is_refused(staff, role):
    for statement in ["REPACK staff", "WAIT FOR LSN '0/0'", "CREATE PROPERTY GRAPH g VERTEX TABLES (staff)"]:
        error = failure(staff[role], statement)
        assert (error.sqlstate, error.diag.source_function) == ("42601", None)
    if role != "audit_admin":
        refusal(staff[role], "AUDIT SELECT ON staff")
