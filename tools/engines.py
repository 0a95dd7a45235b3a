"""Certify each adapter in examples/engines, and tabulate the results. engines.sh runs this."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from resumable import (
    COMMAND,
    ROOT,
    Report,
    Runs,
    chosen,
    mistakes,
    print_header,
    print_row,
    quoted,
    verdict,
)

import nucert

EXAMPLES = ROOT / "examples/engines"
LENGTHS = (256, 4096, 65536, 262144)
REAL_TOP_P = np.array([0.5, 0.8, 0.9, 0.95, 0.99], np.float32).tolist()
NUMPY_DTYPES = {"f64": np.float64, "f32": np.float32, "bf16": ml_dtypes.bfloat16}


@dataclass(frozen=True)
class Run:
    adapter: str  # A file of examples/engines, and its arguments.
    flags: str = ""
    rejected: bool = False  # As docs/engines.md says, and a reproducer confirms.
    slow: bool = False  # It is then run at the least effort.
    declared: dict[str, Any] = field(default_factory=dict)


LLAMA, MLX, VLLM = "--like=llama.cpp", "--like=mlx-lm", "--like=vllm"
SGLANG, TRANSFORMERS = "--like=sglang", "--like=transformers"
SHORT_ROWS = {"vocab": [1, 2048]}
# The interpreter is slow for each row, and a smoke test would check few of the links.
INTERPRETED = {"vocab": [1, 256], "batch_sizes": [1, 2, 9]}
RUNS = {
    "llama-cpp.chain-f32": Run("llama_cpp.c", LLAMA),
    "llama-cpp.backend-f32": Run(
        "llama_cpp_backend.cpp",
        f"{LLAMA} --allow=strict-min-p",
        declared={
            "vocab": [64, 2048],
            "max_logit": 1e4,
            "ranges": {"top_k": [0, 50], "min_p": [0, 0.5]},
        },
    ),
    "numpy.filter-f32": Run("numpy_usual.py filter f32"),
    "numpy.sampler-f32": Run("numpy_usual.py sampler f32"),
    "transformers.warpers-f32": Run("transformers_sampler.py warpers f32", TRANSFORMERS),
    "transformers.warpers-bf16": Run("transformers_sampler.py warpers bf16", TRANSFORMERS, True),
    "transformers.generate-f32": Run("transformers_sampler.py generate f32", TRANSFORMERS),
    "transformers.generate-bf16": Run("transformers_sampler.py generate bf16", TRANSFORMERS),
    "vllm.filter-f32": Run("vllm_sampler.py filter f32", VLLM),
    "vllm.filter-bf16": Run("vllm_sampler.py filter bf16", VLLM),
    "vllm.triton-chain-f32": Run("vllm_sampler.py chain f32", VLLM, declared=INTERPRETED),
    "vllm.triton-one-program-f32": Run("vllm_sampler.py one-program f32", VLLM, True, slow=True),
    # On rows of every length, a smoke test has too few close logits to show its fault.
    "vllm.triton-split-f32": Run(
        "vllm_sampler.py split f32", VLLM, True, True, {"lengths": [64], "batch_sizes": [1, 2]}
    ),
    "vllm.triton-gumbel-f32": Run("vllm_sampler.py gumbel f32", VLLM, slow=True),
    "sglang.filter-f32": Run("sglang_sampler.py filter f32", SGLANG),
    "sglang.filter-bf16": Run("sglang_sampler.py filter bf16", SGLANG),
    "sglang.sampler-f32": Run("sglang_sampler.py sampler f32", SGLANG),
    "sglang.top-k-f32": Run("sglang_sampler.py top-k f32", SGLANG),
    "sglang.uncut-f32": Run("sglang_sampler.py uncut f32", SGLANG),
    "sglang.seeded-f32": Run("sglang_sampler.py seeded f32", SGLANG, slow=True),
    "mlx-lm.filter-f32": Run("mlx_lm_sampler.py filter f32", MLX, True),
    "mlx-lm.filter-bf16": Run("mlx_lm_sampler.py filter bf16", MLX, True),
    "mlx-lm.sampler-f32": Run("mlx_lm_sampler.py sampler f32", MLX),
    "mlx-lm.sampler-bf16": Run("mlx_lm_sampler.py sampler bf16", MLX, True),
    # It is slow, but a smoke test has too few draws to show its fault.
    "keras-hub.loop-f32": Run("keras_hub_sampler.py f32", "--fail-fast", True, declared=SHORT_ROWS),
    "tunix.sampler-f32": Run("tunix_sampler.py f32", rejected=True),
    "scenario.mlx-lm.batch-f32": Run("mlx_lm_engine.py batch f32", MLX),
    "scenario.mlx-lm.speculative-f32": Run("mlx_lm_engine.py speculative f32", MLX, True, True),
    "scenario.transformers.assistant-f32": Run(
        "transformers_engine.py assistant f32", TRANSFORMERS
    ),
    "scenario.transformers.gemma-4-f32": Run(
        "transformers_engine.py gemma-4 f32", f"{TRANSFORMERS} --fail-fast", True
    ),
    "scenario.transformers.lookup-f32": Run(
        "transformers_engine.py lookup f32", TRANSFORMERS, slow=True
    ),
    "scenario.transformers.batching-f32": Run("transformers_batching.py", TRANSFORMERS, slow=True),
    "scenario.sglang-f32": Run("sglang_engine.py f32", SGLANG, rejected=True, slow=True),
    "scenario.vllm-f32": Run("vllm_engine.py", VLLM, slow=True, declared={"vocab": [1, 64]}),
    "nucert.in-llama-cpp-f32": Run("nucert_in_llama_cpp.cpp", "--level=exact"),
    "nucert.in-transformers-f32": Run("nucert_in_transformers_subject.py f32", "--level=exact"),
}


def subject_words(run: Run, folder: Path) -> list[str]:
    file, *arguments = run.adapter.split()
    if file.endswith(".py"):
        return [sys.executable, str(EXAMPLES / file), *arguments]
    return [str(COMMAND), "serve", "--plugin", str(folder / f"plugins/lib{Path(file).stem}.so")]


def real_row_differences(words: list[str], dtype: str) -> str:
    """How many nuclei of the real rows differ from the exact ones, and in how many tokens."""
    rows = [
        row.astype(NUMPY_DTYPES[dtype]).astype(float).tolist()
        for path in sorted((ROOT / "corpus/real").glob("*.npy"))
        for row in np.load(path)
    ]
    cases = [(row, top_p) for row in rows for top_p in REAL_TOP_P]
    requests = [{"op": "nucleus", "dtype": dtype, "top_p": p, "logits": row} for row, p in cases]
    lines = "\n".join(map(json.dumps, requests)) + "\n"
    output = subprocess.run(words, input=lines, capture_output=True, text=True, check=True).stdout
    replies = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    exact = [set(nucert.nucleus(row, top_p).tolist()) for row, top_p in cases]
    pairs = zip(exact, (set(reply["ids"]) for reply in replies), strict=True)
    gaps = [abs(len(ours) - len(theirs)) for ours, theirs in pairs if ours != theirs]
    if not any(gaps):
        return str(len(gaps))
    return f"{len(gaps)} ({np.count_nonzero(gaps)} in size, by up to {max(gaps):,})"


def error_cells(report: Report) -> list[str]:
    errors = dict.fromkeys(LENGTHS, 0.0)
    for entry in report["error_by_length"]:
        length = next(length for length in LENGTHS if entry["up_to"] <= length)
        errors[length] = max(errors[length], entry["worst_error"])
    return [f"{error:.0e}".replace("e-0", "e-") if error else "0" for error in errors.values()]


def real_rows_cell(name: str, report: Report, words: list[str], runs: Runs) -> str:
    subject = report["subject"]
    shows_sets = "nucleus" in subject["ops"] and not subject.get("watched")
    if RUNS[name].slow or not shows_sets or subject["vocab"][1] < LENGTHS[-1]:
        return ""
    dtype = subject["dtype"][0]
    return runs.remember(f"{name}.real", lambda: real_row_differences(words, dtype))


def run_checks(path: Path) -> str:
    """Triton chooses its interpreter when it is first imported, so each file gets a process."""
    words = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", str(path)]
    if subprocess.run(words, stdout=sys.stderr, check=False).returncode != 0:
        raise SystemExit(f"{path.name} failed.")
    return "passed"


def hunt(name: str, folder: Path, seconds: int, known: dict[str, list[str]]) -> list[Report | None]:
    """Gives the cases of a `thorough` run `seconds`, and then the fuzzer as long.

    `known` has what to allow and what to waive, so that a known fault does not end the hunt.
    """
    run, stem = RUNS[name], folder / f"{name}.hunt"
    words = subject_words(run, folder)
    flags = [flag for flag in run.flags.split() if flag != "--fail-fast"]
    options = dict(flag.removeprefix("--").split("=") for flag in flags) | run.declared
    options |= {"seconds": seconds, "corpus": f"{stem}-corpus", **known}
    flags += [f"--{flag}={one}" for flag, names in known.items() for one in names]
    flags.append(f"--declare={json.dumps(run.declared)}")
    # A run spreads each family over its whole length, so one that is cut short has a fair share.
    thorough = ["timeout", "--foreground", "--signal=INT", str(seconds), str(COMMAND), "certify"]
    thorough += [*flags, "--effort=thorough", "--seed=2", "--jobs=1", "--timeout=300"]
    commands = {"thorough": [*thorough, f"--json={stem}-thorough.json", "--", *words]}
    if words[0] == sys.executable:
        fuzzer = [sys.executable, str(ROOT / "tools/fuzz_adapter.py"), f"{stem}-fuzz.json"]
        commands["fuzz"] = [*fuzzer, json.dumps(options), *words[1:]]
    reports = []
    for kind, command in commands.items():
        (report := Path(f"{stem}-{kind}.json")).unlink(missing_ok=True)
        with report.with_suffix(".txt").open("w") as text:
            subprocess.run(command, stdout=text, stderr=subprocess.STDOUT, check=False)
        reports.append(json.loads(report.read_text()) if report.exists() else None)
    return reports


def hunt_cell(report: Report | None) -> str:
    if report is None:
        return verdict(report)
    sent = sum(source["sent"] for source in report["sources"].values())
    return f"{report['failures']:,} of {sent:,} cases failed {quoted(mistakes(report))}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the plugins, and gets the reports")
    parser.add_argument("names", nargs="*", help="run only those whose names start so")
    parser.add_argument("--effort", default="quick", help="for all but the slow subjects")
    parser.add_argument("--longest", type=int, help="send no longer rows, which saves most time")
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--hunt", type=int, metavar="SECONDS", help="look for new faults instead")
    for flag in ("--allow", "--waive"):
        parser.add_argument(flag, action="append", default=[], help="in a hunt, as for certify")
    arguments = parser.parse_intermixed_args()
    checks = {path.stem: path for path in sorted(EXAMPLES.glob("check_*.py"))}
    names, folder, surprises = chosen([*checks, *RUNS], arguments.names), arguments.folder, []
    runs = Runs(folder, EXAMPLES.iterdir())
    if arguments.hunt:
        known = {"allow": arguments.allow, "waive": arguments.waive}
        print_header("run", "thorough", "fuzzer")
        for name in filter(RUNS.__contains__, names):
            print_row(name, *map(hunt_cell, hunt(name, folder, arguments.hunt, known)))
        return 0
    for name in filter(checks.__contains__, names):
        runs.remember(name, partial(run_checks, checks[name]))

    errors = [f"error to {LENGTHS[0]} tokens", *(f"to {length:,}" for length in LENGTHS[1:])]
    print_header("run", "effort", "verdict", "mistakes", *errors, "nuclei that differ")
    for name in filter(RUNS.__contains__, names):
        run = RUNS[name]
        words, effort = subject_words(run, folder), "smoke" if run.slow else arguments.effort
        flags = [*run.flags.split(), f"--effort={effort}", f"--jobs={arguments.jobs}"]
        flags += ["--timeout=300", "--progress", f"--html={folder / name}.html"]
        longest = {"vocab": [1, arguments.longest]} if arguments.longest else {}
        flags.append(f"--declare={json.dumps(longest | run.declared)}")
        report = runs.certify(name, flags, words)
        cells = [*error_cells(report), real_rows_cell(name, report, words, runs)] if report else []
        print_row(name, effort, verdict(report), quoted(mistakes(report)), *cells)
        if verdict(report) != ("rejected" if run.rejected else "certified"):
            surprises.append(name)
    if surprises:
        print(f"docs/engines.md does not explain: {', '.join(surprises)}", file=sys.stderr)
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
