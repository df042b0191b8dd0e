"""An upstream takes one server at a time."""

import signal

import pytest
from harness import Server, wait_until

TENURES = "FROM pg_stat_activity WHERE application_name ~ '^trias server ' AND usename = 'postgres'"


def copy_of(server):
    server.stop()
    twin = server.copy(server.folder.with_name("twin"))
    twin.database = server.database
    server.start()
    return twin


def test_a_second_init_is_refused(shop):
    with pytest.raises(RuntimeError, match="already has a role data_admin"):
        Server(shop.server.folder.with_name("second"), shop.postgres.url()).init()


def test_a_copy_of_the_folder_serves_only_once_the_first_has_gone(shop):
    twin = copy_of(shop.server)
    with pytest.raises(RuntimeError, match="another Trias server governs the upstream .* from 127.0.0.1"):
        twin.start()
    assert shop.server.sql("data_admin", "SELECT 1") == [(1,)]
    shop.server.stop(signal.SIGKILL)
    assert twin.start().sql("data_admin", "SELECT 1") == [(1,)]
    assert twin.stop() == 0


def test_the_hold_outlasts_a_restart_of_the_engine_and_no_client_can_feign_it(shop):
    twin = copy_of(shop.server)
    shop.postgres.crash_and_recover()
    wait_until(lambda: shop.as_superuser(f"SELECT {TENURES}"), "the server to come back")
    with pytest.raises(RuntimeError, match="another Trias server"):
        twin.start()
    with shop.directly("stranger") as feigner:
        feigner.execute("SET application_name = 'trias server 0'")
        shop.server.restart()


def test_a_server_that_was_supplanted_exits(shop):
    twin = copy_of(shop.server)
    first = shop.server.daemon.process
    first.send_signal(signal.SIGSTOP)
    try:
        shop.as_superuser(f"SELECT pg_terminate_backend(pid) {TENURES}")
        twin.start()
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait(timeout=90) == 1 and "another Trias server" in shop.server.log()
    assert twin.sql("data_admin", "SELECT 1") == [(1,)]
    assert twin.stop() == 0


def test_a_copy_from_before_the_policy_is_refused(shop):
    twin = copy_of(shop.server)
    shop.server.apply("version: 1\ntables: {public.customer: {columns: {card: {mask: {with: redact}}}}}")
    shop.server.stop()
    with pytest.raises(RuntimeError, match="version 1 of the policy, but this folder is an older copy"):
        twin.start()
    shop.as_superuser("UPDATE trias_private.state SET policy_version = 0")
    assert twin.start().stop() == 0
