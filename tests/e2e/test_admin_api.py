"""Who may call the admin API, what it records, and its limits."""

import base64
import http.client
import json
import re
import socket

import pytest
from harness import ADMINISTRATORS, ROOT

POLICY = {"policy": "version: 1\n"}
SECURITY = {"security_admin"}
AUDIT = {"audit_admin"}
ANYONE = {*ADMINISTRATORS, "clerk"}

# Those who may call get this status. Some calls are meant to fail, so that they change nothing.
ROUTES = [
    ("GET", "/v1/policy", None, SECURITY, 200),
    ("POST", "/v1/policy/plan", POLICY, SECURITY, 200),
    ("POST", "/v1/policy/apply", POLICY, SECURITY, 200),
    ("GET", "/v1/accounts", None, set(ADMINISTRATORS), 200),
    ("POST", "/v1/accounts/invite", {"name": "clerk"}, SECURITY, 200),
    ("POST", "/v1/administrators/invite", {"name": "nobody"}, set(ADMINISTRATORS), 404),
    ("POST", "/v1/administrators/dismiss", {"name": "nobody"}, set(ADMINISTRATORS), 404),
    ("POST", "/v1/account/claim", {"code": "0", "password": "short"}, ANYONE, 422),
    ("POST", "/v1/account/password", {"password": "short"}, ANYONE, 422),
    ("GET", "/v1/keys", None, SECURITY, 200),
    ("POST", "/v1/keys/rotate", {"name": "nowhere"}, SECURITY, 422),
    ("GET", "/v1/keys/conversion", None, SECURITY, 200),
    ("POST", "/v1/keys/master", {"provider": "file"}, SECURITY, 200),
    ("GET", "/v1/cluster", None, set(ADMINISTRATORS), 200),
    ("POST", "/v1/backup", {"without_data": True}, {"data_admin"}, 422),
    ("POST", "/v1/audit/search", {"limit": 0}, AUDIT, 200),
    ("POST", "/v1/audit/tail", {"limit": -1}, AUDIT, 400),
    ("POST", "/v1/audit/export", {"signed": "yes"}, AUDIT, 400),
    ("POST", "/v1/audit/report", {}, AUDIT, 200),
    ("POST", "/v1/audit/verify", {}, AUDIT, 200),
    ("GET", "/v1/audit/checkpoint", None, AUDIT, 200),
    ("GET", "/v1/audit/key", None, AUDIT, 200),
    ("GET", "/v1/audit/rules", None, AUDIT, 200),
    ("POST", "/v1/audit/rules", {}, AUDIT, 400),
    ("POST", "/v1/audit/open", {"name": "0"}, AUDIT, 404),
    ("POST", "/v1/adopt/plan", {"name": ""}, set(ADMINISTRATORS), 200),
    ("POST", "/v1/adopt/agree", {"name": ""}, {"data_admin", *SECURITY}, 200),
    ("POST", "/v1/adopt", {"name": ""}, {"data_admin", *SECURITY}, 200),
    ("POST", "/v1/release/plan", {"name": "trias"}, set(ADMINISTRATORS), 200),
    ("POST", "/v1/release/agree", {"name": "nowhere"}, set(ADMINISTRATORS), 404),
    ("POST", "/v1/release", {"name": "nowhere"}, set(ADMINISTRATORS), 404),
    ("POST", "/v1/agreements/withdraw", {}, set(ADMINISTRATORS), 200),
    ("GET", "/v1/doctor", None, set(ADMINISTRATORS), 200),
    ("POST", "/v1/doctor/repair", {}, SECURITY, 200),
]


@pytest.fixture(scope="module", autouse=True)
def clerk(server):
    server.create_account("clerk")


