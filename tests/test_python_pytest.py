"""The pytest plugin, in a project that has only the wheel."""

import json
import subprocess
import sys

import pytest

TEST = """
import os
import nucert

def adapter(r):
    with open("calls", "a") as calls:
        calls.write(".")
    fault = os.environ["FAULT"]
    top_k = 20 if fault == "top-k" else 0
    return nucert.nucleus(r.logits, 1 - r.top_p / 2 if fault == "cut" else r.top_p, top_k=top_k)

def test_sampler():
    assert nucert.certify(adapter, returns="ids", vocab=(1, 200), effort="smoke")
"""


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    def run_pytest(fault, *flags, test=TEST):
        (tmp_path / "test_it.py").write_text(test)
        (tmp_path / "calls").write_text("")
        monkeypatch.setenv("FAULT", fault)
        monkeypatch.setenv("CI", "true")  # pytest then repeats each failure's whole message.
        words = [sys.executable, "-B", "-m", "pytest", *flags]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout, len((tmp_path / "calls").read_text())

    return run_pytest


@pytest.mark.parametrize("flags", [["-n", "2"], ["-vv", "-p", "no:cacheprovider"]])
def test_a_finding_is_shown_once(run_pytest, flags):
    code, text, _ = run_pytest("top-k", *flags)
    assert (code, text.count("It behaves as if top-k 20 were on")) == (1, 1)


def test_check_shows_it_once_too(run_pytest):
    test = TEST.replace("assert ", "").replace('"smoke")', '"smoke").check()')
    code, text, _ = run_pytest("top-k", test=test)
    assert (code, text.count("It behaves as if top-k 20 were on")) == (1, 1)


def test_a_saved_case_goes_first_and_never_makes_a_run_pass(run_pytest, tmp_path):
    flags = ["-n", "1"]
    _, _, first_calls = run_pytest("top-k", *flags)
    code, text, calls = run_pytest("top-k", *flags)
    assert (code, "saved by an earlier run" in text, calls < first_calls) == (1, True, True)

    # This fault spares the saved case, which has more than 20 tokens.
    test = TEST.replace('fault == "cut"', 'fault == "cut" and r.vocab < 9')
    code, text, _ = run_pytest("cut", *flags, test=test)
    assert (code, "saved by an earlier run" in text) == (1, False)
    assert run_pytest("none", *flags)[0] == 0
    assert [path.read_text() for path in tmp_path.glob(".pytest_cache/v/nucert/*")] == ["null"]


def test_a_test_that_expects_a_rejection_saves_nothing(run_pytest, tmp_path):
    assert run_pytest("top-k", test=TEST.replace("assert ", "assert not "))[0] == 0
    assert not (tmp_path / ".pytest_cache/v/nucert").exists()


def test_the_options_reach_every_run(run_pytest, tmp_path):
    flags = ["--nucert-effort=quick", "--nucert-seed=7", "--nucert-reports=reports/new"]
    assert run_pytest("none", *flags)[0] == 0
    (page, path) = sorted((tmp_path / "reports/new").iterdir())
    report = json.loads(path.read_text())
    assert (report["effort"], report["seed"]) == ("quick", 7)
    assert "Certified" in page.read_text()
