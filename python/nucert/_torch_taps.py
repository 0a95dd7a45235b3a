"""The taps of `_taps.py`, in PyTorch's dispatcher."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
from torch.utils._python_dispatch import (  # type: ignore[import-not-found, unused-ignore]
    TorchDispatchMode,
)

from ._taps import Law, Tap

_LAWS: dict[str, Law] = {
    "rand": "uniform",
    "rand_like": "uniform",
    "uniform_": "uniform",
    "exponential_": "exponential",
}
_PICKS = {"argmax": 1, "argmin": -1, "max": 1, "min": -1}
_COMPARISONS = ("searchsorted", "bucketize", "lt", "le", "gt", "ge")


@contextmanager
def torch_tapped(tap: Tap) -> Iterator[None]:
    # A compiled function that met the tap would never be compiled again.
    compiles = "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance")
    with torch.compiler.set_stance("force_eager") if compiles else nullcontext(), _Mode(tap):
        yield


def _values(operand: Any) -> Any:
    """NumPy has no bfloat16, and float16 says as well that the type is too narrow to watch."""
    if not isinstance(operand, torch.Tensor):
        return operand
    return (operand.half() if operand.dtype == torch.bfloat16 else operand).numpy(force=True)


class _Mode(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    def __init__(self, tap: Tap) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._tap = tap

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would take seconds to import the compiler.

    def __torch_dispatch__(self, op: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        name, tap, index = op.overloadpacket.__name__, self._tap, None
        if tap.draws and name in _COMPARISONS:
            tap.compare(_values(given[0]), _values(given[1]))
        result = op(*given, **(named or {}))
        picked = result[-1] if isinstance(result, tuple) else result
        if name in _LAWS:
            self._steer(name, result, given[1:] if name == "uniform_" else ())
        elif name == "multinomial":
            index = tap.choose(_values(given[0]).copy())
        elif (
            tap.draws
            and name in _PICKS
            and given[0].is_floating_point()
            and not picked.is_floating_point()
        ):
            index = tap.pick(_PICKS[name] * _values(given[0]))
        elif torch.Tag.nondeterministic_seeded in op.tags:
            tap.other_draw()
        if index is not None:
            picked.fill_(index)
        return result

    def _steer(self, name: str, noise: Any, ends: tuple[float, ...]) -> None:
        real = _values(noise).copy()
        if (given := self._tap.noise(_LAWS[name], real)) is not real:
            low, high = ends + (0.0, 1.0)[len(ends) :]
            noise.copy_(torch.as_tensor(low + (high - low) * given))
