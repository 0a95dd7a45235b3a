"""The findings in vLLM's kernels, without nucert. A check fails once its fault is mended."""

from pathlib import Path

import numpy as np
import pytest
import torch
from device import DEVICE
from vllm_kernels import cut_with_one_program, cut_with_split_rows


def kept_by_each(row: object, top_p: float) -> tuple[int, int]:
    """How many tokens the one-program kernel keeps, and how many the split kernels keep."""
    logits = torch.tensor(np.array([row], np.float32), device=DEVICE)
    p = torch.tensor([top_p], device=DEVICE)
    results = cut_with_one_program(logits.clone(), None, p), cut_with_split_rows(logits, p)
    return int(results[0].isfinite().sum()), int(results[1].isfinite().sum())


@pytest.mark.parametrize(
    ("row", "top_p", "wrong", "right"), [([0, -30, -1], 0.5, 3, 1), ([2, 1, 0], 0.95, 2, 3)]
)
def test_one_program_on_short_rows(row: list[float], top_p: float, wrong: int, right: int) -> None:
    assert kept_by_each(row, top_p) == (wrong, right)


def test_one_program_on_a_row_that_a_grammar_has_masked() -> None:
    logits = torch.full((1, 100), -torch.inf, device=DEVICE)
    logits[0, :3] = torch.tensor([2.0, 1, 0])
    top_k, top_p = torch.tensor([40], device=DEVICE), torch.tensor([0.95], device=DEVICE)
    assert cut_with_one_program(logits, top_k, top_p).isfinite().sum() == 2  # 3 is right.


def test_both_go_wrong_when_the_cut_falls_among_the_least_likely_tokens() -> None:
    assert kept_by_each([1, 0, 0, 0, -9], 0.6) == (2, 2)  # That is right, so ties are trimmed.
    assert kept_by_each([1, 0, 0, 0], 0.6) == (1, 4)
    assert kept_by_each([0, 0], 0.25) == (2, 2)


def test_one_program_cuts_nothing_from_a_real_row_with_banned_tokens() -> None:
    row = np.load(Path(__file__).parents[2] / "corpus/real/gpt2.npy")[5]
    assert kept_by_each(row, 0.9)[0] < 300
    row[1000:1300] -= 100
    assert kept_by_each(row, 0.9) == (50257, 237)


def test_split_kernels_cannot_cut_between_close_logits() -> None:
    # Their five rounds divide the row's range of logits in 9^5 parts, and no finer.
    assert kept_by_each([0, -1, -1.0001, -2], 0.7)[1] == 2  # That is right.
    assert kept_by_each([0, -1, -1.0001, -20], 0.7)[1] == 3
    row = np.load(Path(__file__).parents[2] / "corpus/real/gpt2.npy")[9]
    assert kept_by_each(row, 0.95)[1] == 3375  # 3,373 is right.
