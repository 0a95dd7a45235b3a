"""Tests of the nucert command, run as a user runs it. NUCERT_BUILD names the build folder."""

import functools
import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("NUCERT_BUILD", ROOT / "build")).resolve()
NUCERT = str(BUILD / "bin/nucert")


def shell(command, folder, **environment):
    """Run commands as a user would type them, and return what they print."""
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command],
        cwd=folder,
        env={**os.environ, **{key: str(value) for key, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation, moved after it was made."""
    folder = tmp_path_factory.mktemp("prefix")
    shell('cmake --install "$BUILD" --prefix made && mv made moved', folder, BUILD=BUILD)
    return folder / "moved"


@pytest.fixture(scope="session")
def clean_venv(tmp_path_factory):
    """The programs of a new virtual environment that has only the wheel and pytest."""
    folder = tmp_path_factory.mktemp("venv")
    install = '"$PYTHON" -m venv . && bin/pip install --quiet "$BUILD"/wheel/dist/*.whl pytest'
    shell(install, folder, PYTHON=sys.executable, BUILD=BUILD)
    return folder / "bin"


def schema(name):
    return json.loads((ROOT / f"schemas/{name}.schema.json").read_text())


@functools.cache
def validator(name):
    return jsonschema.validators.validator_for(schema(name))(schema(name))


def validate_report(report):
    validator("report").validate(report)
    entries = report["properties"] + report.get("mistakes", [])
    # A flaky finding repeats its case thousands of times.
    for case in {json.dumps(case) for entry in entries for case in entry["counterexample"] or []}:
        if len(case) < 10_000:
            validator("case").validate(json.loads(case))


def run(*words, stdin="", **options):
    return subprocess.run(
        [NUCERT, *map(str, words)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def catalogue(name):
    return shlex.join([str(BUILD / "bin/nucert-catalogue"), "serve", name])


def unruly(*words):
    return shlex.join([sys.executable, str(ROOT / "tests/subjects/unruly.py"), *map(str, words)])


@dataclass
class Outcome:
    code: int
    text: str
    report: dict
    path: Path

    def status(self, wanted):
        return {p["id"]: p for p in self.report["properties"] if p["status"] == wanted}


@pytest.fixture
def judge(tmp_path):
    """Run a command that writes a report, and check the report against its schema."""

    def judge(*words, name="report.json"):
        path = tmp_path / name
        result = run(words[0], "--verbose", *words[1:], "--json", path)
        assert path.exists(), result.stderr
        report = json.loads(path.read_text())
        validate_report(report)
        return Outcome(result.returncode, result.stdout, report, path)

    return judge


@pytest.fixture
def certify(judge):
    return lambda *words, **options: judge("certify", "--effort", "quick", *words, **options)
