"""A week in the life of the Django project in payroll/, whose tables are protected from their creation."""

import re
import sys
from pathlib import Path

from harness import run
from harness.checks import rows
from harness.scene import Scene

PROJECT = Path(__file__).with_name("payroll")
GRANTS = """
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC"""
POLICY = """
version: 1
labels: {levels: [public, secret]}
users: {hr: {clearance: secret}, desk: {clearance: public}}
tables:
  public.people_employee:
    pending: true
    rows: {label_column: label}
    columns:
      email: {encrypt: deterministic}
      account: {encrypt: {mode: deterministic, key: bank}, mask: {with: redact, except: [hr]}}
      card: {mask: {with: {keep_last: 4}, except: [hr]}}
      salary: {encrypt: randomized, label: secret, when_hidden: nullify}
      born: {mask: {with: year, except: [hr]}}
      notes: {encrypt: randomized}
"""


def python(scene, account, *arguments, check=True):
    variables = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(scene.server.port),
        "PGDATABASE": scene.database,
        "PGUSER": account,
        "PGPASSWORD": scene.server.passwords[account],
        "PYTHONPATH": str(PROJECT),
        "DJANGO_SETTINGS_MODULE": "settings",
    }
    return run(sys.executable, *arguments, env=variables, check=check)


def manage(scene, *arguments, check=True):
    return python(scene, "data_admin", "-m", "django", *arguments, check=check)


def work(scene, account, day):
    python(scene, account, PROJECT / "week.py", day)


def approve_in_one_round(scene, migration):
    script = manage(scene, "sqlmigrate", "people", migration).stdout
    plan = scene.server.plan(scene.text(), script).stdout
    scene.policy["approved"] = sorted(set(re.findall(r"sha256:\w+", plan)))
    scene.apply()


def test_a_week(either_server):
    either_server.sql("data_admin", "CREATE DATABASE payroll")
    scene = Scene(either_server, "payroll").load(GRANTS, POLICY)
    manage(scene, "migrate", "contenttypes")
    approve_in_one_round(scene, "0001")
    manage(scene, "migrate", "people", "0001")

    work(scene, "hr", "hiring")
    if either_server.upstream is None:
        work(scene, "hr", "reporting")
    work(scene, "desk", "front_desk")

    before = rows(scene["hr"], "TABLE people_employee ORDER BY id")
    assert "approval" in manage(scene, "migrate", check=False).stderr
    assert rows(scene["hr"], "TABLE people_employee ORDER BY id") == before
    columns = scene.policy["tables"]["public.people_employee"]["columns"]
    columns["iban"] = {**columns["account"], "pending": True}
    approve_in_one_round(scene, "0002")
    manage(scene, "migrate")

    work(scene, "desk", "front_desk_after_the_release")
    work(scene, "hr", "after_the_release")
    assert all(scene.is_sealed("people_employee", name) for name in ("email", "iban", "salary", "notes"))

    del columns["account"], columns["iban"]["pending"], scene.policy["approved"]
    columns["birthday"] = columns.pop("born")
    scene.apply()
    work(scene, "desk", "front_desk_after_the_release")
