"""An adapter, which takes a `Request` and is declared in full, as a subject of the protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import candidates, seed_globals
from ._declarations import Declarations, describe, listed, one_of, row_lengths
from ._request import Form, Request, Tables, vocab_of
from ._responder import Case, Reply, Responder
from ._returns import Answer, Returned, Returns

# A function gives a case's later tokens from copies of its row, so many at a call.
_MOST_ROWS = 256
_MOST_VALUES = 1 << 18
# Kernels often differ with the size of the batch. So a case's first token is drawn without copies,
# and so are all the tokens of the engine's batches and of some lone cases, if they are few.
_MOST_TOKENS_WITHOUT_COPIES = 64
_LONE_CASES_FOR_EACH_WITHOUT_COPIES = 16


class AdapterSubject(Responder):
    def __init__(self, adapter: Callable[..., Any], declared: Declarations) -> None:
        if not callable(adapter):
            raise TypeError(f"the adapter must be callable, but is {type(adapter).__name__}")
        self._adapter = adapter
        self._returns = Returns(declared["returns"])
        self._style = one_of(declared, "style", "function", "stepped", "many", "loop")
        self._randomness = one_of(declared, "randomness", "seed", "batch-seed", "global", "draw")
        self.batched = one_of(declared, "batched", False, True, "per-row")
        self._sizes = sorted(declared.get("batch_sizes", []))
        self._changed_input = False
        self._check(declared)

        device = declared.get("device")
        kind = declared.get("arrays", "numpy" if device is None else "torch")
        (arrays,) = candidates(kind, device, "")
        arithmetic: Any = declared.get("arithmetic")
        self._form = Form(arrays, self.batched, arithmetic, declared.get("top_k_off", 0))
        title = getattr(adapter, "__name__", type(adapter).__name__)
        self.description = describe(
            declared,
            name=title if device is None else f"{title} on {device}",
            ops=self._ops(),
            dtype=arrays.usual_dtype,
            vocab=row_lengths(declared),
        )
        for dtype in listed(self.description["dtype"]):
            arrays.make(np.zeros(1), dtype)  # A dtype that it lacks is a mistake in the options.

    def _check(self, declared: Declarations) -> None:
        if self._style == "loop" and (self.batched or self._returns.has_kept_set):
            raise ValueError("a loop cannot be batched, or return a kept set")
        if self._style != "function" and not self._returns.has_token:
            raise ValueError(f"style={self._style!r} needs an adapter that returns a token")
        if self._sizes and not self.batched:
            raise ValueError("batch_sizes needs batched=True or batched='per-row'")
        if self._returns.has_logprob != ("logprobs" in declared) and "like" not in declared:
            raise ValueError(
                "logprobs says where log-probabilities are taken, such as 'raw' or 'final', and "
                "returns says which value holds them: declare both or neither"
            )

    def _ops(self) -> list[str]:
        seeded = "" if self._randomness == "draw" else "_seeded"
        if self._style == "loop":
            return ["generate" + seeded]
        ops = ["nucleus"] * self._returns.has_kept_set
        ops += ["sample" + seeded] * self._returns.has_token
        # The rows of a seeded batch each have a seed, which one generator cannot honour.
        return ops + ["batch"] * (bool(self.batched) and not self._shares_a_seed)

    @property
    def _shares_a_seed(self) -> bool:
        return self._returns.has_token and self._randomness in ("batch-seed", "global")

    def _input_was_changed(self) -> bool:
        changed, self._changed_input = self._changed_input, False
        return changed

    def _answer_rows(self, cases: Sequence[Case]) -> list[Reply]:
        most = self._sizes[-1] if self._sizes else len(cases)
        if len(cases) > most:
            return self._answer_rows(cases[:most]) + self._answer_rows(cases[most:])
        first = cases[0]
        count = first["count"] if "count" in first else len(first.get("draws", [0]))
        answers = [Answer() for _ in cases]
        if self._randomness == "global":
            seed_globals(first.get("seed", 0))
        if self._style == "loop":
            self._run_loop(first, answers[0])
        elif count and self._style == "function":
            self._call_for_each_token(cases, count, answers)
        elif count:
            self._start_once(cases, count, answers)
        return [answer.reply(first["op"]) for answer in answers]

    def _run_loop(self, case: Case, answer: Answer) -> None:
        draws = [case["random_values"]] if "random_values" in case else None
        request = self._request(Tables(self._form.arrays, [case]), [case.get("seed", 0)], draws)
        answer.add(self._call(self._adapter, request, None), [0])

    def _call_for_each_token(
        self, cases: Sequence[Case], count: int, answers: list[Answer]
    ) -> None:
        """Each token has a seed of its own, so it cannot matter which call it comes from."""
        # Two cases' seeds differ in the same bits throughout, so a sampler that ignores those
        # bits repeats all its tokens.
        own_seeds = np.array([case.get("seed", 0) for case in cases])
        seeds = (_seed_flips(count.bit_length())[:count, None] ^ own_seeds).ravel().tolist()
        draws = np.array([_draws(case) for case in cases], np.float64).T.ravel().tolist()
        tables, shape = Tables(self._form.arrays, []), None
        for start, stop, spare in self._calls(cases, count):
            due = slice(start * len(cases), stop * len(cases))
            if shape != (stop - start, spare):
                rows = self._padded([cases[0]] * spare + list(cases) * (stop - start))
                # With no batches from the engine, copies alone would hide rows being mixed up.
                rows[:spare] = [self._decoy(cases[0]) for _ in range(spare)]
                tables, shape = Tables(self._form.arrays, rows), (stop - start, spare)
            given_draws = self._padded(draws[due]) if self._by_draws else None
            request = self._request(tables, self._padded(seeds[due]), given_draws)
            given = self._call(self._adapter, request, 1)
            for at, answer in enumerate(answers):
                answer.add(given, range(spare + at, spare + due.stop - due.start, len(cases)))

    def _calls(self, cases: Sequence[Case], count: int) -> Iterator[tuple[int, int, int]]:
        """For each call: the tokens that it starts and stops at, and its spare rows, 0 or 1."""
        room = min(_MOST_ROWS, _MOST_VALUES // max(vocab_of(cases[0]), 1)) if self.batched else 1
        without_copies = count if _goes_without_copies(cases, count) else 1
        start = 0
        while start < count:
            most = room if start >= without_copies else 1
            if self._sizes:  # Padding should waste at most three quarters of a call.
                most = min(most, 4 * (count - start) * len(cases))
                most = max([self._sizes[0], *(size for size in self._sizes if size <= most)])
            spare = int(self._shares_a_seed and most > 2 and count - start > 1)
            stop = min(count, start + max(1, (most - spare) // len(cases)))
            yield start, stop, spare
            start = stop

    def _decoy(self, case: Case) -> Case:
        key = "probs" if "probs" in case else "logits"
        decoy = {**case, key: case[key][::-1]}
        # A bias that bans the only tokens which the reversed row leaves would be an error.
        decoy.pop("logit_bias", None)
        if self.batched == "per-row":
            least, most = self.description.get("ranges", {}).get("top_p", (0.5, 1))
            decoy["top_p"] = least if case["top_p"] == most else most
        return decoy

    def _start_once(self, cases: Sequence[Case], count: int, answers: list[Answer]) -> None:
        """The sampler is seeded once for all its tokens, and advances its generator itself."""
        rows = self._padded(list(cases))
        seeds = [case.get("seed", 0) for case in rows]
        made = count
        if self._style == "many" and self._form.arrays.name == "jax":
            # JAX compiles for each count, so it is given few, and the spare tokens are dropped.
            made = 8 ** math.ceil((count - 1).bit_length() / 3)
        draws = [_draws(case) + [0.5] * (made - count) for case in rows] if self._by_draws else None
        request = self._request(Tables(self._form.arrays, rows), seeds, draws, count=made)
        if self._style == "many":
            given = self._call(self._adapter, request, made)
            for at, answer in enumerate(answers):
                answer.add(given, [at])
                del answer.tokens[count:], answer.logprobs[count:]
            return
        first, sampler = request, self._adapter(request)
        for step in range(count):
            request = request._for_step(step, [row[step] for row in draws] if draws else None)
            given = self._call(sampler, request, 1)
            for at, answer in enumerate(answers):
                answer.add(given, [at])
        self._changed_input |= first._was_changed()

    @property
    def _by_draws(self) -> bool:
        return self._returns.has_token and self._randomness == "draw"

    def _padded(self, rows: list[Any]) -> list[Any]:
        """The rows, repeated up to the next declared batch size."""
        size = next((size for size in self._sizes if size >= len(rows)), len(rows))
        return list(islice(cycle(rows), size))

    def _request(
        self, rows: Tables, seeds: list[int], draws: list[Any] | None, count: int = 1
    ) -> Request:
        if len(rows.cases) > 1 and not self._own_batch:
            first = "" if len(rows.distinct) == 1 else ", after a first row that is it reversed"
            self._own_batch = f"{len(rows.cases)} rows: copies of it{first}"
        if self._by_draws or not self._returns.has_token:
            return Request(self._form, rows, draws=draws, count=count)
        one_seed = self._shares_a_seed or not self.batched
        return Request(self._form, rows, seeds=seeds[0] if one_seed else seeds, count=count)

    def _call(self, function: Callable[..., Any], request: Request, count: int | None) -> Returned:
        try:
            result = function(request)
            result = list(result) if isinstance(result, Iterator) else result
            return self._returns.read(result, len(request.cases), request.vocab, count)
        finally:
            self._changed_input |= request._was_changed()


@cache
def _seed_flips(bits: int) -> NDArray[np.int64]:
    """What each of the first 2^bits tokens flips in its case's seed. The first flips nothing."""
    return np.append(0, np.random.default_rng(0).integers(2**31, size=2**bits))


def _goes_without_copies(cases: Sequence[Case], count: int) -> bool:
    """Whether all the tokens come from calls of just the size that the engine chose."""
    if count > _MOST_TOKENS_WITHOUT_COPIES:
        return False
    mark = hash((cases[0].get("seed", 0), *map(float, cases[0].get("draws", ()))))
    return len(cases) > 1 or mark % _LONE_CASES_FOR_EACH_WITHOUT_COPIES == 0


def _draws(case: Case) -> list[Any]:
    """A sampler that also shows its kept set needs a draw even when only that set is wanted."""
    return case.get("draws", [0.5])  # type: ignore[no-any-return]
