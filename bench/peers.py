"""The peers that are written in Python. Each is optional."""

import time
from collections.abc import Callable

import numpy as np

from rows import Rows

Peer = Callable[[Rows, float], int]
SECONDS_FOR_EACH = 0.08
LEAST_CALLS = 2


def numpy_peer() -> Peer:
    rng = np.random.default_rng(1)

    def sample(logits: Rows, top_p: float) -> int:
        probs = np.exp(logits - logits.max())
        probs /= probs.sum()
        order = np.argsort(-probs)
        ranked = probs[order]
        kept = ranked[: np.searchsorted(np.cumsum(ranked), top_p) + 1]
        return int(order[rng.choice(len(kept), p=kept / kept.sum())])

    return sample


def transformers_peer() -> Peer:
    import torch
    from transformers import TopPLogitsWarper

    torch.set_num_threads(1)
    no_prompt = torch.LongTensor([[0]])

    def sample(logits: Rows, top_p: float) -> int:
        scores = torch.from_numpy(logits)[None]
        if top_p < 1:  # As generate() does.
            scores = TopPLogitsWarper(top_p)(no_prompt, scores)
        return int(torch.multinomial(scores.softmax(-1), 1))

    return sample


def available() -> dict[str, Peer]:
    peers = {"numpy": numpy_peer()}
    try:
        peers["transformers"] = transformers_peer()
    except ImportError:
        print("transformers is not installed, so it is left out")
    return peers


def mean_microseconds(peer: Peer, rows: Rows, top_p: float) -> float:
    peer(rows[0], top_p)
    calls, start = 0, time.perf_counter()
    while calls < LEAST_CALLS or time.perf_counter() - start < SECONDS_FOR_EACH:
        peer(rows[calls % len(rows)], top_p)
        calls += 1
    return 1e6 * (time.perf_counter() - start) / calls
