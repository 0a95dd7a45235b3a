"""vLLM's Gumbel kernel, one draw at a time.

Its noise is a hash of the seed, the position and the token, so each draw has one right answer.
"""

import struct
from pathlib import Path

import mmh3  # type: ignore[import-not-found]
import numpy as np
import pytest
import torch
import vllm_kernels
from device import DEVICE
from numpy.typing import NDArray

import nucert

REAL_ROWS = np.load(Path(__file__).parents[2] / "corpus/real/gpt2.npy")
SHORT_ROWS = [np.random.default_rng(n).normal(size=n).astype(np.float32) for n in (2, 9, 1025)]


def noise(seed: int, position: int, ids: NDArray[np.intp]) -> NDArray[np.float64]:
    hashes = [mmh3.hash(struct.pack("<qII", seed, position, id), signed=False) for id in ids]
    return np.asarray(-np.log(-np.log1p(-(np.array(hashes) + 0.5) / 2**32)))


@pytest.mark.parametrize("seed", [0, -(2**40) - 7])
@pytest.mark.parametrize("row", [*SHORT_ROWS, REAL_ROWS[5]], ids=len)
def test_each_draw_is_the_largest_noised_logit(row: NDArray[np.float32], seed: int) -> None:
    kept, count = nucert.nucleus(row, 0.9), 40 if len(row) < 2000 else 3
    masked = torch.full((len(row),), -torch.inf, device=DEVICE)
    masked[kept] = torch.from_numpy(row[kept]).to(DEVICE)
    right = [kept[np.argmax(row[kept] + noise(seed, at, kept))] for at in range(count)]
    assert vllm_kernels.draw(masked, seed, torch.arange(count, device=DEVICE)).tolist() == right
    assert vllm_kernels.draw_many(masked, seed, count).tolist() == right
