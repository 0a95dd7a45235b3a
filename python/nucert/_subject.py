"""An adapter and its declarations, as a subject of the line protocol."""

import json
import math
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache, cached_property, partial
from itertools import cycle, groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import check_device, seed_globals
from ._declarations import Declarations, describe, listed, one_of, row_lengths, title
from ._generators import ScriptedGenerator, draws_used
from ._lines import Lines
from ._protocol import (
    OFF,
    Case,
    Crash,
    Malformed,
    Reply,
    Unsupported,
    is_spoiled,
    read_case,
    vocab_of,
)
from ._request import LAYOUTS, Form, Request, Tables
from ._returns import Answer, Returned, Returns
from ._survey import easy_case, with_links_read
from ._watch import Unwatchable, Watcher

# A function gives a case's later tokens from copies of its row, so many at a call.
_MOST_ROWS = 256
_MOST_VALUES = 1 << 18
# Kernels often differ with the size of the batch. So a case's first token is drawn without copies,
# and so are all the tokens of the engine's batches and of some lone cases, if they are few.
_MOST_TOKENS_WITHOUT_COPIES = 64
_LONE_CASES_FOR_EACH_WITHOUT_COPIES = 16
# Decoys take the first and the last slot, whose tokens only the cases without decoys can show.
_CASES_FOR_EACH_WITHOUT_DECOYS = 3
_DECOYS_FOR_EACH_OF_NAN = 5
# Tracing slows a call. The first has the rows as they were sent, and the second has copies.
_TRACED_CALLS = 2


