"""A verdict says no more than the run has shown."""

import json
import math
import re
import shlex
import subprocess
import sys

import pytest
from conftest import NUCERT, ROOT, catalogue, run

SERVE = ("--cmd", f"{shlex.quote(NUCERT)} serve")


def subject(how):
    return "--cmd", shlex.join([sys.executable, str(ROOT / "tests/subjects/nearly_right.py"), how])


def lines(*cases):
    return "".join(json.dumps({"op": "nucleus", **case}) + "\n" for case in cases)


def test_a_certificate_states_its_scope_in_every_format(certify, tmp_path):
    html, xml = tmp_path / "report.html", tmp_path / "report.xml"
    declared = '{"ranges": {"top_p": [0.05, 1]}, "defaults": ["typical_p"]}'
    outcome = certify(*subject("right"), "--declare", declared, "--html", html, "--junit", xml)
    assert outcome.code == 0, outcome.text
    scope = " ".join(outcome.report["scope"])
    for words in (
        "Effort quick",
        "Links checked: top_k, top_p (only from 0.05 to 1).",
        "temperature, min_p",
        "1 to 60 tokens",
        "the stop at EOS, batches",
        "would have passed",
        "left at its default (typical_p)",
    ):
        assert all(
            words in text for text in (scope, outcome.text, html.read_text(), xml.read_text())
        )
    assert 0 < max(cell["tolerance"] for cell in outcome.report["coverage"]["cells"]) < 1e-12
    assert "skipped" not in re.search("<testsuites.*", xml.read_text())[0]


def test_a_smoke_test_says_how_little_it_covers(judge):
    outcome = judge("certify", "--effort", "smoke", *subject("right"))
    assert (outcome.code, "by a smoke test only" in outcome.text) == (0, True)
    assert sum(source["sent"] for source in outcome.report["sources"].values()) < 500
    assert "only" in outcome.status("not-checked")["stability"]["note"]


@pytest.mark.parametrize("effort", ["smoke", "quick"])
def test_excused_cases_prove_nothing(judge, effort):
    outcome = judge(
        "certify", "--effort", effort, *subject("only-errors"), "--waive", "valid-reply"
    )
    assert (outcome.code, "(100%) were excused" in outcome.text) == (3, True)


def test_a_waived_circumstance_excuses_only_its_own_faults(certify):
    assert certify(*subject("ignores-top-k"), "--waive", "top-k").code == 0
    assert certify(*subject("greedy-at-0.7"), "--waive", "top-k").code == 1


def test_declared_lengths_must_be_supported(certify):
    outcome = certify(*subject("short-rows-only"))
    assert (outcome.code, "more than 45 tokens was unsupported" in outcome.text) == (3, True)
    assert certify(*subject("short-rows-only"), "--declare", '{"vocab": [1, 45]}').code == 0


@pytest.mark.parametrize(("how", "length"), [("short-rows-only", 50), ("right", 61)])
def test_each_of_the_users_rows_must_be_judged(judge, tmp_path, how, length):
    rows = tmp_path / "rows.jsonl"
    rows.write_text(f"[1, 0]\n{list(range(length))}\n")
    outcome = judge("certify", "--effort", "smoke", *subject(how), "--logits", rows)
    assert (outcome.code, "row 1 of --logits" in outcome.text) == (3, True)


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ({"logits": [0, 1], "min_p": 0.5}, "does not fit"),
        ({"logits": [0] * 50}, "the subject said is unsupported"),
        ({"logits": [1e300, 1e300 * (1 + 2e-16), 0]}, "is too loose"),
    ],
)
def test_replay_names_what_it_did_not_judge(case, why):
    cases = lines({"logits": [2, 0], "top_p": 0.5}, {"top_p": 0.5, **case})
    result = run("replay", "-", *subject("short-rows-only"), stdin=cases)
    assert result.returncode == 3
    assert f"case 1 of standard input, which {why}" in result.stdout


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(("how", "words"), [("aborts-at-exit", "Aborted"), ("leaks", "leaked")])
def test_trouble_at_exit_is_no_certificate(judge, how, words, jobs):
    outcome = judge("certify", "--effort", "smoke", *subject(how), "--jobs", jobs)
    assert (outcome.code, words in outcome.text) == (3, True)


def test_merge_takes_no_stale_shard_and_no_other_command(judge, tmp_path):
    def shard(number, how):
        words = ("certify", "--effort", "smoke", *subject(how), "--shard", f"{number}/2")
        return judge(*words, name=f"{number}.json").path

    first, second = shard(1, "right"), shard(2, "also-right")
    result = run("merge", first, second)
    assert (result.returncode, "different commands" in result.stderr) == (2, True)
    assert run("certify", "--cmd", "no-such-program", "--json", first).returncode == 2
    assert not first.exists()


