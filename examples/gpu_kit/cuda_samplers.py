"""FlashInfer's kernels as vLLM and SGLang call them, and PyTorch's draw. Argument: a route."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from device import DEVICE
from flashinfer import sampling  # type: ignore[import-not-found]
from torch import Tensor

import nucert

if DEVICE == "cpu":
    import flashinfer_on_cpu  # noqa: F401


def checked(logits: Tensor) -> Tensor:
    """NaN sets off a device-side assert in `multinomial`, and FlashInfer does not check it."""
    if logits.isnan().any():
        raise ValueError("a row has NaN")
    return logits.contiguous()


def probs(r: nucert.Request) -> Tensor:
    return checked(r.logits.softmax(-1))


def top_k(r: nucert.Request) -> Tensor:
    return r.top_k.clamp(max=r.vocab)


def draw_top_p(r: nucert.Request) -> Tensor:
    return sampling.top_p_sampling_from_probs(probs(r), r.top_p, generator=r.generator)


def draw_top_k(r: nucert.Request) -> Tensor:
    return sampling.top_k_sampling_from_probs(probs(r), top_k(r), generator=r.generator)


def draw_top_k_first(r: nucert.Request) -> Tensor:
    return sampling.top_k_top_p_sampling_from_logits(
        checked(r.logits), top_k(r), r.top_p, generator=r.generator
    )


def draw_joint(r: nucert.Request) -> Tensor:
    return sampling.top_k_top_p_sampling_from_probs(
        probs(r), top_k(r), r.top_p, filter_apply_order="joint", generator=r.generator
    )


def draw_min_p(r: nucert.Request) -> Tensor:
    return sampling.min_p_sampling_from_probs(probs(r), r.min_p, generator=r.generator)


def renormalise(r: nucert.Request) -> Tensor:
    return sampling.top_k_renorm_probs(sampling.top_p_renorm_probs(probs(r), r.top_p), top_k(r))


def mask(r: nucert.Request) -> Tensor:
    return sampling.top_k_mask_logits(checked(r.logits), top_k(r))


def tempered(r: nucert.Request) -> Tensor:
    shifted = r.logits - r.logits.amax(-1, keepdim=True)
    return checked((shifted / r.temperature[:, None]).softmax(-1))


def multinomial(r: nucert.Request) -> Tensor:
    return torch.multinomial(tempered(r), 1, generator=r.generator)[:, 0]


def multinomial_many(r: nucert.Request) -> Tensor:
    """Several tokens from a row take another kernel than one token does."""
    return torch.multinomial(tempered(r), r.count, replacement=True, generator=r.generator)


TIES = {"departures": ["any-tie", "top-k-keeps-ties", "top-p-keeps-ties"], "top_k_off": "length"}
DRAWS = {"returns": "token", "randomness": "generator"}
# A row at an odd address probably breaks the device: see check_flashinfer_findings.py.
ALIGNED = TIES | {"layouts": ["padded", "strided"]}
TEMPERED = DRAWS | {"chain": ["temperature"], "ranges": {"temperature": (0.01, 100)}}
ROUTES: dict[str, tuple[Callable[[Any], Tensor], dict[str, Any]]] = {
    "flashinfer.top-p": (draw_top_p, TIES | DRAWS | {"chain": ["top_p"]}),
    "flashinfer.top-k": (draw_top_k, TIES | DRAWS | {"chain": ["top_k"]}),
    "flashinfer.top-k-first": (draw_top_k_first, ALIGNED | DRAWS | {"chain": ["top_k", "top_p"]}),
    "flashinfer.joint": (draw_joint, TIES | DRAWS | {"chain": ["top_p", "top_k"]}),
    "flashinfer.min-p": (draw_min_p, DRAWS | {"chain": ["min_p"]}),
    "flashinfer.renorm": (renormalise, TIES | {"returns": "probs", "chain": ["top_p", "top_k"]}),
    "flashinfer.mask": (mask, ALIGNED | {"returns": "logits", "chain": ["top_k"]}),
    "torch.one": (multinomial, TEMPERED),
    "torch.many": (multinomial_many, TEMPERED | {"style": "many"}),
}

if __name__ == "__main__":
    route = sys.argv[1]
    adapter, declared = ROUTES[route]
    stands_in = DEVICE == "cpu" and route.startswith("flashinfer")
    name = f"{'a stand-in for ' * stands_in}{route} on {DEVICE}"
    nucert.serve(adapter, name=name, device=DEVICE, batched="per-row", **declared)
