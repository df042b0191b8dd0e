"""The master key's four sources: starting, refusing to start, and rotating."""

import codecs
import os
import shutil
import signal
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from harness import TRIAS, Server, run, trias, wait_until
from harness.checks import value
from harness.key_sources import SOFTHSM, VAULT, SoftHsm, Source, Vault

FILE = Source("file")
# SASLprep leaves a text with an emoji as it is, and so would keep a byte-order mark.
PASSPHRASE = Source("passphrase", [], "TRIAS_MASTER_PASSPHRASE", " sesame 芝麻开门 🔑 canary ")
OTHER_PASSPHRASE = replace(PASSPHRASE, secret="crème brûlée canary")
PROVIDERS = ["file", "passphrase", "vault", "pkcs11"]
AS_SAVED = [(b"", b""), (b"", b"\n"), (b"", b"\n\n"), (codecs.BOM_UTF8, b"\r\n")]


def started_vault(folder, tls=False):
    if not VAULT:
        pytest.skip("there is no vault program, on PATH or in build/vault/bin")
    started = Vault(folder, tls)
    yield started
    started.daemon.stop(signal.SIGKILL)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    yield from started_vault(tmp_path_factory.mktemp("vault"))


@pytest.fixture
def tls_vault(tmp_path):
    yield from started_vault(tmp_path, tls=True)


@pytest.fixture
def hsm(tmp_path, monkeypatch):
    made = SoftHsm(tmp_path)
    monkeypatch.setenv("SOFTHSM2_CONF", made.env["SOFTHSM2_CONF"])
    return made


@pytest.fixture
def source(request, hsm):
    if request.param == "vault":
        return request.getfixturevalue("vault").source()
    if request.param == "pkcs11":
        return hsm.new_token("first token")
    return {"file": FILE, "passphrase": PASSPHRASE}[request.param]


@pytest.fixture
def stopped(template, tmp_path, hsm):
    server = template.copy(tmp_path / "server")
    yield server
    if hasattr(server, "daemon") and server.daemon.process.poll() is None:
        assert server.stop() == 0
    shutil.rmtree(server.folder)


def key_files(server):
    files = [*(server.folder / "keys").iterdir(), server.folder / "trias.yaml"]
    return {file.name: file.read_bytes() for file in files}


def refusal_to_start(server, **env):
    before = key_files(server)
    result = run(TRIAS, "serve", server.folder, env=env, check=False, timeout=60)
    assert (result.returncode, result.stdout) == (1, "")
    assert key_files(server) == before and "canary" not in result.stderr
    return result.stderr


def rotate(server, source, check=True):
    """To `source`, naming it in full."""
    env = {name.replace("TRIAS_MASTER", "TRIAS_NEW_MASTER"): text for name, text in source.env.items()}
    options = ["--to", source.provider, *source.options]
    return server.cli("keys", "rotate", "--master", *options, check=check, **env)


def refusal_to_rotate(server, source):
    before = key_files(server)
    result = rotate(server, source, check=False)
    assert result.returncode != 0 and key_files(server) == before
    return result.stderr


def move_to(server, source):
    """Leaves the server stopped, under that master key."""
    rotate(server.start(), source)
    assert server.stop() == 0


def assert_serves(server, provider, **env):
    server.start(**env)
    assert server.sql("data_admin", "SELECT 1") == [(1,)]
    assert f"Master key: {provider}" in server.cli("keys", "list").stdout
    assert server.stop() == 0


def save(file, contents):
    file.write_bytes(contents)
    file.chmod(0o600)
    return str(file)


@pytest.mark.parametrize("source", PROVIDERS[1:], indirect=True)
def test_a_server_is_made_under_each_source_and_needs_its_secret(tmp_path, source):
    server = Server(tmp_path / "server").init("--master-key", source.provider, *source.options, **source.env)
    assert "master.key" not in key_files(server)
    assert f"set {source.variable}: there is no terminal" in refusal_to_start(server)
    assert "is empty" in refusal_to_start(server, **{source.variable: ""})
    cause = {"passphrase": "passphrase is wrong", "vault": "status 403", "pkcs11": "PIN is wrong"}
    assert cause[source.provider] in refusal_to_start(server, **{source.variable: "wrong canary"})
    assert_serves(server, source.provider, **source.env)
    saved = save(tmp_path / "secret", codecs.BOM_UTF8 + source.secret.encode() + b"\r\n")
    assert_serves(server, source.provider, **{source.variable + "_FILE": saved})
    shutil.rmtree(server.folder)


