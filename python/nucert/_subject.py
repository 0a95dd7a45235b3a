"""A user's function as a subject of the line protocol."""

import json
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._arrays import candidates, dtype_name
from ._caller import Caller, Request
from ._generators import ScriptedGenerator, outputs_used
from ._probe import Probe
from ._signature import Signature

Names = str | Iterable[str]
Reply = dict[str, Any]

_NAMES_PROBS = re.compile(r"(?<!log)(?<!log_)prob", re.IGNORECASE)

# A batched sampler gives many tokens of one row at a call, but not all: calls must differ too.
_MOST_ROWS = 64
_MOST_VALUES = 1 << 20


class Declarations(TypedDict, total=False):
    """What a sampler takes and promises. Each has a default; docs/python.md lists them."""

    name: str
    arrays: Literal["numpy", "torch", "list"]
    device: object
    batched: bool | Literal["per-row"]
    dtype: object
    arithmetic: object
    input: Literal["logits", "probs"]
    scan: Literal["id", "rank"]
    features: Names
    departures: Names
    vocab: tuple[int, int]
    max_logit: float


def listed(values: Any) -> list[Any]:
    """One value, or several."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


class Subject:
    def __init__(self, function: Callable[..., Any], declared: Declarations, mapped: bool) -> None:
        """`mapped` says that the level asks which token each draw gives."""
        signature = Signature(function)
        row = signature.parameters["row"]
        input = declared.get("input", "probs" if _NAMES_PROBS.search(row.name) else "logits")
        if input not in ("logits", "probs"):
            raise ValueError(f"input must be 'logits' or 'probs', but is {input!r}")
        if signature.is_loop and declared.get("batched"):
            raise ValueError("a generation loop cannot be batched")
        dtypes = [dtype_name(dtype) for dtype in listed(declared.get("dtype", []))]
        arithmetic = dtype_name(declared["arithmetic"]) if "arithmetic" in declared else None
        vocab = declared.get("vocab", (1, 262144))
        if len(vocab) != 2 or not 1 <= vocab[0] <= vocab[1] or vocab[0] > 2**24:
            raise ValueError(f"vocab must be (smallest, largest), from 1 to 2^24, but is {vocab}")

        probe = Probe(input, dtypes[0] if dtypes else None, vocab)
        kinds = candidates(declared.get("arrays"), declared.get("device"), signature.kind_hint())
        self._caller = caller = probe.find_caller(
            signature, kinds, declared.get("batched"), arithmetic
        )
        # top_p_sample's own signature promises one draw, scanned in rank order.
        is_preset = signature.names == ["probs", "p", "rng"]
        numpy_rng = signature.chance == "rng" and caller.arrays.name != "torch"
        one_at_a_time = not (caller.python_rng or caller.batched or signature.is_loop)
        inspected = numpy_rng and one_at_a_time and mapped
        self._counts_draws = inspected and is_preset
        seen_scan = probe.scan_of_one_draw(caller) if inspected else None
        scan = declared.get("scan", "rank" if is_preset else seen_scan)
        scripted = seen_scan is not None and scan != "other"
        draws_unasked = signature.chance is None and caller.output in ("token", "tokens")
        self.takes_no_seed = draws_unasked and not probe.obeys_global_seeds(caller)

        settings = [role for role in ("temperature", "top_k") if role in signature.parameters]
        departures = listed(declared.get("departures", [])) + ["in-place"] * caller.in_place
        title = getattr(function, "__name__", type(function).__name__)
        device = f" on {declared['device']}" if "device" in declared else ""
        rows = (
            "batches" if caller.batched else "rows" if signature.is_loop else "rows, one at a time"
        )
        self.description = {
            "protocol": 1,
            "name": declared.get("name", f"{title}, given {caller.arrays.name} {rows}{device}"),
            "ops": _ops(caller) + ["sample"] * scripted,
            "input": input,
            "dtype": dtypes or caller.arrays.usual_dtype,
            "arithmetic": arithmetic,
            "scan": "id" if scan in (None, "other") else scan,
            "features": listed(declared.get("features", ["masks", *settings])),
            "departures": departures,
            "vocab": [int(length) for length in vocab],
            "max_logit": float(declared["max_logit"]) if "max_logit" in declared else None,
        }

    def answer_line(self, line: bytes) -> bytes:
        request = json.loads(line)
        reply = self.description if request["op"] == "describe" else self._answer(request)
        return json.dumps(reply).encode() + b"\n"

    def _answer(self, request: Request) -> Reply:
        self._caller.changed_input = False
        if request["op"] == "batch":
            reply = {"replies": self._answer_batch(request["requests"])}
        else:
            (reply,) = self._attempt([request])
        return {**reply, "input_changed": self._caller.changed_input}

    def _answer_batch(self, requests: list[Request]) -> list[Reply]:
        def settings(request: Request) -> object:
            shared = () if self._caller.batched == "per-row" else ("top_p", "temperature", "top_k")
            return [request.get(key) for key in ("dtype", *shared)]

        replies = []
        for _, members in groupby(requests, settings):
            replies += self._attempt(list(members))
        return replies

    def _attempt(self, requests: Sequence[Request]) -> list[Reply]:
        try:
            # Warnings of overflow are the function's own affair, and would come by the thousand.
            with np.errstate(all="ignore"):
                return self._answer_rows(requests)
        except Exception as error:
            refusal = {"error": _describe(error)}
        if len(requests) == 1:
            return [refusal]
        # One exception cannot say which row it refuses. If none fails alone, the batch did.
        alone = [self._attempt([request])[0] for request in requests]
        return alone if any("error" in reply for reply in alone) else [refusal] * len(requests)

    def _answer_rows(self, requests: Sequence[Request]) -> list[Reply]:
        caller, first = self._caller, requests[0]
        if caller.signature.is_loop:
            return [{"tokens": self._generate(first)}]
        rows = np.array([request[caller.input] for request in requests], dtype=np.float64)
        if first["op"] == "nucleus":
            return [{"ids": ids} for ids in caller.kept_ids(caller.call(requests, rows), rows)]
        if first["op"] == "sample_seeded":
            return [self._sample_seeded(first, rows)]
        draws = np.array([request["draws"] for request in requests], dtype=np.float64)
        columns = [self._sample(requests, rows, column) for column in draws.T]
        return [{"tokens": [column[at] for column in columns]} for at in range(len(requests))]

    def _sample(
        self, requests: Sequence[Request], rows: NDArray[Any], draws: NDArray[Any]
    ) -> list[int]:
        caller = self._caller
        if caller.signature.chance == "rng":
            generator = ScriptedGenerator(float(draws[0]))
            return caller.tokens(caller.call(requests, rows, rng=generator), 1)
        draw = draws if caller.batched else float(draws[0])
        return caller.tokens(caller.call(requests, rows, draw=draw), len(rows))

    def _sample_seeded(self, request: Request, row: NDArray[Any]) -> Reply:
        caller, seed, count = self._caller, request["seed"], request["count"]
        most = max(1, min(_MOST_ROWS, _MOST_VALUES // max(row.size, 1))) if caller.batched else 1
        chance = caller.chance(seed)
        later_seeds = np.random.default_rng(0)
        tokens: list[int] = []
        while len(tokens) < count:
            copies = min(most, count - len(tokens))
            if caller.batched and (seed + len(tokens) // most) % 4 != 0:
                tokens += self._sample_among_decoys(request, row, copies, chance)
            else:
                rows = row.repeat(copies, axis=0) if copies > 1 else row
                tokens += caller.tokens(caller.call([request] * copies, rows, **chance), copies)
            # Each call needs its own seed. Those of two requests differ in the same bits
            # throughout, so a sampler that ignores those bits repeats all its tokens.
            if "seed" in chance:
                chance["seed"] = seed ^ int(later_seeds.integers(2**31))
        if not self._counts_draws:
            return {"tokens": tokens}
        return {"tokens": tokens, "draws_used": outputs_used(chance["rng"], seed, 4 * count + 64)}

    def _sample_among_decoys(
        self, request: Request, row: NDArray[Any], copies: int, chance: dict[str, Any]
    ) -> list[int]:
        """Copies of one row alone would hide a sampler that mixes up its rows or their settings."""
        rows = np.concatenate([row[:, ::-1], row.repeat(copies, axis=0), np.roll(row, 1, axis=1)])
        decoy = request
        if self._caller.batched == "per-row":
            decoy = {
                "dtype": request.get("dtype", "f64"),
                "top_p": 0.5 if request["top_p"] == 1 else 1,
            }
            decoy["temperature"] = max(float(request.get("temperature", 1)), 1)
        result = self._caller.call([decoy, *[request] * copies, decoy], rows, **chance)
        return self._caller.tokens(result, len(rows))[1:-1]

    def _generate(self, request: Request) -> list[int]:
        caller = self._caller
        steps = [np.array(row, dtype=np.float64) for row in request["step_logits"]]
        rows = np.array(steps) if len({len(row) for row in steps}) == 1 else steps
        chance = (
            {"draw": np.array(request["random_values"], dtype=np.float64)}
            if request["op"] == "generate"
            else caller.chance(request["seed"])
        )
        stops = {"eos": request["eos_token_id"], "limit": request["max_new_tokens"]}
        return caller.tokens(caller.call([request], [rows], **stops, **chance), None)


def _ops(caller: Caller) -> list[str]:
    seeded = "" if caller.signature.chance == "draw" else "_seeded"
    if caller.output == "tokens":
        return ["generate" + seeded]
    op = "sample" + seeded if caller.output == "token" else "nucleus"
    # The rows of a seeded batch each have a seed, which one generator cannot honour.
    return [op, "batch"] if caller.batched and op != "sample_seeded" else [op]


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error!s:.600} ({frame.filename}, line {frame.lineno})"
