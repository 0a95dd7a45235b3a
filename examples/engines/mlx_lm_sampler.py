"""mlx-lm's sampler, fed as `generate_step` feeds it. Arguments: filter or sampler, and a dtype."""

import sys
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx_lm.sample_utils import apply_top_p, make_sampler
from numpy.typing import NDArray

import nucert

mx.disable_compile()  # On a CPU it would run a C++ compiler for each new top_p.


def log_probs(logits: NDArray[Any]) -> mx.array:
    rows = mx.array(logits.astype(np.float32)).astype(getattr(mx, logits.dtype.name))
    return rows - mx.logsumexp(rows, axis=-1, keepdims=True)


def top_p_filter(logits: NDArray[Any], top_p: float) -> NDArray[np.bool_]:
    rows = log_probs(logits)
    return np.array((apply_top_p(rows, top_p) if top_p < 1 else rows) > -mx.inf)


def sample(logits: NDArray[Any], top_p: float, temperature: float, top_k: int, seed: int) -> Any:
    mx.random.seed(seed)
    sampler = make_sampler(temperature, top_p, top_k=top_k if top_k < logits.shape[1] else 0)
    return sampler(log_probs(logits))


sampling = sys.argv[1] == "sampler"
nucert.serve(
    sample if sampling else top_p_filter,
    name=f"mlx-lm {mlx_lm.__version__}",
    dtype=sys.argv[2],
    batched=True,
    features=["masks"] + ["temperature", "greedy", "top_k"] * sampling,
    departures=["top-p-keeps-ties"] + ["any-tie", "temperature-last", "joint-top-k"] * sampling,
)
