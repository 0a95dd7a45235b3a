"""`--url` against a mock engine: other engines' shapes, what is missing, and trouble on the way."""

import itertools
import json
import os
import re
import socket
import ssl
import threading
import urllib.parse

import pytest
from conftest import run, shell
from mock_engines import MockEngine
from servers import Raw, error, rewriting, serving

CASE = {"op": "sample_seeded", "logits": [2, 1, 0], "top_p": 0.75, "seed": 5, "count": 40}
PENALTY_READS_PROMPT = {"history": {"presence_penalty": "all"}}
KEY = "sk-not/a-real-key"


@pytest.fixture
def replay(tmp_path):
    """Send one case, which takes the whole way to the server and back in a fraction of a second."""

    def replay(url, *words, **environment):
        words = "replay", "-", "--url", url, "--like", "vllm", "--json", tmp_path / "r.json", *words
        words += ("--verbose",)
        return run(*words, stdin=json.dumps(CASE), env={**os.environ, **environment})

    return replay


@pytest.fixture
def smoke(judge):
    def smoke(answer, engine="vllm"):
        with serving(answer) as server:
            return judge("certify", "--url", server.url, "--like", engine, "--effort", "smoke")

    return smoke


def is_the_case(body):
    return body is not None and body.get("seed") == CASE["seed"]


def troubled(trouble, times=None):
    """An engine that answers the case's first request with trouble(), always or a few times."""
    engine, count = MockEngine(), itertools.count()

    def answer(body):
        hit = is_the_case(body) and (times is None or next(count) < times)
        return trouble() if hit else engine(body)

    return answer


def changing_choices(edit):
    engine = MockEngine(context_free=True)

    def answer(body):
        reply = engine(body)
        for choice in reply.get("choices", []) if isinstance(reply, dict) else []:
            edit(choice)
        return reply

    return answer


def test_a_model_that_heeds_its_context_is_judged_on_first_tokens_within_its_noise(smoke):
    outcome = smoke(MockEngine(noise=0.001))
    assert outcome.code == 0, outcome.text
    assert 0.004 < outcome.report["tolerance"] < 0.05
    assert "for the first token of each completion" in outcome.text
    unchecked = outcome.status("not-checked")
    assert "nucert-tiny-model" in unchecked["presence-penalty"]["note"]


def test_a_history_longer_than_the_measured_one_is_not_judged():
    case = {**CASE, "presence_penalty": 1, "prompt_tokens": [1] * 64}
    with serving(MockEngine()) as server:
        words = "--url", server.url, "--declare", json.dumps(PENALTY_READS_PROMPT)
        result = run("replay", "-", *words, stdin=json.dumps(case))
    assert result.returncode == 3
    assert "unsupported" in result.stdout
    assert not any(map(is_the_case, server.requests))


def test_log_probabilities_from_after_the_bias_are_enough(smoke):
    outcome = smoke(MockEngine("sglang", context_free=True), "sglang")
    assert outcome.code == 0, outcome.text
    assert "a model that ignores its context" in outcome.text


def test_a_penalty_that_cannot_be_judged_must_still_have_an_effect(smoke):
    engine = MockEngine(context_free=True)
    outcome = smoke(rewriting(engine, lambda body: body.pop("repetition_penalty", None)))
    assert outcome.code == 3
    assert "accepts repetition_penalty, but it changed no completion" in outcome.text


def test_an_n_that_is_ignored_is_a_failure(smoke):
    outcome = smoke(rewriting(MockEngine(context_free=True), lambda body: body.pop("n", None)))
    assert set(outcome.status("failed")) == {"valid-reply"}
    assert "n was 2, but the number of choices is 1" in outcome.text


def refusing(key):
    engine = MockEngine(context_free=True)
    return lambda body: error(400, f"no {key} here") if key in (body or {}) else engine(body)


def test_no_certificate_without_top_p(smoke):
    outcome = smoke(refusing("top_p"))
    assert outcome.code == 3
    assert outcome.status("not-checked")["nucleus-minimality"]["note"] == "the server refuses top_p"