def test_a_report_does_not_replace_an_input(tmp_path):
    rows = tmp_path / "rows.json"
    rows.write_text("[1, 2]")
    assert run("certify", "--logits", rows, "--json", rows).returncode == 2
    assert rows.read_text() == "[1, 2]"


@pytest.mark.parametrize("words", [["replay", "-"], ["sample", "-"], ["serve"]])
def test_a_failed_write_is_not_success(words):
    case = lines({"op": "sample", "logits": [2, 0], "top_p": 0.5, "draws": [0.5]})
    with open("/dev/full", "w") as full:
        result = subprocess.run([NUCERT, *words], input=case, stdout=full, text=True)
    assert result.returncode == 3


def test_a_reproducer_carries_its_terms(judge):
    terms = ("--timeout", 0.3, "--like", "llama.cpp", "--declare", '{"vocab": [5, 5]}')
    outcome = judge("certify", "--effort", "smoke", *subject("hangs"), *terms)
    assert list(outcome.status("failed")) == ["no-hang"]
    command = re.search(r"replay +(.*)", outcome.text)[1]
    assert "--like llama.cpp --declare" in command
    assert subprocess.run(command, shell=True, capture_output=True).returncode == 1
    assert run("replay", outcome.path, *subject("hangs")).returncode == 1


def test_a_penalty_whose_reciprocal_overflows_is_still_judged():
    penalty = {"repetition_penalty": 1e-320, "output_tokens": [1]}
    case = lines({"logits": [-1, -2, -3], "top_p": 0.7, **penalty})
    wrong = f"{SERVE[1]} | sed -u 's/\\[1]/[2]/'"
    assert run("replay", "-", *SERVE, stdin=case).returncode == 0
    assert run("replay", "-", "--cmd", wrong, stdin=case).returncode == 1


def test_a_slow_subject_is_given_time_by_its_pace():
    row = {"op": "sample_seeded", "logits": [1, 0, -9], "top_p": 0.9}
    cases = lines({**row, "seed": 1, "count": 2000}, {**row, "seed": 2, "count": 25000})
    result = run("replay", "-", *subject("slow"), "--timeout", 2, stdin=cases)
    assert result.returncode == 0, result.stdout


def test_a_temperature_of_0_is_sent_only_with_the_feature_greedy(certify, tmp_path):
    declared = '{"features": ["temperature"], "ops": ["nucleus"], "vocab": [1, 20]}'
    command = f"tee {tmp_path}/sent | {SERVE[1]}"
    assert certify("--cmd", command, "--declare", declared, "--jobs", 1).code == 0
    sent = map(json.loads, (tmp_path / "sent").read_text().splitlines())
    assert 0 < min(case.get("temperature", 1) for case in sent) < 0.1


@pytest.mark.parametrize(("strict", "code"), [(False, 0), (True, 1)])
@pytest.mark.parametrize("op", ["sample", "sample_seeded"])
def test_tokens_show_the_threshold_even_if_any_tie_may_stay(certify, op, strict, code):
    declared = json.dumps({"features": [], "ops": [op], "vocab": [1, 20], "dtype": "f64"})
    edits = [f's/"top_p":{p},/"top_p":{math.nextafter(p, 1)},/' for p in (0.25, 0.5, 0.75)]
    raised = f"sed -u '{'; '.join(edits)}' | "
    command = raised * strict + SERVE[1]
    outcome = certify("--cmd", command, "--declare", declared, "--allow", "any-tie")
    assert (outcome.code, "inclusive-threshold" in outcome.status("passed")) == (code, not strict)


@pytest.mark.parametrize("op", ["nucleus", "sample", "sample_seeded"])
def test_keeping_ties_does_not_hide_a_strict_threshold(certify, op):
    strict = catalogue(f"strict-threshold-keeping-ties/{op}/f32")
    words = ("--cmd", strict, "--declare", '{"vocab": [1, 20]}')
    outcome = certify(*words)
    assert (outcome.code, "> in place of >= is likelier" in outcome.text) == (3, True)
    assert "inclusive-threshold" in outcome.status("not-checked")
    assert certify(*words, "--allow", "strict-threshold").code == 0


def test_a_greedy_subject_with_no_top_p_is_not_blamed_on_its_cut(judge):
    declared = {"features": [], "ops": ["sample"], "vocab": [1, 20], "ranges": {"top_p": [1, 1]}}
    command = f"""sed -u 's/"top_p":1.0,/"top_p":1e-9,/' | {SERVE[1]}"""
    outcome = judge(
        "certify", "--effort", "smoke", "--cmd", command, "--declare", json.dumps(declared)
    )
    assert [mistake["id"] for mistake in outcome.report["mistakes"]] == ["always-greedy"]


