"""The time to a verdict, which decides whether anyone gates on it."""

import os
import resource
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from report import table

EXAMPLES = Path(__file__).parent.parent / "examples"
# The README's gate. The engine is a child process, so its time is apart from the sampler's.
GATE = """
import resource, test_torch_gate
test_torch_gate.test_sampler()
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
"""


def timed(words: list[str], code: int, folder: Path, one_core: bool) -> tuple[float, float, str]:
    """Seconds on the clock and of CPU, and what it printed."""
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        words,
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode != code:
        raise SystemExit(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return time.perf_counter() - start, cpu, done.stdout


def verdict_tables(command: Path) -> str:
    certify = [str(command.resolve()), "certify"]
    buggy = ["--effort=quick", "--fail-fast", "--", sys.executable, "-B", "buggy.py"]
    runs = {
        "nucert's sampler at standard, on every core": timed(certify, 0, EXAMPLES, False),
        "the tutorial's bug, named": timed(certify + buggy, 1, EXAMPLES / "tutorial", True),
    }
    lines = {name: {"seconds": f"{run[0]:.1f}", "harness": ""} for name, run in runs.items()}
    if find_spec("torch"):
        seconds, cpu, text = timed([sys.executable, "-B", "-c", GATE], 0, EXAMPLES / "python", True)
        share = float(text.splitlines()[-1]) / cpu
        lines["the README's gate, at quick"] = {
            "seconds": f"{seconds:.1f}",
            "harness": f"{share:.0%}",
        }
    return "## Verdicts\n\n" + table("On one core, unless it says otherwise.", lines, "run")
