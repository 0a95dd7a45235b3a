"""Certifying a Python callable with the engine of the `nucert` command."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

import numpy as np

from . import _gate
from ._arrays import globals_restored, to_numpy
from ._declarations import Declarations, Names, listed, literals
from ._engine import host, read_report, sigterm_as_interrupt
from ._fuzz import Answer, guided
from ._guess import guess
from ._lines import lines_text
from ._protocol import Crash
from ._result import Result, arguments_of
from ._rows import Rows
from ._scenario_subject import STYLES, ScenarioSubject
from ._scripts import write_scripts
from ._subject import Subject

if TYPE_CHECKING:
    from typing_extensions import Unpack

File = str | os.PathLike[str]
Guide = Callable[[Answer], AbstractContextManager[Answer]]

# A function may compile itself during an answer, and once given up on it cannot be restarted.
_TIMEOUT_SECONDS = 300
# What `like` sets, unless it is also declared.
_OF_AN_ENGINE = ("chain", "history", "logprobs")
# A replay does not repeat these.
_OF_ONE_RUN = (
    "require",
    "fail_fast",
    "progress",
    "verbose",
    "findings",
    "json",
    "junit",
    "html",
    "name",
    "tensor",
)
_MOST_RUNS_OF_LINES = 8


class HarnessError(RuntimeError):
    """The engine failed, and so has no verdict."""


class Options(Declarations, total=False):
    """A sampler's declarations, and the flags that `nucert certify` and `nucert replay` share."""

    level: Literal["exact", "faithful", "distribution"]
    like: str
    tensor: str
    waive: Names
    require: Names
    max_error: float
    tolerance: float
    timeout: float
    fail_fast: bool
    progress: bool
    verbose: bool
    findings: File
    json: File
    junit: File
    html: File


def certify(
    function: Callable[..., Any],
    *,
    effort: Literal["smoke", "quick", "standard", "thorough"] = "standard",
    seed: int = 1,
    logits: File | Rows | None = None,
    shard: str | None = None,
    **options: "Unpack[Options]",
) -> Result:
    """Check a sampler against every property that applies, in this process.

    With `returns=`, the function is an adapter: it takes one `Request`, hands what it needs to
    your sampler, and returns what `returns` names. The options declare everything else.

        def adapter(request):
            return my_sampler(request.logits, request.top_p, request.generator)

        nucert.certify(adapter, returns="token", arrays="torch", batched="per-row")

    Without it, a simple function's declarations are guessed, and the verdict prints them:

        f(logits, top_p)           a filter: masked logits, probabilities, kept IDs or a mask
                                   of them; or a token, drawn from a global generator
        f(logits, top_p, draw)     a token, for a draw in [0, 1)
        f(probs, p, rng)           a token; also `generator` or `seed`
        f(step_logits, random_values, top_p, eos_token_id, max_new_tokens)     the tokens

    With `style="scenario"`, it takes a `TableModel` and returns an engine that has the methods
    `add`, `step` and `remove`. With `style="generate"`, it takes a `TableModel` and a
    `ScenarioRequest`, and returns the tokens.

    `logits` adds your own rows, or a file of them. See `Options` for the rest.

    In a test, write `assert nucert.certify(f)`. Raises ValueError or TypeError on bad options.
    """
    with sigterm_as_interrupt(), tempfile.TemporaryDirectory(prefix="nucert-") as name:
        folder, gate = Path(name), _gate.current
        chosen = (gate and gate.effort) or effort
        words = ["certify", f"--effort={chosen}", f"--seed={_seed(seed)}"]
        words.append(f"--timeout={_TIMEOUT_SECONDS}")
        if shard is not None:
            words.append(f"--shard={shard}")
        if logits is not None:
            words += [f"--logits={os.path.abspath(path)}" for path in _row_files(logits, folder)]
        return _run(function, words, options, folder)


