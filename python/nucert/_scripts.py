"""A script for each finding, which shows the wrong answer and the right one without nucert."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import DTYPES, dtype_of, to_numpy
from ._protocol import Case, read_case
from ._request import Form, Request, embedded
from ._scenario import request_at
from ._signature import ThinAdapter
from ._source import Source
from ._subject import Subject

# For each kind of array: its import, an array, a generator, and the generators of a batch.
_SPELLINGS = {
    "numpy": ("", "np.array({}, {!r})", "np.random.default_rng({})", "{}"),
    "list": ("", "np.array({}).tolist()", "np.random.default_rng({})", "{}"),
    "torch": (
        "import torch",
        "torch.tensor({}, dtype=torch.{}, device=DEVICE)",
        "torch.Generator(DEVICE).manual_seed({})",
        "{}",
    ),
    "jax": ("import jax", "jax.numpy.array({}, {!r})", "jax.random.key({})", "jax.numpy.stack({})"),
    "mlx": ("import mlx.core as mx", "mx.array({}, mx.{})", "mx.random.key({})", "mx.stack({})"),
}
_HEAD = """from __future__ import annotations

import random
import sys
from collections import Counter
from math import inf, nan
from types import SimpleNamespace

import numpy as np

sys.path.insert(0, ".")"""
_COUNT = """
def count(call, request, calls):
    tokens = Counter()
    for n in range(calls):
        answer = call(request(n))
        answer = answer[{place}] if {place} is not None else answer
        tokens[str(answer.tolist() if hasattr(answer, "tolist") else answer)] += 1
    return {{token: times / calls for token, times in tokens.most_common(24)}}
"""
_CHOSEN = """
class Chosen(np.random.Generator):
    def __init__(self, draw):
        super().__init__(np.random.PCG64(0))
        self.draw = draw

    def random(self, size=None, dtype=np.float64):
        return np.full(size or (), self.draw, dtype)[()]

    def uniform(self, low=0.0, high=1.0, size=None):
        return low + (high - low) * self.random(size)
"""
_MODEL = """
class Model:
    def __init__(self, rows, draft_rows, draft_tokens):
        self._rows, self._draft_rows = np.array(rows), np.array(draft_rows)
        self.rows, self.draft_rows = self._make(self._rows), self._make(self._draft_rows)
        self.vocab, self.draft_tokens = self._rows.shape[1], draft_tokens

    def _make(self, values):
        return {array}

    def _after(self, table, tokens):
        ids = np.array(tokens.tolist() if hasattr(tokens, "tolist") else tokens)
        return self._make(table[ids % len(table)])

    def __call__(self, tokens):
        return self._after(self._rows, tokens)

    def draft(self, tokens):
        return self._after(self._draft_rows, tokens)
"""
_PLAY_ENGINE = """
def play(model, requests, script):
    engine, running, tokens = {function}(model), set(), {{}}
    for event in [*script, {{"step": 10000}}]:
        ((kind, number),) = event.items()
        if kind == "add":
            running.add(number)
            engine.add(requests[number])
        elif kind == "remove":
            running.discard(number)
            engine.remove(number)
        elif kind == "preempt" and number in running:
            engine.preempt(number)
        for _ in range(number if kind == "step" else 0):
            for id, new, finished, *logprobs in (engine.step() or ()) if running else ():
                new = [int(token) for token in new]
                tokens.setdefault(id, []).extend(zip(new, *logprobs) if any(logprobs) else new)
                running -= {{id}} if finished else set()
    return tokens
"""
_PLAY_LOOP = """
def play(model, requests, script):
    return {{one["add"]: {function}(model, requests[one["add"]]) for one in script if "add" in one}}
