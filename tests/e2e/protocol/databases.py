"""Three databases with the same table `t`, under less or more of a policy."""

from harness import Postgres, Server
from harness.server import Connection

from .client import Client
from .messages import Text

OPEN = "open"  # has no policy
BESIDE = "beside"  # protects only the table `other`
PROTECTED = "protected"  # labels and masks `t`; app is cleared for all of it, and analyst is not
DATABASES = (OPEN, BESIDE, PROTECTED)

SCHEMA = """
CREATE TABLE t (id int PRIMARY KEY, name text, card text, pay numeric(8, 2), label text DEFAULT 'secret');
CREATE TABLE other (LIKE t);
CREATE TABLE plain (id int PRIMARY KEY, v text);
CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
GRANT ALL ON t, other, plain, late TO app, analyst;
GRANT CREATE ON SCHEMA public TO app;
"""

ROWS = """
TRUNCATE t, plain;
INSERT INTO t VALUES (1, 'ada', '1111222233334444', 100, 'public'),
                     (2, 'bob', '5555666677778888', -12.5, 'secret'),
                     (3, '', NULL, NULL, 'public');
INSERT INTO plain VALUES (1, 'one'), (2, NULL);
"""

POLICY = """
version: 1
labels: {levels: [public, secret]}
users:
  app: {clearance: secret}
  analyst: {clearance: public}
tables:
  beside.public.other:
    rows: {label_column: label}
    columns: {card: {mask: {with: {keep_last: 4}, except: [app]}}}
  protected.public.t:
    rows: {label_column: label}
    columns: {card: {mask: {with: {keep_last: 4}, except: [app]}}}
"""


class Site:
    """A server that holds the three databases."""

    def __init__(
        self, port: int, tls: bool, passwords: dict[str, str], superusers: dict[str, Connection]
    ) -> None:
        self.port = port
        self.tls = tls
        self._passwords = passwords
        self._superusers = superusers
        for connection in superusers.values():
            connection.execute("SET session_replication_role = replica")  # fires no triggers

    def reset(self, database: str) -> None:
        self._superusers[database].execute(ROWS)

    def connect(self, database: str, user: str = "app", tls: bool = False, **parameters: Text) -> Client:
        client = Client(self.port, tls)
        replies = client.log_in(user, self._passwords[user], database=database, **parameters)
        assert replies[-1].kind == "Z", replies
        client.history.clear()
        return client


def on_trias(server: Server) -> Site:
    server.create_account("app")
    server.create_account("analyst")
    for database in DATABASES:
        server.sql("data_admin", f"CREATE DATABASE {database}")
        server.sql("data_admin", SCHEMA + ROWS, database=database)
    server.apply(POLICY)
    return Site(server.port, True, server.passwords, {name: server.direct(name) for name in DATABASES})


def on_postgres(postgres: Postgres) -> Site:
    with postgres.connect() as connection:
        connection.execute("CREATE USER app PASSWORD 'password'; CREATE USER analyst")
        for database in DATABASES:
            connection.execute(f"CREATE DATABASE {database}")
    superusers = {name: postgres.connect(name) for name in DATABASES}
    for connection in superusers.values():
        connection.execute(SCHEMA)
    return Site(postgres.port, False, {"app": "password"}, superusers)
