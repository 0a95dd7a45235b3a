"""Finds out, by calling a function on an easy row, what it takes and what it returns."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from ._arrays import NumPyArrays, to_numpy
from ._caller import Caller, Output
from ._generators import ScriptedGenerator
from ._signature import Signature


class Probe:
    def __init__(self, input: str, dtype: str | None, vocab: tuple[int, int]) -> None:
        self._input, self._dtype = input, dtype
        # The logits are negative, so that probabilities cannot be taken for them.
        length = min(max(vocab[0], 8), vocab[1])
        logits = np.maximum(-1.0 - np.arange(length), -30)
        self._rows = (np.exp(logits) / np.exp(logits).sum() if input == "probs" else logits)[None]

    def find_caller(
        self,
        signature: Signature,
        kinds: Iterable[NumPyArrays],
        batched: bool | Literal["per-row"] | None,
        arithmetic: str | None,
    ) -> Caller:
        failures, errors = [], []
        for arrays in kinds:
            for shape in (False, True) if batched is None and not signature.is_loop else [batched]:
                caller = Caller(signature, arrays, self._input, shape or False, arithmetic)
                try:
                    self._learn_output(caller)
                except Exception as error:
                    given = f"{arrays.name}, {'a batch' if shape else 'one row'}"
                    failures.append(f"\n  {given}: {type(error).__name__}: {error}")
                    errors.append(error)
                else:
                    return caller
        message = "the sampler fails on an easy row, in each way that was tried:"
        raise TypeError(message + "".join(failures)) from errors[0]

    def takes_one_draw(self, caller: Caller) -> bool:
        generator = ScriptedGenerator()
        try:
            caller.call([self._request(caller)], self._rows, rng=generator)
        except Exception:
            return False
        return generator.gave_one_draw()

    def _request(self, caller: Caller) -> dict[str, Any]:
        return {"top_p": 0.75, "dtype": self._dtype or caller.arrays.usual_dtype}

    def _learn_output(self, caller: Caller) -> None:
        signature, requests = caller.signature, [self._request(caller)]
        many = caller.batched or signature.is_loop
        draw = np.array([0.5]) if many else 0.5
        chance = {"draw": draw} if signature.chance == "draw" else caller.chance(1)
        if signature.is_loop:
            caller.output = "tokens"
            caller.tokens(caller.call(requests, [self._rows], eos=0, limit=1, **chance), None)
            return
        result = caller.call(requests, self._rows, **chance)
        if result is None and caller.changed_input and signature.chance is None:
            caller.in_place = True
            result = caller.call(requests, self._rows)
        caller.output = self._output_of(result, caller)
        if caller.output == "token":
            caller.tokens(result, 1)
        else:
            caller.kept_ids(result, self._rows)

    def _output_of(self, result: Any, caller: Caller) -> Output:
        array = to_numpy(result)
        if caller.signature.chance is not None or array.ndim == 0:
            return "token"
        if array.dtype.kind == "b":
            return "kept"
        if array.dtype.kind == "f":
            is_weights = array.min() >= 0 and 0.5 < array.sum() < 1.1
            return "probs" if self._input == "probs" or is_weights else "logits"
        # The nucleus of this row holds two tokens.
        return "token" if array.size == 1 else "ids"