def test_a_key_file_may_lie_outside_the_folder_and_init_overwrites_none(tmp_path):
    key = tmp_path / "apart.key"
    server = Server(tmp_path / "server").init("--key-file", key)
    first = key.read_bytes()
    again = trias("init", tmp_path / "second", "--key-file", key, check=False)
    assert "File exists" in again.stderr and key.read_bytes() == first
    server.start().cli("keys", "rotate", "--master")
    assert server.stop() == 0
    assert key.read_bytes() != first and key.stat().st_mode & 0o777 == 0o600
    assert "master.key" not in key_files(server)
    assert_serves(server, f"file, key_file {key}")
    shutil.rmtree(server.folder)


@pytest.mark.parametrize(
    "options, passphrase, cause",
    [
        (["--master-key", "passphrase"], "too short", "at least 12 characters"),
        (["--master-key", "passphrase"], "one line\nand another", "holds a line break"),
        (["--master-key", "kms"], "", "must be file, passphrase, vault or pkcs11"),
        (["--master-key", "vault"], "", "needs vault_address"),
        (["--vault-key", "mine"], "", "the provider file takes no vault_key"),
    ],
)
def test_init_refuses_a_bad_master_key_and_leaves_nothing(tmp_path, options, passphrase, cause):
    result = trias("init", tmp_path / "new", *options, env={PASSPHRASE.variable: passphrase}, check=False)
    assert result.returncode == 1 and cause in result.stderr
    assert not (tmp_path / "new").exists()


def test_a_wrong_missing_or_open_key_file_stops_the_start(stopped):
    key = stopped.folder / "keys/master.key"
    earlier = key.read_bytes()
    move_to(stopped, FILE)
    right = key.read_bytes()
    for contents, cause in [
        (earlier, "holds the wrong master key"),
        (right[:30] + (b"1" if right[30:31] == b"0" else b"0") + right[31:], "is damaged"),
        (right[:50], "is damaged"),
        (b"", "is empty"),
        (right.decode().encode("utf-16"), "is not UTF-8 text"),
        (right.replace(b" 1 ", b" 2 "), "written by a newer Trias"),
        ((stopped.folder / "keys/root.key").read_bytes(), "does not start with trias-master-key"),
    ]:
        save(key, contents)
        message = refusal_to_start(stopped)
        assert str(key) in message and cause in message
    save(key, right)
    for mode in (0o640, 0o604, 0o620):
        key.chmod(mode)
        assert "is open to other users; give it mode 0600" in refusal_to_start(stopped)
    key.unlink()
    assert f"{key} is missing" in refusal_to_start(stopped)
    for start, end in AS_SAVED:
        save(key, start + right.strip() + end)
        assert stopped.start().stop() == 0
    (stopped.folder / "keys/keys.db").unlink()
    assert "keys.db: it is missing" in refusal_to_start(stopped)


def test_a_passphrase_means_the_same_however_it_is_saved(stopped, tmp_path):
    file = tmp_path / "passphrase"
    text = PASSPHRASE.secret.encode()
    saved = save(file, codecs.BOM_UTF8 + text + b"\r\n")
    stopped.start().cli(
        "keys", "rotate", "--master", "--to", "passphrase", TRIAS_NEW_MASTER_PASSPHRASE_FILE=saved
    )
    stopped.stop()
    from_file = {"TRIAS_MASTER_PASSPHRASE_FILE": saved}
    for start, end in AS_SAVED:
        save(file, start + text + end)
        assert stopped.start(**from_file).stop() == 0
    # As "$(cat FILE)" gives it.
    assert stopped.start(TRIAS_MASTER_PASSPHRASE=f"\ufeff{PASSPHRASE.secret}\r").stop() == 0
    assert "not both" in refusal_to_start(stopped, **from_file, **PASSPHRASE.env)
    file.chmod(0o644)
    assert f"passphrase file {file} is open to other users" in refusal_to_start(stopped, **from_file)
    for contents, cause in [
        (text.strip(), "passphrase is wrong"),
        (b"\r\n", "is empty"),
        ("芝麻开门".encode("utf-16"), "is not UTF-8 text"),
        (text * 200, "is longer than 4096 bytes"),
    ]:
        save(file, contents)
        assert cause in refusal_to_start(stopped, **from_file)
    file.unlink()
    assert "is missing" in refusal_to_start(stopped, **from_file)


