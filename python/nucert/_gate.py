"""What the pytest plugin adds to the runs of one test."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ._result import Result


class _Outcome(NamedTuple):
    report: dict[str, Any]
    text: str
    key: str | None


@dataclass
class Gate:
    name: str
    effort: str | None
    seed: int | None
    reports: Path | None
    cache: Any  # pytest's, or None if that is turned off.
    _runs: int = 0
    # Results themselves are not kept, since one that nothing looked at warns as it is freed.
    _outcomes: list[_Outcome] = field(default_factory=list)

    def begin_run(self) -> list[str]:
        """The flags that write its reports."""
        self._runs += 1
        if self.reports is None:
            return []
        self.reports.mkdir(parents=True, exist_ok=True)
        stem = self.reports / (self.name + (f"-{self._runs}" if self._runs > 1 else ""))
        return [f"--json={stem}.json", f"--html={stem}.html"]

    def key_of(self, options: object) -> str:
        """A counterexample holds only under the declarations with which it was found."""
        digest = hashlib.sha256(f"{self._runs} {options!r}".encode()).hexdigest()[:8]
        return f"nucert/{self.name}-{digest}"

    def saved_report(self, key: str) -> str | None:
        report = self.cache and self.cache.get(key, None)
        return json.dumps(report) if report else None

    def add(self, result: Result, key: str | None) -> None:
        result._is_shown_elsewhere = True
        self._outcomes.append(_Outcome(result._report, result._text, key))

    def end_phase(self, failed: bool) -> str | None:
        """Saves the counterexamples of a test that failed, and returns the verdict to show."""
        outcomes, self._outcomes = self._outcomes, []
        # An earlier rejection did not end the test, so the test expected it.
        uncertified = [one for one in outcomes if one.report["verdict"] != "certified"]
        cause = (uncertified or outcomes)[-1] if failed and outcomes else None
        for one in outcomes:
            is_due = one is cause and one.report["verdict"] == "rejected"
            if one.key and self.cache and (is_due or self.saved_report(one.key)):
                self.cache.set(one.key, one.report if is_due else None)
        return cause.text if cause else None


current: Gate | None = None
