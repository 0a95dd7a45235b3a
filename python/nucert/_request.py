"""The one argument of an adapter."""

# Functions are defined here once for each token, and NDArray[Any] is slow to evaluate.
from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import arrays_named
from ._declarations import Declarations, listed, one_of, row_lengths
from ._protocol import OFF, Case, vocab_of

LAYOUTS = ("offset", "padded", "strided")
# What lies around a row would win any draw that it got into. Both fit in float16.
_AROUND = {"logits": 49152.0, "probs": 1.0}
_PADDING = 5  # It is odd, so that later rows are not aligned either.


def embedded(table: NDArray[Any], layout: str | None, key: str) -> tuple[NDArray[Any], Any]:
    """A larger buffer, and the slice of its last axis that holds the table."""
    if layout not in LAYOUTS:
        return table, None
    table = table.ravel() if layout == "offset" else table
    length = table.shape[-1]
    width, part = {
        "offset": (length + 2, slice(1, length + 1)),
        "padded": (length + _PADDING, slice(0, length)),
        "strided": (2 * length, slice(0, 2 * length, 2)),
    }[layout]
    buffer = np.full((*table.shape[:-1], width), _AROUND[key])
    buffer[..., part] = table
    return buffer, part


class Form:
    """The form in which an adapter has asked to be given things."""

    def __init__(self, declared: Declarations) -> None:
        device = declared.get("device")
        self.arrays = arrays_named(declared.get("arrays", "torch" if device else "numpy"), device)
        self.batched = one_of(declared, "batched", False, True, "per-row")
        self.dtypes = listed(declared.get("dtype", self.arrays.usual_dtype))
        self.arithmetic: Any = declared.get("arithmetic")
        self.top_k_off = declared.get("top_k_off", 0)
        self.padded_to = declared.get("padded_to", 0)
        if self.padded_to and not row_lengths(declared)[1] <= self.padded_to <= 2**24:
            raise ValueError("padded_to must be from the longest of lengths= or vocab= to 2^24")
        self.read: set[str] = set()  # The attributes of a request that the adapter has read.

    def padded(self, table: NDArray[Any], key: str | None = None) -> NDArray[Any]:
        """Rows of logits or probabilities get large padding, and any others get zeros."""
        if not self.padded_to:
            return table
        widths = [(0, 0)] * (table.ndim - 1) + [(0, max(self.padded_to - table.shape[-1], 0))]
        return np.pad(table, widths, constant_values=_AROUND[key] if key else 0)

    def shows_draws(self) -> bool:
        """Whether each call has one row and a NumPy generator, whose use can be looked into."""
        return self.arrays.chance == "numpy" and not self.batched


class Tables:
    """The arrays of a list of rows. Each is built once, however many calls are given a copy."""

    def __init__(self, form: Form, cases: Sequence[Case]) -> None:
        self.form = form
        self._originals: dict[str, Any] = {}
        self.views: dict[str, tuple[Any, tuple[int, ...]]] = {}  # Where rows are in a buffer.
        self.cases = cases
        # A batch is mostly copies of a few cases.
        self.distinct = list({id(case): case for case in cases}.values())

    def copy(self, name: str, build: Callable[[], Any]) -> Any:
        if name not in self._originals or self.form.arrays.is_spent(self._originals[name]):
            self._originals[name] = build()
        return self.form.arrays.copy(self._originals[name])

    def for_each_row(self, of_distinct: Any) -> NDArray[Any]:
        values = np.asarray(of_distinct)
        return values if len(values) == len(self.cases) else values[self._places]

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        places = {id(case): at for at, case in enumerate(self.distinct)}
        return np.array([places[id(case)] for case in self.cases], np.intp)


class _Attribute:
    """Made when it is first read, which the form takes note of."""

    def __init__(self, make: Callable[[Request], Any]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, request: Request | None, owner: type | None = None) -> Any:
        if request is None:
            return self
        value = vars(request)[self._name] = self._make(request)
        request._form.read.add(self._name)
        return value


def _setting(link: str) -> _Attribute:
    return _Attribute(lambda request: request._setting(link))


