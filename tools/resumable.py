"""Runs `nucert certify` so that a long series of runs can be interrupted and taken up again."""

import hashlib
import json
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
COMMAND = ROOT / "build/bin/nucert"

Report = dict[str, Any]


class Runs:
    """A folder of reports. One is reused while its command, nucert and `sources` are unchanged."""

    def __init__(self, folder: Path, sources: Iterable[Path]) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        package, cases = (ROOT / "python/nucert").glob("*.py"), (ROOT / "corpus/cases").iterdir()
        self._digest = hashlib.sha256()
        for path in sorted([COMMAND, *package, *cases, *sources]):
            self._digest.update(path.read_bytes() if path.is_file() else b"")

    def certify(self, name: str, flags: Sequence[str], subject: Sequence[str]) -> Report | None:
        """The report in NAME.json, or None if the subject did not start. NAME.txt has the text."""
        report, done = self.folder / f"{name}.json", self.folder / f"{name}.done"
        words = [str(COMMAND), "certify", *flags, f"--json={report}", "--", *subject]
        if not (report.exists() and done.exists() and done.read_text() == self._key(words)):
            report.unlink(missing_ok=True)
            done.unlink(missing_ok=True)
            with (self.folder / f"{name}.txt").open("w") as text:
                status = subprocess.run(words, stdout=text, stderr=subprocess.STDOUT, check=False)
            if status.returncode in (0, 1):  # An interrupted run is inconclusive, and is run again.
                done.write_text(self._key(words))
        return json.loads(report.read_text()) if report.exists() else None

    def remember(self, name: str, measure: Callable[[], str]) -> str:
        """What `measure` returns. It is kept in the file `name`, and reused as a report is."""
        kept, key = self.folder / name, self._key([name]) + "\n"
        if not (kept.exists() and kept.read_text().startswith(key)):
            kept.write_text(key + measure())
        return kept.read_text().removeprefix(key)

    def _key(self, words: Sequence[str]) -> str:
        digest = self._digest.copy()
        digest.update(json.dumps(words).encode())
        return digest.hexdigest()


def verdict(report: Report | None) -> str:
    return report["verdict"] if report else "did not start"


def mistakes(report: Report | None) -> list[str]:
    """The IDs of the mistakes that a report names, the one that matters most first."""
    return [mistake["id"] for mistake in (report or {}).get("mistakes", [])]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def chosen(names: Iterable[str], prefixes: Sequence[str]) -> list[str]:
    """The names that start with one of the prefixes, or all of them if there is none."""
    names = list(names)
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in names):
            raise SystemExit(f"No name starts with {prefix!r}. There are {', '.join(names)}.")
    return [name for name in names if name.startswith(tuple(prefixes or [""]))]
