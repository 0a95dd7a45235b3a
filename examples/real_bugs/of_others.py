"""Adapters for samplers written in NumPy and JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np
from releases import load

from nucert import Request

Adapter = Callable[[Request], Any]


def deepsparse(release: str) -> Adapter:
    softmax = load(release, "deepsparse/utils/data.py", "numpy_softmax").numpy_softmax
    path = "deepsparse/transformers/utils/token_generator.py"
    code = load(release, path, "TokenGenerator", numpy_softmax=softmax)

    def adapter(r: Request) -> Any:
        output = np.repeat(np.arange(r.vocab), r.output_counts).tolist()
        penalties = {key: getattr(r, key) for key in ("frequency_penalty", "presence_penalty")}
        top_p = r.top_p if r.top_p < 1 else 0
        generator = code.TokenGenerator(r.vocab, output, False, top_p=top_p, **penalties)
        return generator.generate(r.logits)

    return adapter


def sglang_jax(release: str) -> Adapter:
    """The route that it takes on a TPU, which is ordinary JAX."""
    import jax

    folder, name = "sgl_jax/srt/layers", "top_k_top_p_min_p_sampling_from_probs_jax_tpu_runtime"
    cuts = load(release, f"{folder}/binary_search.py", "topk_mask", "topp_mask")
    given = {"topk_mask": cuts.topk_mask, "topp_mask": cuts.topp_mask}
    code = load(release, f"{folder}/sampler.py", name, is_tpu_runtime=lambda: True, **given)
    sample = jax.jit(getattr(code, name))

    def adapter(r: Request) -> Any:
        positions, temperatures = np.zeros(len(r.logits), np.int32), r.temperature[:, None]
        settings = r.top_k, r.top_p, r.min_p, positions, temperatures, None, (r.min_p > 0).any()
        return sample((r.logits, None, *settings, r.key))

    return adapter
