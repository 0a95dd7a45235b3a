"""The production sampler on many rows at once. A setting is one value, or one for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._rows import Input, Rows, Scan, Tensor, as_integer, as_options, as_real, as_rows

Reals = float | Sequence[float] | Tensor
Integers = int | Sequence[int] | Tensor

_MOST_THREADS = 1024


class BatchError(ValueError):
    """Some rows were refused. `errors` says why, by row, and `result` holds the others' answers."""

    def __init__(self, errors: dict[int, str], result: NDArray[Any]) -> None:
        super().__init__(errors, result)
        self.errors = errors
        self.result = result

    def __str__(self) -> str:
        row, why = next(iter(self.errors.items()))
        others = len(self.errors) - 1
        return f"row {row}: {why}" + (f" (and {others} more)" if others else "")


def sample_batch(
    rows: Rows,
    top_p: Reals,
    draws: Sequence[float] | Tensor,
    *,
    temperature: Reals = 1.0,
    top_k: Integers = 0,
    input: Input = "logits",
    scan: Scan = "id",
    threads: int = 1,
) -> NDArray[np.int64]:
    """Return each row's token. A bad row fails alone: it is -1 in the `result` of a BatchError."""
    arrays, count = _arrays(rows, input)
    if not hasattr(draws, "__len__"):
        raise TypeError(f"draws must hold one draw for each row, but is {type(draws).__name__}")
    tokens, errors = _core.sample_batch(
        arrays,
        _options(count, top_p, temperature, top_k, input, scan),
        [as_real(draw, "a draw") for draw in _for_each_row(draws, "draws", count)],
        _threads(threads),
    )
    return _unless_refused(tokens, errors)


def nucleus_mask(
    rows: Rows,
    top_p: Reals,
    *,
    temperature: Reals = 1.0,
    top_k: Integers = 0,
    input: Input = "logits",
    threads: int = 1,
) -> NDArray[np.bool_]:
    """Return True for each kept token of each row. Ragged rows are padded with False.

    A bad row fails alone: it is all False in the `result` of a BatchError.
    """
    arrays, count = _arrays(rows, input)
    options = _options(count, top_p, temperature, top_k, input, "id")
    kept = np.zeros((count, max((array.shape[-1] for array in arrays), default=0)), dtype=bool)
    return _unless_refused(kept, _core.mark_nuclei(arrays, options, kept, _threads(threads)))


def _arrays(rows: Rows, name: str) -> tuple[list[NDArray[Any]], int]:
    if isinstance(rows, Sequence):
        return [as_rows(row, f"{name} in row {at}", 1) for at, row in enumerate(rows)], len(rows)
    array = as_rows(rows, name, 2)
    return [array], len(array)


def _for_each_row(setting: Any, name: str, count: int) -> Sequence[Any]:
    values = setting.tolist() if hasattr(setting, "tolist") else setting
    if isinstance(values, str) or not isinstance(values, Sequence):
        return [values] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but there are {count} rows")
    return values


def _options(
    count: int, top_p: Reals, temperature: Reals, top_k: Integers, input: Input, scan: Scan
) -> list[tuple[float, float, int, bool, bool]]:
    named = {"top_p": top_p, "temperature": temperature, "top_k": top_k}
    columns = [_for_each_row(setting, name, count) for name, setting in named.items()]
    return [as_options(p, heat, k, input, scan) for p, heat, k in zip(*columns, strict=True)]


def _threads(threads: int) -> int:
    if not 1 <= as_integer(threads, "threads") <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, but is {threads}")
    return int(threads)


def _unless_refused(result: NDArray[Any], errors: list[str]) -> NDArray[Any]:
    if any(errors):
        raise BatchError({row: why for row, why in enumerate(errors) if why}, result)
    return result
