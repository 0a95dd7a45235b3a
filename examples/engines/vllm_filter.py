"""vLLM's top-k and top-p on its PyTorch path. Argument: a dtype."""

import sys

import torch
import vllm
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

import nucert


def apply(logits: torch.Tensor, top_p: torch.Tensor, top_k: torch.Tensor) -> torch.Tensor:
    # As vLLM's sampler does: float32, the vocabulary's size for "off", and None if all are off.
    size = logits.shape[1]
    k = torch.where((top_k > 0) & (top_k < size), top_k, size)
    return apply_top_k_top_p_pytorch(
        logits.float(), k if (k < size).any() else None, top_p if (top_p < 1).any() else None
    )


nucert.serve(
    apply,
    name=f"vLLM {vllm.__version__}",
    dtype=sys.argv[1],
    batched="per-row",
    departures=["any-tie", "top-k-keeps-ties", "in-place"],
)
