"""The time to a verdict, which decides whether anyone gates on it."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from report import table

EXAMPLES = Path(__file__).parent.parent / "examples"
# The README's gate. Whatever is not spent in the sampler's two functions is the harness's.
GATE = """
import time, test_torch_gate as gate
spent = 0
def timed(function):
    def call(*arguments):
        global spent
        start = time.perf_counter()
        result = function(*arguments)
        spent += time.perf_counter() - start
        return result
    return call
gate.edit, gate.sample = timed(gate.edit), timed(gate.sample)
start = time.perf_counter()
gate.test_sampler()
print(1 - spent / (time.perf_counter() - start))
"""


def timed(words: list[str], code: int, folder: Path, one_core: bool) -> tuple[float, str]:
    """Seconds on the clock, and what it printed."""
    cores = sorted(os.sched_getaffinity(0))[: 1 if one_core else None]
    start = time.perf_counter()
    done = subprocess.run(
        words,
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode != code:
        raise SystemExit(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def verdict_tables(command: Path) -> str:
    certify = [str(command.resolve()), "certify"]
    buggy = ["--effort=quick", "--fail-fast", "--", sys.executable, "-B", "buggy.py"]
    runs = {
        "nucert's sampler at standard, on every core": timed(certify, 0, EXAMPLES, False),
        "the tutorial's bug, named": timed(certify + buggy, 1, EXAMPLES / "tutorial", True),
    }
    lines = {name: {"seconds": f"{run[0]:.1f}", "harness": ""} for name, run in runs.items()}
    if find_spec("torch"):
        seconds, text = timed([sys.executable, "-B", "-c", GATE], 0, EXAMPLES / "python", True)
        share = float(text.splitlines()[-1])
        lines["the README's gate, at quick"] = {
            "seconds": f"{seconds:.1f}",
            "harness": f"{share:.0%}",
        }
    return "## Verdicts\n\n" + table("On one core, unless it says otherwise.", lines, "run")
