"""Each driver does the same day's work, as an account that reads everything and as one that doesn't."""

import asyncio
import shutil
from decimal import Decimal
from pathlib import Path

import asyncpg
import psycopg
import pytest

import sqlalchemy
from harness import ROOT, run
from sqlalchemy import orm
from sqlalchemy.ext.automap import automap_base

HERE = Path(__file__).parent
JDBC = "/usr/share/java/postgresql.jar"
EXPECTED = {
    "doctor": {
        "search": "Ann 1111222233334444 10.50",
        "cursor": "555-0101 555-0102 555-0103",
        "inserted": "555-0200 12345670 555-0201 12345671",
        "charged": "1",
        "updated": "555-0300 5555666677778888 7.50",
    },
    "clerk": {
        "search": "Ann ****4444 null",
        "cursor": "555-0101 555-0102",
        "inserted": "555-0200 ****5670 555-0201 ****5671",
        "charged": "42501",
        "updated": "555-0300 ****8888 null",
    },
}
CARDS = {"doctor": "1111222233334444 5555666677778888 9999000011112222", "clerk": "****4444 ****8888"}
NEW = [("555-0200", "12345670"), ("555-0201", "12345671")]

pytestmark = pytest.mark.parametrize("account", EXPECTED)


def words(*rows):
    return " ".join("null" if item is None else str(item) for row in rows for item in row)


def printed(result):
    return dict(line.split(": ", 1) for line in result.stdout.splitlines())


@pytest.fixture(scope="module")
def java_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    run("javac", "-J-XX:TieredStopAtLevel=1", "-cp", JDBC, "-d", folder, HERE / "Clinic.java")
    return folder


@pytest.fixture(scope="module")
def node_modules():
    folder = ROOT / "build/node"
    folder.mkdir(exist_ok=True)
    installed = folder / "node_modules/.package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (HERE / "package-lock.json").stat().st_mtime:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(HERE / name, folder)
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--prefix", folder)
    return installed.parent


def test_jdbc(clinic, account, java_classes):
    url = f"jdbc:postgresql://127.0.0.1:{clinic.server.port}/clinic"
    java = ("java", "-XX:TieredStopAtLevel=1", "-cp", f"{JDBC}:{java_classes}")
    assert printed(run(*java, "Clinic", url, account, clinic.server.passwords[account])) == {
        **EXPECTED[account],
        "schemas": "information_schema pg_catalog public",
        "tables": "patient visit ward",
        "fee": "numeric 8 2",
        "keys": "patient patient_id",
        "copy": CARDS[account],
    }


def test_node_postgres(clinic, account, node_modules):
    login = {"PGUSER": account, "PGPASSWORD": clinic.server.passwords[account], "PGDATABASE": "clinic"}
    address = {"PGHOST": "127.0.0.1", "PGPORT": str(clinic.server.port)}
    result = run("node", HERE / "clinic.js", env={**login, **address, "NODE_PATH": str(node_modules)})
    assert printed(result) == EXPECTED[account]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg(clinic, account, binary):
    seen = {}
    with clinic.connect(account) as connection, connection.transaction(force_rollback=True):
        cursor = connection.cursor(binary=binary)
        search = "SELECT name, card, fee FROM patient WHERE phone = %s"
        seen["search"] = words(*cursor.execute(search, ["555-0101"], prepare=True))
        with connection.cursor("named", binary=binary) as named:
            named.itersize = 1
            seen["cursor"] = words(*named.execute("SELECT phone FROM contact ORDER BY id"))
        insert = "INSERT INTO patient (name, phone, card) VALUES ('Dee', %s, %s) RETURNING phone, card"
        cursor.executemany(insert, NEW, returning=True)
        seen["inserted"] = words(cursor.fetchone(), cursor.nextset() and cursor.fetchone())
        (card,) = cursor.execute("SELECT card FROM patient WHERE id = 2 FOR UPDATE").fetchone()
        cursor.execute("UPDATE patient SET phone = %s, card = %s WHERE id = 2", ["555-0300", card])
        try:
            with connection.transaction():
                cursor.execute("UPDATE patient SET fee = %s WHERE id = 2", [Decimal("7.5")])
                seen["charged"] = str(cursor.rowcount)
        except psycopg.Error as refusal:
            seen["charged"] = refusal.sqlstate
        seen["updated"] = words(*cursor.execute("SELECT phone, card, fee FROM patient WHERE id = 2"))
    assert seen == EXPECTED[account]


def test_asyncpg(clinic, account):
    async def work(connection):
        search = await connection.prepare("SELECT name, card, fee FROM patient WHERE phone = $1")
        yield "search", words(*await search.fetch("555-0101"))
        cursor = connection.cursor("SELECT phone FROM contact ORDER BY id", prefetch=1)
        yield "cursor", words(*[row async for row in cursor])
        records = [("Dee", *row) for row in NEW]
        await connection.copy_records_to_table("patient", records=records, columns=["name", "phone", "card"])
        yield "inserted", words(*await connection.fetch("SELECT phone, card FROM patient WHERE name = 'Dee'"))
        card = await connection.fetchval("SELECT card FROM patient WHERE id = 2")
        await connection.execute("UPDATE patient SET phone = $1, card = $2 WHERE id = 2", "555-0300", card)
        try:
            async with connection.transaction():
                tag = await connection.execute("UPDATE patient SET fee = $1 WHERE id = 2", Decimal("7.5"))
            yield "charged", tag.split()[1]
        except asyncpg.PostgresError as refusal:
            yield "charged", refusal.sqlstate
        yield "updated", words(*await connection.fetch("SELECT phone, card, fee FROM patient WHERE id = 2"))

    async def main():
        login = {"user": account, "password": clinic.server.passwords[account], "database": "clinic"}
        connection = await asyncpg.connect(host="127.0.0.1", port=clinic.server.port, **login)
        await connection.transaction().start()
        seen = {name: text async for name, text in work(connection)}
        await connection.close()
        return seen

    assert asyncio.run(main()) == EXPECTED[account]


def test_sqlalchemy(clinic, account):
    server = clinic.server
    url = sqlalchemy.engine.URL.create(
        "postgresql", account, server.passwords[account], "127.0.0.1", server.port, "clinic"
    )
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.pool.NullPool)
    assert sqlalchemy.inspect(engine).get_schema_names() == ["information_schema", "public"]
    base = automap_base()
    base.prepare(autoload_with=engine)
    patient, seen = base.classes.patient, {}
    with orm.Session(engine) as session:
        with_visits = session.query(patient).options(orm.joinedload(patient.visit_collection))
        ann = with_visits.filter_by(phone="555-0101").first()
        assert {visit.reason for visit in ann.visit_collection} == {"cough", "fever"}
        seen["search"] = words((ann.name, ann.card, ann.fee))
        seen["cursor"] = words(*session.query(patient.phone).order_by(patient.id).yield_per(1))
        added = [patient(name="Dee", phone=phone, card=card) for phone, card in NEW]
        session.add_all(added)
        bob = session.get(patient, 2, with_for_update=True)
        bob.phone = "555-0300"
        session.flush()
        try:
            with session.begin_nested():
                seen["charged"] = str(session.query(patient).filter_by(id=2).update({"fee": Decimal("7.5")}))
        except sqlalchemy.exc.DBAPIError as refusal:
            seen["charged"] = refusal.orig.pgcode
        session.expire_all()
        seen["inserted"] = words(*[(each.phone, each.card) for each in added])
        seen["updated"] = words((bob.phone, bob.card, bob.fee))
    assert seen == EXPECTED[account]
