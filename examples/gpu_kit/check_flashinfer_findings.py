"""The findings in FlashInfer's kernels, without nucert. A check fails once its fault is mended.

These checks are written from the kit's reports and FlashInfer's source, and no GPU has run them.
In the kit: PYTHONPATH=packages python partial.py pytest check_flashinfer_findings.py
"""

import subprocess
import sys
from pathlib import Path

import torch
from flashinfer import sampling  # type: ignore[import-not-found]

LEAST_NORMAL = torch.finfo(torch.float32).tiny


def draws(top_p: float) -> set[int]:
    probs = torch.tensor([[0.1, 0.2, 0.7]] * 100, device="cuda")
    return set(sampling.top_p_sampling_from_probs(probs, top_p).tolist())


def test_a_subnormal_top_p_gives_a_token_that_is_not_the_best() -> None:
    assert draws(LEAST_NORMAL) == {2}  # That is right.
    assert draws(LEAST_NORMAL / 2) != {2}


def mask_row_at(offset: int) -> None:
    logits = torch.arange(16.0, device="cuda")[offset : offset + 8][None]
    assert logits.is_contiguous()
    assert sampling.top_k_mask_logits(logits, 2).isfinite().sum() == 2


def test_a_contiguous_row_at_an_odd_address_breaks_the_device() -> None:
    mask_row_at(4)
    # The error outlasts the call, so it needs a process of its own.
    here = Path(__file__)
    command = [sys.executable, str(here.with_name("partial.py")), here.stem]
    assert "misaligned address" in subprocess.run(command, capture_output=True, text=True).stderr


if __name__ == "__main__":
    mask_row_at(1)
