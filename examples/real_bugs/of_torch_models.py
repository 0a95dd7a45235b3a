"""Adapters for the samplers that come with models and toolkits written in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from releases import load

from nucert import Request

Adapter = Callable[[Request], Any]


def fish_speech(release: str) -> Adapter:
    code = load(release, "fish_speech/models/text2semantic/inference.py", "logits_to_probs")
    one = torch.tensor(1.0)

    def adapter(r: Request) -> Any:
        # Probabilities underflow where logits do not, so the draw is judged and not the zeros.
        probs = code.logits_to_probs(r.logits, one, torch.tensor(r.top_p), one)
        return probs.multinomial(r.count, replacement=True)

    return adapter


def rwkv(release: str) -> Adapter:
    sample = load(release, "rwkv/utils.py", "PIPELINE").PIPELINE.sample_logits
    return lambda r: sample(None, r.logits, top_p=r.top_p)


def litgpt(release: str) -> Adapter:
    sample = load(release, "litgpt/generate/base.py", "sample").sample
    return lambda r: sample(r.logits[None, None], r.temperature, top_p=r.top_p)


def nemo(release: str) -> Adapter:
    path = "nemo/collections/nlp/modules/common/text_generation_utils.py"
    code = load(release, path, "repetition_penalty", "top_k_logits")

    def adapter(r: Request) -> Any:
        used = (r.prompt_counts + r.output_counts).nonzero().T
        logits = code.repetition_penalty(r.logits[None].clone(), r.repetition_penalty, used)
        return code.top_k_logits(logits, top_p=r.top_p if r.top_p < 1 else 0)

    return adapter


def x_transformers(release: str) -> Adapter:
    cut = load(release, "x_transformers/autoregressive_wrapper.py", "top_p").top_p
    return lambda r: cut(r.logits, r.top_p)


def esm(release: str) -> Adapter:
    cut = load(release, "esm/utils/sampling.py", "top_p_logits").top_p_logits
    return lambda r: cut(r.logits.clone(), r.top_p) > torch.finfo(r.logits.dtype).min


def parlai(release: str) -> Adapter:
    code = load(
        release, "parlai/core/torch_generator_agent.py", "NucleusSampling", TreeSearch=object
    )

    def adapter(r: Request) -> Any:
        return code.NucleusSampling(r.top_p).select_paths(r.logits, torch.zeros(1), 0)[1:]

    return adapter


def codon_transformer(release: str) -> Adapter:
    code = load(release, "CodonTransformer/CodonPrediction.py", "sample_non_deterministic")
    return lambda r: code.sample_non_deterministic(r.logits, r.temperature, r.top_p)


def mamba(release: str) -> Adapter:
    sample = load(release, "mamba_ssm/utils/generation.py", "sample").sample
    return lambda r: sample(r.logits[None], top_k=0, min_p=r.min_p)
