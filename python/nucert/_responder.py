"""The subject's end of the line protocol, whatever kind of sampler is behind it."""

import base64
import json
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

Case = dict[str, Any]
Reply = dict[str, Any]

# The value at which each numeric link does nothing, and at which a case leaves it out.
OFF = {
    "top_p": 1.0,
    "temperature": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}


class Unsupported(Exception):
    """An adapter raises this for a case that it cannot put to its sampler. That checks nothing."""


class Responder(ABC):
    description: dict[str, Any]
    batched: bool | str = False
    takes_no_seed = False
    # The first batch in which it put a lone case's row, in words, for a finding to show.
    _own_batch = ""

    @abstractmethod
    def _answer_rows(self, cases: Sequence[Case]) -> list[Reply]:
        """Reply to cases that the sampler can take together, or raise what it raises."""

    @abstractmethod
    def _input_was_changed(self) -> bool:
        """Whether the sampler changed an argument since this was last asked."""

    def answer_line(self, line: bytes) -> bytes:
        case = json.loads(line)
        reply = self.description if case["op"] == "describe" else self._answer(case)
        return json.dumps(reply).encode() + b"\n"

    def _answer(self, case: Case) -> Reply:
        for member in case.get("requests", [case]):
            _decode_rows(member)
        self._input_was_changed()
        if case["op"] == "batch":
            groups = (list(group) for _, group in groupby(case["requests"], self._shared_by_a_call))
            reply: Reply = {"replies": [one for group in groups for one in self._attempt(group)]}
        else:
            self._own_batch = ""
            (reply,) = self._attempt([case])
            if self._own_batch:
                reply["batch"] = self._own_batch
        return {**reply, "input_changed": self._input_was_changed()}

    def _shared_by_a_call(self, case: Case) -> object:
        settings = () if self.batched == "per-row" else OFF
        return [case.get(key) for key in ("dtype", *settings)]

    def _attempt(self, cases: Sequence[Case]) -> list[Reply]:
        try:
            # Warnings of overflow are the sampler's own affair, and would come by the thousand.
            with np.errstate(all="ignore"):
                return self._answer_rows(cases)
        except Unsupported as error:
            refusal = {"unsupported": str(error) or "the adapter raised Unsupported"}
        except Exception as error:
            refusal = {"error": _describe(error)}
        if len(cases) == 1:
            return [refusal]
        # One exception cannot say which row it refuses. If none fails alone, the batch did.
        alone = [self._attempt([case])[0] for case in cases]
        refused = any(refusal.keys() & reply.keys() for reply in alone)
        return alone if refused else [refusal] * len(cases)


def _decode_rows(case: Case) -> None:
    dtype = case.get("dtype", "f64")
    for key in case.keys() & {"logits", "probs"}:
        case[key] = _decode(case[key], dtype)
    if "step_logits" in case:
        case["step_logits"] = [_decode(row, dtype) for row in case["step_logits"]]


def _decode(row: str | list[Any], dtype: str) -> NDArray[np.float64]:
    if not isinstance(row, str):
        return np.array(row, dtype=np.float64)
    data = base64.b64decode(row)
    if dtype == "bf16":  # It is the upper half of a float32.
        data, dtype = (np.frombuffer(data, "<u2").astype("<u4") << 16).tobytes(), "f32"
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, f"<f{int(dtype[1:]) // 8}").astype(np.float64)


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error!s:.600} ({frame.filename}, line {frame.lineno})"
