"""Reads what an adapter returns, by what it declared, and gathers a case's calls in a reply."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import dtype_of, to_numpy
from ._declarations import listed
from ._protocol import Malformed, Reply, encode_row, is_spoiled
from ._request import Request

_ROWS = ("logits", "probs", "weights")
_KEPT_SETS = ("ids", "mask", *_ROWS)
_LOGPROBS = ("logprob", "row_logprobs", "top_logprobs")
_PARTS = ("token", *_LOGPROBS, *_KEPT_SETS)
# Unstable ties can give every call a kept set of its own, and each call's rows take memory.
_MOST_SHOWN = 4


@dataclass
class Returned:
    """What one call returned. A list that is not empty has an entry for each row."""

    inputs: object  # Calls that have the same one differ only in their randomness.
    tokens: list[list[int]] = field(default_factory=list)
    logprobs: list[list[float]] = field(default_factory=list)
    kept: list[NDArray[Any]] = field(default_factory=list)
    # The numbers that are judged as a whole, under their keys in a reply.
    tables: dict[str, Any] = field(default_factory=dict)
    dtype: str | None = None  # Of the filtered row.

    def numbers_of(self, row: int) -> Reply:
        reply: Reply = {"dtype": self.dtype} if self.dtype else {}
        for key, table in self.tables.items():
            if key == "top_logprobs":
                reply[key] = [[int(id), _json_number(value)] for id, value in table[row].tolist()]
            else:
                reply[key] = encode_row(table[row])
        return reply


class Answer:
    """What one case has been given, over one call or many.

    A reply holds one kept set, so the sets of different calls are compared here. It also holds one
    call's rows and lists: the first or the last, so that over a run both are judged.
    """

    def __init__(self, unstable_ties: bool, first: bool) -> None:
        self._first = first
        self._shown: dict[bytes, tuple[Returned, int]] = {}  # By the kept set that came with them.
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self._unstable_ties = unstable_ties
        self._kept_at: dict[tuple[object, int], bytes] = {}
        self._drawn_from: dict[bytes, tuple[NDArray[Any], list[int]]] = {}

    def add(self, call: Returned, rows: Iterable[int]) -> None:
        for row in rows:
            tokens = call.tokens[row] if call.tokens else []
            self.tokens += tokens
            if call.logprobs:
                self.logprobs += call.logprobs[row]
            key = call.kept[row].tobytes() if call.kept else b""
            if call.kept:
                self._add_kept_set(key, call.kept[row], tokens, (call.inputs, row))
            is_wanted = not self._first if key in self._shown else len(self._shown) < _MOST_SHOWN
            if call.tables and is_wanted:
                self._shown[key] = (call, row)

    def _add_kept_set(
        self, key: bytes, kept: NDArray[Any], tokens: list[int], slot: tuple[object, int]
    ) -> None:
        if not self._unstable_ties:
            # In another batch or slot, rounding may move the cut along the ranking, and no more.
            others = () if key in self._drawn_from else self._drawn_from.values()
            is_nested = all(_are_nested(kept, other) for other, _ in others)
            if self._kept_at.setdefault(slot, key) != key or not is_nested:
                raise Malformed(
                    "its kept set differs between calls, and unstable-ties is not declared"
                )
        self._drawn_from.setdefault(key, (kept, []))[1].extend(tokens)

    def reply(self, op: str) -> Reply:
        """It shows a kept set that a token strayed from, or else one that holds every token.

        Of several, that is the largest or the smallest, so that over a run both kinds are judged.
        """
        reply: Reply = {} if op == "nucleus" else {"tokens": self.tokens}
        if self.logprobs and op != "nucleus":
            reply["logprobs"] = [_json_number(value) for value in self.logprobs]
        sets = sorted(self._drawn_from.values(), key=lambda pair: len(pair[0]), reverse=self._first)
        if len(sets) > 1:
            strayed_from = [(kept, own) for kept, own in sets if not np.isin(own, kept).all()]
            sets = strayed_from or [pair for pair in sets if np.isin(self.tokens, pair[0]).all()]
        if sets:
            reply["ids"] = sets[0][0].tolist()
        # If no one set holds every token, the numbers of none can be shown.
        if shown := self._shown.get(sets[0][0].tobytes() if sets else b""):
            reply |= shown[0].numbers_of(shown[1])
        return reply


class Returns:
    def __init__(self, declared: Any) -> None:
        self._parts = listed(declared)
        named = [part for part in self._parts if part is not None]
        if unknown := [part for part in named if part not in _PARTS]:
            raise ValueError(f"returns may name {', '.join(_PARTS)} or None, not {unknown[0]!r}")
        self.has_token = "token" in named
        self.has_logprob = any(part in _LOGPROBS for part in named)
        self.has_kept_set = any(part in _KEPT_SETS for part in named)
        self.has_list = "top_logprobs" in named
        if len(set(named)) != len(named) or sum(part in _KEPT_SETS for part in named) > 1:
            raise ValueError("returns may name each part once, and only one kept set")
        if not self.has_token and (self.has_logprob or not self.has_kept_set):
            raise ValueError("returns must name a token, or a kept set alone")

    def read(self, result: Any, request: Request, count: int | None) -> Returned:
        """Each row has `count` tokens, or any number if that is None."""
        # A lone token comes some 400,000 times in a quick run, and needs no array.
        is_lone = self._parts == ["token"] and count == len(request.cases) == 1
        if is_lone and type(result) in (int, np.int64) and 0 <= result < 2**31:
            return Returned(request._tables, tokens=[[int(result)]])
        try:
            return self._read(result, request, count)
        except Exception as error:  # The sampler has answered, so this is not its refusal.
            raise Malformed(str(error)) from error

    def _read(self, result: Any, request: Request, count: int | None) -> Returned:
        rows, vocab = len(request.cases), request.vocab
        values = result if len(self._parts) > 1 else (result,)
        if not isinstance(values, tuple | list) or len(values) != len(self._parts):
            raise TypeError(f"returns names {len(self._parts)} values, but got {result!r:.80}")
        parts = dict(zip(self._parts, values, strict=True))
        call = Returned(request._tables)
        if self.has_token:
            tokens = _table(_integers(parts["token"]), "tokens", rows, count)
            call.tokens = tokens.tolist()
        if "logprob" in parts:
            logprobs = _table(to_numpy(parts["logprob"]), "logprobs", rows, tokens.shape[1])
            call.logprobs = logprobs.tolist()
        if "row_logprobs" in parts:
            table = _rows(parts["row_logprobs"], "row_logprobs", request)[:, :vocab]
            places = tokens.clip(0, vocab - 1)
            call.logprobs = call.logprobs or np.take_along_axis(table, places, axis=1).tolist()
            call.tables["row_logprobs"] = table
        if "top_logprobs" in parts:
            lists = _for_each_row(parts["top_logprobs"], rows, "top_logprobs")
            call.tables["top_logprobs"] = [_pairs(pairs) for pairs in lists]
        if "ids" in parts:
            lists = _for_each_row(parts["ids"], rows, "IDs")
            call.kept = [np.sort(_integers(ids), axis=None) for ids in lists]
        for kind in parts.keys() & {"mask", *_ROWS}:
            table = _rows(parts[kind], kind, request)
            call.kept = _kept(kind, table, request)
            if any(kept.size and kept[-1] >= vocab for kept in call.kept):
                raise ValueError(f"it keeps some of the padding that follows its {vocab} tokens")
            if kind != "mask":
                call.tables[kind], call.dtype = table[:, :vocab], dtype_of(parts[kind])
        return call


def _for_each_row(value: Any, rows: int, what: str) -> list[Any]:
    each = [value] if rows == 1 else list(value)
    if len(each) != rows:
        raise ValueError(f"the adapter returned {len(each)} lists of {what} for {rows} rows")
    return each


def _pairs(value: Any) -> NDArray[Any]:
    if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]  # A batch of one row.
    pairs = to_numpy(list(value.items()) if isinstance(value, Mapping) else value)
    if pairs.shape[-1:] != (2,) or (pairs[..., 0] % 1 != 0).any():
        raise ValueError("top_logprobs must be pairs of an ID and a log-probability, or a dict")
    return pairs.reshape(-1, 2)


def _rows(value: Any, what: str, request: Request) -> NDArray[Any]:
    """A sampler that is given padding may return its rows with or without it."""
    array, padded = to_numpy(value), request._form.padded_to
    length = padded if padded and array.shape[-1:] == (padded,) else request.vocab
    return _table(array, what, len(request.cases), length)


def _kept(kind: str, table: NDArray[Any], request: Request) -> list[NDArray[Any]]:
    for row in np.flatnonzero(np.isnan(table).any(axis=1)).tolist():
        if len(table) == 1 or not is_spoiled(request.cases[row]):
            raise ValueError(f"the adapter returned NaN among its {kind}")
        table[row] = np.arange(table.shape[1]) < request.vocab  # Only the other rows are judged.
        table[row, request.vocab :] = -np.inf if kind == "logits" else 0
    return [np.flatnonzero(row) for row in (table > -np.inf if kind == "logits" else table)]


def _are_nested(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return bool(np.isin(first, second).all() or np.isin(second, first).all())


def _integers(value: Any) -> NDArray[Any]:
    array = to_numpy(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"the adapter returned {value!r:.80}, which is not integers")
    return array.astype(np.int64)


def _table(array: NDArray[Any], what: str, rows: int, columns: int | None) -> NDArray[Any]:
    columns = array.size if columns is None else columns
    is_a_column = columns == 1 and array.size == rows and array.ndim < 2
    if not is_a_column and array.squeeze().shape != tuple(
        size for size in (rows, columns) if size != 1
    ):
        raise ValueError(
            f"the adapter's {what} have the shape {array.shape}, where {rows} by {columns} was due"
        )
    return array.reshape(rows, columns)


def _json_number(value: float) -> float | str:
    if value - value == 0:
        return value
    return "Infinity" if value > 0 else "-Infinity" if value < 0 else "NaN"