"""


def write_scripts(folder: Path, function: Any, options: Any, report: dict[str, Any]) -> None:
    """Beside the reports that the engine has left in the folder."""
    for number, mistake in enumerate(report.get("mistakes", []), 1):
        form, source = Form(options), Source()
        lines = (json.dumps(case).encode() for case in mistake["counterexample"])
        write = _scenario_lines if options.get("style") in ("scenario", "generate") else _row_lines
        body = [*write(function, options, [*map(read_case, lines)], mistake, source)]
        failure = mistake["failure"]
        script = [
            _HEAD,
            _SPELLINGS[form.arrays.name][0],
            "import ml_dtypes" * ("bf16" in form.dtypes and form.arrays.name == "numpy"),
            f"DEVICE = {options.get('device', 'cpu')!r}" * (form.arrays.name == "torch"),
            *source.statements,
            f"\nprint('The right answer:', {failure['allowed']!r})",
            f"print('What was found:', {failure['got']!r})",
            *body,
            f"\n# Found by nucert {report['version']}.\n",
        ]
        with open(folder / f"finding-{number}.py", "x", encoding="utf-8") as file:
            file.write("\n".join(filter(None, script)))


def _name_of(function: Any, source: Source) -> str:
    try:
        return source.expression(function)
    except (ValueError, OSError, TypeError, KeyError) as error:  # Such as one typed at a prompt.
        source.statements.append(f"\nsampler = sys.exit({f'Put your function here: {error}'!r})")
        return "sampler"


def _values(array: Any) -> str:
    """A long row is mostly runs of one value, once it has been shrunk."""
    array = np.asarray(array)
    flat = array.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    if flat.size < 64 or 4 * starts.size > flat.size:
        return str(array.tolist())
    runs = np.diff(starts, append=flat.size).tolist()
    return f"np.repeat({flat[starts].tolist()}, {runs}).reshape({array.shape}).tolist()"


def _array(form: Form, values: str, dtype: str) -> str:
    return _SPELLINGS[form.arrays.name][1].format(values, DTYPES.get(dtype, dtype))


def _attribute(request: Request, name: str) -> str:
    """Its source, in a function whose argument `n` changes every seed."""
    form, seeds = request._form, request._seeds
    _, _, generator, generators = _SPELLINGS[form.arrays.name]
    if name == "generator" and request.cases[0]["op"] == "sample":
        return f"Chosen({request.cases[0]['draws'][0]})"
    if name in ("seed", "generator", "key") and seeds is not None:
        if isinstance(seeds, int):
            return f"{seeds} + n" if name == "seed" else generator.format(f"{seeds} + n")
        if name == "seed":
            return _array(form, f"[seed + n * (seed >= 0) for seed in {seeds}]", "int32")
        each = f"[{generator.format('seed + n')} if seed >= 0 else None for seed in {seeds}]"
        return generators.format(each)
    if name in ("logits", "probs"):
        rows = [case[name] for case in request.cases]
        table = form.padded(np.array(rows if form.batched else rows[0]), name)
        buffer, part = embedded(table, request.cases[0].get("layout"), name)
        view = f"[..., {part.start}:{part.stop}:{part.step}].reshape({table.shape})" if part else ""
        return _array(form, _values(buffer), request._dtype) + view
    return _any_value(form, getattr(request, name))


def _any_value(form: Form, value: Any) -> str:
    if hasattr(value, "dtype"):
        kind = dtype_of(value) or ("int32" if form.arrays.name == "jax" else "int64")
        return _array(form, _values(to_numpy(value)), kind)
    if isinstance(value, list):
        return f"[{', '.join(_any_value(form, item) for item in value)}]"
    return repr(value)


def _thin_adapter(adapter: ThinAdapter, source: Source) -> str:
    given = []
    for role, parameter in adapter.signature.parameters.items():
        value = f"r.{adapter.row if role == 'row' else role}"
        value = "random.Random(r.seed)" if role == "generator" and adapter.python_rng else value
        by_name = parameter.kind == parameter.KEYWORD_ONLY or role != "row"
        by_name &= parameter.kind != parameter.POSITIONAL_ONLY
        given.append(f"{parameter.name}={value}" if by_name else value)
    call = f"{_name_of(adapter.signature.function, source)}({', '.join(given)})"
    return f"lambda r: {call}" + (f" or r.{adapter.row}" if adapter.in_place else "")


def _row_lines(
    adapter: Callable[..., Any], options: Any, cases: list[Case], mistake: Any, source: Source
) -> Iterator[str]:
    is_thin, parts = isinstance(adapter, ThinAdapter), list(np.ravel(options["returns"]))
    name = _thin_adapter(adapter, source) if isinstance(adapter, ThinAdapter) else ""
    name = name or _name_of(adapter, source)
    if options.get("style") == "stepped":
        name = f"lambda r: [step(r) for step in [{name}(r)] for r.step in range(8)]"
    yield f"\ncall = {name}"
    is_chosen = "chosen" in options.get("draws", ()) and cases[0]["op"] == "sample"
    yield _CHOSEN * is_chosen
    is_random = "token" in parts and options.get("randomness") != "draw" and not is_chosen
    if counts := is_random and options.get("style") != "stepped":
        yield _COUNT.format(place=parts.index("token") if len(parts) > 1 else None)
    subject = Subject(adapter, options)
    for number, request in enumerate(subject.requests_for(cases), 1):
        # A later step, or another seed, may read what the first call did not.
        names = sorted({*request._form.read, *([] if is_thin else ("vocab", "step", "count"))})
        names += ["generator"] * (options.get("randomness") == "generator")
        names += ["key"] * ("generator" in names and request._form.arrays.chance == "key")
        yield f"\ndef request_{number}(n):"
        if options.get("randomness") == "global":
            seed = f"{request._seeds} + n"
            yield f"    random.seed({seed}), np.random.seed({seed})"
            yield f"    torch.manual_seed({seed})" * (request._form.arrays.name == "torch")
            yield f"    mx.random.seed({seed})" * (request._form.arrays.name == "mlx")
        yield "    return SimpleNamespace("
        yield from (f"        {name}={_attribute(request, name)}," for name in names)
        yield f"    )\n\n\nrequest = request_{number}(0)"
        yield f"print('Call {number} returns:', call(request))"
        if mistake["property"] == "no-input-mutation":
            yield "print('Its arguments are now:', request)"
        if counts:
            calls = max(50, min(4000, 2**23 // (request.vocab * len(request.cases))))
            yield f"print('Shares of {calls} calls:', count(call, request_{number}, {calls}))"


def _scenario_lines(
    function: Callable[..., Any], options: Any, cases: list[Case], _: Any, source: Source
) -> Iterator[str]:
    form = Form(options)
    yield _MODEL.format(array=_array(form, "values.tolist()", cases[0].get("dtype", "f64")))
    player = _PLAY_LOOP if options["style"] == "generate" else _PLAY_ENGINE
    yield player.format(function=_name_of(function, source))
    for case in cases:
        tables = f"{_values(case['rows'])}, {_values(case.get('draft_rows', case['rows']))}"
        yield f"\nmodel = Model({tables}, {case.get('draft_tokens', 0)})\nrequests = ["
        for index in range(len(case["requests"])):
            yield f"    SimpleNamespace(**{asdict(request_at(case, index, form))}),"
        yield f"]\nprint('Its tokens, by request:', play(model, requests, {case['script']}))"
