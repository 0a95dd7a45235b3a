"""Checks, without nucert's judge, that a repeated call and a changed batch give the same answers.

An answer is a token or a kept set. Arguments: the length of the rows, and the sizes of the batches.
"""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import vllm_kernels
from cuda_samplers import ROUTES
from device import DEVICE
from torch import Tensor

# isort: split
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton
from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

Kernel = Callable[[Any], Tensor]
REPEATS = 20 if DEVICE == "cuda" else 1


def vllm_gumbel(r: Any) -> Tensor:
    slots, positions = vllm_kernels.slots(r.logits), torch.zeros_like(r.seed)
    return gumbel_sample(
        r.logits, slots, r.temperature, r.seed, positions, apply_temperature=True, is_drafting=False
    )


def kept_set(kernel: Kernel, masked: float) -> Kernel:
    return lambda r: kernel(r) != masked


KERNELS: dict[str, Kernel] = {
    "vllm.top-p": kept_set(lambda r: apply_top_k_top_p_triton(r.logits, None, r.top_p), -torch.inf),
    "vllm.top-k-top-p": kept_set(
        lambda r: apply_top_k_top_p_triton(r.logits, r.top_k, r.top_p), -torch.inf
    ),
    "vllm.gumbel": vllm_gumbel,
}
SHARE_A_GENERATOR = {name for name, (_, declared) in ROUTES.items() if "randomness" in declared}
for route, (adapter, declared) in ROUTES.items():
    masked = {"probs": 0, "logits": -torch.inf}.get(declared["returns"])
    KERNELS[route] = adapter if masked is None else kept_set(adapter, masked)


def requests(count: int, length: int) -> dict[str, Tensor]:
    """Rows from flat to peaked. Half are rounded to bfloat16, which makes ties as a model does."""
    torch.manual_seed(1)
    logits = torch.randn(count, length) * torch.empty(count, 1).uniform_(1, 5)
    logits[::2] = logits[::2].bfloat16().float()
    columns = {
        "logits": logits,
        "temperature": torch.empty(count).uniform_(0.5, 1.5),
        "top_p": torch.empty(count).uniform_(0.5, 0.99),
        "min_p": torch.empty(count).uniform_(0, 0.1),
        "top_k": torch.randint(1, min(length, 1000), (count,)),
        "seed": torch.arange(count),
    }
    return {name: column.to(DEVICE) for name, column in columns.items()}


def differences(name: str, columns: dict[str, Tensor], sizes: list[int]) -> dict[str, Tensor]:
    """For each change, whether each answer that was compared differs."""

    def answers(rows: Tensor) -> Tensor:
        batch = {key: column[rows] for key, column in columns.items()}  # A kernel may write to it.
        generator, vocab = torch.Generator(DEVICE).manual_seed(1), batch["logits"].shape[1]
        r = SimpleNamespace(**batch, generator=generator, vocab=vocab, count=2)
        return KERNELS[name](r).reshape(len(rows), -1)

    everyone = torch.arange(max(sizes), device=DEVICE)
    repeated, neighbours, moved = [], [], []
    whole = answers(everyone)
    for size in sizes:
        rows = everyone[:size]
        first = answers(rows)
        repeated += [answers(rows) != first for _ in range(REPEATS)]
        neighbours.append((answers(rows + rows % 2 * len(everyone)) != first)[::2])
        # With one generator for the batch, a row's noise goes by its place on purpose.
        if name not in SHARE_A_GENERATOR:
            moved += [answers(part) != whole[part] for part in everyone.flip(0).split(size)]
    changes = {"repeated": repeated, "other neighbours": neighbours, "other size and place": moved}
    return {key: torch.cat([x.any(1) for x in parts]) for key, parts in changes.items() if parts}


if __name__ == "__main__":
    length, *sizes = map(int, sys.argv[1:])
    columns, differing = requests(2 * max(sizes), length), 0
    for name in KERNELS:
        for change, rows in differences(name, columns, sizes).items():
            print(f"{name}, {change}: {int(rows.sum())} of {len(rows)} answers differ", flush=True)
            differing += int(rows.sum())
    print("answers differ" if differing else "same answers")