def replay(
    function: Callable[..., Any],
    cases: File | Iterable[Mapping[str, Any]],
    **options: "Unpack[Options]",
) -> Result:
    """Judge a function on a failure's cases, a case file or a report. See `certify`."""
    with sigterm_as_interrupt(), tempfile.TemporaryDirectory(prefix="nucert-") as name:
        folder = Path(name)
        if not isinstance(cases, str | os.PathLike):
            each = [cases] if isinstance(cases, Mapping) else cases
            lines = (json.dumps(case, default=lambda array: array.tolist()) + "\n" for case in each)
            (folder / "cases.jsonl").write_text("".join(lines))
            cases = folder / "cases.jsonl"
        words = ["replay", os.path.abspath(cases), f"--timeout={_timeout_of(cases)}"]
        return _run(function, words, options, folder)


def fuzz(
    function: Callable[..., Any],
    *,
    seconds: float = 60,
    seed: int = 1,
    corpus: File | None = None,
    **options: "Unpack[Options]",
) -> Result:
    """Search for a failure, led by the branches that the function takes. See `certify`.

    It needs Atheris: `pip install 'nucert[fuzz]'`. The result is false if it found a failure.
    `corpus` is a folder that keeps the inputs which reached new branches, for the next campaign.
    """
    if find_spec("atheris") is None:
        raise ImportError("nucert.fuzz needs Atheris: pip install 'nucert[fuzz]'")
    seed = _seed(seed)
    if not seconds > 0 or not 1 <= seed < 2**31:
        raise ValueError("seconds must be above 0, and seed from 1 to 2^31 - 1")
    with sigterm_as_interrupt(), tempfile.TemporaryDirectory(prefix="nucert-") as name:
        folder = Path(name)
        inputs = Path(corpus or folder / "corpus").absolute()
        inputs.mkdir(parents=True, exist_ok=True)
        words = ["fuzz-host", f"--timeout={_TIMEOUT_SECONDS}"]
        guide = partial(guided, seconds=seconds, seed=seed, corpus=inputs)
        return _run(function, words, options, folder, guide)


def serve(function: Callable[..., Any], **declarations: "Unpack[Declarations]") -> None:
    """Answer the line protocol on standard input and output, for `nucert certify --cmd`.

    The function is as for `certify`. This way it can run in several jobs, and may crash or hang.
    """
    declared = literals(declarations, Declarations.__annotations__)
    sys.stdout.flush()
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What the function prints must not pass for a reply.
        subject = _subject(*_adapter(function, declared))
        try:
            for line in sys.stdin.buffer:
                replies.write(subject.answer_line(line))
                replies.flush()
        except Crash as crash:
            # Without its device, PyTorch aborts as Python exits, and its trace buries the cause.
            print(" ".join(str(crash).split()), file=sys.stderr, flush=True)
            os._exit(1)


def _seed(own: int) -> int:
    gate = _gate.current
    return own if gate is None or gate.seed is None else gate.seed


def _timeout_of(cases: File) -> float:
    """A report's own timeout, without which the hang that it found might replay as a pass."""
    if os.path.isfile(cases):  # Reading a pipe would leave nothing for the engine.
        with suppress(OSError, ValueError, KeyError, TypeError):
            return float(json.loads(Path(cases).read_bytes())["timeout"])
    return _TIMEOUT_SECONDS


def _row_files(logits: Any, folder: Path) -> list[File]:
    if isinstance(logits, str | os.PathLike):
        return [logits]
    arrays = (
        list(logits)
        if isinstance(logits, list | tuple) and logits and np.ndim(logits[0])
        else [logits]
    )
    for at, array in enumerate(arrays):
        np.save(folder / f"logits-{at}.npy", to_numpy(array).astype(np.float64))
    return [folder / f"logits-{at}.npy" for at in range(len(arrays))]


def _adapter(function: Callable[..., Any], options: Options) -> tuple[Callable[..., Any], Options]:
    """The adapter, and the options with whatever was guessed."""
    is_declared = "returns" in options or options.get("style") in STYLES
    return (function, options) if is_declared else guess(function, options)