def test_like_demands_the_engines_order(judge):
    declared = json.dumps({"features": ["temperature", "top_k"], "vocab": [1, 40]})
    words = ("certify", "--effort", "smoke", "--declare", declared, "--like", "llama.cpp")
    honoured = judge(*words, *SERVE)
    assert (honoured.code, honoured.report["subject"]["chain"][-1]) == (0, "temperature")
    without_chain = f"""sed -u 's/"chain":[^]]*],//; s/"logprobs":"raw",//' | {SERVE[1]}"""
    assert "link-order" in judge(*words, "--cmd", without_chain).status("failed")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--like", "vlm"], "Did you mean vllm?"),
        (["--declare", '{"chian": []}'], "Did you mean chain?"),
        (["--declare", "[]"], "JSON object"),
        (["--declare", '{"chain": ["top_p", "logit_bias"]}'], "edit"),
        (["--declare", '{"ranges": {"top_p": [2, 3]}}'], "no valid value"),
    ],
)
def test_bad_declarations_are_named(flags, message):
    result = run("certify", *flags)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("flags", [[], ["--reference"]])
def test_serve_gives_every_worked_answer_of_a_chain(flags):
    text = (ROOT / "corpus/cases/chains.jsonl").read_text()
    replies = run("serve", *flags, stdin=text).stdout.splitlines()
    for line, reply in zip(text.splitlines(), replies, strict=True):
        for key, value in json.loads(line)["expect"].items():
            assert json.loads(reply)[key] == pytest.approx(value, abs=1e-11)


def test_a_finding_prints_the_waiver_that_excuses_it_alone(certify):
    def words(fault):
        return "--cmd", catalogue(f"{fault}/nucleus/f32"), "--declare", '{"vocab": [1, 60]}'

    cold = words("tiny-temperature-is-greedy")
    outcome = certify(*cold)
    flag = re.search(r"^  waive +(.*)", outcome.text, re.MULTILINE)[1].split()
    assert (outcome.code, flag) == (1, ["--waive", "wrong-temperature=1e-05"])
    assert outcome.report["would_certify_with"] == ["tiny-temperature-greedy"]
    assert certify(*cold, *flag).code == 0
    assert certify(*cold, "--allow", "tiny-temperature-greedy").code == 0
    assert certify(*words("temperature-twice"), *flag, "--fail-fast").code == 1
    refused = run("certify", "--waive", "wrong-temperature")
    assert (refused.returncode, "is waived with its value" in refused.stderr) == (2, True)


def test_only_a_chain_can_leave_top_p_out(certify):
    def verdict(**declared):
        return certify(*subject("right"), "--declare", json.dumps(declared))

    hidden = verdict(ranges={"top_p": [1, 1]})
    assert (hidden.code, "declare a chain that leaves it out" in hidden.text) == (3, True)
    assert verdict(lengths=[1]).code == 3
    absent = verdict(chain=["top_k"])
    assert (absent.code, "faithful, without top-p." in absent.text) == (0, True)
    served = shlex.join([NUCERT, "serve"])
    described = json.dumps(
        {
            "protocol": 1,
            "ops": ["nucleus"],
            "features": ["top_k"],
            "chain": ["top_k"],
            "vocab": [1, 40],
        }
    )
    adapter = f"read -r line; echo {shlex.quote(described)}; exec {served}"
    liked = certify("--like", "vllm", "--", "sh", "-c", adapter)
    assert (liked.code, "without top-p" in liked.text) == (0, True)


def test_the_scope_gives_what_was_sent(certify):
    declared = {"ranges": {"top_k": [0, 1e15]}, "max_logit": 1e305}
    outcome = certify(*subject("right"), "--declare", json.dumps(declared))
    sent = outcome.report["coverage"]["sent"]
    assert 1 < sent["top_k"][1] < 1e15
    assert f"top_k (only from 0 to {sent['top_k'][1]:g})" in outcome.text


def test_a_link_whose_fault_is_waived_is_not_called_checked(certify):
    words = ["--cmd", catalogue("top-p-ignored/nucleus/f32"), "--declare", '{"vocab": [1, 40]}']
    outcome = certify(*words, "--waive", "no-cut")
    checked, _, unchecked = outcome.text.partition("Links checked:")[2].partition("Not checked:")
    assert (outcome.code, "top_p" in checked, "top_p" in unchecked) == (0, False, True)