def call(server, method, path, body=None, user="security_admin", password=None, headers=None):
    sent = {"Content-Type": "application/json"}
    if user:
        pair = f"{user}:{password or server.passwords[user]}"
        sent["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
    connection = http.client.HTTPConnection("127.0.0.1", server.admin_port, timeout=60)
    connection.request(
        method, path, json.dumps(body) if isinstance(body, dict) else body, sent | (headers or {})
    )
    response = connection.getresponse()
    return response.status, json.load(response)


def test_the_matrix_has_every_route():
    table = (ROOT / "proxy/admin/api.cpp").read_text()
    assert {route[:2] for route in ROUTES} == set(re.findall(r'\{"([A-Z]+)", +"(/v1/[^"]+)"', table))


@pytest.mark.parametrize("method, path, body, allowed, status", ROUTES, ids=[route[1] for route in ROUTES])
def test_each_route_admits_its_roles_and_records_every_call(server, method, path, body, allowed, status):
    statuses = {user: status if user in allowed else 403 if user else 401 for user in [*sorted(ANYONE), ""]}
    for user, expected in statuses.items():
        assert call(server, method, path, body, user)[0] == expected, user
    events = server.audit_events(statement=f"{method} {path}")[-len(statuses) :]
    for (user, expected), event in zip(statuses.items(), events, strict=True):
        outcome = {200: "ok", 401: "denied", 403: "denied"}.get(expected, "error")
        assert (event["user"], event["outcome"]) == (user, outcome)
        assert event["client"].startswith("127.0.0.1:")


def test_a_refused_invitation_names_its_account_in_the_log(server):
    call(server, "POST", "/v1/accounts/invite", {"name": "target"}, user="data_admin")
    assert server.audit_events(user="data_admin", objects=["target"], outcome="denied")


def test_a_wrong_password_and_an_unknown_name_look_alike(server):
    wrong = call(server, "GET", "/v1/accounts", user="audit_admin", password="canary-password")
    assert wrong[0] == 401
    assert call(server, "GET", "/v1/accounts", user="stranger", password="canary-password") == wrong


def test_repeated_failures_are_throttled_for_that_name_only(server):
    statuses = [call(server, "GET", "/v1/accounts", user="typo", password="wrong")[0] for _ in range(100)]
    assert statuses[0] == 401 and 429 in statuses
    assert call(server, "GET", "/v1/accounts")[0] == 200


@pytest.mark.parametrize(
    "body, cause",
    [
        (b"", "JSON object"),
        (b"[]", "JSON object"),
        (b"[" * 100_000, "JSON object"),
        (b'{"policy": "\xff"}', "UTF-8"),
        ({}, '"policy" must be a string'),
        ({"policy": 1}, '"policy" must be a string'),
        ({"policy": "version: 1\0"}, "without NUL"),
        (POLICY | {"dry_run": True}, "unknown member"),
    ],
    ids=range(8),
)
def test_a_bad_body_is_explained(server, body, cause):
    status, answer = call(server, "POST", "/v1/policy/apply", body)
    assert status == 400 and cause in answer["error"]


def test_a_form_from_a_web_page_is_refused(server):
    status, answer = call(server, "POST", "/v1/policy/apply", POLICY, headers={"Content-Type": "text/plain"})
    assert status == 400 and "Content-Type" in answer["error"]


def test_sizes_are_limited(server):
    large = json.dumps({"password": "x" * 70_000}).encode()
    assert call(server, "POST", "/v1/account/password", large)[0] == 413
    assert call(server, "POST", "/v1/account/password", iter([large]))[0] == 413  # in chunks
    assert call(server, "POST", "/v1/policy/plan", headers={"Content-Length": str(1 << 40)})[0] == 413
    assert call(server, "GET", "/v1/policy", headers={"Padding": "x" * 20_000})[0] == 400
    assert (
        call(server, "POST", "/v1/policy/plan", {"policy": "version: 1\n" + "# note\n" * 500_000})[0] == 200
    )


def test_what_callers_write_stays_out_of_the_log(server):
    assert call(server, "GET", "/canary")[0] == 404
    assert call(server, "POST", "/v1/policy/apply", {"policy": "version: 1\ncanary: 1"})[0] == 422
    call(server, "POST", "/v1/policy/plan", {"script": "SELECT 'canary' 'canary'"})
    call(server, "GET", "/v1/policy", password="canary-password")
    assert "canary" not in server.audit_text() + server.log()


def test_silent_and_confused_clients_hold_nobody_up(server):
    silent = [socket.create_connection(("127.0.0.1", server.admin_port)) for _ in range(20)]
    with socket.create_connection(("127.0.0.1", server.admin_port)) as confused:
        confused.sendall(b"\0\0\0\x08\x04\xd2\x16\x2f\r\n\r\n")  # psql, at the wrong port
        assert confused.recv(12) == b"HTTP/1.1 400"
    assert call(server, "GET", "/v1/policy")[0] == 200
    for connection in silent:
        connection.close()
