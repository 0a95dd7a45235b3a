"""KerasHub's TopPSampler in its own loop, with KERAS_BACKEND=torch. Argument: a dtype."""

import sys
from typing import Any

import keras_hub
import torch
from device import DEVICE

import nucert


def generate(r: nucert.Request) -> Any:
    """One sampler serves a whole request, as in `generate`. The model repeats the same row."""
    top_k = r.top_k if 0 < r.top_k < r.vocab else None
    sampler = keras_hub.samplers.TopPSampler(r.top_p, top_k, r.seed, temperature=r.temperature)
    prompt = torch.zeros((1, r.count), dtype=torch.int32, device=DEVICE)
    return sampler(lambda prompt, cache, index: (r.logits[None], None, cache), prompt)


nucert.serve(
    generate,
    name=f"KerasHub {keras_hub.__version__} on {DEVICE}",
    returns="token",
    style="many",
    device=DEVICE,
    dtype=sys.argv[1],
    links=["temperature", "top_k"],
    departures=["any-tie", "strict-threshold", "joint-top-k"],
)
