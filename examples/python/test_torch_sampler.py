"""The sampler of torch_sampler.py, with all that it promises declared, on a GPU if there is one."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch_sampler import edit, sample

import nucert

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def adapter(r: nucert.Request) -> tuple[Tensor, ...]:
    penalties = r.repetition_penalty, r.presence_penalty, r.frequency_penalty
    logits = edit(r.logits, r.bias, r.prompt_counts, r.output_counts, *penalties)
    return sample(logits, r.temperature, r.top_k, r.top_p, r.min_p, r.generator)


def certify(
    adapter: Callable[[nucert.Request], object], effort: Literal["smoke", "quick"]
) -> nucert.Result:
    edits = ["logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"]
    return nucert.certify(
        adapter,
        returns=("token", "logprob", "mask"),
        arrays="torch",
        device=DEVICE,
        batched="per-row",
        chain=[*edits, "temperature", "top_k", "top_p", "min_p"],
        logprobs="final",
        top_k_off="length",
        features=["masks", "greedy", "unseeded"],
        effort=effort,
    )


def test_the_sampler() -> None:
    assert certify(adapter, "quick")


def test_a_seed_that_depends_on_the_batch_slot_is_rejected() -> None:
    def seed_plus_slot(request: nucert.Request) -> tuple[Tensor, ...]:
        for slot, generator in enumerate(request.generator):
            if generator is not None:
                generator.manual_seed(generator.initial_seed() + slot)
        return adapter(request)

    assert "batch-invariance" in certify(seed_plus_slot, "smoke").failures