class Subject:
    def __init__(self, adapter: Callable[..., Any], declared: Declarations) -> None:
        if not callable(adapter):
            raise TypeError(f"the adapter must be callable, but is {type(adapter).__name__}")
        self._adapter = adapter
        self._form = Form(declared)
        self._returns = Returns(declared["returns"])
        self._style = one_of(declared, "style", "function", "stepped", "many", "loop")
        self._randomness = one_of(
            declared, "randomness", "seed", "batch-seed", "generator", "global", "draw"
        )
        self._draws = listed(declared.get("draws", []))
        self._sizes = sorted(declared.get("batch_sizes", []))
        self._check(declared)
        self._declared = declared
        row_lengths(declared)
        for dtype in self._form.dtypes:  # One that its arrays lack is a mistake in the options.
            self._form.arrays.make(np.zeros(1), dtype)

        self.lines = Lines()
        self._watcher: Watcher | None = None
        self._takes_nan = False  # Whether a batch with a row of NaN is answered.
        # A device may refuse by an assert that ends the process, which must not be provoked.
        self._spares_device = str(declared.get("device", "cpu")) != "cpu"
        self._spares_device &= "validation" not in declared.get("features", ())

        # These last for one case.
        self._requests: list[Request] = []  # The first few.
        self._generator: Any = None
        self._changed_input = False
        self._own_batch = ""  # The first batch in which it put the row, for a finding to show.

    def _check(self, declared: Declarations) -> None:
        batched, arrays = self._form.batched, self._form.arrays
        if self._style == "loop" and (
            batched or self._returns.has_kept_set or self._returns.has_list
        ):
            raise ValueError("a loop cannot be batched, or return a kept set or top_logprobs")
        if self._style != "function" and not self._returns.has_token:
            raise ValueError(f"style={self._style!r} needs an adapter that returns a token")
        if self._sizes and not batched:
            raise ValueError("batch_sizes needs batched=True or batched='per-row'")
        if declared.get("layouts") and not arrays.has_views:
            raise ValueError("layouts needs arrays='numpy' or arrays='torch'")
        if self._returns.has_logprob != ("logprobs" in declared) and "like" not in declared:
            raise ValueError(
                "logprobs says where log-probabilities are taken, such as 'raw' or 'final', and "
                "returns says which value holds them: declare both or neither"
            )
        if self._randomness == "generator" and arrays.chance == "key":
            raise ValueError(
                f"randomness='generator' needs a generator, and {arrays.name} has keys"
            )
        is_plain = (self._style, self._randomness) == ("function", "generator")
        shows_draws = is_plain and self._form.shows_draws()
        if self._draws and not (shows_draws and {*self._draws} <= {"chosen", "counted"}):
            raise ValueError(
                "draws may hold 'chosen' and 'counted', for a function of one row with "
                "randomness='generator' and a NumPy generator"
            )

    @cached_property
    def _description(self) -> Reply:
        """The calls that it takes wait for the engine, which breaks off one that hangs."""
        declared = with_links_read(self._declared, self._form, lambda case: self._try([case]))
        easy = easy_case(declared, self._form, set())
        if "layouts" not in declared and self._form.arrays.has_views and self._style != "loop":
            # One that it refuses outright can give no wrong answer.
            rows = 2 if self._form.batched else 1
            taken = [name for name in LAYOUTS if self._answers([easy | {"layout": name}] * rows)]
            declared = declared | {"layouts": taken}
        if self._shares_a_seed and self._form.batched and not self._spares_device:
            self._takes_nan = self._answers([easy, _with_nan(easy), easy])
        shows_only_tokens = self._ops() in (["sample_seeded"], ["sample_seeded", "batch"])
        if shows_only_tokens and declared.get("watch", True) and self._sizes[:1] in ([], [1]):
            with suppress(Exception), np.errstate(all="ignore"):
                self._watcher = Watcher(partial(self._token_for, easy))
        found = {"name": title(self._adapter, declared), "ops": self._ops()}
        found |= {"watched": True} if self._watcher else {}
        return describe(declared, dtype=self._form.dtypes, **found)

    def _try(self, cases: list[Case]) -> None:
        self._requests = []
        op = "sample_seeded" if self._returns.has_token else "nucleus"
        with np.errstate(all="ignore"):
            self._answer_rows([case | {"op": op} for case in cases])

    def _answers(self, cases: list[Case]) -> bool:
        try:
            self._try(cases)
        except Exception as error:
            return isinstance(error, Malformed)
        return True

    def _ops(self) -> list[str]:
        seeded = "" if self._randomness == "draw" else "_seeded"
        if self._style == "loop":
            return ["generate" + seeded]
        ops = ["nucleus"] * (self._returns.has_kept_set or self._watcher is not None)
        ops += ["sample" + seeded] * self._returns.has_token
        ops += ["sample"] * ("chosen" in self._draws)
        # The rows of a seeded batch each have a seed, which one generator cannot honour.
        return ops + ["batch"] * (bool(self._form.batched) and not self._shares_a_seed)

    @property
    def _shares_a_seed(self) -> bool:
        return self._returns.has_token and self._randomness not in ("seed", "draw")

    def answer_line(self, line: bytes) -> bytes:
        """Raises Crash if this process can answer no more."""
        case = read_case(line)
        description = self._description
        reply = description if case["op"] == "describe" else self._answer(case)
        return json.dumps(reply).encode() + b"\n"

    def requests_for(self, cases: Sequence[Case]) -> Iterator[Request]:
        """For each case, one request of each size of batch in which it is put to the adapter."""
        for case in cases:
            is_watched = case["op"] == "nucleus" and not self._returns.has_kept_set
            self._answer(
                case | {"op": "sample_seeded", "count": 1, "seed": 1} if is_watched else case
            )
            for request in {len(one.cases): one for one in reversed(self._requests)}.values():
                yield Request(
                    request._tables, seeds=request._seeds, draws=request._draws, count=request.count
                )

    def _answer(self, case: Case) -> Reply:
        self._changed_input, self._own_batch, self._requests = False, "", []
        try:
            if case["op"] == "batch":
                if self._spares_device and any(map(is_spoiled, case["requests"])):
                    return {"error": "a row that is invalid is not sent to a device"}
                calls = groupby(case["requests"], self._shared_by_a_call)
                reply: Reply = {"replies": [r for _, rows in calls for r in self._attempt([*rows])]}
            else:
                (reply,) = self._attempt([case])
                reply |= {"batch": self._own_batch} if self._own_batch else {}
        except Malformed as error:
            reply = {"malformed": str(error)}
        return {**reply, "input_changed": self._changed_input}

    def _shared_by_a_call(self, case: Case) -> object:
        settings = () if self._form.batched == "per-row" else OFF
        return [case.get(key) for key in ("dtype", *settings)]

    def _attempt(self, cases: Sequence[Case]) -> list[Reply]:
        try:
            # Warnings of overflow are the sampler's own affair, and would come by the thousand.
            with np.errstate(all="ignore"):
                if cases[0]["op"] == "nucleus" and not self._returns.has_kept_set:
                    return [self._watched(case) for case in cases]
                return self._answer_rows(cases)
        except Exception as error:
            refusal = refusal_for(error, self._form)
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
        (reply,) = self._answer_rows([case | {"op": "sample_seeded", "seed": seed, "count": 1}])
        return int(reply["tokens"][0])

    def _watched(self, case: Case) -> Reply:
        call, row = partial(self._token_for, case), case.get("logits", case.get("probs"))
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

    def _answer_rows(self, cases: Sequence[Case]) -> list[Reply]:
        most = self._sizes[-1] if self._sizes else len(cases)
        if len(cases) > most:
            return self._answer_rows(cases[:most]) + self._answer_rows(cases[most:])
        first, seed = cases[0], cases[0].get("seed", 0)
        seeds = [_seed_of(case) for case in cases]
        if self._randomness == "global" or min(seeds) < 0:
            seed_globals(max(*seeds, 0))
        if self._randomness == "generator":
            self._generator = self._form.arrays.generator(seed)
        count = first.get("count", len(_draws(first)))
        unstable = "unstable-ties" in self._declared.get("departures", [])
        answers = [Answer(unstable, first=_mark(first) % 2 == 0) for _ in cases]
        if self._style == "loop":
            request = self._request(Tables(self._form, cases), [seed], [first.get("random_values")])
            answers[0].add(self._call(self._adapter, request, None), [0])
        elif count and self._style == "function":
            self._call_for_each_token(cases, count, answers)
        elif count:
            self._start_once(cases, count, answers)
        replies = [answer.reply(first["op"]) for answer in answers]
        if "counted" in self._draws and first["op"] == "sample_seeded":
            replies[0]["draws_used"] = draws_used(self._generator, seed, 4 * count + 64)
        return replies

    def _call_for_each_token(
        self, cases: Sequence[Case], count: int, answers: list[Answer]
    ) -> None:
        """Each token has a seed of its own, so it cannot matter which call it comes from."""
        # Two cases' seeds differ in the same bits throughout, so a sampler that ignores those
        # bits repeats all its tokens.
        own_seeds = np.array([_seed_of(case) for case in cases])
        flipped = _seed_flips(count.bit_length())[:count, None] ^ own_seeds
        seeds = np.where(own_seeds < 0, -1, flipped).ravel().tolist()
        draws = np.array([_draws(case) for case in cases], np.float64).T.ravel().tolist()
        shape = None
        for start, stop, decoys in self._calls(cases, count):
            due = slice(start * len(cases), stop * len(cases))
            if shape != (stop - start, decoys):
                rows = self._padded([*cases] * (stop - start + 2 * decoys))
                if decoys:
                    rows[0], rows[-1] = self._decoys(cases[0])
                tables, shape = Tables(self._form, rows), (stop - start, decoys)
            request = self._request(tables, self._padded(seeds[due]), self._padded(draws[due]))
            given = self._call(self._adapter, request, 1)
            for at, answer in enumerate(answers):
                answer.add(given, range(decoys + at, decoys + due.stop - due.start, len(cases)))

    def _calls(self, cases: Sequence[Case], count: int) -> Iterator[tuple[int, int, bool]]:
        """For each call: the tokens that it starts and stops at, and whether it has decoys."""
        room = min(_MOST_ROWS, _MOST_VALUES // max(vocab_of(cases[0]), 1))
        mark = _mark(cases[0])
        as_sent = len(cases) > 1 or mark % _LONE_CASES_FOR_EACH_WITHOUT_COPIES == 0
        without_copies = count if as_sent and count <= _MOST_TOKENS_WITHOUT_COPIES else 1
        # With no batches from the engine, copies alone would hide rows being mixed up.
        wants_decoys = self._shares_a_seed and mark % _CASES_FOR_EACH_WITHOUT_DECOYS != 0
        start = 0
        while start < count:
            most = room if self._form.batched and start >= without_copies else 1
            if self._sizes:  # Padding should waste at most three quarters of a call.
                most = min(most, 4 * (count - start) * len(cases))
                most = max([self._sizes[0], *(size for size in self._sizes if size <= most)])
            decoys = wants_decoys and most > 2
            stop = min(count, start + max(1, (most - 2 * decoys) // len(cases)))
            yield start, stop, decoys
            start = stop

    def _decoys(self, case: Case) -> list[Case]:
        """Its row reversed and its row rotated, with other settings if each row has its own."""
        # A bias that bans the only tokens which the other row leaves would be an error.
        decoy = {key: value for key, value in case.items() if key != "logit_bias"}
        if self._form.batched == "per-row":
            ranges = self._declared.get("ranges", {})
            decoy |= {link: off for link, off in OFF.items() if link not in ranges}
            least, most = ranges.get("top_p", (0.5, 1))
            decoy["top_p"] = least if case["top_p"] == most else most
        key = "probs" if "probs" in case else "logits"
        first, last = (decoy | {key: row} for row in (case[key][::-1], np.roll(case[key], 1)))
        is_nan = self._takes_nan and _mark(case) % _DECOYS_FOR_EACH_OF_NAN == 0
        return [_with_nan(first) if is_nan else first, last]

    def _start_once(self, cases: Sequence[Case], count: int, answers: list[Answer]) -> None:
        """The sampler is seeded once for all its tokens, and advances its generator itself."""
        rows = self._padded(list(cases))
        seeds = [_seed_of(case) for case in rows]
        made = count
        if self._style == "many" and self._form.arrays.name == "jax":
            # JAX compiles for each count, so it is given few, and the spare tokens are dropped.
            made = 8 ** math.ceil((count - 1).bit_length() / 3)
        draws = [_draws(case) + [0.5] * (made - count) for case in rows]
        request = self._request(Tables(self._form, rows), seeds, draws, count=made)
        if self._style == "many":
            given = self._call(self._adapter, request, made)
            for at, answer in enumerate(answers):
                answer.add(given, [at])
                del answer.tokens[count:], answer.logprobs[count:]
            return
        with self.lines.traced():
            first, sampler = request, self._adapter(request)
        for step in range(count):
            request = request._for_step(step, first._draws and [row[step] for row in draws])
            given = self._call(sampler, request, 1)
            for at, answer in enumerate(answers):
                answer.add(given, [at])
        self._changed_input |= first._was_changed()

    def _padded(self, rows: list[Any]) -> list[Any]:
        """The rows, repeated up to the next declared batch size."""
        size = next((size for size in self._sizes if size >= len(rows)), 0)
        return list(islice(cycle(rows), size)) if size else rows

    def _request(self, rows: Tables, seeds: list[int], draws: list[Any], count: int = 1) -> Request:
        """A request with whichever of the seeds and the draws the adapter takes."""
        if len(rows.cases) > 1 and not self._own_batch:
            first = "a row of NaN" if is_spoiled(rows.cases[0]) else "it reversed"
            others = "" if len(rows.distinct) == 1 else f", between {first} and it rotated"
            self._own_batch = f"{len(rows.cases)} rows: copies of it{others}"
        if not self._returns.has_token:
            return Request(rows)
        if self._randomness == "draw":
            return Request(rows, draws=draws, count=count)
        one_seed = self._shares_a_seed or not self._form.batched
        request = Request(rows, seeds=seeds[0] if one_seed else seeds, count=count)
        if self._randomness == "generator":
            chosen = rows.cases[0]["op"] == "sample"
            request.generator = ScriptedGenerator(draws[0]) if chosen else self._generator
        return request

    def _call(self, function: Callable[..., Any], request: Request, count: int | None) -> Returned:
        is_early = len(self._requests) < _TRACED_CALLS
        self._requests += [request] * is_early
        try:
            with self.lines.traced() if is_early else nullcontext():
                result = function(request)
                result = list(result) if isinstance(result, Iterator) else result
            return self._returns.read(result, request, count)
        finally:
            self._changed_input |= request._was_changed()


def refusal_for(error: Exception, form: Form) -> Reply:
    """The reply to a case on which the user's code raised. Crash and Malformed are no refusal."""
    try:
        check_device(form.arrays)
    except RuntimeError:
        raise Crash(f"the device is lost, after {_describe(error)}") from error
    if isinstance(error, Malformed):
        raise error
    if isinstance(error, Unsupported):
        return {"unsupported": str(error) or "the adapter raised Unsupported"}
    return {"error": _describe(error)}


@cache
def _seed_flips(bits: int) -> NDArray[np.int64]:
    """What each of the first 2^bits tokens flips in its case's seed. The first flips nothing."""
    return np.append(0, np.random.default_rng(0).integers(2**31, size=2**bits))


def _seed_of(case: Case) -> int:
    """A row of a seeded batch may lack one, and then has -1."""
    return int(case.get("seed", -1 if case["op"] == "sample_seeded" else 0))


def _with_nan(case: Case) -> Case:
    key = "probs" if "probs" in case else "logits"
    return case | {key: np.full_like(case[key], np.nan)}


def _mark(case: Case) -> int:
    """An arbitrary number, by which a case is put to the sampler in the same way each time."""
    return hash((case.get("seed", 0), *map(float, case.get("draws", ()))))


def _draws(case: Case) -> list[Any]:
    """A sampler that also shows its kept set needs a draw even when only that set is wanted."""
    return case.get("draws", [0.5])  # type: ignore[no-any-return]


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error!s:.600} ({frame.filename}, line {frame.lineno})"
