"""Calls a user's function on rows, and reads what it returns. Nothing is judged here."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._arrays import NumPyArrays, seed_globals, to_numpy
from ._responder import Case
from ._signature import Role, Signature

Output = Literal["token", "tokens", "ids", "kept", "logits", "probs"]

_DEFAULTS: dict[Role, Any] = {"top_p": None, "temperature": 1.0, "top_k": 0}
_UNDERFLOW = 750  # exp(-750) is 0 in float64.


@dataclass
class Caller:
    signature: Signature
    arrays: NumPyArrays
    input: str
    batched: bool | Literal["per-row"]
    arithmetic: str | None
    top_k_off: int | Literal["length"] | None = 0  # How it is told that there is no top-k.
    python_rng: bool = False  # Its generator is a random.Random.
    output: Output = "token"
    filler: float = -np.inf  # What it masks logits with: -1e9, perhaps.
    in_place: bool = False  # It returns nothing, and masks its argument.
    changed_input: bool = False

    def call(self, requests: Sequence[Case], rows: Any, **others: Any) -> Any:
        """One call. A batched function is given all of `rows`, and any other just the first."""
        dtype = requests[0].get("dtype", "f64")
        settings = self._settings(requests, rows)
        if not self.batched:
            rows = rows[0]
        if isinstance(rows, list):  # The ragged steps of a loop.
            given = [self.arrays.make(row, dtype) for row in rows]
            watched = list(given)
        else:
            given = self.arrays.make(rows, dtype)
            watched = [given]
        values: dict[Any, Any] = {"row": given, **settings, **others}
        if isinstance(values.get("draw"), np.ndarray):
            values["draw"] = self.arrays.make(values["draw"], self._real_dtype(dtype))
            watched.append(values["draw"])
        length, before = len(given), [self.arrays.snapshot(array) for array in watched]
        try:
            result = self.signature.call(values)
            result = list(result) if isinstance(result, Iterator) else result
        finally:
            after = [self.arrays.snapshot(array) for array in watched]
            self.changed_input |= len(given) != length or after != before
        return given if self.in_place else result

    def _real_dtype(self, dtype: str) -> str:
        return self.arithmetic or ("f64" if dtype == "f64" else "f32")

    def _settings(self, requests: Sequence[Case], rows: Any) -> dict[Role, Any]:
        settings: dict[Role, Any] = {}
        for role in _DEFAULTS.keys() & self.signature.parameters.keys():
            values = [request.get(role, _DEFAULTS[role]) for request in requests]
            if role == "top_k":
                values, dtype = [top_k or self._no_top_k(rows) for top_k in values], "int64"
            else:
                values = [float(value) for value in values]
                dtype = self._real_dtype(requests[0].get("dtype", "f64"))
            per_row = self.batched == "per-row"
            settings[role] = self.arrays.make(np.array(values), dtype) if per_row else values[0]
        return settings

    def _no_top_k(self, rows: Any) -> int | None:
        if self.top_k_off != "length":
            return self.top_k_off
        return max(map(len, rows[0] if self.signature.is_loop else rows), default=1)

    def chance(self, seed: int) -> dict[str, Any]:
        """The argument, if any, that seeds the function."""
        if self.signature.chance == "rng":
            return {"rng": random.Random(seed) if self.python_rng else self.arrays.generator(seed)}
        if self.signature.chance == "seed":
            return {"seed": seed}
        seed_globals(seed)
        return {}

    def tokens(self, result: Any, count: int | None) -> list[Any]:
        if count == 1 and type(result) is int:
            return [result]
        array = to_numpy(result)
        if array.size and array.dtype.kind not in "iu":
            raise TypeError(f"the sampler returned {result!r:.80}, which is not integers")
        if count is not None and array.size != count:
            raise ValueError(f"the sampler returned {array.size} tokens for {count} rows")
        return list(array.ravel().tolist())

    def kept_ids(self, result: Any, rows: NDArray[np.float64]) -> list[list[Any]]:
        if self.output == "ids":
            return [self.tokens(ids, None) for ids in (result if self.batched else [result])]
        out = to_numpy(result)
        if out.shape != (rows.shape if self.batched else rows.shape[1:]):
            raise ValueError(
                f"the filter returned the shape {out.shape} for rows of {rows.shape[1]}"
            )
        out = out.reshape(rows.shape)
        if np.isnan(out).any():
            raise ValueError("the filter returned NaN")
        if self.output == "logits" and self.filler == -np.inf:
            out = out > -np.inf
        elif self.output == "logits":
            # A finite filler masks a token only where it leaves it no weight.
            top, given_top = (
                array.max(axis=1, keepdims=True, initial=-np.inf) for array in (out, rows)
            )
            with np.errstate(all="ignore"):
                weightless = top - out > _UNDERFLOW
            # Above every logit, it takes the weight from the tokens that were meant to stay.
            swamped = (top == self.filler) & (given_top < top)
            out = (out > -np.inf) & ~(weightless & ((out != rows) | swamped))
        return [np.flatnonzero(row).tolist() for row in out]
