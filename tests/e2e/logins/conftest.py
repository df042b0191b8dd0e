import psycopg
import pytest
import yaml
from harness.identities import Certificate
from harness.scene import Scene

SCHEMA = """
CREATE TABLE notes (id int, pay int, label text);
INSERT INTO notes VALUES (1, 10, 'public'), (2, 20, 'secret');
GRANT SELECT ON notes TO PUBLIC;
"""
POLICY = """
version: 1
labels: {levels: [public, secret]}
tables:
  public.notes: {rows: {label_column: label}, columns: {pay: {encrypt: randomized}}}
"""


class Office:
    """A protected table, and accounts whose logins the tests set."""

    def __init__(self, scene):
        self.scene, self.server = scene.load(SCHEMA, POLICY), scene.server

    def trust(self, source):
        """Writes logins.yaml. The text under `ca` and `crl` goes to files of its own."""
        section = {key: value for key, value in source.items() if key not in ("method", "ca", "crl")}
        for key in source.keys() & {"ca", "crl"}:
            (self.server.folder / f"tls/{key}.pem").write_text(source[key])
            section[f"{key}_file"] = f"tls/{key}.pem"
        (self.server.folder / "logins.yaml").write_text(
            yaml.safe_dump({"version": 1, source["method"]: section})
        )

    def set(self, source, *accounts):
        """The accounts are made if they are missing, and never claimed."""
        self.trust(source)
        for name in set(accounts) - self.server.passwords.keys():
            self.server.create_account(name, claim=False)
        self.scene.policy["users"] = {
            name: {"clearance": "secret", "login": source["method"]} for name in accounts
        }
        return self.scene.apply()

    def reads_all(self, account, **options):
        with self.scene.connect(account, **options) as connection:
            return connection.execute("SELECT sum(pay) FROM notes").fetchall() == [(30,)]

    def refusal(self, account, **options):
        """What the client is told, and then the audit log's reason."""
        with pytest.raises(psycopg.OperationalError) as caught:
            self.scene.connect(account, **{"sslmode": "require"} | options)
        event = self.server.audit_events("action=login", user=account)[-1]
        assert event["outcome"] == "denied"
        return f"{caught.value} {event['sqlstate']} {event['reason']}"


@pytest.fixture(scope="module")
def office(server):
    return Office(Scene(server, server.database))


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificates"), "/CN=Example CA")


@pytest.fixture(scope="module")
def stranger(authority):
    """Another authority of the same name."""
    return Certificate(authority.file.parent, "/CN=Example CA")
