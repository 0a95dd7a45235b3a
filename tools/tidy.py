"""Runs clang-tidy on the given sources, each with the flags of the first build that compiles it.

Most of clang-tidy's time goes on headers. So sources that a build compiles together, as one unity
file, are checked together too.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILDS = ("build", "build/fuzz", "build-wheel")
PUBLIC_HEADERS = ("src/include", "certify/include", "certify/gtest/include")
WORK = Path("build/lint").resolve()
# The analyzer's default budget goes mostly on Boost, JSON and GoogleTest internals.
ANALYZER = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000")
# The builds judge compiler warnings, and some of their flags are GCC's alone.
WARNINGS = ("-Wno-error", "-Wno-unknown-warning-option")


def units_for(sources: set[str]) -> tuple[list[dict[str, str]], list[str]]:
    """Return a compilation database, and files that between them hold every source."""
    database = []
    units: list[str] = []
    left = set(sources)
    for build in BUILDS:
        for entry in json.loads(Path(build, "compile_commands.json").read_text()):
            file = entry["file"]
            is_unity = "/Unity/" in file
            held = re.findall('#include "(.*)"', Path(file).read_text()) if is_unity else [file]
            if left.isdisjoint(held):
                continue
            # Clang has no such flags.
            entry["command"] = re.sub(r" -fsched\S+", "", entry["command"])
            # nanobind's macro for a package's name would be taken for a subtraction.
            entry["command"] = entry["command"].replace("=nanobind-backend", "=nanobind_backend")
            left -= set(held)
            if is_unity:
                # The analyzer looks into included sources only if the file has this name.
                unit = WORK / f"UnifiedSource-{len(units)}{Path(held[0]).suffix}"
                unit.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in held))
                entry |= {"file": str(unit), "command": entry["command"].replace(file, str(unit))}
            database.append(entry)
            units.append(entry["file"])
    # No build here compiles the rest. They are programs that use the public headers.
    includes = " ".join(f"-I{folder}" for folder in PUBLIC_HEADERS)
    for file in sorted(left):
        compiler = "cc" if file.endswith(".c") else "c++ -std=c++20"
        command = f"{compiler} {includes} -c {shlex.quote(file)}"
        database.append({"directory": str(Path.cwd()), "file": file, "command": command})
    return database, units + sorted(left)


def is_clean(unit: str) -> bool:
    extra = [f"--extra-arg={word}" for word in (*ANALYZER, *WARNINGS)]
    command = ["clang-tidy", "--quiet", "-p", str(WORK), *extra, unit]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(f"In {unit}:", result.stdout, result.stderr, sep="\n", flush=True)
    return result.returncode == 0


def main() -> int:
    WORK.mkdir(parents=True, exist_ok=True)
    database, units = units_for({str(Path(source).resolve()) for source in sys.argv[1:]})
    (WORK / "compile_commands.json").write_text(json.dumps(database))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
