"""Logins by client certificate, and what the data administrator can't do to such an account."""

import json
import threading
from contextlib import suppress

import psycopg
import pytest
from harness import ADMINISTRATORS
from harness.checks import failure, refusal, rows
from harness.identities import CLIENT, INTERMEDIATE, Certificate
from harness.shop import POLICY, Shop
from protocol.client import Client
from protocol.messages import sqlstates, startup

FAILED = "certificate authentication failed"


@pytest.fixture
def source(authority):
    return {"method": "certificate", "ca": authority.pem}


@pytest.fixture(scope="module")
def ada(authority):
    return authority.issue("ada").options()


def has_ended(connection):
    return isinstance(failure(connection, "SELECT 1"), psycopg.OperationalError)


def test_a_certificate_gives_the_clearance_with_no_claim(office, source, authority, ada):
    applied = office.set(source | {"names": {"app": "Büro 1.example.org"}}, "ada", "app").stdout
    assert "Set the login of ada to certificate." in applied and "unclaimed" not in applied
    for version in ("TLSv1.2", "TLSv1.3"):
        assert office.reads_all("ada", password="", ssl_max_protocol_version=version, **ada)
    assert office.reads_all("app", **authority.issue("Büro 1.example.org").options())
    listed = map(json.loads, office.server.cli("account", "list", "--format", "json").stdout.splitlines())
    logins = {account["name"]: (account["login"], account["claimed"]) for account in listed}
    assert logins["ada"] == ("certificate", True) and logins["data_admin"] == ("password", True)
    office.server.restart()
    assert office.reads_all("ada", **ada)


def test_only_a_sound_certificate_for_that_name_passes(office, source, authority, stranger):
    office.set(source, "ada")
    folder = authority.file.parent
    no_authority = authority.issue("bob")
    unsound = [
        (authority.issue("bob"), 'is for "bob"'),
        (authority.issue("Ada"), 'is for "Ada"'),
        (stranger.issue("ada"), "no valid certificate"),
        (Certificate(folder, "/CN=ada"), "self-signed"),
        (no_authority.issue("ada"), "no valid certificate"),
        (authority.issue("ada", days=-1), "expired"),
        (authority.issue("ada", "extendedKeyUsage=serverAuth"), "purpose"),
        (Certificate(folder, "/CN=ada/CN=bob", authority, CLIENT), "one common name"),
        (Certificate(folder, "/O=ada", authority, CLIENT), "one common name"),
    ]
    for certificate, reason in unsound:
        told = office.refusal("ada", **certificate.options())
        assert FAILED in told and "28000" in told and reason in told
    for mode in ("require", "disable"):
        assert "none was sent" in office.refusal("ada", sslmode=mode)


def test_a_certificate_is_no_password_for_other_accounts(office, source, authority, stranger):
    office.set(source, "ada")
    own = authority.issue("data_admin").options()
    assert "28P01 wrong password" in office.refusal("data_admin", password="a wrong one", **own)
    office.scene.connect("data_admin", channel_binding="require", **stranger.issue("x").options()).close()


def test_revocation_and_a_change_of_authority_need_no_restart(office, source, authority, stranger, ada):
    branch = authority.issue("Branch CA", INTERMEDIATE)
    below = branch.issue("ada")
    office.set(source | {"crl": authority.revocation_list() + branch.revocation_list()}, "ada")
    assert office.reads_all("ada", **below.options())
    for lists, reason in [
        (authority.revocation_list() + branch.revocation_list(below), "revoked"),
        (authority.revocation_list(branch) + branch.revocation_list(), "revoked"),
        (authority.revocation_list(), "unable to get certificate CRL"),
    ]:
        office.trust(source | {"crl": lists})
        assert reason in office.refusal("ada", **below.options())
        assert office.reads_all("ada", **ada)
    office.trust(source | {"ca": stranger.pem + branch.pem})
    assert office.reads_all("ada", **below.options())
    assert office.reads_all("ada", **stranger.issue("ada").options())
    assert FAILED in office.refusal("ada", **ada)


