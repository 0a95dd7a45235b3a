"""Measure the sampler, its floors and its peers in one run. `make bench` calls this."""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import peers
from rows import HEADLINE_LENGTH, RowSet, write_sets

# By set, then by what was measured; each has "real_time" in microseconds.
Results = dict[str, dict[str, dict[str, float]]]
PEERS = ("llama.cpp", "numpy", "transformers")
REPETITIONS = 7
STAGES = ("float32", "float64", "multiprecision")


def measure(program: Path, sets: list[RowSet], output: Path) -> Results:
    results: Results = defaultdict(dict)
    python_peers = peers.available()
    for rows in sets:
        print(f"measuring {rows.name}", flush=True)
        command = [
            str(program),
            f"{rows.name}:{rows.top_p}:{rows.path}",
            "--benchmark_format=json",
            "--benchmark_min_time=0.08",
            # On a shared machine speed drifts, so what is compared takes turns.
            f"--benchmark_repetitions={REPETITIONS}",
            "--benchmark_enable_random_interleaving",
        ]
        if rows.length > HEADLINE_LENGTH or rows.length == 32_000:
            command.append("--benchmark_filter=/(floor|nucert|llama)")
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        for entry in json.loads(printed)["benchmarks"]:
            if entry.get("aggregate_name") == "median":
                results[rows.name][entry["name"].split("/")[1]] = entry
        values = np.load(rows.path)
        for name, peer in python_peers.items():
            means = [peers.mean_microseconds(peer, values, rows.top_p) for _ in range(REPETITIONS)]
            results[rows.name][name] = {"real_time": float(np.median(means))}
    (output / "results.json").write_text(json.dumps(results, indent=1))
    return results


def table(header: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def tables(results: Results) -> str:
    speed, types, rest = [], [], []
    for name, measured in results.items():
        time = {what: entry["real_time"] for what, entry in measured.items()}
        ours = time["nucert-f32"]
        fastest_peer = min(time[peer] for peer in PEERS if peer in time)
        columns = ("nucert-f32", "floor-exp", "floor-max", *PEERS)
        speed.append(
            [
                name,
                *(f"{time[what]:,.0f}" if what in time else "-" for what in columns),
                f"{fastest_peer / ours:.0f}",
                f"{ours / time['floor-exp']:.2f}",
            ]
        )
        float32 = measured["nucert-f32"]
        types.append(
            [
                name,
                f"{float32['p99_us']:,.0f}",
                " / ".join(f"{100 * float32[stage]:.1f}" for stage in STAGES),
                *(f"{time[f'nucert-{dtype}']:,.0f}" for dtype in ("bf16", "f16", "f64")),
            ]
        )
        if "plain" in time:
            rest.append(
                [
                    name,
                    f"{time['plain'] / ours:.0f}",
                    f"{time['boundary'] / 1000:.1f}",
                    f"{time['batch-1'] / time['batch-2']:.2f}",
                ]
            )
    return "\n".join(
        [
            table(
                [
                    "rows",
                    "nucert",
                    "sum of exp",
                    "maximum",
                    *PEERS,
                    "best peer / nucert",
                    "nucert / sum of exp",
                ],
                speed,
            ),
            table(
                ["rows", "99th percentile", "% decided in f32 / f64 / exact", "bf16", "f16", "f64"],
                types,
            ),
            table(
                ["rows", "plain transcription / nucert", "on a boundary (ms)", "one thread / two"],
                rest,
            ),
        ]
    )


def plot(results: Results, sets: list[RowSet], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    styles = {
        "nucert-f32": ("nucert", "o-"),
        "floor-exp": ("floor: sum of exp", "--"),
        "floor-max": ("floor: maximum", ":"),
    }
    styles |= {peer: (peer, ".-") for peer in PEERS}
    for panel, shape in zip(panels, ("peaked", "mid", "flat"), strict=True):
        chosen = [rows for rows in sets if rows.shape == shape]
        for what, (label, style) in styles.items():
            if what in results[chosen[0].name]:
                times = [results[rows.name][what]["real_time"] for rows in chosen]
                panel.loglog([rows.length for rows in chosen], times, style, label=label)
        panel.set(title=f"{shape} rows", xlabel="tokens")
    panels[0].set_ylabel("microseconds a row")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="nucert-bench")
    parser.add_argument("output", type=Path, help="a folder for rows, tables and the plot")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    sets = write_sets(arguments.output, Path(__file__).parent.parent / "corpus")
    results = measure(arguments.program, sets, arguments.output)
    text = tables(results)
    (arguments.output / "results.md").write_text(text)
    plot(results, sets, arguments.output / "results.png")
    print(f"\nMicroseconds a row, and ratios:\n\n{text}\nThe plot is in {arguments.output}")


if __name__ == "__main__":
    main()