def _subject(adapter: Callable[..., Any], options: Options) -> Subject | ScenarioSubject:
    return (ScenarioSubject if options.get("style") in STYLES else Subject)(adapter, options)


def _interrupt(_: bytes) -> NoReturn:
    raise KeyboardInterrupt


def _flags(options: Mapping[str, Any]) -> list[str]:
    words = ["--fail-fast"] * bool(options.get("fail_fast"))
    words += ["--no-progress"] * (not options.get("progress", True))
    words += ["--verbose"] * bool(options.get("verbose"))
    for key in options.keys() - {*Declarations.__annotations__, "fail_fast", "progress", "verbose"}:
        words += [f"--{key.replace('_', '-')}={value}" for value in listed(options[key])]
    own = {key: options[key] for key in _OF_AN_ENGINE if key in options}
    if own and "like" in options:
        words.append(f"--declare={json.dumps(own)}")
    return words


def _for_a_replay(options: Options) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in _OF_ONE_RUN}


def _run(
    function: Callable[..., Any],
    words: list[str],
    given: Options,
    folder: Path,
    guide: Guide = nullcontext,
) -> Result:
    """Under pytest, what failed the test last time goes first. Only a rejection ends it there."""
    options = literals(given, Options.__annotations__)
    repeated = _for_a_replay(options)
    shared = [f"--python-arguments={arguments_of(function, repeated)}"]
    if (gate := _gate.current) is None:
        return _judge(function, words + shared, options, folder, guide)
    shared += gate.begin_run()
    key, result = None if words[0] == "replay" else gate.key_of(repeated), None
    if key and (saved := gate.saved_report(key)):
        (path := folder / "saved.json").write_text(saved)
        with suppress(ValueError):  # A later release may have saved it.
            again = ["replay", str(path), f"--timeout={_timeout_of(path)}", *shared]
            without_rows = {key: value for key, value in options.items() if key != "tensor"}
            result = _judge(function, again, cast(Options, without_rows), folder, nullcontext)
            result._text = f"A case that was saved by an earlier run fails again.\n{result._text}"
    if result is None or result._report["verdict"] != "rejected":
        bool(result)  # A replay that proves nothing is no verdict to warn of.
        result = _judge(function, words + shared, options, folder, guide)
    gate.add(result, key)
    return result


def _judge(
    function: Callable[..., Any], words: list[str], options: Options, folder: Path, guide: Guide
) -> Result:
    (folder / "report.json").unlink(missing_ok=True)
    with globals_restored():
        try:
            adapter, complete = _adapter(function, options)
            subject = _subject(adapter, complete)
        except KeyboardInterrupt:  # A first call may compile for long. The reports are still due.
            host(words + _flags(options), _interrupt, folder)
            raise
        with guide(subject.answer_line) as answer:
            code, text, complaint = host(words + _flags(complete), answer, folder)
        if code == 2:
            raise ValueError(complaint.removeprefix("the subject did not describe itself: "))
        report = read_report(folder)
        # Status 3 is also that of an error in the engine.
        if not report or not (code in (0, 1) or (code, report["verdict"]) == (3, "inconclusive")):
            raise HarnessError(complaint or f"the engine ended with status {code}")
        if "findings" in options:
            write_scripts(Path(options["findings"]), adapter, complete, report)

    if complete.get("waive") != options.get("waive"):
        text += "seeding is waived, since the sampler takes no seed and ignores the global ones.\n"
    unrun = subject.lines.unrun() if isinstance(subject, Subject) and words[0] == "certify" else {}
    if unrun and code != 1:
        most = None if options.get("verbose") else _MOST_RUNS_OF_LINES
        text += f"Lines that no case was seen to run: {lines_text(unrun, most)}.\n"
    return Result(report, text, arguments_of(function, _for_a_replay(options)), unrun)
