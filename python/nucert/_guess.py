"""Guesses the declarations of a simple function, from its signature and some calls on an easy row.

The function is then certified as any adapter is. Nothing here answers a case.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from ._arrays import seed_globals, to_numpy
from ._declarations import links_of, listed, one_of, row_lengths, title
from ._generators import ScriptedGenerator
from ._protocol import OFF
from ._request import Form, Request, Tables
from ._returns import Returned, Returns
from ._signature import Signature, ThinAdapter

Guesses = dict[str, Any]

_NAMES_PROBS = re.compile(r"(?<!log)(?<!log_)prob", re.IGNORECASE)
_SETTINGS = ("temperature", "top_k")
# The tokens of these draws, at top_p 0.9, under each scan.
_SCAN_DRAWS = (0.01, 0.8, 0.99)
_SCANS: dict[tuple[int, ...], str] = {(0, 1, 2): "id", (1, 0, 2): "rank"}


def guess(function: Callable[..., Any], declared: Mapping[str, Any]) -> tuple[ThinAdapter, Any]:
    """An adapter for the function, and all its options. Their `name` says what was guessed."""
    _refuse_what_needs_an_adapter(declared)
    signature = Signature(function)
    probe, guessed = _first_way_that_works(signature, declared)
    settings = [role for role in _SETTINGS if role in signature.parameters]
    if settings and "features" not in declared:
        guessed["links"] = list(dict.fromkeys([*settings, *links_of(declared)]))
    if probe.adapter.in_place:
        guessed["departures"] = [*declared.get("departures", []), "in-place"]
    if guessed["returns"] == "token":
        guessed["randomness"] = _randomness(signature, probe.form)
    if guessed.get("randomness") == "generator" and declared.get("level") != "distribution":
        guessed |= probe.use_of_generator(declared.get("scan"))

    new = {key: listed(value) for key, value in guessed.items() if declared.get(key) != value}
    shown = " ".join(f"{key}={','.join(map(str, values))}" for key, values in new.items())
    guessed["name"] = f"{title(function, declared)} (guessed: {shown})"
    if guessed.get("randomness") == "global" and not probe.obeys_global_seeds():
        guessed["waive"] = [*declared.get("waive", []), "seeding"]
    return probe.adapter, {"defaults": signature.left_at_defaults, **declared, **guessed}


def _refuse_what_needs_an_adapter(declared: Mapping[str, Any]) -> None:
    for key in declared.keys() & {
        "style",
        "randomness",
        "draws",
        "top_k_off",
        "logprobs",
        "padded_to",
    }:
        raise ValueError(f"{key} is for an adapter, which is declared with returns=")
    # No parameter is taken for these links, so the function would be blamed for them.
    out_of_reach = {"logit_bias", *OFF} - {"top_p", *_SETTINGS}
    for link in out_of_reach & {*links_of(declared), *declared.get("features", [])}:
        if len(set(declared.get("ranges", {}).get(link, ()))) != 1:
            raise ValueError(
                f"to be given {link}, write an adapter that takes a nucert.Request and declare "
                "what it returns with returns=; or fix the setting with ranges="
            )


def _first_way_that_works(
    signature: Signature, declared: Mapping[str, Any]
) -> tuple["_Probe", Guesses]:
    failures: dict[str, Exception] = {}
    python_rngs = [False, True] if signature.chance == "generator" else [False]
    for way, python_rng in product(_ways_to_call(signature, declared), python_rngs):
        probe = _Probe(ThinAdapter(signature, way["input"], python_rng), {**declared, **way})
        try:
            return probe, {"returns": probe.returns(), **way}
        except Exception as error:
            given = f"{way['arrays']}, {'a batch' if way['batched'] else 'one row'}"
            given += f", top_k {way['top_k_off']} for none" if "top_k_off" in way else ""
            failures.setdefault(given, error)
    lines = [f"{given}: {type(error).__name__}: {error}" for given, error in failures.items()]
    message = "the sampler fails on an easy row, in each way that was tried:"
    raise TypeError("\n  ".join([message, *lines])) from next(iter(failures.values()))


def _ways_to_call(signature: Signature, declared: Mapping[str, Any]) -> Iterator[Guesses]:
    """Each combination of the choices that were not declared, with the likeliest first."""
    kinds = ["numpy", "torch", "list"] if "torch" in sys.modules else ["numpy", "list"]
    kinds.sort(key=signature.likely_arrays().__ne__)
    inputs = sorted(["logits", "probs"], reverse=bool(_NAMES_PROBS.search(signature.names[0])))
    choices: dict[str, list[Any]] = {
        "arrays": ["torch"] if "device" in declared else kinds,
        "batched": [True] if "batch_sizes" in declared else [False, True],
        "input": [one_of(declared, "input", *inputs)],
    }
    if signature.is_loop:
        if declared.get("batched"):
            raise ValueError("a generation loop cannot be batched")
        choices |= {"batched": [False], "style": ["loop"]}
    if top_k := signature.parameters.get("top_k"):
        # An array of settings cannot hold None.
        is_none = top_k.default is None and declared.get("batched") != "per-row"
        choices["top_k_off"] = [top_k.default] if is_none or top_k.default == -1 else [0, "length"]
    choices |= {key: [declared[key]] for key in choices.keys() & declared.keys()}
    return (dict(zip(choices, way, strict=True)) for way in product(*choices.values()))


def _randomness(signature: Signature, form: Form) -> str:
    if signature.chance == "generator" and form.arrays.chance != "key":
        return "generator"
    if signature.chance in ("generator", "seed"):
        return "batch-seed" if form.batched else "seed"
    return signature.chance or "global"


class _Probe:
    """Calls an adapter on an easy row, whose nucleus holds two tokens. A loop has two steps."""

    def __init__(self, adapter: ThinAdapter, declared: Any) -> None:
        self.adapter, self.form = adapter, Form(declared)
        self._signature = adapter.signature
        self._rows = min(declared.get("batch_sizes", [1]))
        least, most = row_lengths(declared)
        # The logits are negative, so that probabilities cannot be taken for them.
        row = np.full(min(declared.get("lengths", [min(max(least, 8), most)])), -30.0)
        row[:5] = [-2, -1, -3, -4, -5][: len(row)]
        self._input = declared["input"]
        row = np.exp(row) / np.exp(row).sum() if self._input == "probs" else row
        self._case = {self._input: row, "top_p": 0.75, "dtype": self.form.dtypes[0]}
        if self._signature.is_loop:
            self._case |= {"step_logits": [row, row], "eos_token_id": 7, "max_new_tokens": 2}

    def returns(self) -> str:
        """What the function returns. This also tells the adapter how it masks a row."""
        request = self._request()
        result = self.adapter(request)
        if result is None and request._was_changed() and self._signature.chance is None:
            self.adapter.in_place = True
            result = self.adapter(self._request())
        if isinstance(result, tuple) and not all(isinstance(id, int | np.integer) for id in result):
            raise TypeError("it returns a tuple; an adapter with returns=(...) can name its parts")
        kind = self._kind_of(to_numpy(result))
        if kind == "logits":
            self.adapter.filler = float(to_numpy(result).min())
        # Code that only a temperature reaches may need another kind of array.
        for request in (self._request(), self._request(temperature=0.5, top_p=0.95)):
            if any(not kept.size for kept in self._answer(kind, request).kept):
                raise ValueError("it keeps no token")
        return kind

    def use_of_generator(self, declared_scan: str | None) -> Guesses:
        if self.adapter.python_rng or self._signature.is_loop or not self.form.shows_draws():
            return {}
        # top_p_sample's own signature promises one draw, scanned in rank order.
        is_preset = self._signature.names == ["probs", "p", "rng"]
        tokens = self._tokens_of_chosen_draws()
        scan = tokens and (declared_scan or ("rank" if is_preset else _SCANS.get(tokens)))
        draws = ["chosen"] * bool(scan) + ["counted"] * is_preset
        return {key: value for key, value in {"draws": draws, "scan": scan}.items() if value}

    def obeys_global_seeds(self) -> bool:
        def tokens() -> list[Any]:
            seed_globals(1)
            return [self._answer("token", self._request()).tokens for _ in range(64)]

        return tokens() == tokens()

    def _tokens_of_chosen_draws(self) -> tuple[int, ...]:
        """None at all, unless it takes one draw, of a type that can follow the chosen ones."""
        tokens = []
        is_wide = "f64" in ([self.form.arithmetic] if self.form.arithmetic else self.form.dtypes)
        for draw in _SCAN_DRAWS:
            request = self._request(top_p=0.9)
            request.generator = generator = ScriptedGenerator(draw)
            try:
                tokens += self._answer("token", request).tokens[0]
            except Exception:
                return ()
            if not generator.gave_one_draw() or (generator.gave_float32 and is_wide):
                return ()
        return tuple(tokens)

    def _kind_of(self, result: Any) -> str:
        if self._signature.is_loop or self._signature.chance or result.ndim == 0:
            return "token"
        if result.dtype.kind == "b":
            return "mask"
        if result.dtype.kind == "f" and result.size:
            is_weights = result.min() >= 0 and 0.5 < result.sum() / self._rows < 1.1
            if (
                self._input == "probs"
                and np.isin(result, (0, 1)).all()
                and result.sum() > self._rows
            ):
                return "mask"
            # Nothing says that it means to renormalise, so it is not held to a sum of 1.
            return "weights" if self._input == "probs" or is_weights else "logits"
        # A faulty filter may keep one token where two are due, but not when nearly all are.
        wide = to_numpy(self.adapter(self._request(top_p=0.999)))
        return "token" if result.size == wide.size == self._rows else "ids"

    def _request(self, **settings: float) -> Request:
        tables = Tables(self.form, [self._case | settings] * self._rows)
        draws = [[0.5, 0.5] if self._signature.is_loop else 0.5] * self._rows
        return Request(tables, seeds=1, draws=draws)

    def _answer(self, kind: str, request: Request) -> Returned:
        count = None if self._signature.is_loop else 1
        return Returns(kind).read(self.adapter(request), request, count)
