"""What was written against the release, or stored by it, still works. See release/README.md."""

import json
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, catalogue, run, shell

RELEASE = ROOT / "tests/release"
STORED = RELEASE / "stored"
SCRIPT = shlex.join([sys.executable, str(RELEASE / "programs/sampler.py")])
FAULT = "ties-to-larger-id/all/f64"

C_OUTPUT = """\
sample 0: 1
nucleus 0: 2 1
detail 0: 0 -0.313262 2
filter 0: 2 1 -inf
generate 0: 2 0 1
batch 1: 0 -1, errors 1 0 1
"""
CPP_OUTPUT = """\
sample 1 1 2 0 1
detail 0 -0.313262 2
kept 3 1
generate 2 1 1
seeded 1 0.136407
batch 1 1 0 -1
"""


def stored(name):
    return json.loads((STORED / name).read_text())


@pytest.fixture
def compile_c(prefix, tmp_path):
    """Compile with the release's headers, link today's library by its released name, and run."""
    (library,) = prefix.glob("lib*/**/libnucert.so.0")

    def compile_c(source, flags="&& ./a.out", headers=RELEASE / "include"):
        command = f'cc -I "$HEADERS" "$SOURCE" "$LIBRARY" -Wl,-rpath,"${{LIBRARY%/*}}" {flags}'
        source = RELEASE / "programs" / source
        return shell(command, tmp_path, HEADERS=headers, SOURCE=source, LIBRARY=library)

    return compile_c


def test_c_structs_and_constants_are_unchanged(compile_c, prefix):
    assert compile_c("layouts.c", headers=prefix / "include") == compile_c("layouts.c")


def test_a_c_program_runs_on_todays_library(compile_c):
    assert compile_c("c_user.c") == C_OUTPUT


def test_a_plugin_is_still_certified(compile_c, certify, tmp_path):
    compile_c("plugin.c", "-shared -fPIC -o plugin.so")
    outcome = certify("--plugin", tmp_path / "plugin.so", "--level", "exact", "--shard", "1/6")
    assert outcome.code == 0, outcome.text
    assert {"eos-stop", "batch-invariance", "frequencies"} <= set(outcome.status("passed"))


def test_a_cmake_project_builds_on_todays_tree(prefix, tmp_path):
    build = 'cmake -S "$SOURCE" -B . && cmake --build . --parallel "$(nproc)"'
    shell(build, tmp_path, SOURCE=RELEASE / "programs", CMAKE_PREFIX_PATH=prefix)
    assert shell("./c_user", tmp_path) == C_OUTPUT
    assert shell("./cpp_user", tmp_path) == CPP_OUTPUT
    passed = shell("./gtest_user --gtest_filter='Released.*'", tmp_path)
    assert "[       OK ] Released.nucleus_minimality" in passed
    failed = shell("! ./gtest_user --gtest_filter='KeepsOne.*'", tmp_path)
    assert "[  FAILED  ] KeepsOne.nucleus_minimality" in failed
    shell("ctest --no-tests=error --output-on-failure && ls script.{json,xml,html}", tmp_path)


@pytest.mark.parametrize("line", (STORED / "flags.txt").read_text().splitlines())
def test_every_flag_is_still_offered(line):
    command, *flags = line.split()
    assert set(flags) <= set(re.findall(r"--[a-z-]+", run(command, "--help").stdout))


def test_exit_codes_keep_their_meaning():
    assert run("replay", STORED / "cases.jsonl").returncode == 0
    assert run("replay", STORED / "rejected.json", "--cmd", catalogue(FAULT)).returncode == 1
    assert run("replay", STORED / "missing.jsonl").returncode == 2
    assert run("certify", "--no-such-flag").returncode == 2
    assert run("merge", STORED / "shard-1.json").returncode == 3


def test_the_protocol_gives_the_stored_answers():
    text = (STORED / "cases.jsonl").read_text()
    for flags in ([], ["--reference"]):
        replies = run("serve", *flags, stdin=text).stdout.splitlines()
        for case, reply in zip(
            map(json.loads, text.splitlines()), map(json.loads, replies), strict=True
        ):
            for key, value in case.get("expect", {}).items():
                assert key in reply if key in ("error", "replies") else reply[key] == value


def test_reports_replay_and_keep_their_keys(judge):
    assert run("replay", STORED / "rejected.json", "--cmd", SCRIPT).returncode == 0
    outcome = judge("replay", STORED / "rejected.json", "--cmd", catalogue(FAULT))
    released = stored("rejected.json")
    # "excusing" was never documented, and only merge reads it.
    assert set(released) - {"excusing"} <= set(outcome.report)
    today = {entry["id"]: entry for entry in outcome.report["properties"]}
    for entry in released["properties"]:
        assert set(entry) <= set(today[entry["id"]])
    assert list(outcome.status("failed")) == ["tie-break-order"]
    assert judge("merge", STORED / "certified.json").report["verdict"] == "certified"


@pytest.mark.parametrize(
    ("stem", "whole"), [("shard", "certified"), ("rejected-shard", "rejected")]
)
def test_shards_merge_to_the_released_verdict(judge, stem, whole):
    merged = judge("merge", *STORED.glob(f"{stem}-*.json")).report
    released = stored(f"{whole}.json")
    assert merged["verdict"] == whole
    assert merged["would_certify_with"] == released["would_certify_with"]
    statuses = {entry["id"]: entry["status"] for entry in merged["properties"]}
    for entry in released["properties"]:
        assert statuses.pop(entry["id"]) == entry["status"]
    assert set(statuses.values()) <= {"not-checked"}, "the release checked no later property"


