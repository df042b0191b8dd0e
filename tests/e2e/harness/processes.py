"""Runs programs, with none of the caller's PostgreSQL, Trias or Vault settings."""

import os
import pwd
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "configs/examples"
MEMORY_FACTOR = int(os.environ.get("TRIAS_TEST_MEMORY_FACTOR", 1))
TRIAS = Path(os.environ.get("TRIAS_BINARY", ROOT / "build/bin/trias"))
POSTGRES_PROGRAMS = Path("/usr/lib/postgresql/15/bin")

T = TypeVar("T")
Completed = subprocess.CompletedProcess[str]

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that stays bound, so the kernel gives it to nobody else; a server may still listen on it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reservations.append(holder)
    return int(holder.getsockname()[1])


def wait_until(condition: Callable[[], T], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return result


def environment(added: Mapping[str, str] | None = None) -> dict[str, str]:
    foreign = ("PG", "TRIAS_", "VAULT_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {
        **kept,
        "PATH": f"{POSTGRES_PROGRAMS}:{kept['PATH']}:/usr/sbin",
        "LC_ALL": "C.UTF-8",
        **(added or {}),
    }


def unprivileged(folder: Path) -> list[str]:
    """The start of a command that must not run as root. Its user is given `folder`."""
    if os.geteuid() != 0:
        return []
    user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    return [
        "setpriv",
        f"--reuid={user.pw_uid}",
        f"--regid={user.pw_gid}",
        "--clear-groups",
        "--pdeathsig=keep",
    ]


def run(
    *command: object,
    env: Mapping[str, str] | None = None,
    input: str = "",
    check: bool = True,
    timeout: float = 300,
) -> Completed:
    """Runs a program to its end. With `check`, a failure raises an error that shows its output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        env=environment(env),
        input=input,
        capture_output=True,
        errors="replace",
        timeout=timeout,
        cwd="/",
    )
    if check and result.returncode != 0:
        raise RuntimeError(f"{words} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def trias(*arguments: object, env: Mapping[str, str] | None = None, check: bool = True) -> Completed:
    return run(TRIAS, *arguments, env=env, check=check)


class Daemon:
    """A server in the background, with its output in a file. It is sent SIGINT if we die."""

    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> None:
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=INT", *map(str, command)],
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
            )
        self.pid = self.process.pid

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, text: str) -> None:
        wait_until(lambda: text in self.output() or self.process.poll() is not None, repr(text))
        if text not in self.output():
            raise RuntimeError(
                f"{self.process.args!r} exited with {self.process.returncode}:\n{self.output()}"
            )

    def stop(self, how: signal.Signals = signal.SIGINT) -> int:
        self.process.send_signal(how)
        return self.process.wait(timeout=90)
