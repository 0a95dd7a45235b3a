"""Batches that do not fit in the cache, from C++ and from Python, beside other samplers."""

import os
import time
import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

import nucert
from report import Times, table
from rows import Rows, RowSet

SIZES = (1, 32, 256)
# A sort of every row takes milliseconds, so such a peer gets only so many rows.
ROWS_FOR_PEERS = 32

Sampler = Callable[[int, Rows], object]  # Of the number of threads, and a batch.


def from_python(top_p: float, threads: int, rows: Rows) -> object:
    return nucert.sample_batch(rows, top_p, [0.5] * len(rows), threads=threads)


def pytorch(top_p: float, threads: int, rows: Rows) -> object:
    """The usual code: a sort, a running sum and `multinomial`."""
    import torch

    torch.set_num_threads(threads)
    probs, ids = torch.from_numpy(rows).softmax(-1).sort(descending=True)
    probs[probs.cumsum(-1) - probs >= top_p] = 0
    return ids.gather(-1, torch.multinomial(probs, 1))


def vllm(top_p: float, threads: int, rows: Rows) -> object:
    """Its PyTorch path. The C++ kernels of its CPU build are not in the wheel on PyPI."""
    import torch
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

    torch.set_num_threads(threads)
    logits, cuts = torch.from_numpy(rows).clone(), torch.full([len(rows)], top_p)
    probs = apply_top_k_top_p_pytorch(logits, None, cuts, allow_cpu_sync=True).softmax(-1)
    return probs.div_(torch.empty_like(probs).exponential_()).argmax(-1)


def microseconds_a_row(
    sample: Callable[[Rows], object], rows: Rows, size: int, turns: int
) -> float:
    """The mean over batches of each one's least time, as in bench.cpp."""
    batches = np.split(rows, len(rows) // size)
    least = np.full(len(batches), np.inf)
    for _ in range(turns):
        for index, batch in enumerate(batches):
            start = time.perf_counter()
            sample(batch)
            least[index] = min(least[index], time.perf_counter() - start)
    return 1e6 * float(least.mean()) / size


def call_overhead() -> float:
    """In microseconds: a whole call on a row of one token, which leaves nothing to work out."""
    call = partial(nucert.sample, np.zeros(1, np.float32), 0.9, 0.5)
    return 1e6 * min(timeit.repeat(call, number=1000, repeat=50)) / 1000


def batch_tables(of_cpp: Times, row_set: RowSet, repetitions: int) -> str:
    rows = row_set.rows()
    installed = {"PyTorch": ("torch", pytorch), "vLLM": ("vllm", vllm)}
    peers = {name: peer for name, (package, peer) in installed.items() if find_spec(package)}
    lines = {}
    for size in SIZES:
        for threads in sorted({1, os.cpu_count() or 1} if size > 1 else {1}):
            ours, read = (of_cpp[f"batch/{who}/{size}x{threads}"] for who in ("nucert", "read"))
            python = partial(from_python, row_set.top_p, threads)
            cells = {
                "C++": f"{ours / size:,.0f}",
                "Python": f"{microseconds_a_row(python, rows, size, repetitions):,.0f}",
                "reading": f"{read / size:,.0f} ({size * rows[0].nbytes / read / 1e3:.1f} GB/s)",
                "share of linear": f"{of_cpp[f'batch/nucert/{size}x1'] / ours / threads:.0%}",
            }
            some = rows[: max(size, ROWS_FOR_PEERS)]
            for name, peer in peers.items():
                sample = partial(peer, row_set.top_p, threads)
                cells[name] = f"{microseconds_a_row(sample, some, size, 2):,.0f}"
            lines[f"{size} on {threads}"] = cells
    title = f"Batches of {row_set.name} on some threads, in microseconds for a row."
    overhead = f"A Python call on a row of one token takes {call_overhead():.1f} microseconds."
    return f"## Batches\n\n{table(title, lines)}\n{overhead}\n"
