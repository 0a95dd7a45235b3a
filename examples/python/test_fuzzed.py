"""A sampler that is wrong behind one rare branch. `certify` misses it, and `fuzz` finds it."""

from typing import Any

import numpy as np

import nucert

PADDED_VOCAB = 1337


def my_top_p(logits: Any, top_p: float) -> Any:
    if len(logits) == PADDED_VOCAB:  # A fast path for one model, which loses the tail.
        top_p = min(top_p, 0.5)
    order = np.argsort(-logits, kind="stable")
    weights = np.exp(logits[order] - logits.max())
    return order[: np.searchsorted(np.cumsum(weights), top_p * weights.sum()) + 1]


def test_only_the_fuzzer_finds_the_fault() -> None:
    assert nucert.certify(my_top_p, effort="quick")
    result = nucert.fuzz(my_top_p, seconds=300)
    assert [len(one.cases[-1]["logits"]) for one in result.failures.values()] == [PADDED_VOCAB]
