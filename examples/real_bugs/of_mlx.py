"""Adapters for releases of mlx-lm, mlx-vlm and mlx-audio."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
from releases import load, version

from nucert import Request

Adapter = Callable[[Request], Any]
SAMPLE_UTILS = "mlx_lm/sample_utils.py"

mx.disable_compile()  # On a CPU it would run a C++ compiler for each new setting.


def log_probs(logits: mx.array) -> mx.array:
    return logits - mx.logsumexp(logits, axis=-1, keepdims=True)  # As generate_step does.


def apply_top_p(release: str) -> Adapter:
    cut = load(release, SAMPLE_UTILS, "apply_top_p").apply_top_p
    return lambda r: cut(log_probs(r.logits), r.top_p) if r.top_p < 1 else r.logits


def make_sampler(release: str) -> Adapter:
    make = load(release, SAMPLE_UTILS, "make_sampler").make_sampler

    def adapter(r: Request) -> Any:
        sampler = make(1.0, r.top_p, r.min_p, top_k=r.top_k if r.top_k < r.vocab else 0)
        return sampler(log_probs(r.logits.reshape(-1, r.vocab)))

    return adapter


def mlx_vlm(release: str) -> Adapter:
    sample = load(release, "mlx_vlm/sample_utils.py", "top_p_sampling").top_p_sampling
    return lambda r: sample(r.logits, r.top_p, 1.0)


def qwen3_tts(release: str) -> Adapter:
    names = "apply_top_p", "apply_min_p", "categorical_sampling"
    if version(release) < (0, 4):
        sample_utils = load("mlx-lm==0.30.5", SAMPLE_UTILS, *names)  # The one that it pins.
    else:
        sample_utils = load(release, "mlx_audio/lm/sample_utils.py", *names)
    given = {name: getattr(sample_utils, name) for name in names}
    code = load(release, "mlx_audio/tts/models/qwen3_tts/qwen3_tts.py", "Model", **given)
    return lambda r: code.Model._sample_token(None, r.logits[:, None], 1.0, 0, r.top_p)
