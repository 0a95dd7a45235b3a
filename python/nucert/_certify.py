"""Certifying a Python callable with the engine of the `nucert` command."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ._arrays import dtype_name, globals_restored, to_numpy
from ._engine import host
from ._result import Result
from ._rows import Rows
from ._subject import Declarations, Names, Subject, listed

if TYPE_CHECKING:
    from typing_extensions import Unpack

File = str | os.PathLike[str]

# One answer may be 25,000 calls of the function.
_TIMEOUT_SECONDS = 300


class HarnessError(RuntimeError):
    """The engine failed, and so has no verdict."""


class Options(Declarations, total=False):
    """A sampler's declarations, and the flags that `nucert certify` and `nucert replay` share."""

    level: Literal["exact", "faithful", "distribution"]
    waive: Names
    require: Names
    max_error: float
    tolerance: float
    timeout: float
    fail_fast: bool
    json: File
    junit: File
    html: File


def certify(
    function: Callable[..., Any],
    *,
    effort: Literal["quick", "standard", "thorough"] = "standard",
    seed: int = 1,
    logits: File | Rows | None = None,
    shard: str | None = None,
    **options: "Unpack[Options]",
) -> Result:
    """Check a top-p function against every property that applies, in this process.

    The names of its parameters say what it is. The first is the row, of probabilities if it is
    named so, and it must take `top_p` (or `p`):

        f(logits, top_p)           a filter: masked logits, probabilities, kept IDs or a mask
                                   of them; or a token, drawn from a global generator
        f(logits, top_p, draw)     a token, for a draw in [0, 1)
        f(probs, p, rng)           a token; also `generator` or `seed`
        f(step_logits, random_values, top_p, eos_token_id, max_new_tokens)     the tokens

    If it takes `temperature` or `top_k`, they are tested too. It is given NumPy arrays, tensors or
    lists, one row or a batch, whichever it accepts, unless `arrays`, `device` or `batched` say.
    `logits` adds your own rows, or a file of them. See `Options` for the rest.

    In a test, write `assert nucert.certify(f)`. Raises ValueError or TypeError on bad options.
    """
    with tempfile.TemporaryDirectory(prefix="nucert-") as name:
        folder = Path(name)
        words = ["certify", f"--effort={effort}", f"--seed={seed}"]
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
    with tempfile.TemporaryDirectory(prefix="nucert-") as name:
        folder = Path(name)
        if not isinstance(cases, str | os.PathLike):
            each = [cases] if isinstance(cases, Mapping) else cases
            lines = (json.dumps(case, default=lambda array: array.tolist()) + "\n" for case in each)
            (folder / "cases.jsonl").write_text("".join(lines))
            cases = folder / "cases.jsonl"
        return _run(function, ["replay", os.path.abspath(cases)], options, folder)


def serve(function: Callable[..., Any], **declarations: "Unpack[Declarations]") -> None:
    """Answer the line protocol on standard input and output, for `nucert certify --cmd`.

    The function is as for `certify`. This way it can run in several jobs, and may crash or hang.
    """
    _refuse_unknown(declarations, Declarations.__annotations__)
    sys.stdout.flush()
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What the function prints must not pass for a reply.
        subject = Subject(function, declarations, mapped=True)
        for line in sys.stdin.buffer:
            replies.write(subject.answer_line(line))
            replies.flush()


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


def _refuse_unknown(options: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for key in options.keys() - known.keys():
        hint = " (the command's --allow is departures here)" if key == "allow" else ""
        raise TypeError(
            f"there is no option {key!r}{hint}; its keyword options include {', '.join(known)}"
        )


def _plain(key: str, value: Any) -> Any:
    """The option as a literal, so that a regression test can repeat it."""
    if key in ("features", "departures", "waive", "require"):
        return listed(value)
    if key == "dtype":
        names = [dtype_name(dtype) for dtype in listed(value)]
        return names[0] if len(names) == 1 else names
    if key == "arithmetic":
        return dtype_name(value)
    if key in ("max_error", "tolerance", "timeout", "max_logit"):
        return float(value)
    return str(value) if key == "device" else value


def _run(function: Callable[..., Any], words: list[str], given: Options, folder: Path) -> Result:
    _refuse_unknown(given, Options.__annotations__)
    options: Any = {key: _plain(key, value) for key, value in given.items() if value is not None}
    report = folder / "report.json"
    words = [*words, f"--timeout={_TIMEOUT_SECONDS}", f"--json={report}"]
    for key in options.keys() - Declarations.__annotations__.keys():
        flag = "--" + key.replace("_", "-")
        if key == "fail_fast":
            words += [flag] * bool(options[key])
        else:
            words += [f"{flag}={value}" for value in listed(options[key])]
    with globals_restored():
        subject = Subject(function, options, mapped=options.get("level") != "distribution")
        words += ["--waive=seeding"] * subject.takes_no_seed
        code, text, errors = host(words, subject.answer_line, folder)
    complaint = errors.strip().removeprefix("nucert: ")
    if code == 2:
        raise ValueError(complaint.removeprefix("the subject did not describe itself: "))
    if code not in (0, 1, 3) or complaint or not report.exists():
        raise HarnessError(complaint or f"the engine ended with status {code}")

    if subject.takes_no_seed:
        text += "seeding is waived, since the sampler takes no seed and ignores the global ones.\n"

    of_one_run = ("require", "fail_fast", "json", "junit", "html", "name")
    repeated = {key: value for key, value in options.items() if key not in of_one_run}
    name = getattr(function, "__name__", "")
    result = Result(json.loads(report.read_text()), text, name, repeated)
    # pytest shortens what it prints of a failed assert, but shows all of a failed test's output.
    if code != 0 and "PYTEST_CURRENT_TEST" in os.environ:
        print(result._text)
    return result
