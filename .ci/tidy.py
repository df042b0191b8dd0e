"""Runs clang-tidy on the folders given, or on all.

A folder's files are checked as one unit, since nearly all the time goes to the headers that they share. So
the names in their anonymous namespaces must not clash.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UNITS = ROOT / "build/tidy"


def write_units(wanted: list[Path]) -> list[Path]:
    """The largest come first."""
    groups: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        file = Path(entry["file"])
        if file.suffix == ".cpp" and any(file.is_relative_to(folder) for folder in wanted):
            # Clang can't read GCC's precompiled headers.
            command, _, output = re.sub(r" -Winvalid-pch -include \S+", "", entry["command"]).rpartition(
                " -o "
            )
            groups[file.parent, output.partition(".dir/")[0], command].append(file)
    units: list[Path] = []
    commands = []
    UNITS.mkdir(exist_ok=True)
    for (_, _, command), files in sorted(groups.items(), key=lambda group: -len(group[1])):
        # Only under such a name does the static analyzer look into included files.
        unit = UNITS / f"UnifiedSource{len(units)}.cpp"
        unit.write_text("".join(f'#include "{file}"  // NOLINT\n' for file in sorted(files)))
        units.append(unit)
        commands.append(
            {"directory": str(ROOT / "build"), "file": str(unit), "command": f'{command} -c "{unit}"'}
        )
    (UNITS / "compile_commands.json").write_text(json.dumps(commands))
    return units


def is_clean(unit: Path) -> bool:
    return subprocess.run(["clang-tidy-22", "-p", UNITS, "--quiet", unit], check=False).returncode == 0


def main() -> int:
    units = write_units([Path(name).resolve() for name in sys.argv[1:]] or [ROOT])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, units))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
