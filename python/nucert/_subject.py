"""An adapter and its declarations, as a subject of the line protocol."""

import json
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ._arrays import check_device
from ._calls import Caller, with_nan
from ._declarations import Declarations, describe, row_lengths, title
from ._protocol import OFF, Case, Crash, Malformed, Reply, Unsupported, is_spoiled, read_case
from ._request import LAYOUTS, Form, Request
from ._survey import descriptions, easy_case, with_links_read
from ._watch import Unwatchable, Watcher


class Subject:
    def __init__(self, adapter: Callable[..., Any], declared: Declarations) -> None:
        self._caller, self._declared = Caller(adapter, declared), declared
        self._name, self.lines = title(adapter, declared), self._caller.lines
        self._watcher: Watcher | None = None
        self._descriptions = descriptions(self._describe(declared), self._survey)
        # A device may refuse by an assert that ends the process, which must not be provoked.
        self._spares_device = str(declared.get("device", "cpu")) != "cpu"
        self._spares_device &= "validation" not in declared.get("features", ())

    def _survey(self) -> Reply:
        caller, form = self._caller, self._caller.form
        declared = with_links_read(self._declared, form, lambda case: self._answers([case]))
        easy = easy_case(declared, form, set())
        if "layouts" not in declared and form.arrays.has_views and caller.style != "loop":
            # One that it refuses outright can give no wrong answer.
            rows = 2 if form.batched else 1
            taken = [name for name in LAYOUTS if self._answers([easy | {"layout": name}] * rows)]
            declared = declared | {"layouts": taken}
        if caller.shares_a_seed and form.batched and not self._spares_device:
            caller.takes_nan = self._answers([easy, with_nan(easy), easy])
        shows_only_tokens = self._ops() in (["sample_seeded"], ["sample_seeded", "batch"])
        if shows_only_tokens and declared.get("watch", True) and caller.sizes[:1] in ([], [1]):
            with suppress(Exception), np.errstate(all="ignore"):
                self._watcher = Watcher(partial(self._token_for, easy), row_lengths(declared)[0])
        return self._describe(declared)

    def _describe(self, declared: Declarations) -> Reply:
        found = {"greedy_optional": True, "watched": self._watcher is not None}
        dtypes = self._caller.form.dtypes
        return describe(declared, name=self._name, ops=self._ops(), dtype=dtypes, **found)

    def _answers(self, cases: list[Case]) -> bool:
        """Whether it gives any answer. A lost device is a crash here, and not of the next case."""
        self._caller.begin_case()
        op = "sample_seeded" if self._caller.returns.has_token else "nucleus"
        try:
            with np.errstate(all="ignore"):
                self._caller.answer_rows([case | {"op": op} for case in cases])
        except Exception as error:
            layout = cases[0].get("layout")
            given = f" on {layout} views (which layouts= can leave out)" if layout else ""
            _require_device(error, self._caller.form, given)
            return isinstance(error, Malformed)
        return True

    def _ops(self) -> list[str]:
        caller = self._caller
        seeded = "" if caller.randomness == "draw" else "_seeded"
        if caller.style == "loop":
            return ["generate" + seeded]
        ops = ["nucleus"] * (caller.returns.has_kept_set or self._watcher is not None)
        ops += ["sample" + seeded] * caller.returns.has_token
        ops += ["sample"] * ("chosen" in caller.draws)
        # The rows of a seeded batch each have a seed, which one generator cannot honour.
        return ops + ["batch"] * (bool(caller.form.batched) and not caller.shares_a_seed)

    def _needs_watching(self, case: Case) -> bool:
        return case["op"] == "nucleus" and not self._caller.returns.has_kept_set

    def answer_line(self, line: bytes) -> bytes:
        """Raises Crash if this process can answer no more."""
        case = read_case(line)
        reply = next(self._descriptions) if case["op"] == "describe" else self._answer(case)
        return json.dumps(reply).encode() + b"\n"

    def requests_for(self, cases: Sequence[Case]) -> Iterator[Request]:
        """For each case, one request of each size of batch in which it is put to the adapter."""
        for case in cases:
            self._answer(_for_one_token(case, 1) if self._needs_watching(case) else case)
            by_size = {len(request.cases): request for request in self._caller.requests[::-1]}
            for used in by_size.values():
                yield Request(used._tables, seeds=used._seeds, draws=used._draws, count=used.count)

    def _answer(self, case: Case) -> Reply:
        self._caller.begin_case()
        try:
            if case["op"] == "batch":
                if self._spares_device and any(map(is_spoiled, case["requests"])):
                    return {"error": "a row that is invalid is not sent to a device"}
                calls = groupby(case["requests"], self._shared_by_a_call)
                reply: Reply = {"replies": [r for _, rows in calls for r in self._attempt([*rows])]}
            else:
                (reply,) = self._attempt([case])
                reply |= {"batch": self._caller.own_batch} if self._caller.own_batch else {}
        except Malformed as error:
            reply = {"malformed": str(error)}
        return {**reply, "input_changed": self._caller.changed_input}

    def _shared_by_a_call(self, case: Case) -> object:
        settings = () if self._caller.form.batched == "per-row" else OFF
        return [case.get(key) for key in ("dtype", *settings)]

    def _attempt(self, cases: Sequence[Case]) -> list[Reply]:
        try:
            # Warnings of overflow are the sampler's own affair, and would come by the thousand.
            with np.errstate(all="ignore"):
                if self._needs_watching(cases[0]):
                    return [self._watched(case) for case in cases]
                return self._caller.answer_rows(cases)
        except Exception as error:
            refusal = refusal_for(error, self._caller.form)
        if len(cases) == 1:
            return [refusal]
        # One exception cannot say which row it refuses. If none fails alone, the batch did.
        alone = [self._attempt([case])[0] for case in cases]
        rest = [at for at, reply in enumerate(alone) if not refusal.keys() & reply.keys()]
        if len(rest) == len(cases):
            return [refusal] * len(cases)
        # The others go together again, or a refused row would hide the faults of its batch.
        together = iter(self._attempt([cases[at] for at in rest]) if rest else [])
        return [next(together) if at in rest else reply for at, reply in enumerate(alone)]

    def _token_for(self, case: Case, seed: int) -> int:
        (reply,) = self._caller.answer_rows([_for_one_token(case, seed)])
        return int(reply["tokens"][0])

    def _watched(self, case: Case) -> Reply:
        call, row = partial(self._token_for, case), case["probs" if "probs" in case else "logits"]
        try:
            if not self._watcher:
                raise Unwatchable("it is not a kind that nucert knows")
            mark = zlib.crc32(np.append(row, case.get("top_p", 1.0)).tobytes())
            temperature = float(case.get("temperature", 1.0))
            return {"watched": self._watcher.reply(call, len(row), temperature, mark)}
        except Exception as error:
            if not isinstance(error, Unwatchable):
                call(0)  # Only what it raises when it is left alone is a refusal.
            return {"unsupported": f"its draw could not be watched: {error!s:.200}"}


def _for_one_token(case: Case, seed: int) -> Case:
    return case | {"op": "sample_seeded", "seed": seed, "count": 1}


def _require_device(error: Exception, form: Form, given: str = "") -> None:
    try:
        check_device(form.arrays)
    except RuntimeError:
        raise Crash(f"the device is lost{given}, after {_describe(error)}") from error


def refusal_for(error: Exception, form: Form) -> Reply:
    """The reply to a case on which the user's code raised. Crash and Malformed are no refusal."""
    _require_device(error, form)
    if isinstance(error, Malformed):
        raise error
    if isinstance(error, Unsupported):
        return {"unsupported": str(error) or "the adapter raised Unsupported"}
    return {"error": _describe(error)}


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error!s:.600} ({frame.filename}, line {frame.lineno})"
