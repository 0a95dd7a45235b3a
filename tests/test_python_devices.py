"""What a GPU changes, on small stand-ins for PyTorch."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT
from test_python_certify import smoke

import nucert


class CudaTensor:
    """As PyTorch's, it gives NumPy nothing until it has been moved."""

    def __init__(self, values):
        self._values = np.asarray(values)

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def detach(self):
        return self

    def cpu(self):
        return self._values.view(CpuTensor)


class CpuTensor(np.ndarray):
    def is_floating_point(self):
        return self.dtype.kind == "f"


class Cuda:
    """After a device-side assert, every call fails."""

    asserted = False

    def is_initialized(self):
        return True

    def synchronize(self, *_):
        if self.asserted:
            raise RuntimeError("CUDA error: device-side assert triggered")

    get_rng_state_all = set_rng_state_all = synchronize


def stand_in_for_torch():
    return SimpleNamespace(cuda=Cuda(), get_rng_state=list, set_rng_state=list)


def asserts_on_nan(request):
    cuda = sys.modules["torch"].cuda
    cuda.asserted |= bool(np.isnan(request.logits).any())
    cuda.synchronize()
    return nucert.nucleus(request.logits, request.top_p)


OPTIONS = {"returns": "ids", "features": "validation"}
INVALID = {"op": "nucleus", "logits": [0, "NaN"], "top_p": 0.5}


@pytest.mark.parametrize("form", [lambda ts: ts, lambda ts: [[t] for t in ts], lambda ts: (*ts,)])
def test_a_list_of_tensors_on_a_device_is_read(form):
    def adapter(request):
        tokens = nucert.sample_batch(request.logits, request.top_p, request.draw)
        return form([CudaTensor(token) for token in tokens])

    assert smoke(adapter, returns="token", batched=True, randomness="draw")


def test_a_device_side_assert_is_a_crash_and_no_refusal(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", stand_in_for_torch())
    assert nucert.replay(asserts_on_nan, INVALID | {"logits": [0, 1], "top_p": 2}, **OPTIONS)
    result = nucert.replay(asserts_on_nan, INVALID, **OPTIONS)
    assert result.verdict == "rejected"
    assert [mistake["failure"]["symptom"] for mistake in result.report["mistakes"]] == ["crash"]
    assert "device-side assert" in str(result)


def needs_aligned_rows(request):
    """So does FlashInfer's top-k mask, and its error too leaves the device unusable."""
    cuda = sys.modules["torch"].cuda
    cuda.asserted |= request.cases[0].get("layout") == "offset"
    cuda.synchronize()
    return nucert.nucleus(request.logits, request.top_p)


def test_a_device_that_a_trial_view_breaks_is_not_blamed_on_the_next_case(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", stand_in_for_torch())
    assert smoke(needs_aligned_rows, returns="ids", layouts=["padded"])
    result = smoke(needs_aligned_rows, returns="ids")
    assert result.verdict == "rejected"
    assert "lost on offset views" in str(result)


def test_a_served_sampler_ends_after_a_device_side_assert():
    script = (
        "import atexit, os, sys, nucert, test_python_devices as t\n"
        "atexit.register(os.abort)  # As PyTorch does, once its device is lost.\n"
        "sys.modules['torch'] = t.stand_in_for_torch()\n"
        "nucert.serve(t.asserts_on_nan, **t.OPTIONS)"
    )
    process = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=ROOT / "tests",
        input=json.dumps(INVALID) + "\n",
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert "device-side assert" in process.stderr.splitlines()[-1]
