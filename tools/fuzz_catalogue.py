"""Measure how many of the catalogue's faults a fuzzer finds from an empty corpus."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SECONDS_EACH = 60
LEAST_SHARE = 0.9


def seconds_to_find(fuzzer: Path, fault: str) -> float | None:
    command = [
        str(fuzzer.resolve()),
        f"--subject={fault}",
        "-seed=1",
        "-entropic=0",
        "-max_len=2048",
    ]
    with tempfile.TemporaryDirectory() as empty:
        start = time.monotonic()
        result = subprocess.run(
            [*command, f"-max_total_time={SECONDS_EACH - 1}"], cwd=empty, capture_output=True
        )
        seconds = time.monotonic() - start
    # Only the judge's verdict counts: any other crash would be the harness's own.
    return seconds if b"nucert: a failure" in result.stderr and seconds <= SECONDS_EACH else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path, help="catalogue_fuzzer")
    fuzzer = parser.parse_args().fuzzer
    faults = subprocess.check_output([fuzzer, "--list"], text=True).split()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        times = list(pool.map(lambda fault: seconds_to_find(fuzzer, fault), faults))
    found = [seconds for seconds in times if seconds is not None]
    print(f"found {len(found)} of {len(faults)}, in a median of {statistics.median(found):.1f} s")
    print(
        "missed:", *(fault for fault, seconds in zip(faults, times, strict=True) if seconds is None)
    )
    return 0 if len(found) >= LEAST_SHARE * len(faults) else 1


if __name__ == "__main__":
    sys.exit(main())
