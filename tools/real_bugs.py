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
from resumable import (
    ROOT,
    Report,
    Runs,
    chosen,
    mistakes,
    print_header,
    print_row,
    quoted,
    verdict,
)

EXAMPLES = ROOT / "examples/real_bugs"
GREEDY_REQUEST = {
    "prompt_tokens": [0],
    "seed": 1,
    "temperature": 0,
    "top_p": 1,
    "max_new_tokens": 3,
}
Bug = dict[str, Any]


def subject(name: str, release: str) -> list[str]:
    return [sys.executable, str(EXAMPLES / "serve.py"), name, release]


def request(example: dict[str, Any]) -> dict[str, Any]:
    if "script" in example:
        requests = [GREEDY_REQUEST | one for one in example["requests"]]
        return {"op": "scenario", "dtype": "f32", **example, "requests": requests}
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
    is_set = isinstance(right, list) and "script" not in bug["example"]
    return bool(right == (sorted(set(reply[key])) if is_set else reply[key]))


def confirm(name: str, bug: Bug) -> str:
    if answers_rightly(name, bug, bug["release"]):
        raise SystemExit(f"{name}: {bug['release']} does not show the bug")
    if "fix" in bug and not answers_rightly(name, bug, bug["fix"]):
        raise SystemExit(f"{name}: {bug['fix']} does not mend the bug")
    if "left" in bug and answers_rightly(name, bug | bug["left"], bug["fix"]):
        raise SystemExit(f"{name}: {bug['fix']} does not have the other bug that it is said to")
    return "confirmed"


def diagnosis(named: list[str], bug: Bug) -> str:
    """One wrong cause anywhere in a report outweighs the right ones."""
    if set(named) - {*bug["causes"], *bug.get("also", []), "unknown"}:
        return "wrongly"
    if not set(named) & set(bug["causes"]):
        return "no"
    return "first" if named[0] in bug["causes"] else "later"


def certify(runs: Runs, name: str, release: str, effort: str) -> Report | None:
    flags = [f"--effort={effort}", "--jobs=1", "--timeout=300"]
    flags += ["--fail-fast"] * (effort != "smoke")
    return runs.certify(f"{name}.{release.split('==')[1]}.{effort}", flags, subject(name, release))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the reports")
    parser.add_argument("names", nargs="*", help="run only the bugs whose names start so")
    parser.add_argument("--efforts", default="smoke,quick", help="tried until one rejects the bug")
    arguments = parser.parse_intermixed_args()
    bugs: dict[str, Bug] = tomllib.loads((EXAMPLES / "bugs.toml").read_text())
    names = chosen(bugs, arguments.names)
    runs = Runs(arguments.folder, EXAMPLES.iterdir())

    tally: Counter[str] = Counter()
    print_header("name", "effort", "verdict", "mistakes reported", "named", "the fix's verdict")
    for name in names:
        bug, fix = bugs[name], ""
        runs.remember(f"{name}.example", partial(confirm, name, bug))
        for effort in arguments.efforts.split(","):
            report = certify(runs, name, bug["release"], effort)
            if verdict(report) == "rejected":
                break
        if "fix" in bug:
            fixed = certify(runs, name, bug["fix"], effort)
            fix = f"{verdict(fixed)} {quoted(mistakes(fixed))}".strip()
        named = diagnosis(mistakes(report), bug)
        tally.update([verdict(report), named])
        print_row(name, effort, verdict(report), quoted(mistakes(report)), named, fix)
    print(
        f"\nOf {len(names)} bugs, {tally['rejected']} are rejected, {tally['first']} are named "
        f"first and {tally['later']} later, and {tally['wrongly']} are given a wrong cause."
    )
    return 0 if tally["rejected"] == len(names) and not tally["wrongly"] else 1


if __name__ == "__main__":
    sys.exit(main())