def test_a_setting_that_gets_a_500_is_not_taken_for_accepted(smoke):
    engine = MockEngine(context_free=True)
    outcome = smoke(lambda body: error(500, "no") if "min_p" in (body or {}) else engine(body))
    assert outcome.code == 0, outcome.text
    assert outcome.status("not-checked")["min-p"]["note"] == "the server refuses min_p"


def test_a_500_on_the_models_own_token_is_no_refusal(smoke):
    engine = MockEngine(context_free=True)
    outcome = smoke(
        lambda body: error(500, "no text") if body and "logit_bias" not in body else engine(body)
    )
    assert outcome.code == 0, outcome.text
    assert not [
        entry for entry in outcome.status("not-checked").values() if "refuses" in entry["note"]
    ]


def in_base_10(choice):
    if choice["logprobs"]:
        choice["logprobs"]["token_logprobs"][0] /= 2.302585


MISSING = {
    "refuses logit_bias (HTTP 400": refusing("logit_bias"),
    "ignores logit_bias": rewriting(MockEngine(), lambda body: body.pop("logit_bias", None)),
    "refuses logprobs (HTTP 400": refusing("logprobs"),
    "returns no log-probabilities": changing_choices(lambda choice: choice.update(logprobs=None)),
    "are wrong or too coarse": changing_choices(in_base_10),
    "between requests, so no row can be forced": MockEngine(noise=0.5),
    "refused a plain request to /completions": refusing("max_tokens"),
}


@pytest.mark.parametrize(("message", "answer"), MISSING.items(), ids=list(MISSING))
def test_what_is_missing_is_named(smoke, message, answer):
    outcome = smoke(answer)
    assert outcome.code == 3
    assert message in outcome.text
    assert not outcome.status("passed")


PASSING_TROUBLE = {
    "429": lambda: error(429, "slow down", **{"Retry-After": 0}),
    "503": lambda: error(503, "loading"),
    "500": lambda: error(500, "oops"),
    "malformed": lambda: Raw(200, b'{"choices": [{"text": '),
}


@pytest.mark.parametrize("trouble", PASSING_TROUBLE.values(), ids=PASSING_TROUBLE)
def test_passing_trouble_is_waited_out(replay, trouble):
    with serving(troubled(trouble, times=2)) as server:
        result = replay(server.url)
    assert result.returncode == 0, result.stdout
    assert sum(map(is_the_case, server.requests)) == 3
    assert f"{len(server.requests)} requests were sent" in result.stdout


LASTING_TROUBLE = {
    "stayed busy": lambda: error(429, "come back tomorrow", **{"Retry-After": 86400}),
    "is malformed": lambda: Raw(200, b'{"choices": [{"text": 5}]}'),
    "larger than 4 MiB": lambda: Raw(200, b" " * 5_000_000),
    "denied access": lambda: error(401, "no"),
}


@pytest.mark.parametrize(("message", "trouble"), LASTING_TROUBLE.items(), ids=list(LASTING_TROUBLE))
def test_lasting_trouble_is_inconclusive(replay, message, trouble):
    with serving(troubled(trouble)) as server:
        result = replay(server.url)
    assert result.returncode == 3
    assert message in result.stdout


@pytest.mark.parametrize("how", ["cut", "half", "502", "slow"])
def test_a_request_with_no_reply_is_reported_and_not_sent_again(replay, how):
    released = threading.Event()
    trouble = {
        "cut": lambda: Raw(None),
        "half": lambda: Raw(200, b'{"choices"', {"Content-Length": 100}),
        "502": lambda: Raw(502, b"Bad Gateway"),
        "slow": lambda: released.wait(60) and Raw(None),
    }[how]
    with serving(troubled(trouble)) as server:
        result = replay(server.url, *(["--timeout", 3] if how == "slow" else []))
        released.set()
    assert result.returncode == 3
    assert sum(map(is_the_case, server.requests)) == 1
    assert re.search(r'was not sent again.*for the case .*"top_p":0.75', result.stdout)


