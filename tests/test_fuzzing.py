"""Campaigns, on samplers that are faulty on purpose."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, NUCERT, ROOT, run, shell, wait_until

FUZZERS = BUILD / "fuzz/bin"


@pytest.fixture
def fuzz(tmp_path):
    (tmp_path / "corpus").mkdir()

    def fuzz(*words):
        result = run(
            "fuzz",
            *words,
            "--seed",
            1,
            "--work",
            tmp_path / "work",
            "--corpus",
            tmp_path / "corpus",
        )
        return result, json.loads((tmp_path / "work/summary.json").read_text())["targets"][0]

    return fuzz


def script(path, command):
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path


def faulty(tmp_path, name):
    return script(
        tmp_path / "faulty", shlex.join([str(FUZZERS / "catalogue_fuzzer"), f"--subject={name}"])
    )


def test_finding_is_shrunk_replayed_kept_and_promoted(fuzz, tmp_path):
    # Only one property can explain this fault, whichever input shows it first.
    target = faulty(tmp_path, "overwrites-logits/all/f64")
    result, summary = fuzz(target, "--time", 5, "--jobs", 1)
    assert (result.returncode, summary["findings"]) == (1, 1)
    assert summary["executions"] > 100, "it must go on after a known finding"
    (finding,) = summary["finding_files"]
    assert finding.endswith("no-input-mutation.jsonl")
    assert (
        subprocess.run(
            re.search(r"replay +(.*)", result.stdout)[1], shell=True, capture_output=True
        ).returncode
        == 1
    )
    assert run("replay", finding).returncode == 0
    assert fuzz(target, "--time", 0)[0].returncode == 1, (
        "an unmended fault must fail the next campaign"
    )
    assert list((tmp_path / "corpus").iterdir()) == []

    for _ in range(2):
        assert fuzz("--promote", finding)[0].returncode == 0
    assert len((tmp_path / "corpus/cases/regressions.jsonl").read_text().splitlines()) == 1


def test_fuzzer_finds_the_magic_size_that_certify_misses(fuzz, certify, tmp_path):
    assert certify("--plugin", BUILD / "plugins/magic_size.so", "--effort", "standard").code == 0
    # The campaign picks the input up, as it would after being killed.
    target = FUZZERS / "magic_size_fuzzer"
    artifacts = tmp_path / "work/artifacts" / target.name
    artifacts.mkdir(parents=True)
    run_fuzzer(target, artifacts, "-runs=300000")
    result, summary = fuzz(target, "--time", 0)
    assert result.returncode == 1
    assert_is_a_wrong_answer_at_the_magic_size(summary)


def assert_is_a_wrong_answer_at_the_magic_size(summary):
    (finding,) = map(Path, summary["finding_files"])
    assert finding.stem in ("long-rows", "nucleus-minimality"), "it is no crash"
    assert len(json.loads(finding.read_text())["logits"]) == 7919


def test_a_users_project_fuzzes_its_samplers_and_keeps_what_it_finds(tmp_path, monkeypatch):
    project = shutil.copytree(ROOT / "examples/fuzzing", tmp_path / "my project")
    shutil.copy(ROOT / "examples/plugin.c", project)
    lists = (project / "CMakeLists.txt").read_text().replace("../..", f'"{ROOT}"')
    lists += "nucert_add_fuzzer(my_fuzzer SOURCES plugin.c LINK m)\n"
    (project / "CMakeLists.txt").write_text(lists)
    build = 'cmake -S . -B build && cmake --build build --parallel "$(nproc)"'
    shell(build, project, CC="clang", CXX="clang++")
    monkeypatch.chdir(project)

    def campaign(*words):
        result = run("fuzz", *words, "--time", 0)
        summary = json.loads((project / "build/fuzz/summary.json").read_text())
        return result.returncode, summary["targets"][0]

    working = project / "build/fuzz/corpus/my_fuzzer"
    working.mkdir(parents=True)
    honest = run_fuzzer(project / "build/my_fuzzer", working, "-runs=300", ".")
    assert honest.returncode == 0, honest.stderr
    assert campaign("build/my_fuzzer", "--promote-corpus")[0] == 0
    assert list((project / "corpus/fuzz/my_fuzzer").iterdir())

    artifacts = project / "build/fuzz/artifacts/magic_size_fuzzer"
    artifacts.mkdir(parents=True)
    run_fuzzer(project / "build/magic_size_fuzzer", artifacts, "-runs=300000")
    code, summary = campaign("build/magic_size_fuzzer")
    assert code == 1
    assert_is_a_wrong_answer_at_the_magic_size(summary)
    assert run("fuzz", "--promote", *summary["finding_files"]).returncode == 0
    assert (project / "corpus/cases/regressions.jsonl").exists()


def test_the_sampler_is_safe_on_a_row_that_changes_during_a_call(tmp_path):
    stored = ROOT / "corpus/fuzz/changing_row"
    result = run_fuzzer(FUZZERS / "fuzz_changing_row", tmp_path, "-runs=0", "-timeout=60", stored)
    assert result.returncode == 0, result.stderr
    assert int(re.search(r"Done (\d+) runs", result.stderr)[1]) > 100


def run_fuzzer(target, folder, *flags):
    """Counted in inputs, not seconds, so that a slow machine gives the same result."""
    command = [target, "-seed=1", "-entropic=0", "-max_len=2048", *flags]
    quick = {**os.environ, "ASAN_OPTIONS": "symbolize=0"}
    return subprocess.run(command, cwd=folder, env=quick, capture_output=True, text=True)


@pytest.mark.parametrize(
    "fault", ["strict-threshold", "inclusive-draw", "fallback-last-id", "cubic-fast-exp"]
)
def test_raw_inputs_alone_find_faults_at_boundaries(fault, tmp_path):
    flags = [f"--subject={fault}/all/f64", "--inputs=raw", "-runs=100000"]
    assert "nucert: a failure" in run_fuzzer(FUZZERS / "catalogue_fuzzer", tmp_path, *flags).stderr
    (crash,) = tmp_path.glob("crash-*")
    assert crash.read_bytes().startswith(b"nucert:r")


def test_a_users_raw_fuzzer_finds_a_fault_in_a_chain(fuzz, tmp_path, monkeypatch):
    target = FUZZERS / "chain_api_fuzzer"
    artifacts = tmp_path / "work/artifacts" / target.name
    artifacts.mkdir(parents=True)
    assert run_fuzzer(target, artifacts, "-runs=2000").returncode == 0
    monkeypatch.setenv("LONG_WINDOW", "1")
    run_fuzzer(target, artifacts, "-runs=300000")
    result, summary = fuzz(target, "--time", 0)
    assert result.returncode == 1
    (finding,) = summary["finding_files"]
    assert json.loads(Path(finding).read_text())["history"]["window"] > 0
    assert run("replay", finding).returncode == 0


def test_a_sampler_that_answers_nothing_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("BAD_PLUGIN", "unsupported")
    result = run_fuzzer(FUZZERS / "bad_plugin_fuzzer", tmp_path, "-runs=1000")
    assert (result.returncode, "no answer that could be judged" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("how", "kind"), [("crash", "no-crash"), ("hang", "no-hang"), ("hog", "no-crash")]
)
def test_crash_timeout_and_memory_are_findings(fuzz, monkeypatch, how, kind):
    monkeypatch.setenv("BAD_PLUGIN", how)
    timeout = 1 if how == "hang" else 60  # ASan may take seconds over a vast allocation.
    result, summary = fuzz(FUZZERS / "bad_plugin_fuzzer", "--time", 0, "--timeout", timeout)
    assert result.returncode == 1
    assert [path.rsplit("/", 1)[1] for path in summary["finding_files"]] == [f"{kind}.jsonl"]


def test_program_that_runs_nothing_is_no_pass(fuzz, tmp_path):
    assert fuzz(script(tmp_path / "idle", "true"), "--time", 0)[0].returncode == 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_campaign_resumes_after_being_stopped_and_minimises(fuzz, tmp_path, how):
    working = tmp_path / "work/corpus/npy"
    with subprocess.Popen(
        [
            NUCERT,
            "fuzz",
            "npy",
            "--time",
            "600",
            "--work",
            tmp_path / "work",
            "--corpus",
            tmp_path / "corpus",
        ],
        stdout=subprocess.DEVNULL,
    ) as process:
        wait_until(lambda: working.exists() and len(list(working.iterdir())) > 5)
        process.send_signal(how)
    assert process.returncode == (3 if how == signal.SIGINT else -how)
    result, summary = fuzz("npy", "--promote-corpus")
    assert (result.returncode, summary["executions"] > 5) == (0, True)
    assert {path.name for path in (tmp_path / "corpus/fuzz/npy").iterdir()} == {
        path.name for path in working.iterdir()
    }


def test_a_summary_of_the_users_own_is_not_overwritten(tmp_path):
    (tmp_path / "summary.json").write_text('{"mine": 1}')
    result = run("fuzz", script(tmp_path / "target", "true"), "--time", 0, "--work", tmp_path)
    assert (result.returncode, "is not a campaign's summary" in result.stderr) == (2, True)
    assert (tmp_path / "summary.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize("fault", ["slot-keeps-counts", "move-leaves-top-p"])
def test_the_fuzzer_mutates_scripts(fault, tmp_path):
    flags = [f"--subject=engine-{fault}/all/f32", "-runs=3000"]
    assert "nucert: a failure" in run_fuzzer(FUZZERS / "catalogue_fuzzer", tmp_path, *flags).stderr


def test_the_fuzzer_finds_nothing_in_an_honest_engine(tmp_path):
    result = run_fuzzer(FUZZERS / "engine_plugin_fuzzer", tmp_path, "-runs=300")
    assert result.returncode == 0, result.stderr
