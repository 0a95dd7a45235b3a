"""The Python package with PyTorch, which is too large for the usual tests to install."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import nucert


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_tensors_give_the_answers_of_lists(dtype: torch.dtype) -> None:
    rows = torch.randn(5, 999, generator=torch.manual_seed(1)).to(dtype).requires_grad_()
    draws = torch.linspace(0.1, 0.9, 5)
    expected = nucert.top_p_sampling(rows.tolist(), draws.tolist(), 0.9, -1, 9)
    assert nucert.top_p_sampling(rows, draws, 0.9, torch.tensor(-1), 9) == expected
    assert nucert.sample_batch(rows.T.contiguous().T, 0.9, draws).tolist() == expected


def test_odd_tensors_are_read_by_value_or_refused() -> None:
    assert nucert.nucleus(torch.tensor([0, 9j]).conj().imag, 0.5).tolist() == [0]
    with pytest.raises(TypeError, match="dense tensor"):
        nucert.nucleus(torch.zeros(2).to(torch.float8_e4m3fn), 0.5)
    with pytest.raises(TypeError, match="cannot be read"):
        nucert.nucleus(list(torch.zeros(2, requires_grad=True)), 0.5)


def test_a_tensor_elsewhere_is_refused() -> None:
    with pytest.raises(ValueError, match="on the device meta"):
        nucert.sample(torch.zeros(3, device="meta"), 0.9, 0.5)
    with pytest.raises(ValueError, match="cannot be used"):
        nucert.certify(top_p_filter, device="cuda:99")


def test_the_example_makes_its_tensors_on_the_device_of_its_rows() -> None:
    """The device meta stands in for a GPU: its tensors, too, cannot be mixed with the CPU's."""
    example = runpy.run_path(str(Path(__file__).parent.parent / "python/torch_sampler.py"))
    logits, setting = torch.zeros(2, 5, device="meta"), torch.ones(2, device="meta")
    results = example["sample"](logits, *[setting] * 4, [torch.Generator(), torch.Generator()])
    assert {result.device.type for result in results} == {"meta"}


def top_p_filter(logits, top_p):  # type: ignore[no-untyped-def]  # Its arrays must be found by trial.
    ranked, ids = logits.sort(dim=1, descending=True, stable=True)
    probs = ranked.softmax(1)
    dropped = (probs.cumsum(1) >= top_p).roll(1, 1).index_fill(1, torch.tensor(0), False)
    return logits.masked_fill(dropped.scatter(1, ids, dropped), -torch.inf)


def test_each_way_of_drawing_is_certified() -> None:
    def own(logits: torch.Tensor, top_p: float, generator: torch.Generator | None) -> torch.Tensor:
        return top_p_filter(logits, top_p).softmax(1).multinomial(1, generator=generator)

    assert nucert.certify(top_p_filter, effort="quick")
    assert nucert.certify(own, effort="quick", device="cpu", vocab=(1, 2048))
    state = torch.get_rng_state()
    assert nucert.certify(lambda logits, top_p: own(logits, top_p, None), effort="smoke")
    assert torch.equal(state, torch.get_rng_state())


def test_a_changed_tensor_is_seen() -> None:
    def shifts(logits: torch.Tensor, top_p: float) -> torch.Tensor:
        logits -= logits.max(1, keepdim=True).values
        return top_p_filter(logits, top_p)

    assert "no-input-mutation" in nucert.certify(shifts, effort="smoke").failures


def test_gpt2_continues_a_prompt_through_nucert() -> None:
    example = Path(__file__).with_name("nucert_in_transformers.py")
    text = subprocess.check_output([sys.executable, example, "Once upon a"], text=True)
    assert text.startswith("Once upon a ")
    assert len(text.split()) > 15
