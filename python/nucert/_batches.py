"""The production sampler on many rows at once. A setting is one value, or one for each row."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._chains import Biases, History, Ids, as_options, require_known
from ._rows import Input, Rows, Scan, Tensor, as_integer, as_real, as_rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

Reals = float | Sequence[float] | Tensor
Integers = int | Sequence[int] | Tensor

_MOST_THREADS = 1024
_Result = TypeVar("_Result")


class BatchLinks(TypedDict, total=False):
    """The keywords of `Links`. The two lists of tokens are always given for each row."""

    min_p: Reals
    logit_bias: Mapping[int, float] | Sequence[Biases | None] | None
    repetition_penalty: Reals
    presence_penalty: Reals
    frequency_penalty: Reals
    prompt_tokens: Sequence[Ids | None] | Tensor | None
    output_tokens: Sequence[Ids | None] | Tensor | None
    chain: Sequence[str] | Sequence[Sequence[str] | None] | None
    history: History | Sequence[History | None] | None
    work_limit: Integers | None


class DetailedBatch(NamedTuple):
    """Each row's token, and its natural log-probability (to about 1e-12)."""

    tokens: NDArray[np.int64]
    log_probabilities: NDArray[np.float64]


class BatchError(ValueError):
    """Some rows were refused. `errors` says why, by row, and `result` holds the others' answers."""

    def __init__(self, errors: dict[int, str], result: Any) -> None:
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
    **links: "Unpack[BatchLinks]",
) -> NDArray[np.int64]:
    """Return each row's token. A bad row fails alone: it is -1 in the `result` of a BatchError."""
    settings = {"top_p": top_p, "temperature": temperature, "top_k": top_k, "logprobs": None}
    batch, errors = _sample(rows, draws, settings, links, input, scan, threads)
    return _unless_refused(batch.tokens, errors)


def sample_batch_in_detail(
    rows: Rows,
    top_p: Reals,
    draws: Sequence[float] | Tensor,
    *,
    temperature: Reals = 1.0,
    top_k: Integers = 0,
    input: Input = "logits",
    scan: Scan = "id",
    logprobs: str | Sequence[str] = "final",
    threads: int = 1,
    **links: "Unpack[BatchLinks]",
) -> DetailedBatch:
    """As `sample_batch`, with log-probabilities as in `sample_in_detail`. A bad row's is NaN."""
    settings = {"top_p": top_p, "temperature": temperature, "top_k": top_k, "logprobs": logprobs}
    return _unless_refused(*_sample(rows, draws, settings, links, input, scan, threads))


def nucleus_mask(
    rows: Rows,
    top_p: Reals,
    *,
    temperature: Reals = 1.0,
    top_k: Integers = 0,
    input: Input = "logits",
    threads: int = 1,
    **links: "Unpack[BatchLinks]",
) -> NDArray[np.bool_]:
    """Return True for each kept token of each row. Ragged rows are padded with False.

    A bad row fails alone: it is all False in the `result` of a BatchError.
    """
    arrays, count = _arrays(rows, input)
    settings = {"top_p": top_p, "temperature": temperature, "top_k": top_k, "logprobs": None}
    options = _options(count, settings, links, input, "id")
    kept = np.zeros((count, max((array.shape[-1] for array in arrays), default=0)), dtype=bool)
    return _unless_refused(kept, _core.mark_nuclei(arrays, options, kept, _threads(threads)))


def _sample(
    rows: Rows,
    draws: Sequence[float] | Tensor,
    settings: Mapping[str, Any],
    links: Mapping[str, Any],
    input: Input,
    scan: Scan,
    threads: int,
) -> tuple[DetailedBatch, list[str]]:
    arrays, count = _arrays(rows, input)
    if not hasattr(draws, "__len__"):
        raise TypeError(f"draws must hold one draw for each row, but is {type(draws).__name__}")
    tokens, logs, errors = _core.sample_batch(
        arrays,
        _options(count, settings, links, input, scan),
        [as_real(draw, "a draw") for draw in _for_each_row(draws, "draws", count)],
        _threads(threads),
        settings["logprobs"] is not None,
    )
    return DetailedBatch(tokens, np.array(logs, np.float64)), errors


def _arrays(rows: Rows, name: str) -> tuple[list[NDArray[Any]], int]:
    if isinstance(rows, Sequence):
        return [as_rows(row, f"{name} in row {at}", 1) for at, row in enumerate(rows)], len(rows)
    array = as_rows(rows, name, 2)
    return [array], len(array)


def _for_each_row(setting: Any, name: str, count: int) -> Sequence[Any]:
    if getattr(setting, "ndim", 0) > 1:
        values = list(setting)
    else:
        values = setting.tolist() if hasattr(setting, "tolist") else setting
    if isinstance(values, str) or not isinstance(values, Sequence):
        return [values] * count
    if name == "chain" and all(isinstance(link, str) for link in values):
        return [values] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but there are {count} rows")
    return values


def _options(
    count: int, settings: Mapping[str, Any], links: Mapping[str, Any], input: Input, scan: Scan
) -> list[_core.Options]:
    require_known(links)
    columns = [_for_each_row(value, name, count) for name, value in {**settings, **links}.items()]
    # A sequence may make each value as it is asked, and a freed one's id would be used again.
    rows = list(zip(*columns, strict=True))
    converted: dict[tuple[str, int], object] = {}
    options = []
    for top_p, temperature, top_k, point, *rest in rows:
        own = dict(zip(links, rest, strict=True))
        options.append(as_options(top_p, temperature, top_k, input, scan, own, point, converted))
    return options


def _threads(threads: int) -> int:
    if not 1 <= as_integer(threads, "threads") <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, but is {threads}")
    return int(threads)


def _unless_refused(result: _Result, errors: list[str]) -> _Result:
    if any(errors):
        raise BatchError({row: why for row, why in enumerate(errors) if why}, result)
    return result
