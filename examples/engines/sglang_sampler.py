"""SGLang's sampling on its PyTorch backend. Arguments: filter or sampler, and a dtype."""

import sys
from typing import Any

import sglang
import torch
from sglang.srt.layers.sampler import top_k_top_p_min_p_sampling_from_probs_torch as sample_probs
from sglang.srt.sampling.sampling_params import TOP_K_ALL
from torch import Tensor

import nucert


def run(logits: Tensor, top_p: Tensor, temperature: Tensor, top_k: Tensor, **options: bool) -> Any:
    probs = torch.softmax(logits.float() / temperature[:, None], dim=-1)  # As its Sampler does.
    top_ks = torch.where(top_k > 0, top_k, TOP_K_ALL)
    return sample_probs(probs, top_ks, top_p, None, False, None, None, **options)


def weights(logits: Tensor, top_p: Tensor, temperature: Tensor, top_k: Tensor) -> Tensor:
    _, ranked, ids, _ = run(logits, top_p, temperature, top_k, return_filtered_probs=True)
    return torch.zeros_like(ranked).scatter(1, ids.long(), ranked)


nucert.serve(
    weights if sys.argv[1] == "filter" else run,
    name=f"SGLang {sglang.__version__}",
    dtype=sys.argv[2],
    batched="per-row",
    departures=["any-tie", "strict-threshold", "joint-top-k"],
)
