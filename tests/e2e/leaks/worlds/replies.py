"""All that a client is told in answer to a script."""

from collections import namedtuple

from psycopg.pq import DiagnosticField, ExecStatus

RECORD = 2249  # stands for any table's row type, whose number differs between databases
Reply = namedtuple("Reply", "tag columns rows error notices")


def _fields(result):
    return {field.name: result.error_field(field) for field in DiagnosticField if result.error_field(field)}


def _reply(wire, statement):
    notices = []
    wire.notice_handler = lambda notice: notices.append(_fields(notice))
    result = wire.exec_(statement.encode())
    places = range(result.nfields)
    rows = [tuple(result.get_value(row, place) for place in places) for row in range(result.ntuples)]
    columns = [
        (result.fname(place), result.ftype(place) if result.ftype(place) < 16384 else RECORD)
        for place in places
    ]
    if result.status == ExecStatus.COPY_OUT:
        while (chunk := wire.get_copy_data(0))[0] > 0:
            rows.append((bytes(chunk[1]),))
        result = wire.get_result()
        wire.get_result()
    return Reply(result.command_status, columns, rows, _fields(result), notices)


def play(connection, script):
    """Stops at the first error, and leaves the database as it was."""
    replies = []
    for statement in script.statements:
        replies.append(_reply(connection.pgconn, statement))
        if replies[-1].error:
            break
    connection.pgconn.exec_(b"ROLLBACK")
    return replies
