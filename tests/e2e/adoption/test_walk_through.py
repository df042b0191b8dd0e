"""Types the walk-through of docs/upstream.md, and checks every line that it shows."""

import re
from contextlib import ExitStack

import pytest
from harness import ROOT, TRIAS, Postgres, Server, run
from harness.shop import dump

PAGILA = ROOT.parent / "shared/data/pagila"
PAGE = (ROOT / "docs/upstream.md").read_text().split("\n## Walk-through")[1].split("\n## ")[0]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def steps():
    """Each command, with the lines that the page shows of its output."""
    for step in re.split(r"^\$ ", "".join(blocks("console")), flags=re.MULTILINE)[1:]:
        command, *shown = step.replace("\\\n", "").splitlines()
        yield command, [line.strip() for line in shown if line.strip() not in ("", "…")]


class Terminal:
    """Answers the prompts, and uses free ports in place of the usual ones."""

    def __init__(self, postgres, server):
        self.server = server
        self.places = {"5432": str(postgres.port), "6543": str(server.port), "PASSWORD": postgres.password}

    def placed(self, text):
        return re.sub(r"\b(5432|6543|PASSWORD)\b", lambda found: self.places[found[0]], text)

    def type(self, command):
        server = self.server
        env = {f"TRIAS_{name.upper()}_PASSWORD": password for name, password in server.passwords.items()}
        env["PGHOST"] = "127.0.0.1"
        if user := re.search(r"-U (\w+)", command):
            env["TRIAS_PASSWORD"] = env["PGPASSWORD"] = server.passwords[user[1]]
            if "account claim" in command:
                env["TRIAS_NEW_PASSWORD"] = server.passwords[user[1]] = "a-new-password"
        if command.startswith("trias init"):
            command += f" --port 6543 --admin-port {server.admin_port}"
        script = f'cd "$1"; PATH="$2:$PATH"; {self.placed(command)} 2>&1'
        arguments = ["bash", server.folder.parent, TRIAS.parent]
        return run("bash", "-o", "pipefail", "-c", script, *arguments, env=env, check=False)


@pytest.mark.skipif(not PAGILA.is_dir(), reason="Pagila is not beside the checkout")
def test_pagila_goes_from_unprotected_to_protected_and_back(tmp_path):
    with ExitStack() as cleanup:
        postgres = Postgres()
        cleanup.callback(postgres.remove)
        run("createdb", "--maintenance-db", postgres.url(), "pagila")
        scripts = ["-f", PAGILA / "schema.sql", "-f", PAGILA / "data.sql", "-c", blocks("sql")[0]]
        run("psql", "-Xq", "-vON_ERROR_STOP=1", postgres.url("pagila"), *scripts)
        before = dump(postgres, "pagila")

        server = Server(tmp_path / "proxy", postgres.url("pagila"))
        server.passwords |= {"postgres": postgres.password, "clerk1": "clerk-password"}
        (tmp_path / "pagila.yaml").write_text(blocks("yaml")[0])
        terminal = Terminal(postgres, server)
        for command, shown in steps():
            if command == "trias serve proxy &":
                cleanup.callback(server.start().stop)
                continue
            result = terminal.type(command)
            fails = any(line.startswith(("trias: ", "psql: ", "ERROR: ")) for line in shown)
            assert (result.returncode != 0) == fails, f"{command}\n{result.stdout}"
            for line in shown:
                pattern = ".*".join(map(re.escape, terminal.placed(line).split("…")))
                assert re.search(pattern, result.stdout), f"{command}\n{result.stdout}"

        changed = set(dump(postgres, "pagila")) ^ set(before)
        assert [line.split(" WITH ")[0] for line in changed] == ["ALTER ROLE clerk1"] * 2  # a new password
