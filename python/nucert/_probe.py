"""Finds out, by calling a function on an easy row, what it takes and what it returns."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, Literal

import numpy as np

from ._arrays import NumPyArrays, to_numpy
from ._caller import Caller, Output
from ._generators import ScriptedGenerator
from ._responder import Case
from ._signature import Signature

# The tokens of these draws, at top_p 0.9, under each scan.
_SCAN_DRAWS = (0.01, 0.8, 0.99)
_SCANS = {(0, 1, 2): "id", (1, 0, 2): "rank"}


class Probe:
    def __init__(self, input: str, dtype: str | None, vocab: tuple[int, int]) -> None:
        self._input, self._dtype = input, dtype
        # The logits are negative, so that probabilities cannot be taken for them.
        logits = np.full(min(max(vocab[0], 8), vocab[1]), -30.0)
        logits[:5] = [-2, -1, -3, -4, -5][: len(logits)]
        self._rows = (np.exp(logits) / np.exp(logits).sum() if input == "probs" else logits)[None]

    def find_caller(
        self,
        signature: Signature,
        kinds: Iterable[NumPyArrays],
        batched: bool | Literal["per-row"] | None,
        arithmetic: str | None,
    ) -> Caller:
        failures: dict[str, Exception] = {}
        for caller in self._ways_to_call(signature, kinds, batched, arithmetic):
            try:
                self._learn_output(caller)
            except Exception as error:
                given = f"{caller.arrays.name}, {'a batch' if caller.batched else 'one row'}"
                if "top_k" in signature.parameters:
                    given += f", top_k {caller.top_k_off} for none"
                failures.setdefault(given, error)
            else:
                return caller
        lines = [f"{given}: {type(error).__name__}: {error}" for given, error in failures.items()]
        message = "the sampler fails on an easy row, in each way that was tried:"
        raise TypeError("\n  ".join([message, *lines])) from next(iter(failures.values()))

    def _ways_to_call(
        self,
        signature: Signature,
        kinds: Iterable[NumPyArrays],
        batched: bool | Literal["per-row"] | None,
        arithmetic: str | None,
    ) -> Iterator[Caller]:
        shapes = [False, True] if batched is None and not signature.is_loop else [batched or False]
        offs: list[Any] = [0]
        if top_k := signature.parameters.get("top_k"):
            # An array of settings cannot hold None.
            is_off = top_k.default == -1 or (top_k.default is None and batched != "per-row")
            offs = [top_k.default] if is_off else [0, "length"]
        python_rngs = [False, True] if signature.chance == "rng" else [False]
        for arrays in kinds:
            for shape, off, python_rng in product(shapes, offs, python_rngs):
                yield Caller(signature, arrays, self._input, shape, arithmetic, off, python_rng)

    def scan_of_one_draw(self, caller: Caller, wide_draws: bool) -> str | None:
        """The scan, or "other", of a sampler that takes one draw from its generator; else None.

        `wide_draws` says that the chosen draws will be float64, which a float32 draw cannot follow.
        """
        tokens = []
        for draw in _SCAN_DRAWS:
            generator = ScriptedGenerator(draw)
            try:
                result = caller.call([self._request(caller, 0.9)], self._rows, rng=generator)
                tokens += caller.tokens(result, 1)
            except Exception:
                return None
            if not generator.gave_one_draw() or (generator.gave_float32 and wide_draws):
                return None
        return next((scan for known, scan in _SCANS.items() if list(known) == tokens), "other")

    def obeys_global_seeds(self, caller: Caller) -> bool:
        def tokens() -> list[Any]:
            caller.chance(1)
            return [caller.tokens(self._call(caller, seeded=False), None) for _ in range(64)]

        return tokens() == tokens()

    def _request(self, caller: Caller, top_p: float) -> Case:
        return {"top_p": top_p, "dtype": self._dtype or caller.arrays.usual_dtype}

    def _call(self, caller: Caller, seeded: bool = True, **settings: float) -> Any:
        """The nucleus holds two tokens, and a loop has two steps."""
        signature, requests = caller.signature, [self._request(caller, 0.75) | settings]
        chance = caller.chance(1) if seeded else {}
        if signature.chance == "draw":
            draws = np.full(2 if signature.is_loop else 1, 0.5)
            chance = {"draw": draws if caller.batched or signature.is_loop else 0.5}
        if signature.is_loop:
            return caller.call(requests, [self._rows.repeat(2, 0)], eos=7, limit=2, **chance)
        return caller.call(requests, self._rows, **chance)

    def _learn_output(self, caller: Caller) -> None:
        result = self._call(caller)
        if result is None and caller.changed_input and caller.signature.chance is None:
            caller.in_place = True
            result = self._call(caller)
        if isinstance(result, tuple) and not all(isinstance(id, int | np.integer) for id in result):
            raise TypeError("it returns a tuple; an adapter with returns=(...) can name its parts")
        caller.output = self._output_of(result, caller)
        if caller.output == "logits":
            caller.filler = float(to_numpy(result).min())
        # Code that only a temperature reaches may need another kind of array.
        for answer in (result, self._call(caller, temperature=0.5, top_p=0.95)):
            if caller.output in ("token", "tokens"):
                caller.tokens(answer, 1 if caller.output == "token" else None)
            elif not caller.kept_ids(answer, self._rows)[0]:
                raise ValueError("it keeps no token")

    def _output_of(self, result: Any, caller: Caller) -> Output:
        array = to_numpy(result)
        if caller.signature.is_loop:
            return "tokens"
        if caller.signature.chance is not None or array.ndim == 0:
            return "token"
        if array.dtype.kind == "b":
            return "kept"
        if array.dtype.kind == "f" and array.size:
            is_weights = array.min() >= 0 and 0.5 < array.sum() < 1.1
            return "probs" if self._input == "probs" or is_weights else "logits"
        # A faulty filter may keep one token where two are due, but not when nearly all are.
        several = array.size != 1 or to_numpy(self._call(caller, top_p=0.999)).size > 1
        return "ids" if several else "token"
