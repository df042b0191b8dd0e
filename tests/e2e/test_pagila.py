import pytest
from harness import EXAMPLES, ROOT
from harness.checks import refusal, rows, value

PAGILA = ROOT.parent / "shared/data/pagila"


@pytest.mark.skipif(not PAGILA.is_dir(), reason="Pagila is not beside the checkout")
def test_each_clerk_works_with_one_stores_customers(own_server):
    server = own_server
    for script in ("schema.sql", "data.sql"):
        assert server.psql("data_admin", "-f", PAGILA / script).stderr == ""
    for name in ("clerk1", "clerk2", "head_office"):
        server.create_account(name)
    server.sql("data_admin", "GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk1, clerk2, head_office")
    server.sql("data_admin", "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO clerk1, clerk2, head_office")
    server.apply((EXAMPLES / "pagila.yaml").read_text())

    for name, count in {"clerk1": 326, "clerk2": 273}.items():
        clerk = server.connect(name)
        assert rows(clerk, "SELECT count(*), bool_and(email LIKE '_***@%') FROM customer") == [(count, True)]
        assert rows(clerk, "SELECT count(*), bool_and(phone LIKE '****%') FROM customer_list") == [
            (count, True)
        ]
        assert clerk.execute("UPDATE customer SET active = 1, email = email").rowcount == count
        refusal(clerk, "UPDATE customer SET store_id = 3 - store_id")
        refusal(clerk, "SELECT password FROM staff")
        refusal(clerk, "SELECT * FROM rewards_report(1, 1)")
        assert len(rows(clerk, "TABLE staff_list")) == len(rows(clerk, "TABLE sales_by_store")) == 2
    office = server.connect("head_office")
    assert (
        value(office, "SELECT email FROM customer WHERE customer_id = 1") == "MARY.SMITH@sakilacustomer.org"
    )
    assert value(office, "SELECT count(*) FROM customer WHERE last_update > now() - interval '1 hour'") == 599
    assert rows(office, "SELECT * FROM rewards_report(1000, 1)") == []
