"""Mutate a plain chain sampler with universalmutator, and certify each mutant.

It fails if a mutant is certified and examples/mutation/survivors.toml does not say why.
"""

import argparse
import ast
import difflib
import hashlib
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomllib
from resumable import ROOT, Runs, verdict
from universalmutator import mutator  # type: ignore[import-not-found]

EXAMPLES = ROOT / "examples/mutation"
ORIGINAL = EXAMPLES / "plain_chain.py"


def mutants(source: str) -> dict[str, str]:
    """Each distinct mutant that compiles, under a description of its change."""
    lines, found = source.splitlines(keepends=True), {}
    seen = {ast.dump(ast.parse(source))}
    rules = ["universal.rules", "python.rules"]
    for number, line, *_ in mutator.mutants_regexp(lines, rules, ignorePatterns=['"""', "^def "]):
        text = "".join([*lines[: number - 1], line, *lines[number:]])
        try:
            compile(text, "mutant", "exec")
        except SyntaxError:
            continue
        if (tree := ast.dump(ast.parse(text))) not in seen:
            seen.add(tree)
            found[f"line {number}: {change(source, text)}"] = text
    return found


def change(source: str, mutant: str) -> str:
    lines = difflib.ndiff(source.splitlines(), mutant.splitlines())
    return " ".join(f"{line[0]} {line[1:].strip()}" for line in lines if line[0] in "+-")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/mutation")
    parser.add_argument("--most", type=int, help="run only so many, from a fixed shuffle")
    parser.add_argument("--jobs", type=int, default=1, help="mutants to run at a time")
    arguments = parser.parse_args()
    runs = Runs(arguments.folder, EXAMPLES.glob("*.py"))
    reasons = tomllib.loads((EXAMPLES / "survivors.toml").read_text())
    explained = {name for group in reasons.values() for name in group["mutants"]}

    def judge(text: str) -> str:
        path = runs.folder / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.py"
        path.write_text(text)
        subject = [sys.executable, str(EXAMPLES / "serve_mutant.py"), str(path)]
        for effort in ("smoke", "quick"):
            flags = [f"--effort={effort}", "--jobs=1", "--fail-fast"]
            found = verdict(runs.certify(f"{path.stem}.{effort}", flags, subject))
            if found == "rejected":
                break
        return found

    source = ORIGINAL.read_text()
    if judge(source) != "certified":
        raise SystemExit(f"The sampler itself is not certified. See {runs.folder}.")
    every = list(mutants(source).items())
    random.Random(1).shuffle(every)
    some, tally = dict(every[: arguments.most]), Counter[str]()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for name, found in zip(some, pool.map(judge, some.values()), strict=True):
            if found == "certified":
                found = "certified with a reason" if name in explained else "UNEXPLAINED"
            if found != "rejected":
                print(f"{found}: {name}", flush=True)
            tally[found] += 1
    print(f"Ran {len(some)} of {len(every)} mutants:", *(f"{n} {k}." for k, n in tally.items()))
    return 0 if tally.keys() <= {"rejected", "did not start", "certified with a reason"} else 1


if __name__ == "__main__":
    sys.exit(main())
