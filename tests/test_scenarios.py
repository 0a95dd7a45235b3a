"""Scenarios through the command: the reference, bad case files, and findings."""

import json
import re

import pytest
from conftest import ROOT, catalogue, run

WORKED = (ROOT / "corpus/cases/scenarios.jsonl").read_text().splitlines()
REQUEST = {"prompt_tokens": [0], "seed": 1, "top_p": 1, "temperature": 0, "max_new_tokens": 3}
SCENARIO = {"op": "scenario", "rows": [[0, 9]], "requests": [REQUEST], "script": [{"add": 0}]}


def with_request(**changes):
    return {"requests": [REQUEST | changes]}


def served(*cases):
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    return [
        json.loads(line) for line in run("serve", "--reference", stdin=lines).stdout.splitlines()
    ]


def tokens_of(reply):
    return [one["tokens"] for one in reply["replies"]]


def test_the_reference_answers_the_worked_cases():
    cases = [json.loads(line) for line in WORKED]
    assert len(cases) == 8
    assert [tokens_of(reply) for reply in served(*cases)] == [tokens_of(c["expect"]) for c in cases]


def test_min_tokens_holds_eos_back_for_just_that_many_tokens():
    (reply,) = served(SCENARIO | with_request(eos_token_id=1, min_tokens=2, max_new_tokens=9))
    assert tokens_of(reply) == [[0, 0, 1]]


def test_a_seeded_request_of_the_reference_is_the_same_under_any_script():
    wide = REQUEST | {"temperature": 1, "max_new_tokens": 40}
    alone = SCENARIO | {"rows": [[0, 0, 0]], "requests": [wide]}
    script = [{"add": 1}, {"step": 2}, {"add": 0}, {"step": 3}, {"preempt": 0}, {"remove": 1}]
    first, second = served(
        alone, alone | {"requests": [wide, wide | {"seed": 2}], "script": script}
    )
    assert tokens_of(first)[0] == tokens_of(second)[0]
    assert set(tokens_of(first)[0]) == {0, 1, 2}
    assert len(tokens_of(second)[1]) == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": []}, "rows must not be empty"),
        ({"rows": [[0, 1], [0]]}, "row 1 of rows has 1 logits"),
        ({"rows": [[0, "nan"]]}, "row 0 of rows"),
        ({"rows": [["-inf", "-inf"]]}, "row 0 of rows"),
        ({"draft_rows": [[0, 1, 2]], "draft_tokens": 1}, "row 0 of draft_rows has 3 logits"),
        ({"draft_tokens": 2}, "give both draft_tokens and draft_rows"),
        ({"draft_rows": [[0, 1]], "draft_tokens": 65}, "from 0 to 64"),
        ({"requests": []}, "from 1 to 4096 requests"),
        ({"script": []}, "never adds request 0"),
        ({"script": [{"add": 0}, {"add": 0}]}, "add 0 twice"),
        ({"script": [{"remove": 0}, {"add": 0}]}, "before it adds that request"),
        ({"script": [{"add": 0}, {"preempt": 1}]}, "there is no such request"),
        ({"script": [{"add": 0}, {"step": 2**40}]}, "the limit is 1048576"),
        ({"script": [{"add": 0}, {"step": -1}]}, "step"),
        ({"script": [{"cancel": 0}]}, "cancel"),
        (with_request(prompt_tokens=[]), "request 0: prompt_tokens must not be empty"),
        (with_request(max_new_tokens=2**40), "max_new_tokens must be from 1"),
        (with_request(stop_token_ids=[2]), "stop_token_ids names token 2"),
        (with_request(bad_words=[[]]), "each of bad_words must have a token"),
        (with_request(bad_words=[[0], [1]]), "its masks may leave no token"),
        (with_request(grammar=[[1]], eos_token_id=1, min_tokens=1), "its masks may leave no token"),
        (with_request(top_p=0), "top_p"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_scenario_is_refused_with_its_cause(changes, message, tmp_path):
    path = tmp_path / "bad.jsonl"
    path.write_text(json.dumps(SCENARIO) + "\n" + json.dumps(SCENARIO | changes) + "\n")
    result = run("replay", path, "--cmd", catalogue("engine-slot-keeps-counts/all/f32"))
    assert result.returncode == 2
    assert message in result.stderr
    assert re.search(r"line 2|:2", result.stderr)


def test_a_finding_is_a_short_story_that_replays(certify, judge, tmp_path):
    faulty = catalogue("engine-slot-keeps-counts/all/f32")
    page = tmp_path / "report.html"
    outcome = certify("--effort", "smoke", "--cmd", faulty, "--html", page)
    assert outcome.code == 1
    assert [mistake["id"] for mistake in outcome.report["mistakes"]] == ["batch-state"]
    (story,) = outcome.status("failed")["request-independence"]["counterexample"]
    assert (len(story["requests"]), len(story["script"])) == (2, 3)
    for text in (outcome.text, page.read_text()):
        assert "add A" in text
        assert "right when" in text
    assert judge("replay", outcome.path, "--cmd", faulty, name="again.json").code == 1
    honest = catalogue("engine-greedy-drafts/all/f32")
    assert judge("replay", outcome.path, "--cmd", honest, name="mended.json").code == 0


def test_a_shrunk_count_passes_on_an_honest_engine(certify, judge):
    faulty = catalogue("engine-late-drafts-unverified/all/f32")
    # With two jobs, the failure is found in one process and shrunk in another.
    outcome = certify("--cmd", faulty, "--declare", '{"vocab": [1, 64]}', "--jobs", 2)
    assert list(outcome.status("failed")) == ["lossless-speculation"]
    honest = catalogue("engine-greedy-drafts/all/f32")
    assert judge("replay", outcome.path, "--cmd", honest, name="mended.json").code == 0


def test_a_subject_without_scenarios_is_not_said_to_pass_their_properties(certify):
    outcome = certify("--effort", "smoke")
    wanted = {"request-independence", "mask-obedience", "lossless-speculation"}
    assert outcome.code == 0
    assert not wanted & set(outcome.status("passed"))
    assert wanted <= {entry["id"] for entry in outcome.report["properties"]}
