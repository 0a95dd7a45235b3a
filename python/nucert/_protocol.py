"""Cases as the line protocol has them, and the ways in which one may go unanswered."""

import base64
import json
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


class Malformed(Exception):
    """The sampler returned nonsense. That is no refusal, so it is wrong for invalid input too."""


class Crash(Exception):
    """The sampler has left this process unable to answer any further case."""


def read_case(line: bytes) -> Case:
    """The case, with each row as a float64 array."""
    case: Case = json.loads(line)
    for member in case["requests"] if case["op"] == "batch" else [case]:
        dtype = member.get("dtype", "f64")
        for key in member.keys() & {"logits", "probs"}:
            member[key] = _decode(member[key], dtype)
        for key in member.keys() & {"step_logits", "rows", "draft_rows"}:
            member[key] = [_decode(row, dtype) for row in member[key]]
    return case


def encode_row(row: NDArray[Any]) -> str:
    return base64.b64encode(row.astype("<f8").tobytes()).decode()


def vocab_of(case: Case) -> int:
    if "step_logits" in case:
        return max(map(len, case["step_logits"]), default=1)
    return len(case["probs" if "probs" in case else "logits"])


def is_spoiled(case: Case) -> bool:
    """Whether its row has NaN, or no token to draw."""
    if "probs" in case:
        return not case["probs"].max(initial=0) > 0
    return "logits" in case and not np.isfinite(case["logits"].max(initial=-np.inf))


def _decode(row: str | list[Any], dtype: str) -> NDArray[np.float64]:
    if not isinstance(row, str):
        return np.array(row, dtype=np.float64)
    data = base64.b64decode(row)
    if dtype == "bf16":  # It is the upper half of a float32.
        data, dtype = (np.frombuffer(data, "<u2").astype("<u4") << 16).tobytes(), "f32"
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, f"<f{int(dtype[1:]) // 8}").astype(np.float64)