class Request:
    """What an adapter unpacks and hands to its sampler. Each attribute is made when it is read.

    In a batch, every attribute has an entry for each row, except `step`, `count` and `vocab`.
    With `batched=True` the rows share their numeric settings, which are then plain numbers.
    """

    def __init__(
        self,
        tables: Tables,
        *,
        seeds: int | Sequence[int] | None = None,
        draws: Sequence[Any] | None = None,
        step: int = 0,
        count: int = 1,
    ) -> None:
        self._form, self._tables, self._seeds, self._draws = tables.form, tables, seeds, draws
        self._dtype = tables.cases[0].get("dtype", "f64")
        self._real = self._form.arithmetic or ("f64" if self._dtype == "f64" else "f32")
        self._watched: list[tuple[Callable[[Any], object], Any, object]] = []
        self.cases = tables.cases
        """Each row's request in the protocol's terms, with the row as a float64 array."""
        self.step = step
        """How many times a stepped sampler has been stepped before."""
        self.count = count
        """How many tokens each row is to give, for `style="many"`."""

    top_p = _setting("top_p")
    temperature = _setting("temperature")
    top_k = _setting("top_k")
    min_p = _setting("min_p")
    repetition_penalty = _setting("repetition_penalty")
    presence_penalty = _setting("presence_penalty")
    frequency_penalty = _setting("frequency_penalty")

    @_Attribute
    def logits(self) -> Any:
        """The row, or the rows of a batch."""
        return self._rows("logits", "input='logits', outside a loop")

    @_Attribute
    def probs(self) -> Any:
        """In place of `logits`, for `input="probs"`."""
        return self._rows("probs", "input='probs'")

    @property
    def vocab(self) -> int:
        """The length of a row, without its padding; in a loop, of the longest."""
        return vocab_of(self.cases[0])

    @_Attribute
    def logit_bias(self) -> Any:
        """A dictionary from token ID to bias."""
        return self._each(_biases)

    @_Attribute
    def prompt_tokens(self) -> Any:
        """A list of token IDs."""
        return self._each(lambda case: list(case.get("prompt_tokens", ())))

    @_Attribute
    def output_tokens(self) -> Any:
        """A list of token IDs."""
        return self._each(lambda case: list(case.get("output_tokens", ())))

    @_Attribute
    def bias(self) -> Any:
        """`logit_bias` as an array to add to the logits."""
        return self._dense("bias", lambda case: _biases(case).items(), self._real)

    @_Attribute
    def prompt_counts(self) -> Any:
        """How often each token is in the prompt, in the shape of the logits."""
        return self._counts("prompt_tokens")

    @_Attribute
    def output_counts(self) -> Any:
        """How often each token is in the output, in the shape of the logits."""
        return self._counts("output_tokens")

    @_Attribute
    def seed(self) -> Any:
        """An integer below 2^31, or an array with one for each row. -1 stands for no seed."""
        seeds = self._given_seeds()
        return seeds if isinstance(seeds, int) else self._make(np.array(seeds), "int64")

    @_Attribute
    def generator(self) -> Any:
        """A generator for each seed, or None, in a list for a batch. For JAX and MLX, keys."""
        seeds, arrays = self._given_seeds(), self._form.arrays
        return arrays.generator(seeds) if isinstance(seeds, int) else arrays.generators(seeds)

    @property
    def key(self) -> Any:
        """`generator`, by the name that it has in JAX and MLX."""
        return self.generator

    @_Attribute
    def draw(self) -> Any:
        """A number in [0, 1) for each token that is due."""
        if self._draws is None:
            raise AttributeError("a request has draws only with randomness='draw'")
        draws = np.array(self._draws if self._form.batched else self._draws[0], dtype=np.float64)
        return self._watch(self._make(draws, self._real)) if draws.ndim else float(draws)

    @_Attribute
    def step_logits(self) -> Any:
        """For a loop, a list with the row of each step."""
        rows = self._needs("step_logits", "style='loop'")
        rows = [self._form.padded(row, "logits") for row in rows]
        return self._watch([self._watch(self._make(row, self._dtype)) for row in rows], len)

    @_Attribute
    def _steps(self) -> Any:
        """`step_logits` as one array, if its rows have one length."""
        rows = self.cases[0]["step_logits"]
        if len(set(map(len, rows))) != 1:
            return self.step_logits
        return self._watch(self._make(np.array(rows), self._dtype))

    @_Attribute
    def eos_token_id(self) -> int:
        return int(self._needs("eos_token_id", "style='loop'"))

    @_Attribute
    def max_new_tokens(self) -> int:
        return int(self._needs("max_new_tokens", "style='loop'"))

    def _for_step(self, step: int, draws: Sequence[Any] | None) -> Request:
        """The same request again. Its generators go on from where they are."""
        later = Request(self._tables, seeds=self._seeds, draws=draws, step=step)
        if "generator" in vars(self):
            later.generator = self.generator
        return later

    def _was_changed(self) -> bool:
        return any(snapshot(array) != old for snapshot, array, old in self._watched)

    def _needs(self, key: str, declaration: str) -> Any:
        if key not in self.cases[0]:
            raise AttributeError(f"a request has {key} only with {declaration}")
        return self.cases[0][key]

    def _given_seeds(self) -> int | Sequence[int]:
        if self._seeds is None:
            raise AttributeError("a request has no seed for a filter, or with randomness='draw'")
        return self._seeds

    def _make(self, values: NDArray[Any], dtype: str) -> Any:
        return self._form.arrays.make(values, dtype)

    def _watch(self, array: Any, snapshot: Callable[[Any], object] | None = None) -> Any:
        snapshot = snapshot or self._form.arrays.snapshot
        self._watched.append((snapshot, array, snapshot(array)))
        return array

    def _each(self, read: Callable[[Case], Any]) -> Any:
        return [read(case) for case in self.cases] if self._form.batched else read(self.cases[0])

    def _table(
        self,
        name: str,
        of_distinct: Callable[[list[Case]], Any],
        dtype: str,
        arrange: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
    ) -> Any:
        """An array with an entry for each row, or outside a batch that one entry."""

        def build() -> Any:
            table = self._tables.for_each_row(of_distinct(self._tables.distinct))
            return self._make(arrange(table if self._form.batched else table[0]), dtype)

        return self._tables.copy(name, build)

    def _rows(self, key: str, declaration: str) -> Any:
        self._needs(key, declaration)
        layout, views = self.cases[0].get("layout"), self._tables.views

        def embed(table: NDArray[Any]) -> NDArray[Any]:
            table = self._form.padded(table, key)
            buffer, part = embedded(table, layout, key)
            views[key] = part, table.shape
            return buffer

        buffer = self._table(key, lambda cases: [case[key] for case in cases], self._dtype, embed)
        part, shape = views[key]
        # The whole buffer is watched, since a write beside the row is a mutation too.
        return self._watch(buffer)[..., part].reshape(shape) if part else self._watch(buffer)

    def _setting(self, link: str) -> Any:
        def value(case: Case) -> Any:
            if link != "top_k":
                return float(case.get(link, OFF[link]))
            off = self._form.top_k_off
            return case.get(link) or (self.vocab if off == "length" else off)

        if self._form.batched != "per-row":
            return value(self.cases[0])
        dtype = "int64" if link == "top_k" else self._real
        return self._table(link, lambda cases: list(map(value, cases)), dtype)

    def _counts(self, key: str) -> Any:
        return self._dense(key, lambda case: Counter(case.get(key, ())).items(), "int64")

    def _dense(self, name: str, entries: Callable[[Case], Any], dtype: str) -> Any:
        def filled(cases: list[Case]) -> NDArray[np.float64]:
            table = np.zeros((len(cases), self.vocab))
            for row, case in zip(table, cases, strict=True):
                for token, value in entries(case):
                    if 0 <= token < len(row):
                        row[token] = value
            return table

        return self._table(name, filled, dtype, self._form.padded)


def _biases(case: Case) -> dict[int, float]:
    return {token: float(bias) for token, bias in case.get("logit_bias", ())}
