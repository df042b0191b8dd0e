"""Claims, passwords, and the members of the three roles."""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest


def accounts(server):
    lines = server.cli("account", "list", "--format", "json").stdout.splitlines()
    return {account["name"]: account for account in map(json.loads, lines)}


def invite(server, name, *options, user="security_admin"):
    return server.cli("account", "invite", name, *options, user=user).stdout.strip()


def refusal(server, *arguments, user="security_admin", new_password="a-new-password"):
    result = server.cli("account", *arguments, user=user, check=False, TRIAS_NEW_PASSWORD=new_password)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def add_administrator(server, name, inviter):
    server.create_account(name, claim=False)
    server.claim(name, invite(server, name, "--admin", user=inviter))


def test_a_claim_replaces_the_first_password(server):
    server.create_account("ada", claim=False)
    first_password = server.passwords["ada"]
    assert not accounts(server)["ada"]["claimed"]
    printed = server.cli("account", "invite", "ada").stdout
    assert len(printed.split()) == 1
    assert accounts(server)["ada"]["invitation"] == "claim"

    server.claim("ada", printed.strip())
    assert accounts(server)["ada"]["claimed"]
    assert server.sql("ada", "SELECT current_user") == [("ada",)]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect("ada", password=first_password)


def test_a_code_works_once_for_one_account_and_only_the_latest(server):
    server.create_account("ben", claim=False)
    server.create_account("cy", claim=False)
    replaced, code = invite(server, "ben"), invite(server, "ben")
    invite(server, "cy")
    assert "the code is wrong" in refusal(server, "claim", replaced, user="ben")
    assert "the code is wrong" in refusal(server, "claim", code, user="cy")
    server.claim("ben", code)
    assert "the code is wrong" in refusal(server, "claim", code, user="ben")


def test_a_poor_new_password_does_not_use_up_the_code(server):
    server.create_account("dee", claim=False)
    code = invite(server, "dee")
    assert "at least 8 characters" in refusal(server, "claim", code, user="dee", new_password="密码密码密码密")
    assert "must differ" in refusal(server, "claim", code, user="dee", new_password=server.passwords["dee"])
    server.claim("dee", code)
    assert accounts(server)["dee"]["claimed"]


@pytest.mark.parametrize("name", ["a:b", "100% Ünï 张三", "Mixed.Case@example.org"])
def test_unusual_names_can_be_claimed(server, name):
    server.create_account(name)
    assert accounts(server)[name]["claimed"]


def test_only_existing_ordinary_accounts_can_be_invited(server):
    assert "CREATE USER" in refusal(server, "invite", "nobody")
    assert "no second role" in refusal(server, "invite", "data_admin")
    assert "no second role" in refusal(server, "invite", "audit_admin", "--admin")


def test_changing_ones_own_password_keeps_the_claim(server):
    server.create_account("eve")
    server.cli("account", "password", user="eve", TRIAS_NEW_PASSWORD="pässwörd: 密码")
    assert "password authentication failed" in refusal(server, "password", user="eve")
    server.passwords["eve"] = "pässwörd: 密码"
    assert server.sql("eve", "SELECT 1") == [(1,)]
    assert accounts(server)["eve"]["claimed"]


@pytest.mark.parametrize("role", ["data", "security", "audit"])
def test_a_role_gains_and_loses_members_only_by_its_own(server, role):
    founder, name = f"{role}_admin", f"second_{role}"
    outsider = "audit_admin" if role == "data" else "data_admin"
    assert "is the last" in refusal(server, "dismiss", founder, user=founder)
    add_administrator(server, name, founder)
    assert accounts(server)[name]["role"] == role
    assert "is not among" in refusal(server, "dismiss", name, user=outsider)

    server.cli("account", "dismiss", name, user=founder)
    assert (accounts(server)[name]["role"], accounts(server)[name]["claimed"]) == ("none", False)
    assert "only an administrator" in refusal(server, "list", user=name)


def test_a_dismissed_member_cannot_return_by_an_old_code(server):
    add_administrator(server, "leaver", "audit_admin")
    server.create_account("spare", claim=False)
    code = invite(server, "spare", "--admin", user="leaver")
    server.cli("account", "dismiss", "leaver", user="audit_admin")
    assert "the code is wrong" in refusal(server, "claim", code, user="spare")


def test_an_invitation_is_withdrawn_only_by_the_role_that_gave_it(server):
    server.create_account("flo", claim=False)
    code = invite(server, "flo")
    assert "pending invitation" in refusal(server, "invite", "flo", "--admin", user="data_admin")
    assert "nor invited by them" in refusal(server, "dismiss", "flo", user="data_admin")
    server.cli("account", "dismiss", "flo")
    assert "the code is wrong" in refusal(server, "claim", code, user="flo")


def test_an_account_in_the_policy_cannot_become_an_administrator(server):
    server.create_account("gus", claim=False)
    code = invite(server, "gus", "--admin", user="data_admin")
    server.apply("version: 1\nusers:\n  gus: {}\n")
    assert "entry under users" in refusal(server, "claim", code, user="gus")
    assert "entry under users" in refusal(server, "invite", "gus", "--admin", user="audit_admin")
    server.claim("gus", invite(server, "gus"))
    assert (accounts(server)["gus"]["role"], accounts(server)["gus"]["in_policy"]) == ("none", True)


def test_codes_and_passwords_are_stored_nowhere(server):
    server.create_account("hal", claim=False)
    code = invite(server, "hal")
    stored = b"".join(file.read_bytes() for file in server.folder.glob("control.db*"))
    server.claim("hal", code)
    stored += b"".join(file.read_bytes() for file in server.folder.glob("control.db*"))
    everything = stored.decode("latin-1") + server.audit_text() + server.log() + server.engine_log()
    assert server.audit_events(user="hal", action="account claim", outcome="ok")
    assert code not in everything and server.passwords["hal"] not in everything


def test_a_code_outlasts_a_restart_but_not_seven_days(own_server):
    codes = {}
    for name in ["prompt", "late"]:
        own_server.create_account(name, claim=False)
        codes[name] = invite(own_server, name)
    own_server.stop()
    with closing(sqlite3.connect(own_server.folder / "control.db")) as store, store:
        for name, days in [("prompt", 6), ("late", 7)]:
            aging = "UPDATE accounts SET invitation_expires = invitation_expires - ? * 86400 WHERE name = ?"
            store.execute(aging, [days, name])
    own_server.start()
    own_server.claim("prompt", codes["prompt"])
    assert "expired" in refusal(own_server, "claim", codes["late"], user="late")


def test_a_colleague_brings_back_an_administrator_who_lost_the_password(own_server):
    add_administrator(own_server, "deputy", "security_admin")
    own_server.cli("account", "dismiss", "security_admin", user="deputy")
    own_server.sql("data_admin", "ALTER USER security_admin PASSWORD 'reset-password'")
    own_server.passwords["security_admin"] = "reset-password"
    assert "only an administrator" in refusal(own_server, "list")
    own_server.claim("security_admin", invite(own_server, "security_admin", "--admin", user="deputy"))
    assert accounts(own_server)["security_admin"]["role"] == "security"
