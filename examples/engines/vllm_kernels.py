"""vLLM's Triton kernels, called as its GPU sampler calls them. This file does not use nucert."""

from collections.abc import Sequence

import torch
from device import DEVICE
from torch import Tensor
from triton_interpreter import INTERPRETED

# isort: split
from vllm.triton_utils import tl, triton
from vllm.v1.sample.ops import topk_topp_triton
from vllm.v1.worker.gpu.sample import gumbel, logit_bias, penalties

if INTERPRETED:
    # Each row is then split in as few parts as its length allows.
    topk_topp_triton.num_compute_units = lambda _: 1


def integers(values: Sequence[object]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def padded(lists: Sequence[Sequence[float]], dtype: torch.dtype) -> Tensor:
    width = max(1, *map(len, lists))
    return torch.tensor([[*x, *[0] * (width - len(x))] for x in lists], dtype=dtype, device=DEVICE)


def slots(logits: Tensor) -> Tensor:
    """Each row is the request in the slot of the same number."""
    return torch.arange(len(logits), dtype=torch.int32, device=DEVICE)


def add_biases(logits: Tensor, biases: Sequence[dict[int, float]]) -> None:
    counts = integers([len(bias) for bias in biases])
    ids = padded([list(bias) for bias in biases], torch.int32)
    values = padded([list(bias.values()) for bias in biases], torch.float32)
    off, no_ids = torch.zeros_like(counts), torch.zeros_like(ids)
    logit_bias.apply_logit_bias(
        logits, slots(logits), off, off, no_ids, counts, ids, values, off, off, off, no_ids
    )


def penalise(
    logits: Tensor,
    prompts: Sequence[list[int]],
    outputs: Sequence[list[int]],
    repetition: Tensor,
    frequency: Tensor,
    presence: Tensor,
) -> None:
    rows, length = logits.shape
    histories = [prompt + output for prompt, output in zip(prompts, outputs, strict=True)]
    tokens, at = padded(histories, torch.int32), slots(logits)
    in_prompt = at.new_zeros(rows, triton.cdiv(length, 32))
    counts = at.new_zeros(rows, length)
    ends = [integers([len(x) for x in lists]) for lists in (prompts, histories)]
    penalties.bincount(at, tokens, *ends, in_prompt, counts, tokens.shape[1])
    no_drafts = torch.zeros_like(at)
    penalties.apply_penalties(
        logits, at, no_drafts, no_drafts, repetition, frequency, presence, in_prompt, counts
    )


def cut_with_one_program(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None) -> Tensor:
    """The kernel of rows with top-k, and of every row in a batch of over 64."""
    limit, topk_topp_triton._SPLIT_MAX_BATCH = topk_topp_triton._SPLIT_MAX_BATCH, 0
    try:
        return topk_topp_triton.apply_top_k_top_p_triton(logits, top_k, top_p)
    finally:
        topk_topp_triton._SPLIT_MAX_BATCH = limit


def cut_with_split_rows(logits: Tensor, top_p: Tensor) -> Tensor:
    """The kernels of rows with top-p alone, in a batch of up to 64."""
    units = topk_topp_triton.num_compute_units(logits.device.index)
    for rows, p in zip(logits.split(64), top_p.split(64), strict=True):
        topk_topp_triton._apply_topp_split(rows, None, p, -torch.inf, units)
    return logits


def draw(row: Tensor, seed: int, positions: Tensor) -> Tensor:
    """A request's token at each position, by one program for each 1,024 logits of each draw."""
    return gumbel.gumbel_sample(
        row.expand(len(positions), -1),
        torch.zeros_like(positions),
        row.new_ones(1),
        torch.tensor([seed], device=DEVICE),
        positions,
        apply_temperature=False,
        is_drafting=False,
    )


noised_argmax = gumbel.gumbel_noised_argmax


@triton.jit
def draw_columns(logits, ids, seed, first, places, KEPT: tl.constexpr, DRAWS: tl.constexpr):  # type: ignore[no-untyped-def]
    kept, draws = tl.arange(0, KEPT)[:, None], tl.arange(0, DRAWS)
    positions = tl.load(first) + draws[None, :]
    _, place = noised_argmax(
        tl.load(logits + kept), tl.load(ids + kept), kept >= 0, tl.load(seed), positions, 1.0,
        IS_DRAFTING=False, USE_FP64=False, APPLY_TEMPERATURE=False,
    )  # fmt: skip
    tl.store(places + draws, place)


def draw_many(row: Tensor, seed: int, count: int) -> Tensor:
    """What `draw` gives at positions 0 to count - 1, fast enough to test frequencies.

    The interpreter runs one program at a time, so this hands the kernel's own noise function a
    column for each draw, and only the tokens that are not masked.
    """
    if not INTERPRETED:
        return draw(row, seed, torch.arange(count, device=DEVICE))
    ids = (row > -torch.inf).nonzero()[:, 0]
    kept = triton.next_power_of_2(len(ids))
    draws = min(triton.next_power_of_2(count), tl.TRITON_MAX_TENSOR_NUMEL // kept)
    logits = torch.nn.functional.pad(row[ids], (0, kept - len(ids)), value=-torch.inf)
    ids = torch.nn.functional.pad(ids, (0, kept - len(ids)))
    places = ids.new_empty(triton.cdiv(count, draws), draws)
    for index, part in enumerate(places):
        first = torch.tensor([index * draws])
        draw_columns[(1,)](logits, ids, torch.tensor([seed]), first, part, kept, draws)
    return ids[places.flatten()[:count]]
