"""KerasHub's TopPSampler, on the PyTorch backend (KERAS_BACKEND=torch). Argument: a dtype."""

import sys

import keras_hub
import torch

import nucert


def sample(logits: torch.Tensor, top_p: float, temperature: float, top_k: int, seed: int) -> object:
    k = top_k if 0 < top_k < logits.shape[1] else None
    sampler = keras_hub.samplers.TopPSampler(top_p, k, seed, temperature=temperature)
    return sampler.get_next_token(sampler.compute_probabilities(logits))


nucert.serve(
    sample,
    name=f"KerasHub {keras_hub.__version__}",
    dtype=sys.argv[1],
    batched=True,
    departures=["any-tie", "strict-threshold", "joint-top-k"],
)
