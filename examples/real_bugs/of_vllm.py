"""Adapters for releases of vLLM."""

import enum
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

import torch
from releases import load, version

from nucert import Request

Adapter = Callable[[Request], Any]
V0_SAMPLER = "vllm/model_executor/layers/sampler.py"
V1_CUTS = "vllm/v1/sample/ops/topk_topp_sampler.py"


def top_k_and_top_p(release: str) -> Adapter:
    name = "_apply_top_k_top_p" if version(release) >= (0, 3) else "_apply_top_p_top_k"
    cut = getattr(load(release, V0_SAMPLER, name), name)
    return lambda r: cut(r.logits.clone(), r.top_p.clone(), r.top_k.clamp(max=r.vocab))


def penalties(release: str) -> Adapter:
    code = load(release, V0_SAMPLER, "_apply_penalties", "_apply_top_p_top_k")

    def adapter(r: Request) -> Any:
        outputs = [[id for id in ids if 0 <= id < r.vocab] for ids in r.output_tokens]
        settings = r.presence_penalty.tolist(), r.frequency_penalty.tolist()
        logits = code._apply_penalties(r.logits.clone(), outputs, *settings, r.vocab)
        return code._apply_top_p_top_k(logits, r.top_p.tolist(), [r.vocab] * len(logits))

    return adapter


def input_batch(release: str) -> Adapter:
    """The batch turns each request's settings into the tensors that the cuts are given."""
    cut = load(release, V1_CUTS, "apply_top_k_top_p").apply_top_k_top_p
    code = load(
        release,
        "vllm/v1/worker/gpu_input_batch.py",
        "InputBatch",
        copy_slice=load(release, "vllm/v1/utils.py", "copy_slice").copy_slice,
        BlockTable=lambda **_: SimpleNamespace(add_row=lambda *_: None),
        SamplingMetadata=SimpleNamespace,
        SamplingType=SimpleNamespace(GREEDY="greedy"),
    )
    off = dict.fromkeys(["logprobs", "prompt_logprobs", "logit_bias", "allowed_token_ids"])
    off |= dict.fromkeys(["min_p", "frequency_penalty", "presence_penalty", "min_tokens"], 0)
    off |= {"temperature": 1, "repetition_penalty": 1, "bad_words_token_ids": None}
    state = dict.fromkeys(["generator", "lora_request", "block_ids"])
    state |= {"prompt_token_ids": [0], "output_token_ids": [], "num_computed_tokens": 0}

    def adapter(r: Request) -> Any:
        batch = code.InputBatch(len(r.logits), 1, 1, "cpu", False, r.vocab)
        for id, (p, k) in enumerate(zip(r.top_p.tolist(), r.top_k.tolist(), strict=True)):
            k = k if k < r.vocab else -1
            params = SimpleNamespace(top_p=p, top_k=k, sampling_type="random", **off)
            batch.add_request(
                SimpleNamespace(req_id=id, sampling_params=params, num_tokens=1, **state)
            )
        settings = batch._make_sampling_metadata()
        return cut(r.logits.clone(), settings.top_k, settings.top_p)

    return adapter


def v0_logprobs(release: str) -> Adapter:
    params = load(release, "vllm/sampling_params.py", "SamplingParams")
    metadata = "vllm/model_executor/sampling_metadata.py"
    # Under WSL it asks for no pinned memory, which needs a GPU.
    batch = load(release, metadata, "SamplingTensors", "SamplingMetadata", in_wsl=lambda: True)
    code = load(
        release,
        V0_SAMPLER,
        "Sampler",
        SamplingType=params.SamplingType,
        SamplingTensors=batch.SamplingTensors,
        _build_sampler_output=lambda tokens, _, __, logprobs: (tokens[0][0], logprobs[0]),
    )
    sampler = code.Sampler(0)
    sampler._get_logits = lambda hidden_states, *_: hidden_states.clone()

    def adapter(r: Request) -> Any:
        asked = params.SamplingParams(n=r.count, top_p=r.top_p, logprobs=0)
        history = {0: SimpleNamespace(prompt_token_ids=[], output_token_ids=[])}
        rows = {
            kind: torch.tensor([0] * (kind == asked.sampling_type)) for kind in params.SamplingType
        }
        settings = batch.SamplingMetadata([([0], asked)], history, [1], torch.tensor([0]), rows)
        tokens, logprobs = sampler(None, r.logits[None], settings)
        return tokens, [table[token] for token, table in zip(tokens, logprobs, strict=True)]

    return adapter


class LogprobsMode(enum.StrEnum):
    RAW_LOGITS = enum.auto()
    RAW_LOGPROBS = enum.auto()
    PROCESSED_LOGITS = enum.auto()
    PROCESSED_LOGPROBS = enum.auto()


def processed_logprobs(release: str) -> Adapter:
    on_a_cpu = Mock(is_cuda=lambda: False, is_tpu=lambda: False)
    cuts = load(
        release, V1_CUTS, "TopKTopPSampler", current_platform=on_a_cpu, LogprobsMode=LogprobsMode,
        logger=None,
    )  # fmt: skip
    code = load(
        release,
        "vllm/v1/sample/sampler.py",
        "Sampler",
        TopKTopPSampler=cuts.TopKTopPSampler,
        LogprobsMode=LogprobsMode,
        is_pin_memory_available=lambda: False,
        batched_count_greater_than=lambda *_: None,
        LogprobsTensors=lambda ids, logprobs, ranks: logprobs,
        SamplerOutput=lambda **parts: tuple(parts.values()),
    )
    sampler = code.Sampler(LogprobsMode.PROCESSED_LOGPROBS)
    processors = SimpleNamespace(argmax_invariant=[], non_argmax_invariant=[])
    off = dict.fromkeys(["top_k", "allowed_token_ids_mask", "bad_words_token_ids"])
    off |= {"all_greedy": False, "all_random": True, "no_penalties": True, "generators": {}}

    def adapter(r: Request) -> Any:
        settings = SimpleNamespace(
            temperature=r.temperature,
            top_p=r.top_p if (r.top_p < 1).any() else None,
            max_num_logprobs=0,
            logitsprocs=processors,
            **off,
        )
        return sampler(r.logits.clone(), settings)

    return adapter
