"""An adapter, which takes a `Request` and is declared in full, as a subject of the protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from ._arrays import candidates, seed_globals
from ._declarations import Declarations, describe, listed, one_of, row_lengths
from ._request import Form, Request
from ._responder import Case, Reply, Responder
from ._returns import Answer, Returns

# A function gives a case's later tokens from copies of its row, so many at a call.
_MOST_ROWS = 256
_MOST_VALUES = 1 << 18
# Its first tokens come from batches of just the size that the engine chose to test.
_TOKENS_WITHOUT_COPIES = 4

Slot = tuple[int, int]  # A row of a call: which case it is, and which of that case's tokens.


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
        self._ties_may_vary = "unstable-ties" in listed(declared.get("departures", []))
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
        if self._style == "loop":
            answers = self._run_loop(first)
        elif self._style == "function":
            self._call_for_each_token(cases, count, answers)
        elif count:
            self._start_once(cases, count, answers)
        return [answer.reply(first["op"], self._ties_may_vary) for answer in answers]

    def _run_loop(self, case: Case) -> list[Answer]:
        draws = [case["random_values"]] if "random_values" in case else None
        request = self._request([case], [case.get("seed", 0)], draws)
        return self._call(self._adapter, request, None)

    def _call_for_each_token(
        self, cases: Sequence[Case], count: int, answers: list[Answer]
    ) -> None:
        """Each token has a seed of its own, so it cannot matter which call it comes from."""
        # Two cases' seeds differ in the same bits throughout, so a sampler that ignores those
        # bits repeats all its tokens.
        flips = [0, *np.random.default_rng(0).integers(2**31, size=count).tolist()]
        earlier = None
        for slots in self._calls(cases, count):
            padded = self._padded(slots)
            rows = [cases[at] for at, _ in padded]
            seeds = [cases[at].get("seed", 0) ^ flips[token] for at, token in padded]
            draws = [_draws(cases[at])[token] for at, token in padded] if self._by_draws else None
            if self._shares_a_seed and len(slots) > 2:
                # With no batches from the engine, copies alone would hide rows being mixed up.
                rows[0] = self._decoy(rows[0])
            request = self._request(rows, seeds, draws)
            if earlier and list(map(id, earlier.cases)) == list(map(id, rows)):
                request._reuse(earlier)
            given, earlier = self._call(self._adapter, request, 1), request
            for at_row, (at, _) in enumerate(slots):
                if rows[at_row] is cases[at]:
                    answers[at].add(given[at_row])

    def _calls(self, cases: Sequence[Case], count: int) -> Iterator[list[Slot]]:
        """The rows of each call. With a shared seed, the first of several is a spare."""
        vocab = Request(self._form, cases).vocab
        room = min(_MOST_ROWS, _MOST_VALUES // max(vocab, 1)) if self.batched else 1
        token = 0
        while token < count:
            most = room if token >= _TOKENS_WITHOUT_COPIES else 1
            if self._sizes:  # Padding should waste at most half of a call.
                most = min(most, 2 * (count - token) * len(cases))
                most = max([self._sizes[0], *(size for size in self._sizes if size <= most)])
            spares = int(self._shares_a_seed and most > 2 and count - token > 1)
            tokens = range(token, min(count, token + max(1, (most - spares) // len(cases))))
            yield [(0, token)] * spares + [
                (at, each) for each in tokens for at in range(len(cases))
            ]
            token = tokens.stop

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
        request = self._request(rows, seeds, draws, count=made)
        if self._style == "many":
            for answer, given in zip(
                answers, self._call(self._adapter, request, made), strict=False
            ):
                del given.tokens[count:], given.logprobs[count:]
                answer.add(given)
            return
        first, sampler = request, self._adapter(request)
        for step in range(count):
            request = request._for_step(step, [row[step] for row in draws] if draws else None)
            for answer, given in zip(answers, self._call(sampler, request, 1), strict=False):
                answer.add(given)
        self._changed_input |= first._was_changed()

    @property
    def _by_draws(self) -> bool:
        return self._returns.has_token and self._randomness == "draw"

    def _padded(self, rows: list[Any]) -> list[Any]:
        """The rows, repeated up to the next declared batch size."""
        size = next((size for size in self._sizes if size >= len(rows)), len(rows))
        return list(islice(cycle(rows), size))

    def _request(
        self, rows: Sequence[Case], seeds: list[int], draws: list[Any] | None, count: int = 1
    ) -> Request:
        if self._by_draws or not self._returns.has_token:
            return Request(self._form, rows, draws=draws, count=count)
        if self._randomness == "global":
            seed_globals(seeds[0])
        one_seed = self._shares_a_seed or not self.batched
        return Request(self._form, rows, seeds=seeds[0] if one_seed else seeds, count=count)

    def _call(
        self, function: Callable[..., Any], request: Request, count: int | None
    ) -> list[Answer]:
        try:
            result = function(request)
            result = list(result) if isinstance(result, Iterator) else result
            return self._returns.read(result, len(request.cases), request.vocab, count)
        finally:
            self._changed_input |= request._was_changed()


def _draws(case: Case) -> list[Any]:
    """A sampler that also shows its kept set needs a draw even when only that set is wanted."""
    return case.get("draws", [0.5])  # type: ignore[no-any-return]
