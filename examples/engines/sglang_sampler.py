"""SGLang's sampler on its PyTorch backend. Arguments: a route of ROUTES, and a dtype."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from device import DEVICE
from histories import ALL_LINKS, other_links, require_ids_in_the_row
from sglang_on_cpu import RANGES, sampler
from torch import Tensor

import nucert

# isort: split
import sglang
from sglang.srt.sampling.logit_bias import LogitBiasRows
from sglang.srt.sampling.penalties import PenaltyRows, PenaltyStatePool
from sglang.srt.sampling.sampling_params import TOP_K_ALL
from sglang.srt.sampling.sampling_pipeline import _adjust_before_watermark


def penalty_rows(r: nucert.Request) -> Any:
    pool, requests = PenaltyStatePool(r.vocab, DEVICE), []
    off = {"frequency_penalty": 0.0, "presence_penalty": 0.0, "repetition_penalty": 1.0}
    for case, output in zip(r.cases, r.output_tokens, strict=True):
        params = SimpleNamespace(min_new_tokens=0, **{k: case.get(k, v) for k, v in off.items()})
        requests.append(
            SimpleNamespace(penalty_index=None, sampling_params=params, output_ids=output)
        )
    pool.alloc(requests)
    pool.reset_history(requests)
    indices = np.array([-1 if x.penalty_index is None else x.penalty_index for x in requests])
    return PenaltyRows.build(pool, torch.tensor(indices, device=DEVICE), indices)


def probabilities(r: nucert.Request) -> Tensor:
    require_ids_in_the_row(r)
    logits, (rows, ids) = r.logits.to(torch.float32, copy=True), r.bias.nonzero().T
    bias = LogitBiasRows(rows, ids, r.bias[rows, ids])
    info = {"grammars": None, "vocab_size": r.vocab, "device": DEVICE, "logit_bias": bias}
    _adjust_before_watermark(logits, SimpleNamespace(penalties=penalty_rows(r), **info))
    sampler.sampler_softmax(logits, r.temperature[:, None], out=logits)
    return logits


def cut_and_draw(r: nucert.Request, probs: Tensor, **options: Any) -> Any:
    options = {"sampling_seeds": None, "positions": None} | options
    settings = r.top_k.clamp(max=TOP_K_ALL), r.top_p, r.min_p, bool(r.min_p.any())
    return sampler.top_k_top_p_min_p_sampling_from_probs_torch(probs, *settings, **options)


def kept(r: nucert.Request) -> Tensor:
    _, ranked, ids, _ = cut_and_draw(r, probabilities(r), return_filtered_probs=True)
    return torch.zeros_like(ranked).scatter(1, ids.long(), ranked)


def draw(r: nucert.Request) -> tuple[Tensor, Tensor]:
    probs = probabilities(r)
    return cut_and_draw(r, probs), probs.log()


def draw_from_the_top_k(r: nucert.Request) -> Any:
    return cut_and_draw(r, probabilities(r), max_top_k=int(r.top_k.max()))


def draw_uncut(r: nucert.Request) -> Any:
    return sampler.sampling_from_probs_torch(probabilities(r))


def draw_seeded(r: nucert.Request) -> Any:
    probs = probabilities(r)
    return lambda now: cut_and_draw(
        r, probs, sampling_seeds=r.seed, positions=torch.full_like(r.seed, now.step)
    )


CHAIN = {"links": ALL_LINKS, "ranges": RANGES}
# SamplingParams turns a temperature of 0 into a top-k of 1, so these functions never get it.
WARM = {"temperature": (1e-30, 1e30)}
DRAWS = {
    "returns": "token",
    "randomness": "global",
    "links": ["temperature", "top_k"],
    "ranges": WARM,
}
ROUTES: dict[str, tuple[Any, dict[str, Any]]] = {
    "filter": (kept, CHAIN | {"returns": "weights"}),
    "sampler": (draw, DRAWS | {"returns": ["token", "row_logprobs"], "logprobs": "temperature"}),
    "top-k": (draw_from_the_top_k, DRAWS | {"ranges": WARM | {"top_k": (1, 100)}}),
    "uncut": (draw_uncut, DRAWS | {"links": ["temperature"], "chain": ["temperature"]}),
    "seeded": (draw_seeded, DRAWS | {"randomness": "seed", "style": "stepped"}),
}

adapter, declared = ROUTES[sys.argv[1]]
nucert.serve(
    adapter,
    name=f"SGLang {sglang.__version__} on {DEVICE}",
    device=DEVICE,
    dtype=sys.argv[2],
    batched="per-row",
    top_k_off=TOP_K_ALL,
    defaults=other_links(declared),
    **declared,
)
