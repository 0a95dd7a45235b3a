"""Certify published samplers with known bugs, and their fixes. real-bugs.sh runs this."""

import argparse
import json
import math
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import tomllib
from resumable import ROOT, Runs, chosen, mistakes, print_header, print_row, quoted, verdict

EXAMPLES = ROOT / "examples/real_bugs"
Bug = dict[str, Any]


def subject(name: str, release: str) -> list[str]:
    return [sys.executable, str(EXAMPLES / "serve.py"), name, release]


def request(example: dict[str, Any]) -> dict[str, Any]:
    if "requests" in example:
        return {"op": "batch", "requests": [request(row) for row in example["requests"]]}
    op = "sample_seeded" if "count" in example else "nucleus"
    logits = example["logits"] + [0] * example.get("zeros_after", 0)
    return {"op": op, "seed": 1, "dtype": "f32", **example, "logits": logits}


def answers_rightly(name: str, bug: Bug, release: str) -> bool:
    """Whether the release gives the example's known answer. nucert's judge has no part in this."""
    line = json.dumps(request(bug["example"])) + "\n"
    output = subprocess.check_output(subject(name, release), input=line, text=True)
    reply = json.loads(output)
    reply = reply.get("replies", [reply])[-1]
    ((key, right),) = bug["right"].items()
    if key not in reply:
        if not bug.get("raises"):
            raise SystemExit(f"{name}: the adapter of {release} is broken: {reply}")
        return False
    if key == "logprobs":
        return math.isclose(reply[key][0], right[0], abs_tol=1e-3)
    return bool(right == (sorted(set(reply[key])) if isinstance(right, list) else reply[key]))


def confirm(name: str, bug: Bug) -> str:
    if answers_rightly(name, bug, bug["release"]):
        raise SystemExit(f"{name}: {bug['release']} does not show the bug")
    if "fix" in bug and not answers_rightly(name, bug, bug["fix"]):
        raise SystemExit(f"{name}: {bug['fix']} does not mend the bug")
    return "confirmed"


def diagnosis(named: list[str], causes: list[str]) -> str:
    if not named or named[0] == "unknown":
        return "later" if set(named) & set(causes) else "no"
    return "first" if named[0] in causes else "later" if set(named) & set(causes) else "wrongly"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the reports")
    parser.add_argument("names", nargs="*", help="run only the bugs whose names start so")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--jobs", default="1")
    arguments = parser.parse_args()
    bugs: dict[str, Bug] = tomllib.loads((EXAMPLES / "bugs.toml").read_text())
    names = chosen(bugs, arguments.names)
    runs = Runs(arguments.folder, EXAMPLES.iterdir())
    flags = [f"--effort={arguments.effort}", f"--jobs={arguments.jobs}", "--fail-fast"]

    tally: Counter[str] = Counter()
    print_header("name", "verdict", "mistakes reported", "named", "the fix's verdict")
    for name in names:
        bug = bugs[name]
        pair = {kind: bug[kind] for kind in ("release", "fix") if kind in bug}
        runs.remember(f"{name}.example", partial(confirm, name, bug))
        reports = {
            kind: runs.certify(f"{name}.{kind}", flags, subject(name, release))
            for kind, release in pair.items()
        }
        found, named = verdict(reports["release"]), mistakes(reports["release"])
        fix = (
            f"{verdict(reports['fix'])} {quoted(mistakes(reports['fix']))}" if "fix" in bug else ""
        )
        tally.update([found, diagnosis(named, bug["causes"])])
        print_row(name, found, quoted(named), diagnosis(named, bug["causes"]), fix.strip())
    print(
        f"\nOf {len(names)} bugs, {tally['rejected']} are rejected, {tally['first']} are named "
        f"first and {tally['later']} later, and {tally['wrongly']} are given only other causes."
    )
    return 0 if tally["rejected"] == len(names) and not tally["wrongly"] else 1


if __name__ == "__main__":
    sys.exit(main())
