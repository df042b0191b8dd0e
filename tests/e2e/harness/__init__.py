"""Real servers for the end-to-end tests and the benchmarks."""

from .postgres import Postgres
from .processes import EXAMPLES, ROOT, TRIAS, free_port, run, trias, wait_until
from .server import ADMINISTRATORS, Server

__all__ = [
    "ADMINISTRATORS",
    "EXAMPLES",
    "ROOT",
    "TRIAS",
    "Postgres",
    "Server",
    "free_port",
    "run",
    "trias",
    "wait_until",
]