def test_a_new_passphrase_replaces_the_old_with_accents_composed_either_way(stopped):
    rotate(stopped.start(), PASSPHRASE)
    mistaken = stopped.cli("keys", "rotate", "--master", check=False, **PASSPHRASE.env)
    assert "set TRIAS_NEW_MASTER_PASSPHRASE" in mistaken.stderr
    rotate(stopped, OTHER_PASSPHRASE)
    stopped.stop()
    assert "passphrase is wrong" in refusal_to_start(stopped, **PASSPHRASE.env)
    decomposed = unicodedata.normalize("NFD", OTHER_PASSPHRASE.secret)
    assert_serves(stopped, "passphrase", TRIAS_MASTER_PASSPHRASE=decomposed)


@pytest.mark.parametrize("source", PROVIDERS, indirect=True)
def test_rotation_among_sources_disturbs_no_client(stopped, source, hsm):
    server = stopped.start()
    first = key_files(server)
    server.sql("data_admin", "CREATE TABLE ticks (n int)")
    connection = server.connect("data_admin")
    route = [source, source, hsm.new_token("another"), source, OTHER_PASSPHRASE, source, FILE, source]
    with ThreadPoolExecutor() as pool:
        rotations = pool.submit(lambda: [rotate(server, step) for step in route])
        ticks = 0
        while not rotations.done():
            ticks += connection.execute("INSERT INTO ticks SELECT 1 FROM pg_sleep(0.01)").rowcount
        assert f"A new master key is in force: {source.provider}" in rotations.result()[-1].stdout
    assert value(server.connect("data_admin", sslmode="require"), "SELECT count(*) FROM ticks") == ticks > 0
    events = server.audit_events(action="keys rotate", user="security_admin", outcome="ok")
    assert [event["objects"] for event in events] == [[f"master key: {step.provider}"] for step in route]
    assert server.stop() == 0
    assert run("grep", "-rl", "canary", server.folder, check=False).returncode == 1
    assert "canary" not in server.log()
    assert ("master.key" in key_files(server)) == (source is FILE)
    assert_serves(server, source.provider, **source.env)

    (server.folder / "trias.yaml").write_bytes(first["trias.yaml"])
    save(server.folder / "keys/master.key", first["master.key"])
    cause = "wrong master key" if source is FILE else f"has the provider {source.provider}"
    assert cause in refusal_to_start(server)


def test_rotation_keeps_the_rest_of_the_settings_as_written(stopped):
    settings = stopped.folder / "trias.yaml"
    before = "\ufeff# Ours\r\nversion: 1\r\n"
    after = f"\r\n# Ports\r\nsql: {{port: {stopped.port}}}\r\nadmin: {{port: {stopped.admin_port}}}\r\n"
    settings.write_bytes(f"{before}master_key:\r\n  provider: file\r\n{after}".encode())
    move_to(stopped, PASSPHRASE)
    assert settings.read_bytes().decode() == f"{before}master_key:\n  provider: passphrase\n{after}"


def test_a_rotation_that_is_refused_changes_nothing(stopped, hsm, tmp_path):
    server = stopped.start()
    token = hsm.new_token("token")
    planted = shutil.copy(SOFTHSM, tmp_path)
    os.chmod(planted, 0o666)
    for source, cause in [
        (replace(PASSPHRASE, secret="too short"), "at least 12 characters"),
        (replace(token, secret="wrong"), "PIN is wrong"),
        (replace(token, options=[*token.options[:3], "other"]), 'no token with the label "other"'),
        (replace(token, options=["--pkcs11-module", planted, *token.options[2:]]), "only root can change"),
    ]:
        message = refusal_to_rotate(server, source)
        assert "the master key is unchanged" in message and cause in message
    assert len(server.audit_events(action="keys rotate", outcome="error")) == 4


def test_a_token_that_lost_the_key_is_given_no_new_one(stopped, hsm):
    token = hsm.new_token("token")
    move_to(stopped, token)
    hsm.delete_token("token")
    assert 'no token with the label "token"' in refusal_to_start(stopped, **token.env)
    hsm.new_token("token")
    assert 'has no key with the label "trias"' in refusal_to_start(stopped, **token.env)
    stopped.configure(master_key={"pkcs11_module": str(stopped.folder / "gone.so")})
    assert "can't load the PKCS#11 module" in refusal_to_start(stopped, **token.env)


