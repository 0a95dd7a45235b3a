"""An engine or a generation loop, as a subject that answers scenarios."""

import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import seed_globals, to_numpy
from ._declarations import Declarations, describe, listed, row_lengths, title
from ._protocol import Case, Malformed, Reply, read_case
from ._request import Form
from ._scenario import TableModel, request_at
from ._subject import refusal_for
from ._survey import descriptions, with_links_read

STYLES = ("scenario", "generate")
_OF_SAMPLERS = "returns randomness draws batched batch_sizes input scan layouts padded_to watch"
# A prefill of one token in each step passes the longest generated prompt well within this.
_MOST_IDLE_STEPS = 5000
# A request that is this far past its limit has shown its fault, and is waited for no longer.
_SPARE_TOKENS = 16
# Steps that overlap, or a pipeline of four stages, may still deliver what they had begun.
_STEPS_IN_FLIGHT = 4


class ScenarioSubject:
    def __init__(self, function: Callable[..., Any], declared: Declarations) -> None:
        for key in declared.keys() & _OF_SAMPLERS.split():
            raise ValueError(f"{key} is for a sampler, and not for style={declared['style']!r}")
        self._function, self._form = function, Form(declared)
        self._is_loop = declared["style"] == "generate"
        self._declared = declared
        self._can_preempt = not self._is_loop and hasattr(self._trial_engine(), "preempt")
        if "preemption" in declared.get("features", ()) and not self._can_preempt:
            raise ValueError("the feature preemption needs an engine with a method preempt")
        self._descriptions = descriptions(self._describe(declared), self._survey)

    def _survey(self) -> Reply:
        return self._describe(with_links_read(self._declared, self._form, self._try))

    def _describe(self, declared: Declarations) -> Reply:
        name = title(self._function, declared)
        description = describe(declared, name=name, ops=["scenario"], dtype=self._form.dtypes)
        features = description["features"]
        features += ["preemption"] * (self._can_preempt and "preemption" not in features)
        return description

    def _try(self, case: Case) -> None:
        request = case | {"prompt_tokens": [0, 1 % len(case["logits"])], "max_new_tokens": 3}
        scenario = {"op": "scenario", "rows": [case["logits"]], "dtype": case["dtype"]}
        scenario |= {"requests": [request], "script": [{"add": 0}], "logprobs": "raw"}
        self._answer(scenario | {"notes_reads": True})

    def _trial_engine(self) -> object:
        least, most = row_lengths(self._declared)
        length = listed(self._declared.get("lengths", [min(max(least, 4), most)]))[0]
        scenario = {"rows": [np.zeros(length)], "dtype": self._form.dtypes[0]}
        engine = self._function(TableModel(self._form, scenario))
        for method in ("add", "step", "remove"):
            if not hasattr(engine, method):
                raise TypeError(
                    f"style='scenario' needs an engine with the methods add, step and remove, but "
                    f"{type(engine).__name__} has no {method}; "
                    "for a plain loop, use style='generate'"
                )
        return engine

    def answer_line(self, line: bytes) -> bytes:
        """Raises Crash if this process can answer no more."""
        case = read_case(line)
        # An engine that draws from a global generator then answers a case alike each time.
        seed_globals(zlib.crc32(line) >> 1)
        reply = next(self._descriptions) if case["op"] == "describe" else self._answer(case)
        return json.dumps(reply).encode() + b"\n"

    def _answer(self, scenario: Case) -> Reply:
        if scenario["op"] != "scenario":
            return {"unsupported": "an engine takes only scenarios"}
        model, player = TableModel(self._form, scenario), _Player(scenario, self._form)
        try:
            with np.errstate(all="ignore"):
                if self._is_loop:
                    player.run_each(self._function, model)
                else:
                    player.play(self._function(model))
        except Malformed as error:
            return {"malformed": str(error)}
        except Exception as error:
            return refusal_for(error, self._form)
        return {"replies": player.replies}


class _Player:
    """Plays a script, and records all that the engine gives. Only the engine ends a request."""

    def __init__(self, scenario: Case, form: Form) -> None:
        self._scenario, self._form = scenario, form
        self._running: set[int] = set()
        self._steps = 0
        self._removed_at: dict[int, int] = {}
        self.replies: list[Reply] = [{"tokens": [], "logprobs": []} for _ in scenario["requests"]]

    def run_each(self, generate: Callable[..., Any], model: TableModel) -> None:
        for event in self._scenario["script"]:
            if "add" in event:
                given = generate(model, request_at(self._scenario, event["add"], self._form))
                has_logprobs = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0])
                self._record(event["add"], *(given if has_logprobs else [given]))

    def play(self, engine: Any) -> None:
        for event in self._scenario["script"]:
            ((kind, number),) = event.items()
            if kind == "add":
                self._running.add(number)
                engine.add(request_at(self._scenario, number, self._form))
            elif kind == "remove":  # A client may cancel just as its request ends.
                self._running.discard(number)
                self._removed_at.setdefault(number, self._steps)
                engine.remove(number)
            elif kind == "preempt" and number in self._running:
                engine.preempt(number)
            for _ in range(number if kind == "step" else 0):
                if self._running:
                    self._step(engine)
        idle = 0
        while self._running:
            idle = 0 if self._step(engine) else idle + 1
            if idle > _MOST_IDLE_STEPS:
                raise Malformed(
                    f"request {min(self._running)} has not finished, but got no token in "
                    f"{_MOST_IDLE_STEPS} steps"
                )

    def _step(self, engine: Any) -> bool:
        """Whether a request that was running got a token."""
        progressed = False
        self._steps += 1
        for output in engine.step() or ():
            if not isinstance(output, tuple | list) or len(output) not in (3, 4):
                raise Malformed(
                    "step must give (id, tokens, finished) or (id, tokens, finished, logprobs) "
                    f"for each request, but gave {output!r:.100}"
                )
            id_, tokens, finished, *logprobs = output
            if id_ not in range(len(self.replies)):
                raise Malformed(f"step gave tokens for {id_!r:.100}, which is no request's id")
            count = self._record(id_, tokens, *logprobs)
            late = self._steps - self._removed_at.get(id_, self._steps)
            if count and late > _STEPS_IN_FLIGHT:
                raise Malformed(f"request {id_} got tokens {late} steps after it was removed")
            progressed |= count > 0 and id_ in self._running
            limit = self._scenario["requests"][id_]["max_new_tokens"] + _SPARE_TOKENS
            if finished or len(self.replies[id_]["tokens"]) > limit:
                self._running.discard(id_)
        return progressed

    def _record(self, id_: int, tokens: Any, logprobs: Any = None) -> int:
        if not _is_list_of(int, tokens):
            array = to_numpy(list(tokens) if hasattr(tokens, "__next__") else tokens)
            if array.size and (array.dtype.kind not in "iu" or array.squeeze().ndim > 1):
                raise Malformed(f"tokens must be IDs, but are {tokens!r:.100}")
            tokens = array.ravel().tolist()
        self.replies[id_]["tokens"] += tokens
        if logprobs is not None:
            if "logprobs" not in self._scenario:
                raise Malformed("it gave log-probabilities, but logprobs= does not say of what")
            if not _is_list_of(float, logprobs):
                logprobs = to_numpy(logprobs).ravel().tolist()
            self.replies[id_]["logprobs"] += logprobs
        return len(tokens)


def _is_list_of(kind: type, values: Any) -> bool:
    """Such a list is taken as it is, since NumPy would cost more than the engine's own step."""
    return type(values) is list and set(map(type, values)) <= {kind}
