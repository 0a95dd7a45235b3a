"""Certify each adapter in examples/engines, and tabulate the results. engines.sh runs this."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import nucert

ROOT = Path(__file__).parent.parent
COMMAND = str(ROOT / "build/bin/nucert")
LENGTHS = (256, 4096, 65536, 262144)
REAL_TOP_P = np.array([0.5, 0.8, 0.9, 0.95, 0.99], np.float32).tolist()
NUMPY_DTYPES = {"f64": np.float64, "f32": np.float32, "bf16": ml_dtypes.bfloat16}


@dataclass(frozen=True)
class Run:
    name: str  # ENGINE.VARIANT
    adapter: str  # A file of examples/engines, and its arguments.
    level: str = "faithful"
    rejected: bool = False  # As docs/engines.md says, and a reproducer confirms.


def in_both_dtypes(name: str, adapter: str, bfloat16_fails: bool = False) -> list[Run]:
    return [
        Run(f"{name}-f32", f"{adapter} f32"),
        Run(f"{name}-bf16", f"{adapter} bf16", rejected=bfloat16_fails),
    ]


RUNS = [
    Run("llama-cpp.chain-f32", "llama_cpp.c"),
    Run("numpy.filter-f32", "numpy_usual.py filter f32"),
    Run("numpy.sampler-f32", "numpy_usual.py sampler f32"),
    *in_both_dtypes("transformers.warpers", "transformers_warpers.py", bfloat16_fails=True),
    *in_both_dtypes("vllm.filter", "vllm_filter.py"),
    *in_both_dtypes("sglang.filter", "sglang_sampler.py filter"),
    *in_both_dtypes("sglang.sampler", "sglang_sampler.py sampler"),
    Run("mlx-lm.filter-f32", "mlx_lm_sampler.py filter f32", rejected=True),
    Run("mlx-lm.filter-bf16", "mlx_lm_sampler.py filter bf16", rejected=True),
    *in_both_dtypes("mlx-lm.sampler", "mlx_lm_sampler.py sampler", bfloat16_fails=True),
    *in_both_dtypes("keras-hub.sampler", "keras_hub_sampler.py"),
    *in_both_dtypes("transformers.generate", "transformers_generate.py"),
    Run("nucert.in-llama-cpp-f32", "nucert_in_llama_cpp.cpp", "exact"),
    Run("nucert.in-transformers-f32", "nucert_in_transformers_subject.py f32", "exact"),
]


def subject_words(run: Run, folder: Path) -> list[str]:
    file, *arguments = run.adapter.split()
    if file.endswith(".py"):
        return [sys.executable, str(ROOT / "examples/engines" / file), *arguments]
    return [COMMAND, "serve", "--plugin", str(folder / f"plugins/lib{Path(file).stem}.so")]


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


def certify(run: Run, folder: Path) -> list[str]:
    """Write the run's reports, and return its line of the table."""
    words, path = subject_words(run, folder), folder / f"{run.name}.json"
    path.unlink(missing_ok=True)
    flags = [f"--level={run.level}", "--effort=standard", "--timeout=300", f"--json={path}"]
    flags.append(f"--html={folder / run.name}.html")
    with (folder / f"{run.name}.txt").open("w") as text:
        subprocess.run([COMMAND, "certify", *flags, "--", *words], stdout=text, check=False)
    if not path.exists():
        return [run.name, "did not start"]
    report: dict[str, Any] = json.loads(path.read_text())
    subject, errors = report["subject"], dict.fromkeys(LENGTHS, 0.0)
    for entry in report["error_by_length"]:
        length = next(length for length in LENGTHS if entry["up_to"] <= length)
        errors[length] = max(errors[length], entry["worst_error"])
    real = real_row_differences(words, subject["dtype"][0]) if "nucleus" in subject["ops"] else ""
    shown = [f"{error:.0e}".replace("e-0", "e-") if error else "0" for error in errors.values()]
    return [run.name, report["verdict"], *shown, real]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the plugins, and gets the reports")
    parser.add_argument(
        "names", nargs="*", help="run only those whose name starts with one of these"
    )
    arguments = parser.parse_args()
    runs = [run for run in RUNS if run.name.startswith(tuple(arguments.names or [""]))]
    if not runs:
        parser.error("no run has such a name; there are " + ", ".join(run.name for run in RUNS))

    errors = [f"error to {LENGTHS[0]} tokens", *(f"to {length:,}" for length in LENGTHS[1:])]
    header = ["run", "verdict", *errors, "nuclei that differ"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    surprises = []
    for run in runs:
        line = certify(run, arguments.folder)
        print(f"| {' | '.join(line)} |", flush=True)
        if line[1] != ("rejected" if run.rejected else "certified"):
            surprises.append(run.name)
    if surprises:
        print(f"Not as docs/engines.md says: {', '.join(surprises)}", file=sys.stderr)
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
