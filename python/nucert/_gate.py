"""What the pytest plugin adds to the runs of one test."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._result import Result


@dataclass
class Gate:
    name: str
    effort: str | None
    seed: int | None
    reports: Path | None
    cache: Any  # pytest's, or None if that is turned off.
    _runs: int = 0
    _results: list[tuple[Result, str | None]] = field(default_factory=list)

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
        self._results.append((result, key))

    def end_phase(self, failed: bool) -> str | None:
        """Saves the counterexamples of a test that failed, and returns the verdict to show."""
        results, self._results = self._results, []
        # An earlier rejection did not end the test, so the test expected it.
        uncertified = [one for one, _ in results if one._report["verdict"] != "certified"]
        cause = (uncertified or [results[-1][0]])[-1] if failed and results else None
        for result, key in results:
            is_due = result is cause and result._report["verdict"] == "rejected"
            if key and self.cache and (is_due or self.saved_report(key)):
                self.cache.set(key, result._report if is_due else None)
        return None if cause is None else str(cause)


current: Gate | None = None
