"""Where a master key can come from, with a real Vault and a real PKCS#11 token."""

import http.client
import json
import shutil
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .processes import ROOT, Daemon, free_port, run

VAULT = shutil.which("vault", path=ROOT / "build/vault/bin") or shutil.which("vault")
SOFTHSM = Path("/usr/lib/softhsm/libsofthsm2.so")


@dataclass
class Source:
    provider: str
    options: list[object] = field(default_factory=list)  # for `init` and `keys rotate`
    variable: str = ""
    secret: str = ""

    @property
    def env(self) -> dict[str, str]:
        return {self.variable: self.secret} if self.variable else {}


class Vault:
    """In development mode, with a transit engine."""

    ROOT_TOKEN = "root-token-canary"

    def __init__(self, folder: Path, tls: bool = False) -> None:
        self.port = free_port()
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.ca_file = folder / "vault-ca.pem" if tls else None
        options = ["-dev-tls", f"-dev-tls-cert-dir={folder}"] if tls else ["-dev"]
        options += [f"-dev-listen-address=127.0.0.1:{self.port}", f"-dev-root-token-id={self.ROOT_TOKEN}"]
        command = [VAULT, "server", "-dev-no-store-token", *options]
        self.daemon = Daemon(command, folder / "vault.log", {"HOME": str(folder)})
        self.daemon.wait_for("Root Token")
        self.call("sys/mounts/transit", type="transit")

    def call(self, path: str, method: str = "POST", **body: object) -> Any:
        if self.ca_file:
            context = ssl.create_default_context(cafile=self.ca_file)
            connection: Any = http.client.HTTPSConnection("127.0.0.1", self.port, context=context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {"X-Vault-Token": self.ROOT_TOKEN}
        connection.request(method, f"/v1/{path}", json.dumps(body) if body else None, headers)
        response = connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text or "{}")

    def token(self, *paths: str) -> str:
        """A token that may only update these paths."""
        name = "-".join(paths).replace("/", "-")
        rules = {path: {"capabilities": ["update"]} for path in paths}
        self.call(f"sys/policies/acl/{name}", policy=json.dumps({"path": rules}))
        return str(self.call("auth/token/create", policies=[name])["auth"]["client_token"])

    def source(self, *options: object, token: str = ROOT_TOKEN) -> Source:
        return Source("vault", ["--vault-address", self.address, *options], "VAULT_TOKEN", token)


class SoftHsm:
    """Tokens in a folder, for any program that has `env` in its environment."""

    PIN = "pin-canary"

    def __init__(self, folder: Path) -> None:
        (folder / "tokens").mkdir()
        (folder / "softhsm.conf").write_text(f"directories.tokendir = {folder}/tokens\n")
        self.env = {"SOFTHSM2_CONF": str(folder / "softhsm.conf")}

    def new_token(self, label: str) -> Source:
        pins = ["--pin", self.PIN, "--so-pin", "officer-pin"]
        run("softhsm2-util", "--init-token", "--free", "--label", label, *pins, env=self.env)
        options: list[object] = ["--pkcs11-module", SOFTHSM, "--pkcs11-token-label", label]
        return Source("pkcs11", options, "TRIAS_PKCS11_PIN", self.PIN)

    def delete_token(self, label: str) -> None:
        run("softhsm2-util", "--delete-token", "--token", label, env=self.env)
