"""Turns the sampler's keywords into _core.Options. Numbers are judged there, and the rest here."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._rows import BFloat16Bits, Input, Scan, Tensor, as_array, as_integer, as_real

Ids = Sequence[int] | Tensor
Biases = Mapping[int, float] | Sequence[tuple[int, float]]
Reads = Literal["all", "output"]


class History(TypedDict, total=False):
    """What each penalty reads, and how many of the last tokens (0 is all of them)."""

    repetition_penalty: Reads
    presence_penalty: Reads
    frequency_penalty: Reads
    window: int


class Links(TypedDict, total=False):
    """The keywords for the rest of a chain. One that is left out, or is None, is off.

    `chain` names the links in the order in which they run. `work_limit` caps the big-integer work
    on a row, which then raises WorkLimit.
    """

    min_p: float | None
    logit_bias: Biases | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    prompt_tokens: Ids | None
    output_tokens: Ids | None
    chain: Sequence[str] | None
    history: History | None
    work_limit: int | None


_USUAL_READS = {
    "repetition_penalty": "all",
    "presence_penalty": "output",
    "frequency_penalty": "output",
}


def _place_among(choices: Sequence[str], value: object, name: str) -> int:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} must be {listed} or {choices[-1]!r}, but is {value!r:.60}")
    return choices.index(value)


def _as_ids(value: object, name: str) -> NDArray[np.int64]:
    array = as_array(value, name)
    if array.ndim != 1:
        raise TypeError(f"{name} must be a list of token IDs, but is {value!r:.60}")
    if array.dtype.kind not in "iu" or isinstance(array, BFloat16Bits):
        ids = value if isinstance(value, Sequence) else array.astype(float).tolist()
        array = np.array([as_integer(token, f"a token ID in {name}") for token in ids], np.int64)
    return np.require(array, np.int64, ("C", "A"))


def _as_biases(value: Any, name: str) -> _core.Biases:
    try:
        pairs = [(a, b) for a, b in (value.items() if isinstance(value, Mapping) else value)]
    except (TypeError, ValueError):
        raise TypeError(f"{name} must map token IDs to biases, but is {value!r:.60}") from None
    token_name, bias_name = f"a token ID in {name}", f"a bias in {name}"
    return _core.Biases(
        [(as_integer(token, token_name), as_real(bias, bias_name)) for token, bias in pairs]
    )


def _as_links(value: object, name: str) -> list[int]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise TypeError(f"{name} must be a list of the names of links, not {type(value).__name__}")
    return [_place_among(_core.LINKS, link, f"a link in {name}") for link in value]


def _as_history(value: object, name: str) -> tuple[int, ...]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dictionary, not {type(value).__name__}")
    for key in value:
        _place_among([*_USUAL_READS, "window"], key, f"a key of {name}")
    reads_all = [
        _place_among(("all", "output"), value.get(penalty, usual), f"{name}[{penalty!r}]") == 0
        for penalty, usual in _USUAL_READS.items()
    ]
    return *reads_all, as_integer(value.get("window", 0), f"{name}['window']")


def _as_limit(value: Any, name: str) -> int:
    if (limit := as_integer(value, name)) < 0:
        raise ValueError(f"{name} must be at least 0, but is {value}")
    return limit


_READERS: dict[str, Callable[[Any, str], object]] = {
    "min_p": as_real,
    "logit_bias": _as_biases,
    "repetition_penalty": as_real,
    "presence_penalty": as_real,
    "frequency_penalty": as_real,
    "prompt_tokens": _as_ids,
    "output_tokens": _as_ids,
    "chain": _as_links,
    "history": _as_history,
    "work_limit": _as_limit,
}


def require_known(keywords: Iterable[str]) -> None:
    for name in keywords:
        if name not in _READERS:
            raise TypeError(f"unexpected keyword {name!r}; a chain has {', '.join(_READERS)}")


def _plain_options(
    top_p: float, temperature: float, top_k: int, input: Input, scan: Scan
) -> _core.Options:
    return _core.Options(
        as_real(top_p, "top_p"),
        as_real(temperature, "temperature"),
        as_integer(top_k, "top_k"),
        _place_among(("logits", "probs"), input, "input") == 1,
        _place_among(("id", "rank"), scan, "scan") == 1,
    )


# A caller uses few settings, and nothing changes options once they are made.
_shared_options = functools.lru_cache(maxsize=256)(_plain_options)


def as_options(
    top_p: float,
    temperature: float,
    top_k: int,
    input: Input,
    scan: Scan,
    links: Mapping[str, object],
    logprobs: str | None = None,
    converted: dict[tuple[str, int], object] | None = None,
) -> _core.Options:
    """A batch passes one `converted` for all its rows, so a value that they share is read once.

    Values are known there by their `id`, so they must outlive it.
    """
    is_plain = type(top_p) is type(temperature) is float and type(input) is type(scan) is str
    if is_plain and type(top_k) is int and not links and logprobs is None:
        return _shared_options(top_p, temperature, top_k, input, scan)
    converted = {} if converted is None else converted
    options = _plain_options(top_p, temperature, top_k, input, scan)
    require_known(links)
    for name, value in links.items():
        if value is None:
            continue
        if (key := (name, id(value))) not in converted:
            converted[key] = _READERS[name](value, name)
        getattr(options, f"set_{name}")(converted[key])
    if logprobs is not None:
        options.set_logprobs(_place_among((*_core.LINKS, "raw", "final"), logprobs, "logprobs"))
    return options