def test_an_intermediate_is_trusted_with_or_without_its_root(office, source, authority, ada):
    branch = authority.issue("Branch CA", INTERMEDIATE)
    below = branch.issue("ada")
    office.set(source, "ada")
    sound = authority.revocation_list() + branch.revocation_list()
    for trusted, lists in [
        (branch.pem, branch.revocation_list()),
        (branch.pem, sound),
        (branch.pem + authority.pem, sound),
    ]:
        office.trust(source | {"ca": trusted, "crl": lists})
        assert office.reads_all("ada", **below.options())
    for trusted, lists, reason in [
        (branch.pem, branch.revocation_list(below), "revoked"),
        (branch.pem, authority.revocation_list(), "unable to get certificate CRL"),
        (branch.pem + authority.pem, authority.revocation_list(branch) + branch.revocation_list(), "revoked"),
    ]:
        office.trust(source | {"ca": trusted, "crl": lists})
        assert reason in office.refusal("ada", **below.options())
    office.trust(source | {"ca": branch.pem})
    assert FAILED in office.refusal("ada", **ada)


def test_without_its_source_the_account_is_closed(office, source, ada):
    office.set(source, "ada")
    office.trust(source | {"crl": ""})
    assert "08001 can't read revocation lists" in office.refusal("ada", **ada)
    (office.server.folder / "logins.yaml").unlink()
    assert "certificate logins can't be checked" in office.refusal("ada", password="first-password", **ada)
    office.scene.apply()


def test_the_security_administrator_cannot_name_an_authority(office, stranger):
    for policy in (
        {"certificate": {"ca": stranger.pem}},
        {"users": {"ada": {"login": {"certificate": stranger.pem}}}},
        {"users": {"ada": {"login": "certificate", "name": "security_admin"}}},
    ):
        assert (
            "policy.yaml:1:" in office.server.apply(json.dumps({"version": 1} | policy), check=False).stderr
        )


def test_no_password_of_the_data_administrator_opens_the_account(office, source, ada):
    server = office.server
    office.set(source, "ada")
    office.set(source)
    code = server.cli("account", "invite", "ada").stdout.strip()
    office.set(source, "ada")
    assert "needs no claim" in server.cli("account", "invite", "ada", check=False).stderr
    session = office.scene.connect("ada", **ada)
    server.sql("data_admin", "ALTER USER ada PASSWORD 'first-password'")
    assert rows(session, "SELECT count(*) FROM notes") == [(2,)]
    assert "logs in by certificate" in refusal(session, "ALTER USER ada PASSWORD 'one of my own'")
    for script in ("SELECT", "DROP USER ada; CREATE USER ada PASSWORD 'first-password'"):
        for statement in script.split(";"):
            server.sql("data_admin", statement)
        assert FAILED in office.refusal("ada", password="first-password")
        claim = server.cli(
            "account", "claim", code, user="ada", check=False, TRIAS_NEW_PASSWORD="new password"
        )
        assert "password authentication failed" in claim.stderr
        assert office.reads_all("ada", **ada)


def test_no_other_role_takes_its_name(office, source):
    office.set(source, "wanted")
    office.server.create_account("eve")
    with office.server.connect("data_admin") as connection:
        connection.execute("DROP USER wanted")
        assert "no other role may take that name" in refusal(connection, "ALTER USER eve RENAME TO wanted")


def test_no_administrator_is_given_such_a_login(office, source):
    office.set(source, "ada")
    for name in ADMINISTRATORS:
        result = office.server.apply(
            f"{{version: 1, users: {{{name}: {{login: certificate}}}}}}", check=False
        )
        assert "is an administrator" in result.stderr
        result = office.server.cli("account", "invite", "ada", "--admin", user=name, check=False)
        assert "can't be an administrator" in result.stderr


def test_its_role_under_another_name_or_membership_reads_nothing(office, source, ada):
    server = office.server
    office.set(source, "ada")
    server.create_account("member", claim=False)
    server.sql("data_admin", "GRANT ada TO member")
    with server.connect("member") as connection:
        connection.execute("SET ROLE ada; SET trias.end_user = ada")
        assert rows(connection, "SELECT id FROM notes") == []
    server.sql("data_admin", "ALTER USER ada RENAME TO taken")
    with server.connect("taken", password="first-password") as connection:
        assert rows(connection, "SELECT id FROM notes") == []
    assert "no such account" in office.refusal("ada", **ada)
    server.sql("data_admin", "CREATE USER ada PASSWORD 'first-password' VALID UNTIL '2001-01-01'")
    assert "has expired" in office.refusal("ada", **ada)
    server.sql("data_admin", "ALTER USER ada VALID UNTIL 'infinity'")
    assert office.reads_all("ada", **ada)
    server.sql("data_admin", "ALTER USER ada NOLOGIN")
    with pytest.raises(psycopg.OperationalError, match="not permitted to log in"):
        office.reads_all("ada", **ada)
    server.sql("data_admin", "ALTER USER ada LOGIN")
    assert office.reads_all("ada", **ada)


