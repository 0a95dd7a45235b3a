"""The engine's report, as Python objects."""

import keyword
import math
import pprint
import tempfile
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from json import dumps
from pathlib import Path
from typing import Any, Literal

_LONGEST_PASTED_CASES = 4000


@dataclass(frozen=True)
class Failure:
    """A property that failed, with its shrunk counterexample and a pytest test that replays it."""

    property: str
    cases: list[dict[str, Any]]
    allowed: str
    got: str
    likely_mistake: str
    regression_test: str


@dataclass(frozen=True)
class Mistake:
    """A known mistake that reproduces the sampler's wrong answers. `value` is its fitted number."""

    id: str
    value: float | str | list[str] | None
    failures: int
    counterexample: list[dict[str, Any]]
    text: str
    waived: bool


class Result:
    """True only if the sampler was certified. Printing it gives the verdict."""

    def __init__(
        self, report: dict[str, Any], text: str, arguments: str, unrun_lines: dict[str, list[int]]
    ) -> None:
        self._report = report
        self._failures = {
            entry["id"]: _failure(entry, arguments)
            for entry in report["properties"]
            if entry["status"] == "failed"
        }
        self._text = text.rstrip()
        self.unrun_lines = unrun_lines
        """By file, the lines of the functions that were called which no case was seen to run."""
        self._is_shown_elsewhere = False  # By the pytest plugin.
        self._examined = False

    @property
    def report(self) -> dict[str, Any]:
        """The JSON report of `nucert certify`."""
        self._examined = True
        return self._report

    @property
    def verdict(self) -> Literal["certified", "rejected", "inconclusive"]:
        return self.report["verdict"]  # type: ignore[no-any-return]

    @property
    def certified(self) -> bool:
        return self.verdict == "certified"

    @property
    def failures(self) -> dict[str, Failure]:
        """By property ID. Waived ones are left out."""
        self._examined = True
        return self._failures

    @property
    def scope(self) -> list[str]:
        """Sentences that say what the verdict covers, and what it does not."""
        return list(self._report.get("scope", []))

    @property
    def mistakes(self) -> dict[str, Mistake]:
        """By ID, with the one that matters most first. A second with one ID is "ID (2)"."""
        found: dict[str, Mistake] = {}
        for entry in self.report.get("mistakes", []):
            earlier = sum(mistake.id == entry["id"] for mistake in found.values())
            key = f"{entry['id']} ({earlier + 1})" if earlier else entry["id"]
            found[key] = Mistake(*(entry.get(field.name) for field in fields(Mistake)))
        return found

    def check(self) -> None:
        """Raise AssertionError, with the verdict, unless it was certified."""
        __tracebackhide__ = True
        if not self.certified:
            raise AssertionError(f"{self.verdict}: {', '.join(self._failures)}\n{self}")

    def __bool__(self) -> bool:
        return self.certified

    def __str__(self) -> str:
        self._examined = True
        return self._text

    def __repr__(self) -> str:
        return f"<nucert: {self.verdict}>" if self._is_shown_elsewhere else str(self)

    def __del__(self) -> None:
        # A test that forgot its assert would otherwise pass in silence.
        if not getattr(self, "_examined", True) and self._report["verdict"] != "certified":
            message = f"nucert's verdict was {self._report['verdict']!r}, but nothing looked at it"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _source(value: Any) -> str:
    """An option as Python source, which the repr of an infinity is not."""
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    return f"float('{value}')" if value in (math.inf, -math.inf) else repr(value)


def arguments_of(function: object, options: Mapping[str, Any]) -> str:
    """The arguments of a call of `replay`, but for the cases."""
    name = getattr(function, "__name__", "")
    usable = name.isidentifier() and not keyword.iskeyword(name)
    named = [f"{key}={_source(value)}" for key, value in options.items()]
    return ", ".join([name if usable else "sampler", *named])


def _failure(entry: dict[str, Any], arguments: str) -> Failure:
    cases = entry["counterexample"]
    source = dumps(cases)
    if len(source) <= _LONGEST_PASTED_CASES:  # Laying out thousands of cases would take seconds.
        source = pprint.pformat(cases, width=84, compact=True, sort_dicts=False)
        source = textwrap.indent(source, " " * 12).lstrip()
    if len(source) > _LONGEST_PASTED_CASES:
        path = Path(tempfile.mkdtemp(prefix="nucert-"), entry["id"] + ".jsonl")
        path.write_text("".join(dumps(case) + "\n" for case in cases))
        source = f"{str(path)!r}  # Too long to paste: move this file beside the test."
    name, comma, options = arguments.partition(",")
    test = (
        f"def test_{entry['id'].replace('-', '_')}():\n"
        f"    cases = {source}\n"
        f"    assert nucert.replay({name}, cases{comma}{options})"
    )
    details = entry["failure"]
    return Failure(
        entry["id"], cases, details["allowed"], details["got"], entry["likely_mistake"], test
    )
