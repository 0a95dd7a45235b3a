"""Subjects in other processes, well and badly behaved."""

import base64
import json
import os
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, NUCERT, ROOT, catalogue, run, unruly, validate_report, wait_until

HEADLINE = [
    "nucleus-minimality",
    "tie-break-order",
    "eos-stop",
    "no-input-mutation",
    "rounding-fallback",
]


def test_production_sampler_is_certified_at_exact_on_real_rows(certify):
    outcome = certify()
    assert (outcome.code, outcome.report["verdict"], outcome.report["level"]) == (
        0,
        "certified",
        "exact",
    )
    assert list(outcome.status("passed"))[:5] == HEADLINE
    assert outcome.report["sources"]["real-logits"]["sent"] > 0
    assert outcome.report["worst_error"] == 0


def test_example_in_python_is_faithful_but_not_exact(certify):
    command = f"{sys.executable} {ROOT}/examples/sampler.py"
    outcome = certify("--cmd", command)
    assert (outcome.code, outcome.report["level"]) == (0, "faithful")
    assert 0 < outcome.report["worst_error"] < 1e-10
    assert "generate" in outcome.status("not-checked")["eos-stop"]["note"]
    assert certify("--cmd", command, "--level", "exact", "--fail-fast").code == 1


def test_a_subject_with_one_row_length_gets_a_finding_that_reads_as_a_short_one(certify, tmp_path):
    source = (ROOT / "examples/sampler.py").read_text()
    source = source.replace('"protocol": 1,', '"protocol": 1, "vocab": [1500, 1500],')
    path = tmp_path / "fixed.py"
    path.write_text(source.replace("range(len(logits))", "reversed(range(len(logits)))"))
    outcome = certify("--cmd", f"{sys.executable} {path}", "--fail-fast")
    assert list(outcome.status("failed")) == ["tie-break-order"]
    [case] = outcome.status("failed")["tie-break-order"]["counterexample"]
    assert len(case["logits"]) == 1500
    assert sum(float(logit) > -50 for logit in case["logits"]) <= 8

    shown = []
    for item in re.search(r'"logits":\[(.*?)\]', outcome.text)[1].split(","):
        value, _, count = item.partition(" x ")
        shown += [json.loads(value)] * int(count or 1)
    assert shown == case["logits"]


def test_example_plugin_is_certified(certify):
    outcome = certify("--plugin", BUILD / "plugins/example_plugin.so")
    assert outcome.code == 0
    assert {"no-input-mutation", "reads-in-bounds", "batch-invariance"} <= set(
        outcome.status("passed")
    )


@pytest.mark.parametrize(
    ("how", "failed"),
    [
        ("write", ["no-input-mutation"]),
        ("overread", ["reads-in-bounds"]),
        ("crash", ["no-crash"]),
        ("print", []),
    ],
)
def test_harness_sees_what_a_plugin_does(certify, monkeypatch, how, failed):
    monkeypatch.setenv("BAD_PLUGIN", how)
    outcome = certify("--plugin", BUILD / "plugins/bad_plugin.so")
    # Rows of one token cannot earn a certificate.
    assert (list(outcome.status("failed")), outcome.code) == (failed, 1 if failed else 3)
    assert failed or "valid-reply" in outcome.status("passed")


@pytest.mark.parametrize(
    ("how", "failed", "words"),
    [
        ("crash", "no-crash", "last words"),
        ("hang", "no-hang", "silent"),
        ("flood", "no-hang", "flooded"),
        ("garbage", "valid-reply", "not valid JSON"),
        ("wrong-type", "valid-reply", "must be"),
        ("error", "valid-reply", "an error: no"),
    ],
)
def test_misbehaviour_is_a_finding_with_its_case(certify, how, failed, words):
    outcome = certify("--cmd", unruly(how), "--timeout", 0.5 if how == "hang" else 30, "--jobs", 1)
    assert (outcome.code, list(outcome.status("failed"))) == (1, [failed])
    (case,) = outcome.status("failed")[failed]["counterexample"]
    assert len(case["logits"]) == 5
    assert words in outcome.text


def test_subject_that_does_not_start_again_is_still_rejected(certify, tmp_path):
    outcome = certify("--cmd", f"mkdir {tmp_path}/lock && {unruly('crash')}", "--jobs", 1)
    assert (outcome.code, "could not be started again" in outcome.text) == (1, True)


def test_replying_twice_is_rejected(certify):
    assert certify("--cmd", unruly("twice"), "--fail-fast").code == 1


def test_flaky_subject_is_named_flaky(certify):
    outcome = certify("--cmd", unruly("flaky"), "--fail-fast")
    assert list(outcome.status("failed")) == ["repeatability"]
    assert "flaky" in outcome.text


def test_history_is_kept_when_the_fault_needs_it(certify, judge):
    command = catalogue("first-settings-stick/sample/f32")
    outcome = certify("--cmd", command, "--fail-fast")
    assert len(outcome.status("failed")["call-independence"]["counterexample"]) == 2
    assert judge("replay", outcome.path, "--cmd", command, name="again.json").code == 1


def test_history_may_be_a_number_of_calls(certify):
    outcome = certify("--cmd", unruly("wears-out"), "--jobs", 1)
    assert len(outcome.status("failed")["call-independence"]["counterexample"]) == 40


@pytest.mark.parametrize("how", ["unsupported", "no-sample"])
def test_starved_properties_make_the_run_inconclusive(certify, how):
    outcome = certify("--cmd", unruly(how))
    assert (outcome.code, outcome.report["verdict"]) == (3, "inconclusive")
    assert outcome.report["sources"]["generated"]["unsupported"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cmd", "no-such-program"], "not found"),
        (["--cmd", """read _; echo '{"protocol":2,"ops":["sample"]}'"""], "protocol must be 1"),
        (["--cmd", """read _; echo '{"protocol":1,"ops":["batch"]}'"""], "ops must hold"),
        (["--cmd", "sleep 600", "--startup-timeout", "0.2"], "silent"),
        (["--plugin", "missing.so"], "cannot load the plugin"),
    ],
)
def test_subject_that_does_not_start_is_bad_usage(words, message):
    result = run("certify", *words)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_the_run(tmp_path, how, jobs):
    pids, report = tmp_path / "pids", tmp_path / "report.json"
    words = ["certify", "--cmd", unruly("orphan", pids), "--jobs", str(jobs), "--json", report]
    with subprocess.Popen([NUCERT, *words], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: pids.exists() and len(pids.read_text().splitlines()) == 2 * jobs - 1)
        process.send_signal(how)
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in pids.read_text().split()))
    if how == signal.SIGINT:
        written = json.loads(report.read_text())
        validate_report(written)
        assert (process.returncode, written["verdict"]) == (3, "inconclusive")


def test_host_program_on_inherited_descriptors():
    requests, replies = os.pipe(), os.pipe()
    ours = (replies[0], requests[1])
    with subprocess.Popen(unruly("none"), shell=True, stdin=requests[0], stdout=replies[1]):
        result = run("certify", "--effort", "quick", "--fds", f"{ours[0]},{ours[1]}", pass_fds=ours)
        for descriptor in (*requests, *replies):
            os.close(descriptor)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("flags", [[], ["--reference"]])
def test_serve_answers_the_corpus_and_survives_bad_lines(flags):
    lines = (ROOT / "corpus/cases/contract.jsonl").read_text().splitlines()
    bad = ["{", '{"op":"sample","logits":["NaN"],"top_p":1,"draws":[0]}', "[" * 100_000]
    replies = [
        json.loads(line)
        for line in run("serve", *flags, stdin="\n".join(bad + lines)).stdout.splitlines()
    ]
    assert all("error" in reply for reply in replies[: len(bad)])
    for line, reply in zip(lines, replies[len(bad) :], strict=True):
        assert json.loads(line)["expect"].items() <= reply.items()


@pytest.mark.parametrize(("dtype", "code"), [("f64", "d"), ("f32", "f"), ("f16", "e")])
def test_serve_reads_the_binary_rows_that_a_subject_is_sent(dtype, code):
    row = base64.b64encode(struct.pack(f"<3{code}", 0, 2, 1)).decode()
    requests = [
        json.dumps({"op": "nucleus", "dtype": dtype, "top_p": 0.7, "logits": text})
        for text in (row, row[:-4], "1, 2")
    ]
    whole, *damaged = map(json.loads, run("serve", stdin="\n".join(requests)).stdout.splitlines())
    assert whole["ids"] == [1, 2]
    assert [f"base64 of a row of {dtype}" in reply["error"] for reply in damaged] == [True, True]


def test_a_command_may_be_given_as_words(tmp_path):
    script = "import runpy\nrunpy.run_path(__import__('sys').argv[1], run_name='__main__')"
    path = tmp_path / "it's $mine.py"
    path.write_text((ROOT / "examples/sampler.py").read_text())
    result = run("certify", "--effort", "quick", "--", sys.executable, "-c", script, path)
    assert result.returncode == 0, result.stderr
    stray = run("certify", "quick")
    assert (stray.returncode, "not expected: quick" in stray.stderr) == (2, True)


def test_replay_says_when_it_is_not_testing_the_reports_subject(certify):
    name = "ties-to-larger-id/nucleus/f32"
    report = certify("--cmd", catalogue(name), "--fail-fast").path
    assert "go to nucert's own sampler" in run("replay", report).stderr
    again = run("replay", report, "--", BUILD / "bin/nucert-catalogue", "serve", name)
    assert (again.returncode, again.stderr) == (1, "")


def test_replay_says_why_nothing_was_checked():
    case = json.dumps({"op": "nucleus", "logits": [0, 1], "top_p": 1, "top_k": 1})
    result = run("replay", "-", "--cmd", unruly("unsupported"), stdin=case)
    assert (result.returncode, "no case fits what the subject" in result.stdout) == (3, True)
