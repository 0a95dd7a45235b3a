"""The peers that are written in Python, for each of the chains in workloads.h that they can run."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rows import Rows

Peer = Callable[[Rows, float], int]
Ids = NDArray[np.int64]
# As in bench.cpp: more rows than a core's own cache holds.
VALUES_IN_TRIAL = 1 << 20


def _weights(logits: Rows, temperature: float = 1) -> Rows:
    shifted: Rows = logits - logits.max()
    np.exp(shifted if temperature == 1 else shifted / np.float32(temperature), out=shifted)
    return shifted


def _draw(ids: Ids, weights: Rows, draw: float) -> int:
    sums = np.cumsum(weights)
    return int(ids[min(int(np.searchsorted(sums, draw * sums[-1])), len(ids) - 1)])


def _cut_and_draw(ids: Ids, weights: Rows, target: float, draw: float) -> int:
    order = np.argsort(-weights)
    ranked = weights[order]
    kept = np.searchsorted(np.cumsum(ranked), np.float32(target)) + 1
    return int(ids[_draw(order[:kept], ranked[:kept], draw)])


def argsort(top_p: float, logits: Rows, draw: float) -> int:
    """The usual code, which sorts the whole row."""
    weights = _weights(logits)
    return _cut_and_draw(np.arange(len(logits)), weights, top_p * weights.sum(), draw)


def prefilter(top_p: float, logits: Rows, draw: float) -> int:
    """Drop the tokens under (1 - top_p) / V, and sort the rest."""
    weights = _weights(logits)
    total = weights.sum()
    ids = np.flatnonzero(weights >= (1 - top_p) * total / len(logits))
    if top_p == 1:
        return _draw(ids, weights[ids], draw)
    return _cut_and_draw(ids, weights[ids], top_p * total, draw)


def argpartition(top_p: float, logits: Rows, draw: float) -> int:
    """Take more and more of the best tokens, until they reach top_p."""
    weights = _weights(logits)
    target = top_p * weights.sum()
    count = min(1024, len(logits))
    while True:
        ids = np.argpartition(weights, -count)[-count:]
        if count == len(logits) or weights[ids].sum() >= target:
            return _cut_and_draw(ids, weights[ids], target, draw)
        count = min(8 * count, len(logits))


def value_sort(top_p: float, logits: Rows, draw: float) -> int:
    """Sort the values alone, which NumPy does with vectors, and keep all that reach the edge."""
    weights = _weights(logits)
    ranked = np.sort(weights)[::-1]
    sums = np.cumsum(ranked)
    ids = np.flatnonzero(weights >= ranked[np.searchsorted(sums, np.float32(top_p) * sums[-1])])
    return _draw(ids, weights[ids], draw)


def top_k(count: int, temperature: float, top_p: float, logits: Rows, draw: float) -> int:
    ids = np.argpartition(logits, -count)[-count:]
    weights = _weights(logits[ids], temperature)
    return _cut_and_draw(ids, weights, top_p * weights.sum(), draw)


def min_p(least: float, logits: Rows, draw: float) -> int:
    ids = np.flatnonzero(logits >= logits.max() + np.float32(np.log(least)))
    return _draw(ids, _weights(logits[ids]), draw)


def transformers_peer() -> Callable[[float, Rows, float], int]:
    import torch
    from transformers import TopPLogitsWarper

    torch.set_num_threads(1)
    no_prompt = torch.LongTensor([[0]])

    def sample(top_p: float, logits: Rows, _draw: float) -> int:
        scores = torch.from_numpy(logits)[None]
        if top_p < 1:  # As generate() does.
            scores = TopPLogitsWarper(top_p)(no_prompt, scores)
        return int(torch.multinomial(scores.softmax(-1), 1))

    return sample


class Peers:
    """By "peer/chain", as nucert-bench names its own."""

    def __init__(self) -> None:
        self._of_top_p: dict[str, Callable[[float, Rows, float], int]] = {
            f"NumPy {peer.__name__.replace('_', ' ')}": peer
            for peer in (argsort, prefilter, argpartition, value_sort)
        }
        try:
            self._of_top_p["transformers"] = transformers_peer()
        except ImportError:
            print("transformers is not installed, so it is left out")

    def at(self, top_p: float) -> dict[str, Peer]:
        return {
            **{f"{name}/top-p": partial(peer, top_p) for name, peer in self._of_top_p.items()},
            "NumPy argpartition/top-k-20": partial(top_k, 20, 0.7, 0.8),
            "NumPy argpartition/top-k-40": partial(top_k, 40, 0.8, 0.95),
            "NumPy threshold/min-p": partial(min_p, 0.05),
        }


def microseconds(peer: Peer, rows: Rows, repetitions: int) -> float:
    """The mean over rows of each one's least time, as in bench.cpp."""
    step = max(rows.size // VALUES_IN_TRIAL, 1)
    least = np.full(len(rows[::step]), np.inf)
    for _ in range(repetitions):
        for index, row in enumerate(rows[::step]):
            start = time.thread_time()
            peer(row, 0.5)
            least[index] = min(least[index], time.thread_time() - start)
    return 1e6 * float(least.mean())
