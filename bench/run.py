"""Measure the sampler, its floors and its peers on every vector target. `make bench` calls this."""

import argparse
import json
import os
import subprocess
from pathlib import Path

import peers
from batches import batch_tables
from report import Results, Times, plot, tables
from rows import RowSet, write_batches, write_sets
from verdicts import verdict_tables

NOT_VECTORS = ("EMU128", "SCALAR")
# What each run measures. llama.cpp's samplers use no vectors, so the first target's run has them.
ON_EVERY_TARGET = "^floor/|^nucert/|sort/|^vector"
ON_FIRST_TARGET = "-^batch/"
ON_WIDE_TARGETS = ON_EVERY_TARGET + "|hard/"
FOR_THE_PLOT = "floor/|(nucert|vqsort|llama.cpp)/top-p/"


def run(program: Path, rows: RowSet, target: str, chosen: str, repetitions: int) -> Times:
    command = [
        *(str(program), str(rows.path), str(rows.length), str(rows.top_p)),
        "--benchmark_format=json",
        f"--benchmark_filter={chosen}",
        # On a shared machine speed drifts, so what is compared takes turns.
        f"--benchmark_repetitions={repetitions}",
        "--benchmark_enable_random_interleaving",
    ]
    environment = {**os.environ, "NUCERT_VECTOR_TARGET": target}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise SystemExit(f"{program} failed on {rows.name}:\n{done.stderr}")
    times: Times = {}
    for entry in json.loads(done.stdout)["benchmarks"]:
        if entry["run_type"] == "iteration":
            name = entry["name"].removesuffix("/iterations:1")
            time = entry["worst_us" if name.startswith("hard/") else "mean_us"]
            times[name] = min(time, times.get(name, time))
    return times


def measure(program: Path, sets: list[RowSet], targets: list[str], repetitions: int) -> Results:
    results: Results = {target: {} for target in targets}
    python_peers = peers.Peers()
    for rows in sets:
        print(f"measuring {rows.name}", flush=True)
        if not rows.is_main:
            results[targets[0]][rows.name] = run(program, rows, targets[0], FOR_THE_PLOT, 3)
            continue
        first = run(program, rows, targets[0], ON_FIRST_TARGET, repetitions)
        shared = {name: time for name, time in first.items() if name.startswith("llama.cpp/")}
        values = rows.rows()
        for name, peer in python_peers.at(rows.top_p).items():
            shared[name] = peers.microseconds(peer, values, 3)
        results[targets[0]][rows.name] = first | shared
        for target in targets[1:]:
            chosen = ON_WIDE_TARGETS if target.startswith("AVX") else ON_EVERY_TARGET
            results[target][rows.name] = run(program, rows, target, chosen, repetitions) | shared
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="nucert-bench")
    parser.add_argument("output", type=Path, help="a folder for rows, tables and the plot")
    parser.add_argument("--repetitions", type=int, default=7, help="of each call")
    parser.add_argument("--targets", nargs="+", help="default: every one that the CPU has")
    arguments = parser.parse_args()
    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    listed = subprocess.check_output([arguments.program, "--targets"], text=True).split()
    if unknown := set(arguments.targets or []) - set(listed):
        parser.error(f"this CPU has {', '.join(listed)}, but not {', '.join(unknown)}")
    targets = arguments.targets or [name for name in listed if name not in NOT_VECTORS] or listed
    sets = write_sets(output, Path(__file__).parent.parent / "corpus")
    results = measure(arguments.program, sets, targets, arguments.repetitions)
    (output / "results.json").write_text(json.dumps(results, indent=1))
    batches = write_batches(output)
    of_cpp = run(arguments.program, batches, targets[0], "^batch/", arguments.repetitions)
    parts = [
        tables(results, sets),
        batch_tables(of_cpp, batches, arguments.repetitions),
        verdict_tables(arguments.program.with_name("nucert")),
    ]
    text = "\n".join(parts)
    (output / "results.md").write_text(text)
    plot(results[targets[0]], sets, output / "results.png")
    print(f"\n{text}\nThe plot is in {output}")


if __name__ == "__main__":
    main()
