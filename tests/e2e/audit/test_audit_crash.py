"""What a client has been told is in the log, whatever happens next."""

import re
import signal
import threading
from contextlib import suppress

import psycopg
from harness import wait_until


def test_after_a_kill_under_load_every_result_that_a_client_saw_is_in_the_log(own_server):
    server = own_server
    server.load_staff_example()
    seen = {"SELECT": [], "UPDATE": []}

    def work(client, verb):
        with suppress(psycopg.OperationalError):
            connection = server.connect("chairman")
            for number in range(10**9):
                name = f"c{client}_{number}"
                connection.execute(
                    f"SELECT name AS {name} FROM staff"
                    if verb == "SELECT"
                    else f"UPDATE staff {name} SET name = name WHERE id = {client}"
                )
                seen[verb].append(name)

    clients = [threading.Thread(target=work, args=each) for each in enumerate([*seen] * 2, 1)]
    for client in clients:
        client.start()
    wait_until(lambda: min(map(len, seen.values())) > 200, "the load")
    server.daemon.process.send_signal(signal.SIGKILL)
    for client in clients:
        client.join()
    server.stop(signal.SIGKILL)
    server.start()

    records = {
        re.search(r"c\d_\d+", event["statement"])[0]: event
        for event in server.audit_events(user="chairman", objects=["public.staff"])
    }
    assert set(seen["SELECT"]) <= set(records)
    assert {(records[name]["outcome"], records[name]["transaction"]) for name in seen["UPDATE"]} == {
        ("ok", "committed")
    }
    server.cli("audit", "verify", user="audit_admin")


def test_a_write_is_reported_only_after_its_record_is_synced(own_server, tmp_path):
    server = own_server
    server.load_staff_example()
    server.stop()
    trace = tmp_path / "trace"
    calls = "trace=fdatasync,fsync,recvfrom,recvmsg,sendto,sendmsg,write,writev,pwrite64"
    server.start(under=["strace", "-D", "-f", "-b", "execve", "-yy", "-s", "99", "-e", calls, "-o", trace])
    chairman = server.connect("chairman", sslmode="disable")
    for _ in range(10):
        chairman.execute("UPDATE staff SET name = name WHERE id = 1")
    server.stop()

    marks = {
        "E": r"recv.*UPDATE 1",  # the engine's reply
        "w": r"write.*/audit/\d+\.log",
        "s": r"sync\(.*/audit/\d+\.log>\) += 0|sync resumed",
        "C": r"send.*TCP:.*UPDATE 1",  # and the client's
    }
    lines = trace.read_text().splitlines()
    steps = "".join(mark for line in lines for mark, pattern in marks.items() if re.search(pattern, line))
    assert steps.count("C") == len(re.findall(r"E[ws]*ws[ws]*C", steps)) == 10
    server.start()
