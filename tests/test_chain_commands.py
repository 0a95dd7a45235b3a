"""Chains through `nucert sample` and `nucert explain`."""

import json
import math

import pytest
from conftest import ROOT, run

ORDER_MATTERS = json.dumps([[math.log(p) for p in (0.5, 0.3, 0.1, 0.1)]])
EQUAL_ROWS = json.dumps([[1, 1, 1, 1]] * 3)


def flags_of(case):
    for key, value in case.items():
        if key == "logit_bias":
            value = ",".join(f"{token}:{bias}" for token, bias in value)
        elif isinstance(value, list):
            value = ",".join(map(str, value))
        elif isinstance(value, dict):
            value = json.dumps(value)
        yield from (f"--{key.replace('_', '-')}", value)


def test_sample_gives_every_stored_answer_from_a_file_and_from_flags():
    not_flags = {"op", "dtype", "logits", "probs", "step_logits", "draws", "random_values"}
    not_flags |= {"eos_token_id", "top_p", "note", "expect"}
    for line in (ROOT / "corpus/cases/chains.jsonl").read_text().splitlines():
        case = json.loads(line)
        chain = case.get("chain")
        flags = {
            key: case[key]
            for key in case.keys() - not_flags
            if chain is None or key in chain or key in ("chain", "history", "output_tokens")
        }
        rest = {key: value for key, value in case.items() if key not in (*flags, "expect")}
        for done in (
            run("sample", "-", stdin=line),
            run("sample", "-", *flags_of(flags), stdin=json.dumps(rest)),
        ):
            assert done.returncode == 0, (line, done.stderr)
            given, expected = json.loads(done.stdout), case["expect"]
            if "logprobs" in expected:
                assert given["logprobs"] == pytest.approx(expected["logprobs"], abs=1.1e-11), line
                given = given["tokens"]
            assert given == expected.get("ids", expected.get("tokens")), line


def test_explain_shows_what_each_link_removed():
    def explain(*flags):
        return run(
            "explain", "-", "--top-p", 0.6, "--min-p", 0.3, *flags, stdin=ORDER_MATTERS
        ).stdout

    assert (
        "min_p 0.3 keeps 2 tokens and removes 2 (20% of the probability), best first: [2, 3].\n"
        "top_p 0.6 keeps 1 token and removes 1 (37.5% of the probability), best first: [1].\n"
    ) in explain("--chain", "min_p,top_p")
    usual = explain()
    assert "min_p 0.3 removes nothing." in usual
    assert "It grows" not in usual
    edited = explain("--logit-bias", "0:-inf,3:2", "--draws", 0.9, "--logprobs", "raw")
    assert "changes 1 logit: token 3 from -2.30259 to -0.302585; it removes 1 token: [0]" in edited
    assert "Its log-probability (raw) is -2.30258509299." in edited


def test_a_loop_penalises_its_own_tokens():
    flags = ("--chain", "presence_penalty,min_p", "--presence-penalty", 1, "--min-p", 1)
    flags += ("--draws", "0,0,0")
    assert run("sample", "-", *flags, stdin=EQUAL_ROWS).stdout == "[0, 1, 2]\n"
    text = run("explain", "-", *flags, stdin=EQUAL_ROWS).stdout
    assert "The tokens are [0, 1, 2]." in text
    assert "presence_penalty 1 changes 2 logits: token 0 from 1 to 0, token 1 from 1 to 0." in text


@pytest.mark.parametrize("command", ["sample", "explain"])
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("--min-p", 2), "min_p"),
        (("--repetition-penalty", 0), "repetition_penalty"),
        (("--logit-bias", "3"), "--logit-bias takes TOKEN:BIAS"),
        (("--logit-bias", "3:1,3:2"), "logit_bias"),
        (("--output-tokens", "1,,2"), "--output-tokens must be"),
        (("--history", "{"), "--history takes JSON"),
        (("--history", '{"window": -1}'), "window"),
        (("--chain", "top_p,minp"), "--chain"),
        (("--chain", "top_p,logit_bias"), "logit_bias"),
        (("--chain", "top_p", "--min-p", 0.1), "the chain leaves out min_p"),
        (("--chain", "top_p", "--logprobs", "min_p"), "logprobs"),
        (("--frequency-penalty", 1e308, "--output-tokens", "0,0"), "overflow"),
    ],
)
def test_a_bad_setting_is_named(command, flags, named):
    done = run(command, "-", "--top-p", 0.9, "--draws", 0.5, *flags, stdin=ORDER_MATTERS)
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr
