"""A run in Python that is interrupted leaves a report that says so, and blames nobody."""

import json
import signal
import subprocess
import sys

import pytest
from conftest import validate_report

import nucert

SCRIPT = """
import hashlib, os, sys
import nucert

target, number, fatal_call = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
calls = 0

def honest(logits, top_p):
    global calls
    calls += 1
    if calls == fatal_call and target == "process":
        os.kill(os.getpid(), number)
    elif calls == fatal_call:
        # As from a terminal, while the sampler is in a kernel that the engine does not wait for.
        os.system(f"(sleep 0.1; kill -{number} -{os.getpid()}) &")
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2_000_000)
    return nucert.nucleus(logits, top_p)

nucert.certify(honest, json="report.json", junit="report.xml")
print("went on")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("target", "call"), [("process", 1), ("process", 50), ("group", 50)])
def test_an_interrupted_run_is_inconclusive(tmp_path, number, target, call):
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, target, str(int(number)), str(call)],
        cwd=tmp_path,
        capture_output=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it.
        timeout=300,
    )
    assert (process.returncode, process.stdout) == (-number, b""), process.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    validate_report(report)
    assert (report["verdict"], report["interrupted"]) == ("inconclusive", True)
    assert not [entry for entry in report["properties"] if entry["status"] == "failed"]
    assert "was interrupted" in (tmp_path / "report.xml").read_text()


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN])
def test_the_handler_of_sigterm_is_left_as_it_was(handler):
    before = signal.signal(signal.SIGTERM, handler)
    case = {"op": "nucleus", "logits": [0, 1], "top_p": 0.5}
    assert nucert.replay(lambda logits, top_p: nucert.nucleus(logits, top_p), case)
    assert signal.signal(signal.SIGTERM, before) == handler
