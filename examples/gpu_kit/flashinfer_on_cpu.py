"""A stand-in for FlashInfer's kernels, to rehearse the code around them. It tests none of them."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from flashinfer import sampling  # type: ignore[import-not-found]
from torch import Tensor


def top_k(values: Tensor, k: Tensor) -> Tensor:
    return values >= values.sort(descending=True).values.gather(1, k.long()[:, None] - 1)


def top_p(probs: Tensor, p: Tensor) -> Tensor:
    ranked = probs.double().sort(descending=True).values
    return top_k(probs, (ranked.cumsum(1) - ranked < p[:, None]).sum(1))


def draw(probs: Tensor, kept: Tensor, tokens: Tensor, rest: tuple[Any, ...]) -> None:
    generator = torch.Generator().manual_seed(rest[-3])
    tokens.copy_((probs * kept).multinomial(1, generator=generator)[:, 0])


def scale(probs: Tensor, kept: Tensor, out: Tensor) -> None:
    out.copy_(probs * kept / (probs * kept).sum(1, keepdim=True))


KERNELS: dict[str, Callable[..., Any]] = {
    "top_p_sampling_from_probs": lambda x, out, _, __, p, *rest: draw(x, top_p(x, p), out, rest),
    "top_k_sampling_from_probs": lambda x, out, _, __, k, *rest: draw(x, top_k(x, k), out, rest),
    "min_p_sampling_from_probs": lambda x, out, _, __, p, *rest: draw(
        x, x >= (x.amax(1) * p)[:, None], out, rest
    ),
    "top_k_top_p_sampling_from_probs": lambda x, out, _, __, k, ___, p, *rest: draw(
        x, top_k(x, k) & top_p(x, p), out, rest
    ),
    "top_p_renorm_probs": lambda x, out, p, *_: scale(x, top_p(x, p), out),
    "top_k_renorm_probs": lambda x, out, k, *_: scale(x, top_k(x, k), out),
    "top_k_mask_logits": lambda x, out, k, *_: out.copy_(x.where(top_k(x, k), -torch.inf)),
}


class Library:
    """A kernel's first call also goes to the real library, which must object only to the CPU."""

    real = sampling.gen_sampling_module().build_and_load()

    def __getattr__(self, name: str) -> Callable[..., None]:
        def first_call(*arguments: Any) -> None:
            try:
                getattr(self.real, name)(*arguments)
            except RuntimeError as error:
                if "must be a CUDA tensor" not in str(error):
                    raise
            setattr(self, name, KERNELS[name])
            KERNELS[name](*arguments)

        return first_call


sampling.gen_sampling_module = lambda: SimpleNamespace(build_and_load=Library)
# These two ask CUDA for its generator's offset and for its stream.
sampling.get_seed_and_offset = lambda _, generator, __: (
    int(torch.randint(2**31, (), generator=generator)),
    0,
)
sampling._get_row_states_buffer = lambda *_: torch.zeros(1, dtype=torch.uint8)