def test_a_500_that_stops_the_server_is_not_sent_again(replay):
    engine, stopped = MockEngine(), threading.Event()

    def answer(body):
        if is_the_case(body):
            stopped.set()
        return error(500, "the engine is dead") if stopped.is_set() else engine(body)

    with serving(answer) as server:
        result = replay(server.url)
    assert result.returncode == 3
    assert sum(map(is_the_case, server.requests)) == 1


def test_a_500_for_one_request_alone_is_a_finding(replay):
    with serving(troubled(lambda: error(500, "cannot sample"))) as server:
        result = replay(server.url, "--max-requests", 350)
    assert result.returncode == 1
    assert 'an error: HTTP 500, "cannot sample"' in result.stdout


def test_a_server_that_is_not_there_is_inconclusive(replay):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        result = replay(f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
    assert result.returncode == 3
    assert "cannot be reached" in result.stdout


def test_only_the_url_is_contacted(replay):
    with serving(MockEngine()) as other:
        redirect = Raw(307, headers={"Location": other.url + "/completions"})
        with serving(troubled(lambda: redirect)) as server:
            proxy = other.url.removesuffix("/v1")
            result = replay(server.url, http_proxy=proxy, all_proxy=proxy, no_proxy="", NO_PROXY="")
    assert result.returncode == 3
    assert "redirect" in result.stdout
    assert other.requests == []


@pytest.mark.parametrize("limit", [1, 60, 400])
def test_the_budget_is_stated_and_kept(limit):
    with serving(MockEngine()) as server:
        result = run("certify", "--url", server.url, "--max-requests", limit, "--jobs", 3)
    assert result.returncode == 3
    assert f"sending up to {limit} requests" in result.stderr
    assert "--max-requests allows" in result.stdout
    assert len(server.requests) <= limit
    assert server.most_open <= 3


def test_the_servers_text_stays_text(replay, tmp_path):
    with serving(troubled(lambda: error(500, "\x1b[2J<script>alert(1)</script>"))) as server:
        reports = "--html", tmp_path / "r.html", "--junit", tmp_path / "r.xml"
        result = replay(server.url, "--max-requests", 350, *reports)
    assert "alert(1)" in result.stdout
    for text in [result.stdout, result.stderr, *(path.read_text() for path in tmp_path.iterdir())]:
        assert "\x1b" not in text
    assert "<script>alert" not in (tmp_path / "r.html").read_text()


ECHO = f"{KEY} {urllib.parse.quote(KEY, safe='')} {KEY.replace('/', '&#47;')} {KEY[:-2]}..."
ECHOES = {
    "HTTP 401": error(401, ECHO),
    "HTTP 400": error(400, ECHO),
    "HTTP 429": error(429, ECHO, **{"Retry-After": 86400}),
    "HTTP 500": error(500, ECHO),
    "HTTP 502": Raw(502, ECHO.encode()),
    "HTTP 200": Raw(200, ECHO.encode()),
    "has a token that": {"choices": [{"text": ECHO}]},
}


@pytest.mark.parametrize(("message", "echo"), ECHOES.items(), ids=list(ECHOES))
def test_the_key_is_sent_and_never_shown(replay, tmp_path, message, echo):
    with serving(troubled(lambda: echo)) as server:
        reports = "--html", tmp_path / "r.html", "--junit", tmp_path / "r.xml"
        result = replay(
            server.url, "--api-key-env", "MY_KEY", "--max-requests", 350, *reports, MY_KEY=KEY
        )
    assert server.keys == {f"Bearer {KEY}"}
    assert message in result.stdout
    assert ("--api-key-env MY_KEY" in result.stdout) == (result.returncode == 1)
    for text in [result.stdout, result.stderr, *(path.read_text() for path in tmp_path.iterdir())]:
        assert "a-real" not in text


def context_needed(body):
    return len(body["prompt"]) + body["max_tokens"]


@pytest.mark.parametrize(
    ("entry", "most"), [({"max_model_len": 100}, 100), ({"meta": {"n_ctx": 100}}, 100), ({}, 256)]
)
def test_diagnosis_stays_within_the_context(entry, most):
    class Forgetful(MockEngine):
        def step(self, body, prompt, output):
            return super().step(body, prompt, (prompt + output)[-3:])

    engine, models = Forgetful(context_free=True), {"data": [{"id": "mock", **entry}]}
    case = {**CASE, **PENALTY_READS_PROMPT, "presence_penalty": 2, "prompt_tokens": [0, 1, 1, 1]}
    case.update(logits=[2, 1.5, 1], top_p=0.3)
    with serving(lambda body: engine(body) if body else models) as server:
        words = "--url", server.url, "--like", "vllm", "--declare", json.dumps(PENALTY_READS_PROMPT)
        result = run("replay", "-", *words, stdin=json.dumps(case))
    assert result.returncode == 1
    assert max(map(context_needed, filter(None, server.requests))) < most


def test_a_context_that_is_not_stated_is_the_longest_that_was_answered():
    engine = MockEngine(context_free=True)
    case = {**CASE, "presence_penalty": 1, "prompt_tokens": [1] * 70}

    def answer(body):
        return error(400, "too long") if body and context_needed(body) > 100 else engine(body)

    with serving(answer) as server:
        words = "--url", server.url, "--declare", json.dumps(PENALTY_READS_PROMPT)
        result = run("replay", "-", *words, stdin=json.dumps(case))
    assert result.returncode == 3
    assert sum(context_needed(body) > 64 for body in filter(None, server.requests)) == 1


def test_no_key_is_sent_unless_it_is_named(replay):
    with serving(MockEngine()) as server:
        assert replay(server.url, OPENAI_API_KEY=KEY).returncode == 0
    assert server.keys == {None}


def test_https_needs_a_certificate_that_is_trusted(replay, tmp_path):
    shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
        tmp_path,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with serving(MockEngine(), tls) as server:
        untrusted = replay(server.url)
        assert (untrusted.returncode, server.requests) == (3, [])
        assert "certificate" in untrusted.stdout
        trusted = replay(server.url, "--max-requests", 4, CURL_CA_BUNDLE=str(tmp_path / "cert.pem"))
    assert len(server.requests) == 4, trusted.stdout


def test_one_of_several_models_must_be_named(replay):
    engine = MockEngine()
    models = {"data": [{"id": "first"}, {"id": "second"}]}
    with serving(lambda body: engine(body) if body else models) as server:
        unnamed = replay(server.url)
        assert replay(server.url, "--model", "second").returncode == 0
    assert unnamed.returncode == 2
    assert "--model: first, second" in unnamed.stderr
    assert {body["model"] for body in server.requests if body} == {"second"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--url", "{host}"], "must start with http://"),
        (["--url", "http://user:secret@{host}"], "a key goes in --api-key-env"),
        (["--url", "{url}?key=secret"], "a key goes in --api-key-env"),
        (["--url", "{url} x"], "not a valid URL"),
        (["--url", "{url}", "--api-key-env", "sk-secret"], "name of an environment variable"),
        (["--url", "{url}", "--api-key-env", "TWO_LINES"], "a line break"),
        (["--url", "{url}", "--level", "exact"], "only the level distribution"),
        (["--url", "{url}", "--api", "chta"], "chat"),
        (["--url", "{url}", "--shard", "1/2"], "excludes --shard"),
        (["--url", "{url}", "--cmd", "true"], "excludes"),
        (["--url", "{url}", "--declare", '{{"chian": []}}'], "chain"),
        (["--max-requests", "5"], "requires --url"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_sent(words, message):
    with serving(MockEngine()) as server:
        places = {"url": server.url, "host": server.url.removeprefix("http://")}
        environment = {**os.environ, "TWO_LINES": "secret\r\nHost: other"}
        result = run("certify", *(word.format(**places) for word in words), env=environment)
    assert (result.returncode, server.requests) == (2, [])
    assert message in result.stderr
    assert "secret" not in result.stdout + result.stderr
