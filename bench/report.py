"""The benchmark's tables and its plot."""

from pathlib import Path

from matplotlib.figure import Figure

from rows import RowSet

Times = dict[str, float]  # Microseconds, by "who/what".
Results = dict[str, dict[str, Times]]  # By vector target, and then by set of rows.

CUTS_FIRST = ("top-k-20", "top-k-40", "min-p", "llama")
EDITED = ("top-p+penalties", "top-p+bias", "llama+penalties")
HARD = ("one-minus-1e-8", "one-minus-1e-13", "boundary")
TYPES = ("bf16", "f16", "f64")


def table(title: str, rows: dict[str, dict[str, str]], corner: str = "rows") -> str:
    header = [corner, *next(iter(rows.values()))]
    lines = [header, ["---"] * len(header), *([name, *row.values()] for name, row in rows.items())]
    return f"{title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _peers(times: Times, chain: str) -> Times:
    found = {name.split("/")[0]: time for name, time in times.items() if name.endswith(f"/{chain}")}
    return {who: time for who, time in found.items() if who != "nucert"}


def _top_p(times: Times) -> dict[str, str]:
    ours, greedy, summed = times["nucert/top-p"], times["floor/greedy"], times["floor/sum-of-exp"]
    peer, best = min(_peers(times, "top-p").items(), key=lambda item: item[1])
    return {
        "nucert": f"{ours:,.0f}",
        "greedy": f"{greedy:,.0f}",
        "sum of exp": f"{summed:,.0f}",
        "best peer": f"{best:,.0f} ({peer})",
        "nucert / greedy": f"{ours / greedy:.2f}",
        "nucert / sum of exp": f"{ours / summed:.2f}",
        "best peer / nucert": f"{best / ours:.1f}",
    }


def _chains(times: Times) -> dict[str, str]:
    cells = {}
    for chain in (*CUTS_FIRST, *EDITED):
        ours = times[f"nucert/{chain}"]
        base = times[f"nucert/{chain.split('+')[0]}" if chain in EDITED else "floor/greedy"]
        best = min(_peers(times, chain).values(), default=None)
        cells[chain] = f"{ours / base:.2f}" + (f" ({best / ours:.1f})" if best else "")
    return cells


def _hard(times: Times) -> dict[str, str]:
    return {name: f"{times[f'hard/{name}'] / times['nucert/top-p']:.0f}" for name in HARD}


def _every_peer(times: Times) -> dict[str, str]:
    return {who: f"{time:,.0f}" for who, time in sorted(_peers(times, "top-p").items())}


def _types(times: Times) -> dict[str, str]:
    return {dtype: f"{times[f'type/{dtype}'] / times['nucert/top-p']:.2f}" for dtype in TYPES}


def tables(results: Results, sets: list[RowSet]) -> str:
    # Each table is made where a run has the measurement that is named with it.
    kinds = [
        ("nucert/top-p", _top_p, "Top-p, in microseconds for a float32 row."),
        (
            "nucert/llama",
            _chains,
            "Chains, as multiples of greedy; with edits, of the same chain without them. "
            "In brackets, the best peer's time over nucert's.",
        ),
        ("hard/boundary", _hard, "The slowest row at a hard setting, over the mean ordinary call."),
        ("type/f64", _every_peer, "Every peer at top-p, in microseconds."),
        ("type/f64", _types, "Other row types, as multiples of float32."),
    ]
    parts = []
    for target, by_set in results.items():
        main = {rows.name: by_set[rows.name] for rows in sets if rows.is_main}
        parts.append(f"## {target}\n")
        for needed, cells, title in kinds:
            if all(needed in times for times in main.values()):
                parts.append(table(title, {name: cells(times) for name, times in main.items()}))
    return "\n".join(parts)


def plot(by_set: dict[str, Times], sets: list[RowSet], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    styles = {
        "llama.cpp/top-p": ("llama.cpp", ".-"),
        "vqsort/top-p": ("prefilter and vqsort", ".-"),
        "nucert/top-p": ("nucert", "o-"),
        "floor/sum-of-exp": ("floor: sum of exp", "--"),
        "floor/greedy": ("floor: greedy", ":"),
    }
    for panel, shape in zip(panels, ("peaked", "mid", "flat"), strict=True):
        chosen = [rows for rows in sets if rows.shape == shape]
        for what, (label, style) in styles.items():
            if what in by_set[chosen[0].name]:
                times = [by_set[rows.name][what] for rows in chosen]
                panel.loglog([rows.length for rows in chosen], times, style, label=label)
        panel.set(title=f"{shape} rows", xlabel="tokens")
    panels[0].set_ylabel("microseconds a row")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)
