"""A certificate authority and an LDAP directory, for the logins that they vouch for."""

import base64
import itertools
import socket
from collections.abc import Mapping
from pathlib import Path

from .processes import Daemon, free_port, run

_serials = itertools.count(0xA01)

CLIENT = "extendedKeyUsage=clientAuth"
INTERMEDIATE = "basicConstraints=critical,CA:TRUE"


class Certificate:
    """Without an issuer it is an authority of its own."""

    def __init__(
        self,
        folder: Path,
        subject: str,
        issuer: "Certificate | None" = None,
        extensions: str = INTERMEDIATE,
        days: int = 2,
    ) -> None:
        self.serial = next(_serials)
        self.file, self.key = (folder / f"{self.serial}.{ending}" for ending in ("crt", "key"))
        request = run(
            *("openssl", "req", "-new", "-utf8", "-subj", subject, "-nodes", "-keyout", self.key),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", extensions),
        )
        signer = ("-CA", issuer.file, "-CAkey", issuer.key) if issuer else ("-key", self.key)
        run(
            *("openssl", "x509", "-req", *signer, "-copy_extensions", "copy", "-days", days),
            *("-set_serial", self.serial, "-out", self.file),
            input=request.stdout,
        )
        self.pem = self.file.read_text()

    def issue(self, name: str, extensions: str = CLIENT, days: int = 2) -> "Certificate":
        """Its file holds the issuer's certificate too."""
        issued = Certificate(self.file.parent, f"/CN={name}", self, extensions, days)
        issued.file.write_text(issued.pem + self.pem)
        return issued

    def revocation_list(self, *revoked: "Certificate") -> str:
        index, settings = self.file.with_suffix(".index"), self.file.with_suffix(".conf")
        dates = "491231000000Z\t200101000000Z"
        index.write_text("".join(f"R\t{dates}\t{each.serial:04X}\tunknown\t/CN=x\n" for each in revoked))
        settings.write_text(f"[ca]\ndefault_ca = own\n[own]\ndatabase = {index}\ndefault_md = sha256\n")
        signer = ("-cert", self.file, "-keyfile", self.key)
        return run("openssl", "ca", "-gencrl", "-crldays", 2, "-config", settings, *signer).stdout

    def options(self) -> dict[str, str]:
        """For libpq."""
        return {"sslmode": "require", "sslcert": str(self.file), "sslkey": str(self.key)}


class Directory:
    """Debian's slapd on loopback. Like some directories, it lets an empty password bind anonymously."""

    BIND_AS = "uid={name},dc=example"

    def __init__(self, folder: Path, certificate: Certificate | None, people: Mapping[str, str]) -> None:
        """`people` gives the password of each uid."""
        (folder / "data").mkdir()
        settings = folder / "slapd.conf"
        lines = [f"include /etc/ldap/schema/{name}.schema" for name in ("core", "cosine")]
        lines += ["modulepath /usr/lib/ldap", "moduleload back_mdb", "allow bind_anon_dn"]
        if certificate:
            lines += [f"TLSCertificateFile {certificate.file}", f"TLSCertificateKeyFile {certificate.key}"]
        lines += ["database mdb", "suffix dc=example", f"directory {folder / 'data'}", "dbnosync"]
        settings.write_text("\n".join(lines) + "\n")
        entries = ["dn: dc=example\nobjectClass: domain\n"]
        for name, password in people.items():
            escaped = "".join(f"\\{byte:02x}" for byte in name.encode())
            entries.append(
                f"dn: uid={escaped},dc=example\nobjectClass: account\nobjectClass: simpleSecurityObject\n"
                f"userPassword:: {base64.b64encode(password.encode()).decode()}\n"
            )
        run("slapadd", "-f", settings, input="\n".join(entries))
        self.port, self.tls_port = free_port(), free_port()
        self.url, self.tls_url = f"ldap://127.0.0.1:{self.port}", f"ldaps://127.0.0.1:{self.tls_port}"
        listeners = f"{self.url} {self.tls_url}" if certificate else self.url
        self.daemon = Daemon(["slapd", "-f", settings, "-h", listeners, "-d", "stats"], folder / "log")
        self.daemon.wait_for("slapd starting")

    def binds(self) -> int:
        """How many it has been sent."""
        return self.daemon.output().count(" method=128")


def silent_listener() -> socket.socket:
    """Takes connections, and never says a word."""
    return socket.create_server(("127.0.0.1", 0), backlog=128)
