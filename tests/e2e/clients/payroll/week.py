"""Each day's work, on the models as the applied migrations leave them. The argument names the day."""

import datetime
import sys
from decimal import Decimal

import django
from django.db import DataError, IntegrityError, ProgrammingError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Count, F, Q, Sum

django.setup()
loader = MigrationLoader(connection)
apps = loader.project_state(max(key for key in loader.applied_migrations if key[0] == "people")).apps
Team, Employee = apps.get_model("people.Team"), apps.get_model("people.Employee")
staff = Employee.objects.order_by("id")


def fails(kind, work):
    try:
        with transaction.atomic():
            work()
    except kind as error:
        return str(error)
    raise AssertionError("this should have failed")


def hiring():
    shop, board = Team.objects.bulk_create([Team(name="shop"), Team(name="board")])
    details = {"account": "11110001", "card": "1111222233334444", "born": datetime.date(1990, 5, 17)}
    staff.create(name="Ann", email="ann@example.org", salary=100, team=shop, label="public", **details)
    staff.bulk_create(
        [
            Employee(name="Bob", email="bob@example.org", account="22220002", team=shop, label="public"),
            Employee(name="Cyd", email="cyd@example.org", account="33330003", team=board, salary=900),
        ]
    )
    _, is_new = staff.update_or_create(email="bob@example.org", defaults={"notes": {"desk": 4}})
    assert not is_new and staff.get(email="bob@example.org").notes == {"desk": 4}
    people = list(staff.filter(email__in=["ann@example.org", "bob@example.org"]).select_related("team"))
    for person, salary in zip(people, ("150.50", "200")):
        person.salary = Decimal(salary)
    staff.bulk_update(people, ["salary"])
    assert [str(each.salary) for each in staff.iterator(chunk_size=2)] == ["150.50", "200.00", "900.00"]
    assert "email" in fails(IntegrityError, lambda: staff.create(email="ann@example.org", team=shop))
    assert "too long" in fails(DataError, lambda: staff.create(email="a" * 21, team=shop))
    interns = Team.objects.create(name="interns")
    interns.employee_set.create(name="Dee", email="dee@example.org")
    assert interns.delete()[0] == 2


def reporting():
    """SQL that computes on encrypted columns, so for a trusted engine only."""
    assert staff.filter(salary__gt=160).update(salary=F("salary") + 0) == 2
    totals = Team.objects.annotate(pay=Sum("employee__salary")).order_by("-pay").values_list("name", "pay")
    assert list(totals) == [("board", 900), ("shop", Decimal("350.50"))]
    assert staff.filter(Q(email__istartswith="ANN") | Q(notes__desk=4), born__year=1990).get().name == "Ann"
    assert staff.filter(notes__contains={"desk": 4}).distinct().count() == 1


def front_desk():
    assert [each.name for each in staff] == ["Ann", "Bob"]
    ann = staff.get(email="ann@example.org")
    assert (ann.card, ann.salary, ann.account) == ("****4444", None, "XXXX")
    ann.full_clean(exclude=["salary", "notes"])
    ann.name += "e"
    ann.save()
    with transaction.atomic():
        staff.select_for_update().get(name="Bob").save()
    ann.card = "0000"
    assert "is masked for" in fails(ProgrammingError, ann.save)
    assert [each.seen for each in staff.annotate(seen=Count("team"))] == [1, 1]
    assert [len(team.employee_set.all()) for team in Team.objects.prefetch_related("employee_set")] == [2, 0]
    assert not staff.filter(card__startswith="1111").exists()


def after_the_release():
    found = list(staff.values_list("name", "iban", "card", "salary", "birthday", "grade"))
    assert found == [
        ("Anne", "11110001", "1111222233334444", Decimal("150.50"), datetime.date(1990, 5, 17), 2),
        ("Bob", "22220002", "none on file", 200, None, 1),
        ("Cyd", "33330003", "none on file", 900, None, 1),
    ], found
    address = "a.much.longer.address@example.org"
    staff.filter(iban="33330003").update(email=address, salary=12345678)
    assert staff.get(email=address).salary == 12345678


def front_desk_after_the_release():
    anne = staff.get(name="Anne")
    assert (anne.iban, anne.birthday) == ("XXXX", datetime.date(1990, 1, 1))
    anne.grade = 2
    anne.save()


globals()[sys.argv[1]]()
