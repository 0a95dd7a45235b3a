"""The top-p that is usually written in NumPy. Arguments: filter or sampler, and a dtype."""

import sys

import numpy as np
from numpy.typing import NDArray

import nucert


def nucleus(probs: NDArray[np.floating], p: float) -> NDArray[np.intp]:
    order = np.argsort(-probs, kind="stable")
    return order[: np.searchsorted(np.cumsum(probs[order]), p) + 1]


def softmax(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    weights = np.exp(logits - logits.max())
    return np.asarray(weights / weights.sum())


def top_p_filter(logits: NDArray[np.floating], top_p: float) -> NDArray[np.intp]:
    return nucleus(softmax(logits), top_p)


def top_p_sample(probs: NDArray[np.floating], p: float, rng: np.random.Generator) -> int:
    ids = nucleus(probs, p)
    return int(rng.choice(ids, p=probs[ids] / probs[ids].sum()))


name = f"NumPy {np.__version__}"
nucert.serve(
    top_p_filter if sys.argv[1] == "filter" else top_p_sample, name=name, dtype=sys.argv[2]
)
