"""The short verdict, and the report and script that a finding gives to send upstream."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, catalogue, run

import nucert

SHORT = {"effort": "smoke", "vocab": (1, 100)}
DROPS = ("--cmd", catalogue("drops-crossing-token/nucleus/f32"), "--effort", "smoke")
SPARE = 1
PENALISED = {"op": "sample", "dtype": "f32", "scan": "rank", "logits": [2, 1, 0.5], "top_p": 1}
PENALISED |= {
    "draws": [0.1, 0.6],
    "presence_penalty": 2,
    "output_tokens": [0],
    "logit_bias": [[2, 1]],
}
LOOP = {"step_logits": [[0, 2, 1]] * 3, "top_p": 0.8, "eos_token_id": 2, "max_new_tokens": 3}
ONE_REQUEST = {
    "rows": [[0, 1], [1, 0]],
    "requests": [{"prompt_tokens": [0], "top_p": 0.5, "seed": 1, "max_new_tokens": 3}],
    "script": [{"add": 0}, {"step": 1}],
}


def test_a_verdict_is_short_unless_it_is_verbose():
    assert len(run("certify", *DROPS).stdout.splitlines()) <= 20
    assert "not checked  " in run("certify", *DROPS, "--verbose").stdout
    certified = run("certify", "--effort", "smoke").stdout.splitlines()
    assert certified[0].startswith("Certified")
    assert len(certified) <= 8


def test_a_rejection_that_ranges_would_cure_says_so():
    def adapter(r):
        return nucert.nucleus(r.logits, r.top_p) if r.top_p > 1e-4 else []

    assert "ranges" in str(nucert.certify(adapter, returns="ids", **SHORT))


def test_an_unnamed_mistake_is_described_by_what_sets_it_off():
    def adapter(r):
        finite = r.logits[np.isfinite(r.logits)]
        return nucert.nucleus(r.logits, 1 if finite.max() - finite.min() >= 30 else r.top_p)

    text = nucert.certify(adapter, returns="ids", **SHORT).mistakes["unknown"].text
    # The limit lies somewhere between the last experiment that passed and the first that failed.
    limit = re.search(r"kept every token whenever some logit is (\d+) or more below the best", text)
    assert 25 <= int(limit[1]) <= 35


def test_a_limit_is_not_carried_across_decades_that_were_not_tried():
    def adapter(r):
        return nucert.nucleus(r.logits, 1 if r.top_p < 1e-30 else r.top_p)

    result = nucert.certify(adapter, returns="ids", dtype="f32", **SHORT | {"effort": "quick"})
    text = result.mistakes["unknown"].text
    assert float(re.search(r"top_p is (\S+) or less", text)[1]) < 1e-20


def test_top_p_is_not_charged_in_a_sampler_that_has_none():
    def adapter(r):
        raise ValueError(r.top_k)

    result = nucert.certify(adapter, returns="ids", chain=["top_k"], **SHORT)
    assert result.verdict == "rejected"
    assert "nucleus-minimality" not in result.failures


def keeps_one_more(logits, top_p):
    order = np.argsort(-logits, kind="stable")
    weights = np.exp(logits[order] - logits.max())
    return order[: np.searchsorted(np.cumsum(weights), top_p * weights.sum()) + 1 + SPARE]


def draws_evenly(r: nucert.Request):
    rows = zip(r.logits, r.top_p, r.generator, strict=True)
    return [rng.choice(keeps_one_more(row, top_p)) for row, top_p, rng in rows]


def with_a_temperature_of(temperature):
    def adapter(r):
        return keeps_one_more(r.logits / temperature, r.top_p)

    return adapter


def scans_one_too_many(logits, top_p, rng):
    kept = np.sort(keeps_one_more(logits, top_p))
    weights = np.exp(logits[kept] - logits.max())
    return rng.choice(kept, p=weights / weights.sum())


def never_stops(model, request):
    return [int(model(request.prompt_tokens[-1]).argmax())] * request.max_new_tokens


@pytest.mark.parametrize(
    ("function", "options", "shown"),
    [
        (keeps_one_more, {}, "returns: [0 1"),
        (with_a_temperature_of(1.0), {"returns": "ids"}, "returns: [0 1"),
        (draws_evenly, {"returns": "token", "batched": "per-row"}, "Shares of 4000 calls: {"),
        (scans_one_too_many, {"scan": "id"}, "What was found: tokens [1]\nCall 1 returns: 1"),
        (never_stops, {"style": "generate"}, "Its tokens, by request: {0: ["),
    ],
)
def test_the_script_of_a_finding_runs_without_nucert(tmp_path, function, options, shown):
    result = nucert.certify(function, findings=tmp_path, **options, **SHORT)
    report = (tmp_path / "finding-1.md").read_text()
    assert next(iter(result.mistakes.values())).id in report
    assert "finding-1.py" in report
    launch = "import runpy, sys; sys.modules['nucert'] = None; runpy.run_path('finding-1.py')"
    text = subprocess.check_output([sys.executable, "-c", launch], cwd=tmp_path, text=True)
    assert result.report["mistakes"][0]["failure"]["allowed"] in text
    assert shown in text


def test_the_script_for_a_command_shows_both_answers(tmp_path):
    buggy = f"{sys.executable} {ROOT / 'examples/tutorial/buggy.py'}"
    run("certify", "--cmd", buggy, "--effort", "smoke", "--findings", tmp_path)
    texts = [subprocess.check_output(["sh", path], text=True) for path in tmp_path.glob("*.sh")]
    assert any('{"ids": [0]}' in text and "ids [0, 1]" in text for text in texts)


def test_only_earlier_findings_are_replaced(tmp_path):
    assert not nucert.certify(keeps_one_more, findings=tmp_path, **SHORT)
    (tmp_path / "notes.md").write_text("mine")
    assert run("certify", "--effort", "smoke", "--findings", tmp_path).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.md"]
    (tmp_path / "finding-1.md").write_text("mine")
    assert "is not a finding" in run("certify", *DROPS, "--findings", tmp_path).stderr
    assert (tmp_path / "finding-1.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("plugin", "case"),
    [
        ("example_plugin", {"op": "nucleus", "logits": [0, 2, 1], "top_p": 0.8}),
        (
            "example_chain_plugin",
            {"op": "batch", "requests": [PENALISED, PENALISED | {"top_k": 1}]},
        ),
        ("example_engine_plugin", {"op": "scenario", "dtype": "f64", **ONE_REQUEST}),
        ("c_api", {"op": "sample", "logits": [0, 2, 1], "top_p": 0.8, "draws": [0.1, 0.9]}),
        ("c_api", {"op": "generate", "random_values": [0.1, 0.9, 0.5], **LOOP}),
        ("chain_api", {"op": "generate", "random_values": [0.1, 0.9, 0.5], **LOOP}),
        ("chain_api", {"op": "generate_seeded", "seed": 3, **LOOP}),
    ],
)
def test_the_script_for_a_plugin_calls_it_as_nucert_does(plugin, case):
    path, case = BUILD / f"plugins/{plugin}.so", {"dtype": "f32"} | case
    reply = json.loads(run("serve", "--plugin", path, stdin=json.dumps(case) + "\n").stdout)
    script = (ROOT / "certify/commands/call_plugin.py").read_text()
    script += f"main({str(path)!r}, {json.dumps([case])!r}, '')"
    shown = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    key = "ids" if case["op"] == "nucleus" else "tokens"
    assert all(f"'{key}': {one[key]}" in shown for one in reply.get("replies", [reply]))


def test_the_script_for_a_plugin_shows_both_answers(tmp_path):
    plugin = ("--plugin", BUILD / "plugins/example_chain_plugin.so", "--effort", "smoke")
    result = run("certify", *plugin, "--declare", '{"scan": "id"}', "--findings", tmp_path)
    assert "wrong-scan-order" in result.stdout
    text = subprocess.check_output([sys.executable, "-I", tmp_path / "finding-1.py"], text=True)
    assert re.search(r"allowed +(.*)", result.stdout)[1] in text
    assert "'tokens': " + re.search(r"got +tokens (\[.*?\])", result.stdout)[1] in text
