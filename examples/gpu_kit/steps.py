#!/usr/bin/env python3
"""Certify FlashInfer's, vLLM's and PyTorch's samplers on this host's H100. It needs no network.

The exit code is 0 if every step passed, 1 if one found a fault, and 3 if one did not finish.
A rehearsal certifies nothing: its code is 0 if every step ended as it should on a CPU. It needs a
NumPy older than 2.4, for Triton 3.6's interpreter.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent
SECONDS = 540  # A step is interrupted then, which leaves it time to write its report.
FLASHINFER = ["top-p", "top-k", "top-k-first", "joint", "min-p", "renorm", "mask"]
VLLM = ["chain", "one-program", "split", "gumbel"]
STEPS = [
    *(f"flashinfer.{route}" for route in FLASHINFER),
    *(f"vllm.{route}" for route in VLLM),
    *("torch.one", "torch.many", "same-answers", "compile"),
]
# Triton compiles vLLM's cuts again for each length of row, and for a batch of one.
FEW_SHAPES = {"lengths": [64, 50257, 151936], "batch_sizes": [2, 9, 65]}
PASSED, FAULTY = {"certified", "same answers", "compiled"}, {"rejected", "answers differ"}
KNOWN_FAULTS = {"vllm.one-program", "vllm.split"}  # See check_vllm_findings.py.
REHEARSED = {
    "flashinfer": "a stand-in for its kernels",
    "vllm": "Triton's interpreter",
    "torch": "PyTorch's CPU kernels",
    "same-answers": "the stand-in, the interpreter and PyTorch's CPU kernels",
    "compile": "Triton's compiler",
}
HOST = """import platform, torch, triton
print(f"Python {platform.python_version()}, PyTorch {torch.__version__},",
      f"Triton {triton.__version__},",
      torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU")"""


def command(step: str, report: Path, arguments: argparse.Namespace) -> list[str]:
    python = [sys.executable, str(KIT / "partial.py")]
    if step == "compile":
        return [*python, "triton_for_h100"]
    if step == "same-answers":
        shapes = "100 1 2 4" if arguments.rehearse else "151936 1 2 9 64 65 256"
        return [*python, "same_answers", *shapes.split()]
    engine, route = step.split(".")
    subject, flags = ["cuda_samplers", step], [f"--json={report}", "--timeout=300"]
    declared: dict[str, Any] = {}
    if engine == "vllm":
        subject, flags = ["vllm_sampler", route, "f32"], [*flags, "--like=vllm"]
        declared = FEW_SHAPES if route in ("one-program", "split") else {}
    if arguments.rehearse:
        declared = {"lengths": [64], "batch_sizes": [1, 2]} if declared else {"vocab": [1, 64]}
    declared = declared | arguments.declare
    effort = arguments.effort or ("smoke" if arguments.rehearse and engine == "vllm" else "quick")
    jobs = arguments.jobs or (1 if arguments.rehearse else 4)
    flags += [f"--declare={json.dumps(declared)}", f"--effort={effort}", f"--jobs={jobs}"]
    return [str(KIT / "packages/nucert/bin/nucert"), "certify", *flags, "--", *python, *subject]


def run(step: str, folder: Path, arguments: argparse.Namespace) -> str:
    """The step's outcome. It is never read from the exit code, which a traceback sets too."""
    report, log = folder / f"{step}.json", folder / f"{step}.txt"
    report.unlink(missing_ok=True)
    with log.open("w") as output:
        words = command(step, report, arguments)
        process = subprocess.Popen(words, stdout=output, stderr=subprocess.STDOUT)
        try:
            process.wait(arguments.seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
            return "out of time"
    if report.exists():
        return str(json.loads(report.read_text())["verdict"])
    lines = log.read_text(errors="replace").splitlines()
    ends = [line for line in lines if line in PASSED | FAULTY and process.returncode == 0]
    return ends[-1] if ends else "did not run"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Steps: {', '.join(STEPS)}.")
    parser.add_argument("names", nargs="*", help="run only the steps whose names start so")
    parser.add_argument(
        "--out",
        type=Path,
        default=os.environ.get("OUT") or "gpu-kit-results",
        help="gets summary.txt and reports.zip (default: $OUT, or else gpu-kit-results)",
    )
    parser.add_argument("--rehearse", action="store_true", help="use the CPU and short rows")
    parser.add_argument("--effort", help="default: quick, or smoke in Triton's interpreter")
    parser.add_argument("--declare", type=json.loads, default={}, help="as for nucert certify")
    parser.add_argument("--jobs", type=int, help="default: 4, or 1 in a rehearsal")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the most for a step")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if not any(step.startswith(name) for step in STEPS):
            parser.error(f"no step starts with {name!r}: there are {', '.join(STEPS)}")
    # On a GPU, the other steps compile the kernels.
    usual = STEPS if arguments.rehearse else STEPS[:-1]
    steps = [step for step in STEPS if step.startswith(tuple(arguments.names))] or usual

    paths = [str(KIT / "packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(PYTHONPATH=os.pathsep.join(paths), PYTHONDONTWRITEBYTECODE="1")
    os.environ.update(ENGINES_DEVICE="cpu" if arguments.rehearse else "cuda", OMP_NUM_THREADS="1")
    os.environ.pop("TRITON_INTERPRET", None)
    host = subprocess.run([sys.executable, "-c", HOST], stdout=subprocess.PIPE, text=True)
    if host.returncode != 0:
        parser.error(f"{sys.executable} needs PyTorch and Triton")
    if "no GPU" in host.stdout and not arguments.rehearse:
        parser.error("PyTorch finds no GPU. --rehearse tries the kit without one.")
    arguments.out.mkdir(parents=True, exist_ok=True)

    def say(line: str) -> None:
        print(line, flush=True)
        with (arguments.out / "summary.txt").open("a") as summary:
            print(line, file=summary)

    say(host.stdout.strip())
    outcomes = set()
    with tempfile.TemporaryDirectory() as folder:
        archive = arguments.out / ("rehearsal.zip" if arguments.rehearse else "reports.zip")
        if archive.exists():  # Steps may be run one at a time, into one folder.
            shutil.unpack_archive(archive, folder)
        for step in steps:
            start = time.monotonic()
            outcome = run(step, Path(folder), arguments)
            if not (arguments.rehearse and step in KNOWN_FAULTS and outcome == "rejected"):
                outcomes.add(outcome)
            if arguments.rehearse:
                outcome = f"NOT RUN on a GPU. With {REHEARSED[step.split('.')[0]]}: {outcome}"
            say(f"{step:<23}{time.monotonic() - start:4.0f} s  {outcome}")
            shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
    if outcomes & FAULTY:
        return 1
    return 3 if outcomes - PASSED else 0


if __name__ == "__main__":
    sys.exit(main())
