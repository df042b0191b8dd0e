"""A Citus cluster. TRIAS_TEST_CITUS names the folder of a PostgreSQL's programs that has the extension."""

import os
from pathlib import Path

from .postgres import Postgres

CITUS = os.environ.get("TRIAS_TEST_CITUS", "")


class Citus:
    """A coordinator that holds no shards, and two workers that want each role's password."""

    def __init__(self) -> None:
        settings = ["--shared_preload_libraries=citus", "--citus.shard_count=4", "--citus.node_conninfo="]
        self.nodes = [Postgres(*settings, programs=Path(CITUS)) for _ in range(3)]
        self.coordinator, *self.workers = self.nodes
        for node in self.nodes:
            with node.connect() as connection:
                connection.execute("CREATE EXTENSION citus")
                login = [node.user, f"password={node.password}"]
                connection.execute("INSERT INTO pg_dist_authinfo VALUES (0, %s, %s)", login)
        with self.coordinator.connect() as connection:
            for worker in self.workers:
                connection.execute("SELECT citus_add_node('127.0.0.1', %s)", [worker.port])

    def remove(self) -> None:
        for node in self.nodes:
            node.remove()