def test_no_login_by_password_outlasts_the_change(office, source):
    """Whether it was complete, half way through SCRAM, or racing with `policy apply`."""
    server, seen, applied = office.server, [], threading.Event()
    server.create_account("late", claim=False)

    def keep_trying():
        while not applied.is_set():
            with suppress(psycopg.OperationalError), server.connect("late") as connection:
                while not applied.is_set():
                    seen.extend(rows(connection, "SELECT id FROM notes"))

    opened, racer = server.connect("late"), threading.Thread(target=keep_trying)
    with Client(server.port) as midway:
        midway.ask(startup({"user": "late", "database": "trias"}), until="R")
        racer.start()
        try:
            office.set(source, "late")
        finally:
            applied.set()
            racer.join()
        assert sqlstates(midway.prove("first-password")) == ["28P01"]
    assert has_ended(opened) and seen == []


def test_back_on_a_password_the_account_needs_a_claim(office, source, authority):
    office.set(source, "back")
    session = office.scene.connect("back", **authority.issue("back").options())
    del office.scene.policy["users"]["back"]["login"]
    assert "back is unclaimed" in office.scene.apply().stdout
    assert has_ended(session)
    assert office.server.sql("back", "SELECT id FROM notes") == []
    office.server.claim("back", office.server.cli("account", "invite", "back").stdout.strip())
    assert office.reads_all("back")


def test_an_upstreams_role_is_adopted_with_its_login_and_released_with_no_password(tmp_path, authority, ada):
    with Shop(tmp_path) as shop:
        server = shop.server
        (server.folder / "logins.yaml").write_text(f"version: 1\ncertificate: {{ca_file: {authority.file}}}")
        server.apply("{version: 1, users: {ada: {login: certificate}}}")
        assert "role ada becomes an account, and logs in by certificate" in shop.adopt().stdout
        server.apply(POLICY.replace("clearance: low", "clearance: low, login: certificate"))
        with server.connect("ada", **ada) as connection:
            assert rows(connection, "SELECT card FROM customer") == [("4000-1111",)]
        assert shop.problems() == shop.problems("--repair") == []

        server.sql("data_admin", "ALTER USER ada PASSWORD 'ada-password'")
        assert "role ada stays, with no password" in server.cli("release", "--all", "--plan").stdout
        shop.release("--all")
        assert shop.as_superuser("SELECT rolpassword FROM pg_authid WHERE rolname = 'ada'") == [(None,)]
        shop.directly("app").close()


LDAP = {"method": "ldap", "url": "ldaps://127.0.0.1", "bind_as": "uid={name}"}


@pytest.mark.parametrize(
    "changed, method, message",
    [
        ({}, "ldap", 'there is no section "ldap"'),
        ({}, "cert", "certificate"),
        ({"ca": "no PEM"}, "certificate", "can't read certificates in PEM from"),
        ({"url": "ldaps://127.0.0.1"}, "certificate", 'unknown key "url"'),
        ({"names": {"fresh": ""}}, "certificate", "a name must be one line of text"),
        ({"method": "ldap"}, "ldap", 'lacks the key "url"'),
        (LDAP | {"url": []}, "ldap", "names no server"),
        (LDAP | {"url": "ldaps://"}, "ldap", "isn't a directory's URL"),
        (LDAP | {"url": "ldapi://x"}, "ldap", "isn't a directory's URL"),
        (LDAP | {"url": "ldap://127.0.0.1:70000"}, "ldap", "isn't a directory's URL"),
        (LDAP | {"url": "ldap://127.0.0.1 ldap://127.0.0.2"}, "ldap", "isn't a directory's URL"),
        (LDAP | {"bind_as": "uid=ada"}, "ldap", "must hold {name}"),
    ],
)
def test_a_login_that_could_not_work_is_not_applied(office, source, changed, method, message):
    office.trust(source | changed)
    result = office.server.apply(f"{{version: 1, users: {{fresh: {{login: {method}}}}}}}", check=False)
    assert result.returncode != 0 and message in result.stderr and "policy.yaml:1:" in result.stderr
