"""The Debian package and `cmake --install`, from the build that is under test."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import ROOT, TRIAS, free_port, run
from harness.processes import Daemon

BUILD = TRIAS.parents[1]
FILES = [
    "bin/trias",
    "lib/systemd/system/trias.service",
    "share/man/man1/trias.1.gz",
    "share/bash-completion/completions/trias",
    "share/doc/trias/docs/backup.md",
    "share/doc/trias/configs/examples/staff.yaml",
    "lib/trias/libstdc++.so.6",
]

pytestmark = pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(), reason="trias is not in a build")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    [file] = folder.glob("trias_*.deb")
    yield file
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def unpacked(package):
    run("dpkg-deb", "--extract", package, package.with_name("root"))
    return package.with_name("root") / "usr"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    yield prefix
    shutil.rmtree(prefix)


def runtime_mounts():
    """Commands that put Debian's own file in the place of each copy of the compiler's runtime."""
    known = run("ldconfig", "--print-cache").stdout
    for name, owner in [("libstdc++.so.6", "libstdc++6"), ("libgcc_s.so.1", "libgcc-s1")]:
        files = map(Path, run("dpkg", "--listfiles", owner).stdout.splitlines())
        debians = next(
            f for f in files if f.name.startswith(name) and f.suffix != ".py" and not f.is_symlink()
        )
        for copy in re.findall(rf"{re.escape(name)} .* => (.*)", known):
            yield shlex.join(["mount", "--bind", str(debians), copy])


def without_checkout():
    """The start of a command that finds neither the checkout nor GCC 16's runtime, where that can be had."""
    script = " && ".join([*runtime_mounts(), 'mount -t tmpfs gone "$0"', 'exec "$@"'])
    start = ["unshare", "--mount", "sh", "-c", script, ROOT]
    return start if run(*start, "true", check=False).returncode == 0 else []


@pytest.mark.parametrize("way", ["unpacked", "installed"])
def test_the_demo_runs_without_the_checkout(request, tmp_path, way):
    prefix = request.getfixturevalue(way)
    assert [file for file in FILES if not (prefix / file).is_file()] == []
    command = [prefix / "bin/trias", "demo", "--port", free_port(), "--admin-port", free_port()]
    demo = Daemon([*without_checkout(), *command], tmp_path / "log")
    try:
        demo.wait_for("Ctrl-C stops")
        rows = run(*shlex.split(re.search(r"psql \S*hr_manager.*", demo.output())[0])).stdout
    finally:
        assert demo.stop() == 0
    assert "Superman" in rows and "XXXX" in rows and "(2 rows)" in rows


def test_the_package_names_what_it_needs(package):
    needed = [each.split()[0] for each in run("dpkg-deb", "--field", package, "Depends").stdout.split(",")]
    assert {"postgresql-15", "libpq5", "libsodium23", "libssl3"} <= set(needed)
    assert not [name for name in needed if name.endswith("-dev")]
    for line in run("dpkg-deb", "--contents", package).stdout.splitlines():
        assert re.match(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root/root ", line)


def test_the_program_takes_the_packages_own_runtime(unpacked):
    loaded = re.search(r"libstdc\+\+\.so\.6 => (\S+)", run("ldd", unpacked / "bin/trias").stdout)[1]
    assert Path(loaded).resolve() == (unpacked / FILES[-1]).resolve()


def test_the_man_page_has_every_command(installed):
    source = gzip.decompress((installed / FILES[2]).read_bytes()).decode()
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=source)
    assert page.stderr == ""
    for command in re.findall(r"^  ([a-z]+)  ", run(TRIAS, "--help").stdout, re.MULTILINE):
        assert f"   trias {command}" in page.stdout
    assert "trias restore FILE DIR" in page.stdout and "--format csv|json|table" in page.stdout


@pytest.mark.parametrize(
    "line, offered",
    [
        ("trias rest", ["restore"]),
        ("trias audit rules a", ["apply"]),
        ("trias backup file --wi", ["--without-data"]),
        ("trias cluster status -U data_admin --format ", ["csv", "json", "table"]),
        ("trias cluster status --dir ", []),
        ("trias policy apply ", []),
        ("trias nonsense * @ $(false) ] --ver", ["--version"]),
    ],
)
def test_completion(installed, line, offered):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _trias; echo "${COMPREPLY[@]}"'
    result = run("bash", "-c", script, installed / FILES[3], *line.split(" "))
    assert (result.stdout.split(), result.stderr) == (offered, "")
