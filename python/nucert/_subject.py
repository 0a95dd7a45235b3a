"""A function whose parameters' names say what it is, as a subject of the line protocol."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import candidates
from ._caller import Caller
from ._declarations import Declarations, describe, listed, one_of, row_lengths
from ._generators import ScriptedGenerator, draws_used
from ._probe import Probe
from ._responder import OFF, Case, Reply, Responder
from ._signature import Signature

_NAMES_PROBS = re.compile(r"(?<!log)(?<!log_)prob", re.IGNORECASE)

_LINKS_FOR_ADAPTERS = {"logit_bias", *OFF} - {"top_p", "temperature", "top_k"}

# A batched sampler gives many tokens of one row at a call, but not all: calls must differ too.
_MOST_ROWS = 64
_MOST_VALUES = 1 << 20


class FunctionSubject(Responder):
    def __init__(self, function: Callable[..., Any], declared: Declarations, mapped: bool) -> None:
        """`mapped` says that the level asks which token each draw gives."""
        for key in declared.keys() & {"style", "randomness", "top_k_off", "logprobs"}:
            raise ValueError(f"{key} is for an adapter, which is declared with returns=")
        signature = Signature(function)
        row = signature.parameters["row"]
        inputs = ("probs", "logits") if _NAMES_PROBS.search(row.name) else ("logits", "probs")
        input = one_of(declared, "input", *inputs)
        if signature.is_loop and declared.get("batched"):
            raise ValueError("a generation loop cannot be batched")
        dtypes = listed(declared.get("dtype", []))
        arithmetic: Any = declared.get("arithmetic")
        vocab = row_lengths(declared)

        probe = Probe(
            input,
            dtypes[0] if dtypes else None,
            (min(declared["lengths"]),) * 2 if "lengths" in declared else vocab,
        )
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
        wide_draws = "f64" in (
            [arithmetic] if arithmetic else dtypes or [caller.arrays.usual_dtype]
        )
        seen_scan = probe.scan_of_one_draw(caller, wide_draws) if inspected else None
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
        self.batched = caller.batched
        self.description = describe(
            {
                **declared,
                "departures": departures,
                "scan": "id" if scan in (None, "other") else scan,
            },
            name=f"{title}, given {caller.arrays.name} {rows}{device}",
            ops=_ops(caller) + ["sample"] * scripted,
            input=input,
            dtype=caller.arrays.usual_dtype,
            features=["masks", *settings],
            vocab=vocab,
            defaults=signature.left_at_defaults,
        )
        _refuse_links_out_of_reach(self.description)

    def _input_was_changed(self) -> bool:
        changed, self._caller.changed_input = self._caller.changed_input, False
        return changed

    def _answer_rows(self, requests: Sequence[Case]) -> list[Reply]:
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
        self, requests: Sequence[Case], rows: NDArray[Any], draws: NDArray[Any]
    ) -> list[int]:
        caller = self._caller
        if caller.signature.chance == "rng":
            generator = ScriptedGenerator(float(draws[0]))
            return caller.tokens(caller.call(requests, rows, rng=generator), 1)
        draw = draws if caller.batched else float(draws[0])
        return caller.tokens(caller.call(requests, rows, draw=draw), len(rows))

    def _sample_seeded(self, request: Case, row: NDArray[Any]) -> Reply:
        caller, seed, count = self._caller, request["seed"], request["count"]
        most = max(1, min(_MOST_ROWS, _MOST_VALUES // max(row.size, 1))) if caller.batched else 1
        chance = caller.chance(seed)
        later_seeds = np.random.default_rng(0)
        tokens: list[int] = []
        while len(tokens) < count:
            copies = min(most, count - len(tokens))
            among_decoys = caller.batched and (seed + len(tokens) // most) % 4 != 0
            if not self._own_batch and (among_decoys or copies > 1):
                others = ", between it reversed and it rotated" if among_decoys else ""
                self._own_batch = f"{copies + 2 * among_decoys} rows: copies of it{others}"
            if among_decoys:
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
        return {"tokens": tokens, "draws_used": draws_used(chance["rng"], seed, 4 * count + 64)}

    def _sample_among_decoys(
        self, request: Case, row: NDArray[Any], copies: int, chance: dict[str, Any]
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

    def _generate(self, request: Case) -> list[int]:
        caller = self._caller
        steps = request["step_logits"]
        rows = np.array(steps) if len({len(row) for row in steps}) == 1 else steps
        chance = (
            {"draw": np.array(request["random_values"], dtype=np.float64)}
            if request["op"] == "generate"
            else caller.chance(request["seed"])
        )
        stops = {"eos": request["eos_token_id"], "limit": request["max_new_tokens"]}
        return caller.tokens(caller.call([request], [rows], **stops, **chance), None)


def _refuse_links_out_of_reach(description: dict[str, Any]) -> None:
    """No parameter is taken for one of these links, so the function would be blamed for it."""
    ranges = description.get("ranges", {})
    for link in _LINKS_FOR_ADAPTERS & set(description["features"]):
        if len(set(ranges.get(link, ()))) != 1:
            raise ValueError(
                f"to be given {link}, write an adapter that takes a nucert.Request and declare "
                "what it returns with returns=; or fix the setting with ranges="
            )


def _ops(caller: Caller) -> list[str]:
    seeded = "" if caller.signature.chance == "draw" else "_seeded"
    if caller.output == "tokens":
        return ["generate" + seeded]
    op = "sample" + seeded if caller.output == "token" else "nucleus"
    # The rows of a seeded batch each have a seed, which one generator cannot honour.
    return [op, "batch"] if caller.batched and op != "sample_seeded" else [op]
