"""The parts of vLLM's sampler, in its order. Arguments: a route of ROUTES, and a dtype."""

import sys
from typing import Any

import torch
import vllm_kernels as kernels
from device import DEVICE
from histories import ALL_LINKS, other_links, require_ids_in_the_row
from torch import Tensor

import nucert

# isort: split
import vllm
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.worker.gpu.sample.gumbel import apply_temperature
from vllm.v1.worker.gpu.sample.logprob import compute_token_logprobs
from vllm.v1.worker.gpu.sample.min_p import apply_min_p


def before_the_cuts(r: nucert.Request) -> Tensor:
    """As its sampler does, this skips a kernel that no row needs."""
    require_ids_in_the_row(r)
    logits = r.logits.to(torch.float32, copy=True)
    if any(r.logit_bias):
        kernels.add_biases(logits, r.logit_bias)
    penalties = r.repetition_penalty, r.frequency_penalty, r.presence_penalty
    if (penalties[0] != 1).any() or penalties[1].any() or penalties[2].any():
        kernels.penalise(logits, r.prompt_tokens, r.output_tokens, *penalties)
    if (r.temperature != 1).any():
        apply_temperature(logits, kernels.slots(logits), r.temperature)
    if r.min_p.any():
        apply_min_p(logits, kernels.slots(logits), r.min_p)
    return logits


def cuts(r: nucert.Request) -> tuple[Tensor | None, Tensor | None]:
    """A row's length means no top-k, and a cut that no row sets is None."""
    top_k = r.top_k.clamp(max=r.vocab)
    return top_k if (top_k < r.vocab).any() else None, r.top_p if (r.top_p < 1).any() else None


def pytorch(r: nucert.Request) -> Tensor:
    return apply_top_k_top_p_pytorch(before_the_cuts(r), *cuts(r), allow_cpu_sync=DEVICE == "cpu")


def one_program(r: nucert.Request) -> Tensor:
    return kernels.cut_with_one_program(before_the_cuts(r), *cuts(r))


def split(r: nucert.Request) -> Tensor:
    return kernels.cut_with_split_rows(before_the_cuts(r), r.top_p)


def gumbel(r: nucert.Request) -> tuple[Tensor, Tensor]:
    rows = zip(pytorch(r), r.seed.tolist(), strict=True)
    tokens = torch.stack([kernels.draw_many(row, seed, r.count) for row, seed in rows])
    return tokens, compute_token_logprobs(r.logits, tokens)


# The limits are those of its SamplingParams.
PENALTIES = {"presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
DRAWS = {"returns": ["token", "logprob"], "logprobs": "raw", "style": "many"}
# Its log-probability kernel takes a stride between rows, and none within one.
DRAWS |= {"layouts": ["offset", "padded"]}
ROUTES: dict[str, tuple[Any, dict[str, Any]]] = {
    "filter": (pytorch, {"links": ["top_k"]}),
    "chain": (pytorch, {"links": ALL_LINKS, "ranges": PENALTIES | {"temperature": (0.01, 2)}}),
    "one-program": (one_program, {"links": ["logit_bias", "top_k"]}),
    "split": (split, {"links": ["logit_bias"]}),
    "gumbel": (gumbel, DRAWS),
}

adapter, declared = ROUTES[sys.argv[1]]
declared.setdefault("returns", "logits")
nucert.serve(
    adapter,
    name=f"vLLM {vllm.__version__} on {DEVICE}",
    device=DEVICE,
    dtype=sys.argv[2],
    batched="per-row",
    top_k_off="length",
    defaults=other_links(declared),
    **declared,
)