def test_vault_needs_only_the_documented_paths_and_retires_old_versions(stopped, vault):
    vault.call("sys/mounts/team/wrap", type="transit")
    vault.call("team/wrap/keys/ours")
    options = ["--vault-mount", "team/wrap", "--vault-key", "ours"]
    encrypt, decrypt, renew = (
        f"team/wrap/{path}" for path in ["encrypt/ours", "decrypt/ours", "keys/ours/rotate"]
    )
    server = stopped.start()
    assert f"refused {decrypt} with status 403" in refusal_to_rotate(
        server, vault.source(*options, token=vault.token(encrypt))
    )
    source = vault.source(*options, token=vault.token(encrypt, decrypt, renew))
    rotate(server, source)
    server.cli("keys", "rotate", "--master", **source.env)
    server.stop()
    vault.call("team/wrap/keys/ours/config", min_decryption_version=2, deletion_allowed=True)
    assert_serves(server, "vault", VAULT_TOKEN=vault.token(decrypt))

    vault.call("team/wrap/keys/ours", "DELETE")
    for _ in range(2):  # the first start made no key for the second to find
        assert "encryption key not found" in refusal_to_start(server, VAULT_TOKEN=vault.ROOT_TOKEN)


def test_vault_is_verified_and_needed_only_to_start(stopped, tls_vault):
    server = stopped.start()
    assert "certificate" in refusal_to_rotate(server, tls_vault.source())
    in_the_clear = replace(
        tls_vault.source(), options=["--vault-address", f"http://0.0.0.0:{tls_vault.port}"]
    )
    assert "plain HTTP is for loopback only" in refusal_to_rotate(server, in_the_clear)
    source = tls_vault.source("--vault-ca-file", tls_vault.ca_file)
    rotate(server, source)
    server.stop()
    server.start(**source.env)
    tls_vault.call("sys/seal")
    assert server.sql("data_admin", "SELECT 1") == [(1,)]
    server.stop()
    assert "Vault is sealed" in refusal_to_start(server, **source.env)
    tls_vault.daemon.stop(signal.SIGKILL)
    assert f"Vault at {tls_vault.address} can't be reached" in refusal_to_start(server, **source.env)


# A rotation commits twice, and between the commits it renames drafts over the key file and the settings.
FIRST_COMMIT = ("unlink", "keys/keys.db-journal", 1)
KEY_FILE = ("rename", "keys/master.key.trias-draft", 1)
SETTINGS = ("rename", "trias.yaml.trias-draft", 1)
LAST_COMMIT = ("unlink", "keys/keys.db-journal", 2)


def kill_while_rotating(server, old, new, step):
    """strace sends SIGKILL just before the step's system call."""
    call, path, count = step
    tracer = ["strace", "-Dfqq", "-bexecve", "-o/dev/null", "-P", server.folder / path]
    server.start([*tracer, f"-etrace=/^{call}", f"-einject=/^{call}:signal=KILL:when={count}"], **old.env)
    assert rotate(server, new, check=False).returncode == 1
    assert server.daemon.process.wait(timeout=60) == -signal.SIGKILL
    wait_until(lambda: not (server.folder / "engine/data/postmaster.pid").exists(), "the engine to stop")


def test_a_kill_at_each_step_of_a_rotation_leaves_a_server_that_starts(stopped):
    for old, new, step, in_force in [
        (FILE, FILE, FIRST_COMMIT, FILE),
        (FILE, FILE, KEY_FILE, FILE),
        (FILE, FILE, LAST_COMMIT, FILE),
        (FILE, PASSPHRASE, SETTINGS, FILE),
        (FILE, PASSPHRASE, LAST_COMMIT, PASSPHRASE),
        (PASSPHRASE, FILE, SETTINGS, PASSPHRASE),
        (PASSPHRASE, FILE, LAST_COMMIT, FILE),
    ]:
        kill_while_rotating(stopped, old, new, step)
        assert_serves(stopped, in_force.provider, **in_force.env)
    stopped.start()
    assert len(stopped.audit_events(action="keys rotate", outcome="unknown")) == 7
    stopped.audit("verify")


@pytest.mark.parametrize("source", ["vault", "pkcs11"], indirect=True)
def test_a_kill_on_the_way_to_an_outside_key_is_finished_at_the_start(stopped, source):
    kill_while_rotating(stopped, FILE, source, LAST_COMMIT)
    assert_serves(stopped, source.provider, **source.env)
    kill_while_rotating(stopped, source, source, LAST_COMMIT)
    assert_serves(stopped, source.provider, **source.env)


@pytest.mark.parametrize("kept, lost", [(PASSPHRASE, OTHER_PASSPHRASE), (OTHER_PASSPHRASE, PASSPHRASE)])
def test_after_a_kill_the_first_passphrase_given_is_kept(stopped, kept, lost):
    move_to(stopped, PASSPHRASE)
    kill_while_rotating(stopped, PASSPHRASE, OTHER_PASSPHRASE, LAST_COMMIT)
    assert_serves(stopped, "passphrase", **kept.env)
    assert "passphrase is wrong" in refusal_to_start(stopped, **lost.env)
