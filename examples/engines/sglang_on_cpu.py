"""Lets SGLang's sampler run without a GPU. Import this before SGLang."""

import os

import torch
from torch import Tensor
from triton_interpreter import INTERPRETED

if INTERPRETED:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # It would run a C++ compiler for each shape.

from sglang.kernels.ops.sampling.murmur_hash import murmur_hash32_kernel
from sglang.srt.layers import sampler

__all__ = ["RANGES", "sampler"]

# The limits of its SamplingParams.
RANGES = {
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 2),
}


def hash_as_on_a_gpu(seeds: Tensor, positions: Tensor, columns: Tensor) -> Tensor:
    """On a CPU it would call a compiled package of its own, in place of this Triton kernel."""
    hashes = torch.empty(len(seeds), len(columns), dtype=torch.uint32)
    block = 1 << len(columns).bit_length()
    murmur_hash32_kernel[len(seeds), 1](seeds, positions, columns, hashes, *hashes.shape, block)
    return hashes


if INTERPRETED:
    sampler.murmur_hash32 = hash_as_on_a_gpu