NOT_CHECKED_THEN = [
    [id, "not-checked"]
    for id in (
        "returned-values",
        "request-independence",
        "mask-obedience",
        "lossless-speculation",
        "views",
        "extreme-noise",
    )
]


@pytest.mark.parametrize(
    ("stem", "verdict"), [("waived", "certified"), ("chain", "certified"), ("named", "rejected")]
)
def test_shards_with_coverage_and_mistakes_merge_as_they_did(judge, stem, verdict):
    shards = sorted(STORED.glob(f"with-coverage/{stem}-*.json"))
    released = stored(f"with-coverage/{stem}.json")
    merged = judge("merge", *shards)
    # What this version writes of an old run must open again, and say the same.
    for report in (merged.report, judge("merge", merged.path, name="again.json").report):
        assert report["verdict"] == released["verdict"] == verdict
        for key in ("waive", "stale_waivers", "would_certify_with", "sources"):
            assert report[key] == released[key]
        assert report["coverage"]["cells"] == released["coverage"]["cells"]
        for key, fields in (("properties", ("id", "status")), ("mistakes", ("id", "failures"))):
            now, then = ([[one[f] for f in fields] for one in r[key]] for r in (report, released))
            assert [one for one in now if one not in NOT_CHECKED_THEN] == then


def test_a_fuzz_work_folder_opens(tmp_path):
    work = shutil.copytree(STORED / "fuzz-work", tmp_path / "work")
    finding = work / "findings/faulty/tie-break-order.jsonl"
    assert run("replay", finding).returncode == 0
    assert run("replay", finding, "--cmd", catalogue(FAULT)).returncode == 1
    (tmp_path / "corpus").mkdir()
    assert run("fuzz", "--promote", finding, "--corpus", tmp_path / "corpus").returncode == 0

    inputs = {path for path in work.glob("*/faulty/*") if path.parent.parent.name != "findings"}
    target = tmp_path / "faulty"
    fuzzer = shlex.quote(str(BUILD / "fuzz/bin/catalogue_fuzzer"))
    target.write_text(f'#!/bin/sh\nexec {fuzzer} --subject={FAULT} "$@"\n')
    target.chmod(0o755)
    result = run("fuzz", target, "--time", 0, "--work", work, "--corpus", tmp_path / "corpus")
    assert result.returncode == 1, "the stored inputs must still find the unmended fault"
    assert all(path.exists() for path in inputs)
    (summary,) = json.loads((work / "summary.json").read_text())["targets"]
    assert set(stored("fuzz-work/summary.json")["targets"][0]) <= set(summary)


@pytest.fixture
def nucert():
    import nucert

    return nucert


def test_python_sampling_calls(nucert):
    row, rows = [2, 1, 0.5, -3], np.zeros((2, 4))
    cut = {"top_p": 0.8, "temperature": 1.0, "top_k": 0, "input": "logits"}
    loop = {"random_values": [0.9], "top_p": 0.8, "eos_token_id": 9, "max_new_tokens": 1}
    assert nucert.top_p_sampling(step_logits=[row], **loop) == [1]
    assert nucert.top_p_sampling([row], *loop.values()) == [1]
    assert nucert.top_p_sample(probs=[0.1, 0.6, 0.3], p=0.8, rng=np.random.default_rng(1)) == 1
    assert nucert.sample(row=row, draw=0.9, scan="id", **cut) == nucert.sample(row, 0.8, 0.9) == 1
    detail = nucert.sample_in_detail(row=row, draw=0.1, scan="rank", **cut)
    token, log_probability, kept = detail
    assert (token, round(log_probability, 6), list(kept)) == (0, -0.313262, [0, 1])
    assert (
        detail._fields == nucert.DetailedSample._fields == ("token", "log_probability", "nucleus")
    )
    assert list(nucert.nucleus(row=row, **cut)) == [0, 1]
    tokens = nucert.sample_batch(rows=rows, draws=[0.1, 0.9], scan="id", threads=2, **cut)
    assert list(tokens) == [0, 3]
    assert nucert.nucleus_mask(rows=rows, threads=2, **cut).all()
    with pytest.raises(nucert.BatchError) as raised:
        nucert.sample_batch(rows, [0.5, 2], [0.9, 0.9])
    assert (list(raised.value.errors), list(raised.value.result)) == ([1], [1, -1])
    assert {"HarnessError", "Options", "PrecisionLimit", "serve"} <= set(nucert.__all__)


def test_python_certifying_calls(nucert, tmp_path):
    def larger_id_first(logits, top_p):
        return len(logits) - 1 - nucert.nucleus(logits[::-1], top_p)

    options = {
        **{"name": "mine", "arrays": "numpy", "batched": False, "dtype": "f64", "scan": "id"},
        **{"arithmetic": "f64", "input": "logits", "features": ["masks"], "departures": []},
        **{"vocab": (1, 100), "max_logit": 1e3, "level": "faithful", "waive": [], "require": []},
        **{"max_error": 0.1, "tolerance": 0, "timeout": 60, "fail_fast": True},
        **{kind: tmp_path / kind for kind in ("json", "junit", "html")},
    }
    result = nucert.certify(
        larger_id_first, effort="quick", seed=2, logits=np.zeros((1, 4)), shard="1/1", **options
    )
    assert isinstance(result, nucert.Result)
    assert (result.verdict, result.certified, result.report["format"]) == ("rejected", False, 1)
    failure = result.failures["tie-break-order"]
    assert isinstance(failure, nucert.Failure)
    assert all([failure.allowed, failure.got, failure.likely_mistake, failure.regression_test])
    with pytest.raises(AssertionError, match=failure.property):
        result.check()
    assert not nucert.replay(larger_id_first, STORED / "rejected.json")
    assert nucert.replay(lambda logits, top_p: nucert.nucleus(logits, top_p), failure.cases)
