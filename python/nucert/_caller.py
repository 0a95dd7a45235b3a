"""Calls a user's function on rows, and reads what it returns. Nothing is judged here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._arrays import NumPyArrays, seed_globals, to_numpy
from ._signature import Role, Signature

Request = dict[str, Any]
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
    output: Output = "token"
    in_place: bool = False  # It returns nothing, and masks its argument.
    changed_input: bool = False

    def call(self, requests: Sequence[Request], rows: Any, **others: Any) -> Any:
        """One call. A batched function is given all of `rows`, and any other just the first."""
        dtype = requests[0].get("dtype", "f64")
        if not self.batched:
            rows = rows[0]
        if isinstance(rows, list):  # The ragged steps of a loop.
            given = [self.arrays.make(row, dtype) for row in rows]
            watched = list(given)
        else:
            given = self.arrays.make(rows, dtype)
            watched = [given]
        values: dict[Any, Any] = {"row": given, **self._settings(requests, len(rows)), **others}
        if isinstance(values.get("draw"), np.ndarray):
            values["draw"] = self.arrays.make(values["draw"], self._real_dtype(dtype))
            watched.append(values["draw"])
        length, before = len(given), [self.arrays.snapshot(array) for array in watched]
        try:
            result = self.signature.call(values)
        finally:
            after = [self.arrays.snapshot(array) for array in watched]
            self.changed_input |= len(given) != length or after != before
        return given if self.in_place else result

    def _real_dtype(self, dtype: str) -> str:
        return self.arithmetic or ("f64" if dtype == "f64" else "f32")

    def _settings(self, requests: Sequence[Request], rows: int) -> dict[Role, Any]:
        settings: dict[Role, Any] = {}
        for role in _DEFAULTS.keys() & self.signature.parameters.keys():
            kind = int if role == "top_k" else float
            values = [kind(request.get(role, _DEFAULTS[role])) for request in requests]
            if self.batched == "per-row":
                dtype = (
                    "int64" if kind is int else self._real_dtype(requests[0].get("dtype", "f64"))
                )
                settings[role] = self.arrays.make(np.broadcast_to(values, rows), dtype)
            else:
                settings[role] = values[0]
        return settings

    def chance(self, seed: int) -> dict[str, Any]:
        """The argument, if any, that seeds the function."""
        if self.signature.chance == "rng":
            return {"rng": self.arrays.generator(seed)}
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
        if self.output == "logits":
            # A finite filler, such as -1e9, masks a token only where it leaves it no weight.
            with np.errstate(all="ignore"):
                weightless = out.max(axis=1, keepdims=True, initial=-np.inf) - out > _UNDERFLOW
            out = (out > -np.inf) & ~(weightless & (out != rows))
        return [np.flatnonzero(row).tolist() for row in out]
