"""Logins by LDAP, against slapd."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import free_port
from harness.identities import Directory, silent_listener
from protocol.client import Client
from protocol.messages import CLOSED, int32, message, sqlstates, startup

ODD_NAMES = ["Lovelace, Ada", "a+cn=b", '#"\\<;>*(', "李 雷", "{name}"]
PASSWORD = "from the diréctory"
FAILED = "LDAP authentication failed"
UNAVAILABLE = "ldap logins can't be checked"


@contextmanager
def serving(folder, certificate):
    directory = Directory(folder, certificate, {name: PASSWORD for name in ["ada", *ODD_NAMES]})
    try:
        yield directory
    finally:
        directory.daemon.stop()


def for_address(issuer, address="127.0.0.1", days=2):
    return issuer.issue("directory", f"subjectAltName=IP:{address}", days)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, authority):
    with serving(tmp_path_factory.mktemp("slapd"), for_address(authority)) as started:
        yield started


@pytest.fixture
def source(directory, authority):
    return {"method": "ldap", "url": directory.tls_url, "ca": authority.pem, "bind_as": Directory.BIND_AS}


def answer_with(server, reply, source="127.0.0.1"):
    with Client(server.port, source=source) as client:
        first = client.ask(startup({"user": "ada", "database": "trias"}), until="R")
        if first[-1] == CLOSED:
            return sqlstates(first)
        assert first == [("R", int32(3))]
        return sqlstates(client.ask(reply))


@pytest.mark.parametrize("scheme", ["url", "tls_url"])
def test_only_the_directorys_password_gives_the_clearance(office, source, directory, stranger, scheme):
    office.set(source | {"url": getattr(directory, scheme), "ca": stranger.pem + source["ca"]}, "ada", "bob")
    assert office.reads_all("ada", password=PASSWORD)
    for name, password in [("ada", "first-password"), ("bob", PASSWORD)]:
        told = office.refusal(name, password=password)
        assert FAILED in told and "28P01 the directory answered: Invalid credentials" in told
    assert " ssf=0" not in directory.daemon.output()
    assert PASSWORD not in office.server.audit_text() + office.server.log()
    for password in (PASSWORD, "first-password"):
        result = office.server.cli(
            "account",
            "password",
            user="ada",
            check=False,
            TRIAS_PASSWORD=password,
            TRIAS_NEW_PASSWORD="x" * 8,
        )
        assert "password authentication failed" in result.stderr


def test_an_empty_password_never_reaches_the_directory(office, source, directory):
    office.set(source, "ada")
    binds = directory.binds()
    assert answer_with(office.server, message("p", b"\0")) == ["28P01"]
    for malformed in (message("p"), message("p", b"\0x\0"), message("Q", PASSWORD.encode() + b"\0")):
        assert answer_with(office.server, malformed) == ["08P01"]
    assert answer_with(office.server, message("p", PASSWORD.encode() + b"\0")) == []
    assert directory.binds() == binds + 1


def test_a_name_stays_one_value(office, source):
    names = {f"odd{number}": name for number, name in enumerate(ODD_NAMES)}
    office.set(source | {"names": names}, *names)
    for account in names:
        assert office.reads_all(account, password=PASSWORD)
    office.set(source, "a+cn=b")
    assert office.reads_all("a+cn=b", password=PASSWORD)
    office.set(source | {"bind_as": "uid={name}", "names": {"ada": "ada,dc=example"}}, "ada")
    assert FAILED in office.refusal("ada", password=PASSWORD)


@pytest.mark.parametrize("name", ["Ada", "ada ", "\uff41da"])
def test_a_name_that_the_directory_takes_for_another_must_be_listed(office, source, directory, name):
    office.set(source | {"names": {name: name}}, name)
    assert office.reads_all(name, password=PASSWORD)  # which is ada's
    office.trust(source)
    binds = directory.binds()
    assert "28P01 logins.yaml must list this name" in office.refusal(name, password=PASSWORD)
    assert directory.binds() == binds
    office.set(source)
    office.scene.policy["users"] = {name: {"login": "ldap"}}
    assert "for another name" in office.scene.apply(check=False).stderr


def test_no_password_goes_to_a_directory_that_is_not_verified(office, source, authority, stranger, tmp_path):
    """Not even if the server's environment tells libldap otherwise."""
    office.server.stop()
    office.server.start(LDAPTLS_REQCERT="never", LDAPTLS_CACERT=str(stranger.file))
    misnamed, expired = for_address(authority, "127.0.0.9"), for_address(authority, days=-1)
    for number, certificate in enumerate([for_address(stranger), misnamed, expired, None]):
        (tmp_path / str(number)).mkdir()
        with serving(tmp_path / str(number), certificate) as doubtful:
            office.set(source | {"url": [doubtful.url, doubtful.tls_url]}, "ada")
            told = office.refusal("ada", password=PASSWORD)
            assert UNAVAILABLE in told and f"08001 {doubtful.url}: starting TLS" in told
            assert doubtful.binds() == 0


def test_servers_that_are_down_or_silent_are_passed_over(office, source, directory):
    with silent_listener() as silent, ThreadPoolExecutor() as pool:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        urls = [f"ldaps://127.0.0.1:{free_port()}", f"ldaps://{address}", f"ldap://{address}", directory.url]
        office.set(source | {"url": urls}, "ada")
        waiting = pool.submit(office.reads_all, "ada", password=PASSWORD)
        assert office.server.sql("data_admin", "SELECT 1") == [(1,)]
        assert waiting.result()


def test_guesses_side_by_side_are_throttled(office, source):
    office.set(source, "ada")
    with ThreadPoolExecutor(8) as pool:
        guess = message("p", b"a guess\0")
        answers = list(pool.map(lambda _: answer_with(office.server, guess, "127.0.0.7"), range(150)))
    assert {state for [state] in answers} == {"28P01", "28000"}
    assert office.reads_all("ada", password=PASSWORD)
