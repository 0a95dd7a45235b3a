"""nucert.fuzz. A campaign stops at its first finding, so the long limits are not waited for."""

import os
import runpy
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import ROOT, validate_report
from test_python_engines import FAULTS, plain

import nucert

EXAMPLE = runpy.run_path(str(ROOT / "examples/python/test_fuzzed.py"))


def honest(logits, top_p):
    return nucert.nucleus(logits, top_p)


def test_the_example_finds_what_certify_misses():
    EXAMPLE["test_only_the_fuzzer_finds_the_fault"]()


def test_an_honest_sampler_gives_no_finding_and_leaves_a_corpus(tmp_path):
    result = nucert.fuzz(EXAMPLE["my_top_p"], seconds=3, corpus=tmp_path, vocab=(1, 300))
    validate_report(result.report)
    assert result
    assert list(tmp_path.iterdir())


def test_a_few_cases_pass_no_property():
    def slow(logits, top_p):
        time.sleep(0.05)
        return honest(logits, top_p)

    properties = nucert.fuzz(slow, seconds=1, vocab=(1, 300)).report["properties"]
    assert any(entry["cases"] for entry in properties)
    assert {entry["status"] for entry in properties} == {"not-checked"}


def test_scripts_are_mutated_for_an_engine():
    names = plain(FAULTS["preemption-loses-output"][0])
    result = nucert.fuzz(names["Engine"], seconds=300, **names["DECLARED"])
    cases = result.failures["request-independence"].cases
    assert any("preempt" in event for case in cases for event in case["script"])


def test_a_crash_is_a_finding():
    def crashes(logits, top_p):
        if len(logits) > 20 and np.argmax(logits) == 7:
            os._exit(9)
        return honest(logits, top_p)

    result = nucert.fuzz(crashes, seconds=300)
    assert result.verdict == "rejected"
    assert "status 9" in str(result)


def test_a_crash_leaves_no_file_in_the_current_folder(tmp_path):
    # In a process of its own, since pytest would take the signal from libFuzzer.
    program = """if True:
        import os, nucert
        assert "a crash" in str(nucert.fuzz(lambda r: os.abort(), returns="ids", seconds=30))
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_slow_case_is_no_finding():
    pauses = [2.5]

    def slow_once(logits, top_p):
        if len(logits) > 20 and pauses:
            time.sleep(pauses.pop())
        return honest(logits, top_p)

    assert nucert.fuzz(slow_once, seconds=4)


def test_a_campaign_runs_after_a_hang_was_broken_off():
    program = """if True:
        import nucert
        def hangs(request):
            while True:
                pass
        assert "no-hang" in nucert.certify(hangs, returns="ids", timeout=1).failures
        assert nucert.fuzz(lambda r: nucert.nucleus(r.logits, r.top_p), returns="ids", seconds=1)
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="seconds must be above 0"):
        nucert.fuzz(honest, seconds=0)
