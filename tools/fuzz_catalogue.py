"""Measure how many of the catalogue's faults a fuzzer finds from an empty corpus."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

# A few faults need many long rows or very many draws, which are the work of certify.
LEAST_SHARE = 0.9


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_find(options: argparse.Namespace, fault: str) -> float | None:
    """The time is CPU time, so that other work on the machine does not turn a find into a miss."""
    command = [
        *("prlimit", f"--cpu={options.seconds}"),
        str(options.fuzzer.resolve()),
        f"--subject={fault}",
        f"--inputs={options.inputs}",
        f"-seed={options.seed}",
        "-entropic=0",
        "-max_len=2048",
    ]
    start = cpu_of_children()
    with tempfile.TemporaryDirectory() as empty:
        # Naming the lines of the final stack trace would take longer than most searches.
        quiet = {**os.environ, "ASAN_OPTIONS": "symbolize=0", "UBSAN_OPTIONS": "symbolize=0"}
        result = subprocess.run(command, cwd=empty, env=quiet, capture_output=True)
    seconds = cpu_of_children() - start
    # Only the judge's verdict counts: any other crash would be the harness's own.
    found = b"nucert: a failure" in result.stderr
    print(f"{fault}: {'found in' if found else 'MISSED after'} {seconds:.1f} s", flush=True)
    return seconds if found else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path, help="catalogue_fuzzer")
    parser.add_argument("faults", nargs="*", help="those to look for; by default, all that apply")
    parser.add_argument("--inputs", choices=["both", "recipes", "raw"], default="both")
    parser.add_argument("--seconds", type=int, default=60, help="of CPU time, for each fault")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_intermixed_args()
    # A raw input is a single row, so it is measured on the faults of a single row.
    listing = "--list=one-row" if options.inputs == "raw" else "--list"
    faults = options.faults or subprocess.check_output([options.fuzzer, listing], text=True).split()
    with ProcessPoolExecutor(options.jobs) as pool:
        times = dict(zip(faults, pool.map(partial(seconds_to_find, options), faults), strict=True))
    found = [seconds for seconds in times.values() if seconds is not None]
    print(f"found {len(found)} of {len(faults)}")
    if found:
        print(f"median {statistics.median(found):.1f} s, longest {max(found):.1f} s")
    print("missed:", *(fault for fault, seconds in times.items() if seconds is None))
    return 0 if len(found) >= LEAST_SHARE * len(faults) else 1


if __name__ == "__main__":
    sys.exit(main())
