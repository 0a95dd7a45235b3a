from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]
_Ids = NDArray[np.int64]
_Options = tuple[float, float, int, bool, bool]

class PrecisionLimit(ValueError):
    """A crafted row lies within 2^-2000 of the rounding midpoint that decides its answer."""

def view(tensor: object, /) -> tuple[_Array, bool]: ...
def sample(row: _Array, options: _Options, draw: float, /) -> int: ...
def nucleus(row: _Array, options: _Options, /) -> _Ids: ...
def sample_in_detail(row: _Array, options: _Options, draw: float, /) -> tuple[int, float, _Ids]: ...
def generate(
    next_step: Callable[[int], tuple[_Array, float] | None],
    options: _Options,
    eos: int,
    limit: int,
    /,
) -> list[int]: ...
def sample_batch(
    rows: list[_Array], options: list[_Options], draws: list[float], threads: int, /
) -> tuple[_Ids, list[str]]: ...
def mark_nuclei(
    rows: list[_Array], options: list[_Options], kept: NDArray[np.bool_], threads: int, /
) -> list[str]: ...
