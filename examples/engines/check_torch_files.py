"""Files of torch.save. They need PyTorch, which is too large for the usual tests to install."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import torch

import nucert

ROWS = torch.randn(4, 999, generator=torch.manual_seed(1), dtype=torch.float64) * 3
DRAWS = [0.3, 0.9, 0.1, 0.62]


def sample(folder: Path, saved: Any, *flags: str, **how: Any) -> subprocess.CompletedProcess[str]:
    torch.save(saved, folder / "rows.pt", **how)
    words = ["sample", "rows.pt", "--top-p=0.9", f"--draws={','.join(map(str, DRAWS))}", *flags]
    command = [sys.executable, "-m", "nucert", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def assert_tokens_of(rows: torch.Tensor, result: subprocess.CompletedProcess[str]) -> None:
    assert result.returncode == 0, result.stderr
    expected = nucert.top_p_sampling(rows.reshape(4, -1).tolist(), DRAWS, 0.9, -1, 9)
    assert json.loads(result.stdout) == expected


TENSORS = {
    "float64": ROWS,
    "float32, as a parameter": torch.nn.Parameter(ROWS.float()),
    "float16, transposed": ROWS.half().T.contiguous().T,
    "bfloat16, a slice": ROWS.bfloat16()[:, 5::2],
    "three dimensions, expanded": ROWS[:2].float().expand(2, 2, 999),
    "a negated view": (ROWS * 1j).conj().imag,
}


@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_is_read_by_its_values(tmp_path: Path, name: str) -> None:
    assert_tokens_of(TENSORS[name], sample(tmp_path, TENSORS[name]))


def test_the_old_format_is_read(tmp_path: Path) -> None:
    saved = {"logits": ROWS, "ids": list(range(200_000)), "model": "gpt2"}
    assert_tokens_of(ROWS, sample(tmp_path, saved, _use_new_zipfile_serialization=False))


def test_several_tensors_are_listed_and_one_is_chosen(tmp_path: Path) -> None:
    saved = {"ids": torch.arange(3), "scores": (-ROWS, ROWS)}
    assert "--tensor NAME from: ids, scores.0, scores.1" in sample(tmp_path, saved).stderr
    assert_tokens_of(ROWS, sample(tmp_path, saved, "--tensor=scores.1"))


def test_certify_takes_the_file(tmp_path: Path) -> None:
    def sampler(logits: Any, top_p: float, draw: float) -> int:
        return nucert.sample(logits, top_p, draw)

    torch.save([ROWS[0], ROWS.bfloat16()], tmp_path / "rows.pt")
    result = nucert.certify(sampler, effort="smoke", logits=tmp_path / "rows.pt", tensor="1")
    assert result.report["sources"]["user-logits"]["sent"] >= len(ROWS)


class Call:
    """Loading its pickle makes the call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_is_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, zipped: bool) -> None:
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    result = sample(tmp_path, [ROWS, Call(os.mkdir, "ran")], _use_new_zipfile_serialization=zipped)
    assert (result.returncode, "without running code" in result.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()


def doubled(times: int) -> list[Any]:
    return [doubled(times - 1)] * 2 if times else []


REFUSED = {
    "type is int64": torch.arange(3),
    "not dense": ROWS.to_sparse(),
    "0 dimensions": torch.tensor(1.0),
    "holds no rows": torch.zeros(0, 5),
    "there is no tensor": {"logits": [1.0, 2.0]},
    "two tensors have the name a.0": {"a": [ROWS], "a.0": -ROWS},
    "the limit is 1 GiB": torch.zeros(1).expand(2**20, 2**20),
    "limit of 100000 items": doubled(30),
    "limit of 32 levels": doubled(40),
    "MemoryError": Call(bytearray, 2**33),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(tmp_path: Path, message: str) -> None:
    result = sample(tmp_path, REFUSED[message])
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
