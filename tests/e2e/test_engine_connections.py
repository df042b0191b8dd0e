"""How a client's connection reaches an upstream: TLS, the upstream's identity, and its login methods."""

import shutil
from contextlib import contextmanager

import psycopg
import pytest
from harness import Server, run, wait_until

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


def make_certificate(upstream, name, address):
    """Self-signed, in the upstream's data folder."""
    certificate, key = (upstream.folder / f"data/{name}.{ending}" for ending in ("crt", "key"))
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    algorithm = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    run("openssl", "req", "-x509", *algorithm, *subject, "-out", certificate, "-keyout", key)
    shutil.chown(key, upstream.folder.stat().st_uid)
    return certificate.read_text()


def reconfigure(upstream, certificate="right", ssl="on", method="scram-sha-256"):
    (upstream.folder / "data/pg_hba.conf").write_text(f"host all all 127.0.0.1/32 {method}\n")
    settings = {"ssl": ssl, "ssl_cert_file": f"{certificate}.crt", "ssl_key_file": f"{certificate}.key"}
    loaded = "SELECT pg_conf_load_time()"
    with upstream.connect() as connection:
        for name, value in settings.items():
            connection.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        before = connection.execute(loaded).fetchall()
        connection.execute("SELECT pg_reload_conf()")
        wait_until(lambda: connection.execute(loaded).fetchall() != before, "the upstream to reload")


@pytest.fixture(scope="module")
def serving(upstream, tmp_path_factory):
    """Runs the server with an sslmode. It trusts the certificates `right` and `misnamed` only."""
    folder = tmp_path_factory.mktemp("tls")
    trusted = make_certificate(upstream, "right", "127.0.0.1") + make_certificate(
        upstream, "misnamed", "127.0.0.9"
    )
    make_certificate(upstream, "stranger", "127.0.0.1")
    (folder / "roots.crt").write_text(trusted)
    server = Server(folder / "server", upstream.url()).init()

    @contextmanager
    def serve(sslmode):
        reconfigure(upstream)
        roots = "roots.crt" if sslmode.startswith("verify") else "absent.crt"
        server.configure(upstream={"sslmode": sslmode, "sslrootcert": str(folder / roots)})
        try:
            yield server.start()
        finally:
            server.stop()

    return serve


def outcome(server):
    try:
        [(encrypted,)] = server.sql("data_admin", ENCRYPTED)
    except psycopg.OperationalError as error:
        assert "could not connect to the engine" in str(error)
        return "refused"
    return "tls" if encrypted else "plain"


@pytest.mark.parametrize(
    "sslmode, expected",
    [
        ("disable", "plain plain plain plain"),
        ("prefer", "tls tls tls plain"),
        ("require", "tls tls tls refused"),
        ("verify-ca", "tls tls refused refused"),
        ("verify-full", "tls refused refused refused"),
    ],
)
def test_sslmode_means_what_it_means_to_libpq(serving, upstream, sslmode, expected):
    outcomes = []
    with serving(sslmode) as server:
        for change in ({}, {"certificate": "misnamed"}, {"certificate": "stranger"}, {"ssl": "off"}):
            reconfigure(upstream, **change)
            outcomes.append(outcome(server))
    assert outcomes == expected.split()


def test_each_password_method_of_the_upstream(serving, upstream):
    with serving("require") as server:
        for method in ("password", "md5", "trust"):
            reconfigure(upstream, method=method)
            assert outcome(server) == "tls"
