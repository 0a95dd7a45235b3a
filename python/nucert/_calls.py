"""Puts a case to an adapter, in as many calls as its declarations need."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import seed_globals
from ._declarations import Declarations, listed, one_of, row_lengths
from ._generators import ScriptedGenerator, draws_used
from ._lines import Lines
from ._protocol import OFF, Case, Reply, is_spoiled, vocab_of
from ._request import Form, Request, Tables
from ._returns import Answer, Returned, Returns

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


class Caller:
    def __init__(self, adapter: Callable[..., Any], declared: Declarations) -> None:
        if not callable(adapter):
            raise TypeError(f"the adapter must be callable, but is {type(adapter).__name__}")
        self._adapter = adapter
        self.form = Form(declared)
        self.returns = Returns(declared["returns"])
        self.style = one_of(declared, "style", "function", "stepped", "many", "loop")
        self.randomness = one_of(
            declared, "randomness", "seed", "batch-seed", "generator", "global", "draw"
        )
        self.draws = listed(declared.get("draws", []))
        self.sizes = sorted(declared.get("batch_sizes", []))
        self._check(declared)
        self._declared = declared
        row_lengths(declared)  # Bad ones are refused before the engine starts.
        for dtype in self.form.dtypes:  # One that its arrays lack is a mistake in the options.
            self.form.arrays.make(np.zeros(1), dtype)

        self.lines = Lines()
        self.takes_nan = False  # Whether a batch with a row of NaN is answered.

        self._generator: Any = None
        self.begin_case()

    def begin_case(self) -> None:
        self.requests: list[Request] = []  # The first few.
        self.changed_input = False
        self.own_batch = ""  # The first batch in which it put the row, for a finding to show.

    def _check(self, declared: Declarations) -> None:
        batched, arrays = self.form.batched, self.form.arrays
        if self.style == "loop" and (batched or self.returns.has_kept_set or self.returns.has_list):
            raise ValueError("a loop cannot be batched, or return a kept set or top_logprobs")
        if self.style != "function" and not self.returns.has_token:
            raise ValueError(f"style={self.style!r} needs an adapter that returns a token")
        if self.sizes and not batched:
            raise ValueError("batch_sizes needs batched=True or batched='per-row'")
        if declared.get("layouts") and not arrays.has_views:
            raise ValueError("layouts needs arrays='numpy' or arrays='torch'")
        if self.returns.has_logprob != ("logprobs" in declared) and "like" not in declared:
            raise ValueError(
                "logprobs says where log-probabilities are taken, such as 'raw' or 'final', and "
                "returns says which value holds them: declare both or neither"
            )
        if self.randomness == "generator" and arrays.chance == "key":
            raise ValueError(
                f"randomness='generator' needs a generator, and {arrays.name} has keys"
            )
        is_plain = (self.style, self.randomness) == ("function", "generator")
        shows_draws = is_plain and self.form.shows_draws()
        if self.draws and not (shows_draws and {*self.draws} <= {"chosen", "counted"}):
            raise ValueError(
                "draws may hold 'chosen' and 'counted', for a function of one row with "
                "randomness='generator' and a NumPy generator"
            )

    @property
    def shares_a_seed(self) -> bool:
        return self.returns.has_token and self.randomness not in ("seed", "draw")

    def answer_rows(self, cases: Sequence[Case]) -> list[Reply]:
        most = self.sizes[-1] if self.sizes else len(cases)
        if len(cases) > most:
            return self.answer_rows(cases[:most]) + self.answer_rows(cases[most:])
        first, seed = cases[0], cases[0].get("seed", 0)
        seeds = [_seed_of(case) for case in cases]
        if self.randomness == "global" or min(seeds) < 0:
            seed_globals(max(*seeds, 0))
        if self.randomness == "generator":
            self._generator = self.form.arrays.generator(seed)
        count = first.get("count", len(_draws(first)))
        unstable = "unstable-ties" in self._declared.get("departures", [])
        answers = [Answer(unstable, first=_mark(first) % 2 == 0) for _ in cases]
        if self.style == "loop":
            request = self._request(Tables(self.form, cases), [seed], [first.get("random_values")])
            answers[0].add(self._call(self._adapter, request, None), [0])
        elif count and self.style == "function":
            self._call_for_each_token(cases, count, answers)
        elif count:
            self._start_once(cases, count, answers)
        replies = [answer.reply(first["op"]) for answer in answers]
        if "counted" in self.draws and first["op"] == "sample_seeded":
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
                tables, shape = Tables(self.form, rows), (stop - start, decoys)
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
        wants_decoys = self.shares_a_seed and mark % _CASES_FOR_EACH_WITHOUT_DECOYS != 0
        start = 0
        while start < count:
            most = room if self.form.batched and start >= without_copies else 1
            if self.sizes:  # Padding should waste at most three quarters of a call.
                most = min(most, 4 * (count - start) * len(cases))
                most = max([self.sizes[0], *(size for size in self.sizes if size <= most)])
            decoys = wants_decoys and most > 2
            stop = min(count, start + max(1, (most - 2 * decoys) // len(cases)))
            yield start, stop, decoys
            start = stop

    def _decoys(self, case: Case) -> list[Case]:
        """Its row reversed and its row rotated, with other settings if each row has its own."""
        # A bias that bans the only tokens which the other row leaves would be an error.
        decoy = {key: value for key, value in case.items() if key != "logit_bias"}
        if self.form.batched == "per-row":
            ranges = self._declared.get("ranges", {})
            decoy |= {link: off for link, off in OFF.items() if link not in ranges}
            least, most = ranges.get("top_p", (0.5, 1))
            decoy["top_p"] = least if case["top_p"] == most else most
        key = "probs" if "probs" in case else "logits"
        first, last = (decoy | {key: row} for row in (case[key][::-1], np.roll(case[key], 1)))
        is_nan = self.takes_nan and _mark(case) % _DECOYS_FOR_EACH_OF_NAN == 0
        return [with_nan(first) if is_nan else first, last]

    def _start_once(self, cases: Sequence[Case], count: int, answers: list[Answer]) -> None:
        """The sampler is seeded once for all its tokens, and advances its generator itself."""
        rows = self._padded(list(cases))
        seeds = [_seed_of(case) for case in rows]
        made = count
        if self.style == "many" and self.form.arrays.name == "jax":
            # JAX compiles for each count, so it is given few, and the spare tokens are dropped.
            made = 8 ** math.ceil((count - 1).bit_length() / 3)
        draws = [_draws(case) + [0.5] * (made - count) for case in rows]
        request = self._request(Tables(self.form, rows), seeds, draws, count=made)
        if self.style == "many":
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
        self.changed_input |= first._was_changed()

    def _padded(self, rows: list[Any]) -> list[Any]:
        """The rows, repeated up to the next declared batch size."""
        size = next((size for size in self.sizes if size >= len(rows)), 0)
        return list(islice(cycle(rows), size)) if size else rows

    def _request(self, rows: Tables, seeds: list[int], draws: list[Any], count: int = 1) -> Request:
        """A request with whichever of the seeds and the draws the adapter takes."""
        if len(rows.cases) > 1 and not self.own_batch:
            first = "a row of NaN" if is_spoiled(rows.cases[0]) else "it reversed"
            others = "" if len(rows.distinct) == 1 else f", between {first} and it rotated"
            self.own_batch = f"{len(rows.cases)} rows: copies of it{others}"
        if not self.returns.has_token:
            return Request(rows)
        if self.randomness == "draw":
            return Request(rows, draws=draws, count=count)
        one_seed = self.shares_a_seed or not self.form.batched
        request = Request(rows, seeds=seeds[0] if one_seed else seeds, count=count)
        if self.randomness == "generator":
            chosen = rows.cases[0]["op"] == "sample"
            request.generator = ScriptedGenerator(draws[0]) if chosen else self._generator
        return request

    def _call(self, function: Callable[..., Any], request: Request, count: int | None) -> Returned:
        is_early = len(self.requests) < _TRACED_CALLS
        self.requests += [request] * is_early
        try:
            with self.lines.traced() if is_early else nullcontext():
                result = function(request)
                result = list(result) if isinstance(result, Iterator) else result
            return self.returns.read(result, request, count)
        finally:
            self.changed_input |= request._was_changed()


@cache
def _seed_flips(bits: int) -> NDArray[np.int64]:
    """What each of the first 2^bits tokens flips in its case's seed. The first flips nothing."""
    return np.append(0, np.random.default_rng(0).integers(2**31, size=2**bits))


def _seed_of(case: Case) -> int:
    """A row of a seeded batch may lack one, and then has -1."""
    return int(case.get("seed", -1 if case["op"] == "sample_seeded" else 0))


def with_nan(case: Case) -> Case:
    key = "probs" if "probs" in case else "logits"
    return case | {key: np.full_like(case[key], np.nan)}


def _mark(case: Case) -> int:
    """An arbitrary number, by which a case is put to the sampler in the same way each time."""
    return hash((case.get("seed", 0), *map(float, case.get("draws", ()))))


def _draws(case: Case) -> list[Any]:
    """A sampler that also shows its kept set needs a draw even when only that set is wanted."""
    return case.get("draws", [0.5])  # type: ignore[no-any-return]
