"""The admin port's paths that take no login."""

import http.client
import json
from contextlib import closing
from typing import Any

from .server import Server


def get(server: Server, path: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection("127.0.0.1", server.admin_port, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def health(server: Server) -> tuple[int, Any]:
    status, body = get(server, "/health")
    return status, json.loads(body)
