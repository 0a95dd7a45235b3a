"""transformers' warpers, in the order in which `generate` applies them. Argument: a dtype."""

import sys

import torch
import transformers

import nucert


def warp(logits: torch.Tensor, top_p: float, temperature: float, top_k: int) -> torch.Tensor:
    warpers = transformers.LogitsProcessorList()
    if temperature != 1:
        warpers.append(transformers.TemperatureLogitsWarper(temperature))
    if top_k > 0:
        warpers.append(transformers.TopKLogitsWarper(top_k))
    if top_p < 1:
        warpers.append(transformers.TopPLogitsWarper(top_p))
    return warpers(None, logits)


nucert.serve(
    warp,
    name=f"transformers {transformers.__version__}",
    dtype=sys.argv[1],
    batched=True,
    departures=["any-tie", "top-k-keeps-ties"],
)
