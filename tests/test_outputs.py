"""Where reports may go, what a refused command leaves behind, and the commands that are printed."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import NUCERT, ROOT, run, validate_report

CASE = json.dumps({"op": "nucleus", "logits": [2, 0], "top_p": 0.5})
EVERY_REPORT = "--json r.json --junit r.xml --html r.html"
STORED = ROOT / "tests/release/stored"


def sh(command: str, folder: Path, shell: str = "sh") -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "PATH": f"{Path(NUCERT).parent}:{os.environ['PATH']}"}
    return subprocess.run(
        [shell, "-c", command], cwd=folder, env=environment, capture_output=True, text=True
    )


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """It has a case, and the three reports of a run that passed."""
    (tmp_path / "case.json").write_text(CASE)
    assert sh(f"nucert replay case.json {EVERY_REPORT}", tmp_path).returncode == 0
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        "replay r.json --json r.json",
        "replay r.json --html ./r.json",
        "replay r.json --json soft",
        "replay soft --junit r.json",
        "replay r.json --json hard",
        "replay - --json r.json < r.json",
        "replay r.json --json /dev/fd/5 5>> r.json",
        "merge r.json --json r.json",
        "certify --effort smoke --logits r.json --json r.json",
        "certify --effort smoke --plugin ./r.json --json r.json",
        "certify --effort smoke --json r.json -- cat r.json",
    ],
)
def test_no_report_lands_on_an_input(folder: Path, words: str) -> None:
    (folder / "soft").symlink_to("r.json")
    (folder / "hard").hardlink_to(folder / "r.json")
    before = contents(folder)
    result = sh(f"nucert {words}", folder)
    assert (result.returncode, "is an input" in result.stderr) == (2, True), result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    "text",
    [
        "import sys",
        '{"verdict": "guilty"}',
        '<?xml version="1.0"?><testsuites ><testcase classname="mine"/></testsuites>',
        "<!DOCTYPE html><p>nucert is what we use",
    ],
)
@pytest.mark.parametrize(
    "words",
    [
        "certify --effort smoke --cmd 'python3 mine' --json mine",
        "replay case.json --junit mine",
        "merge r.json --html link",
        "certify --effort never --json mine",
    ],
)
def test_a_file_that_is_no_report_is_left_alone(folder: Path, words: str, text: str) -> None:
    (folder / "mine").write_text(text)
    (folder / "link").symlink_to("mine")
    assert sh(f"nucert {words}", folder).returncode == 2
    assert (folder / "mine").read_text() == text


def test_a_file_that_appears_during_the_run_is_left_alone(folder: Path) -> None:
    result = sh("nucert replay case.json --cmd 'tee log | nucert serve' --json log", folder)
    assert (result.returncode, result.stdout.split()[0]) == (3, "Inconclusive")
    assert "describe" in (folder / "log").read_text().splitlines()[0]


def test_earlier_reports_and_empty_files_are_replaced(folder: Path) -> None:
    (folder / "empty").touch()
    (folder / "released").write_bytes((STORED / "certified.json").read_bytes())
    words = "--json r.xml --junit r.html --html r.json --json empty --json released"
    assert sh(f"nucert replay case.json {words}", folder).returncode == 0
    assert len({contents(folder)[name] for name in ("r.xml", "empty", "released")}) == 1


def test_a_link_is_written_through_and_is_no_second_path(folder: Path) -> None:
    (folder / "link").symlink_to("new")
    twice = sh("nucert replay case.json --json new --html link", folder)
    assert (twice.returncode, "two reports" in twice.stderr) == (2, True)
    for _ in range(2):
        assert sh("nucert replay case.json --json link", folder).returncode == 0
        assert (folder / "link").is_symlink()
        validate_report(json.loads((folder / "new").read_text()))


@pytest.mark.parametrize(
    "words",
    [
        "merge missing.json",
        "merge case.json",
        f"merge {STORED}/shard-1.json {STORED}/shard-1.json",
        "merge",
        "replay missing.json",
        "replay case.json --cmd no-such-program",
        "replay case.json --json no/such/folder.json",
        "certify --effort never",
        "certify --no-such-flag",
        "certify --fds 0,1 --jobs 2",
    ],
)
def test_a_refused_command_leaves_no_earlier_report(folder: Path, words: str) -> None:
    assert sh(f"nucert {words} {EVERY_REPORT}", folder).returncode == 2
    assert set(contents(folder)) == {"case.json"}


def test_help_removes_nothing(folder: Path) -> None:
    before = contents(folder)
    assert sh(f"nucert certify {EVERY_REPORT} --help", folder).returncode == 0
    assert contents(folder) == before


@pytest.mark.parametrize(
    "words",
    [
        "replay case.json --html /dev/full",
        "replay case.json > /dev/full",
        "replay case.json --cmd 'rmdir gone; nucert serve' --junit gone/r.xml",
        f"merge {STORED}/certified.json --json /dev/full",
    ],
)
def test_all_agree_when_one_report_cannot_be_written(folder: Path, words: str) -> None:
    (folder / "gone").mkdir()
    result = sh(f"nucert {words} {EVERY_REPORT}", folder)
    report = json.loads((folder / "r.json").read_text())
    assert (result.returncode, report["verdict"]) == (3, "inconclusive")
    assert "cannot write" in report["doubts"][0]
    assert 'errors="1"' in (folder / "r.xml").read_text()
    assert "<h1>Inconclusive" in (folder / "r.html").read_text()
    assert result.stdout.startswith("Inconclusive") or ">" in words


def test_a_rejection_stands_when_one_report_cannot_be_written() -> None:
    result = run("merge", STORED / "rejected.json", "--html", "/dev/full")
    assert (result.returncode, result.stdout.split()[0]) == (1, "Rejected")
    assert "cannot write /dev/full" in result.stderr


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "word",
    ["\t'; touch pwned; #", "ends in lines\n\n", '-\x01\x7f1 \\c\\0101 %s ! " `id` $0 é\u202e'],
)
def test_a_printed_command_gives_a_shell_the_same_words(
    tmp_path: Path, shell: str, word: str
) -> None:
    report = json.loads((STORED / "rejected.json").read_text())
    report.update(command=["./echo"], subject_arguments=["--model", word])
    (tmp_path / "r.json").write_text(json.dumps(report))
    (tmp_path / "echo").write_text('#!/bin/sh\nprintf %s "$4"; cat > cases\n')
    (tmp_path / "echo").chmod(0o755)
    (command, *_) = re.findall(r"  replay +(.*)", run("merge", tmp_path / "r.json").stdout)
    assert command.isprintable()
    assert sh(command, tmp_path, shell).stdout == word
    assert "logits" in (tmp_path / "cases").read_text()
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("described", [False, True])
def test_a_signal_wins_over_the_pipe_that_it_closes(
    tmp_path: Path, how: signal.Signals, described: bool
) -> None:
    (requests, its_output), (its_input, replies) = os.pipe(), os.pipe()
    words = [NUCERT, "certify", f"--fds={its_input},{its_output}", "--json", "r.json"]
    with subprocess.Popen(words, cwd=tmp_path, pass_fds=(its_input, its_output)) as process:
        os.close(its_input)
        os.close(its_output)
        with open(requests) as reader, open(replies, "w") as writer:
            reader.readline()
            if described:
                print(json.dumps({"protocol": 1, "ops": ["nucleus"]}), file=writer, flush=True)
                assert reader.readline()
        # A supervisor signals one process after the other, so the host's end may be seen first.
        time.sleep(0.1)
        process.send_signal(how)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (process.returncode, report["verdict"], report["mistakes"]) == (3, "inconclusive", [])
    assert all(entry["status"] != "failed" for entry in report["properties"])
