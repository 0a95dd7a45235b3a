"""`--url` with no other flag, on mock engines: what it finds out, and which faults it then sees."""

import json
import os
import re

import pytest
from conftest import run, shell
from mock_engines import MockEngine, TinyEngine
from servers import api_of, error, rewriting, serving


@pytest.fixture
def smoke(judge):
    def smoke(answer, *words, apis=("completions", "chat")):
        with serving(answer, apis=apis) as server:
            outcome = judge("certify", "--url", server.url, "--effort", "smoke", *words)
        outcome.requests = [body for body in server.requests if body]
        return outcome

    return smoke


def without(engine, *keys):
    return lambda body: error(400, "no") if set(keys) & set(body or {}) else engine(body)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_engine_is_recognised_and_plays_scenarios(smoke, engine):
    outcome = smoke(TinyEngine(engine))
    assert outcome.code == 0, outcome.text
    assert f"says that it is {engine}, and was held to {engine}'s chain" in outcome.text
    assert {"stream", "stop", "min_tokens"} <= {key for body in outcome.requests for key in body}
    assert {api_of(body) for body in outcome.requests} == {"completions"}


def unknown(engine, cuts, window=0, reads_prompt=()):
    engine.owner, engine.window, engine.reads_prompt = "nobody", window, set(reads_prompt)
    engine.chain[3:] = cuts.split()
    return engine


UNKNOWN = {
    "as llama.cpp": ("top_k top_p min_p temperature", 64, ["repetition_penalty", "penalties"]),
    "a window on the output": ("min_p top_p temperature top_k", 20, []),
    "top-p first": ("top_p temperature top_k min_p", 0, ["penalties"]),
}


@pytest.mark.parametrize("rules", UNKNOWN.values(), ids=UNKNOWN)
def test_the_order_of_an_unknown_server_is_found(smoke, rules):
    outcome = smoke(unknown(TinyEngine(), *rules))
    assert outcome.code == 0, outcome.text
    assert "the order that it showed in experiments" in outcome.text
    subject = outcome.report["subject"]
    assert subject["history"]["window"] == rules[1]
    place, true_place = subject["chain"].index, rules[0].split().index
    for link in ("temperature", "top_k", "min_p"):
        assert (place(link) < place("top_p")) == (true_place(link) < true_place("top_p"))


def test_the_order_is_found_on_first_tokens_too(smoke):
    outcome = smoke(unknown(MockEngine(), "top_p top_k min_p temperature"))
    assert outcome.code == 0, outcome.text
    assert outcome.report["subject"]["chain"][4] == "top_p"


def test_an_unknown_server_is_held_to_one_order(smoke):
    one = unknown(TinyEngine(), "temperature top_k top_p min_p")
    other = unknown(TinyEngine(), "top_p top_k min_p temperature")
    assert smoke(lambda body: (other if "seed" in (body or {}) else one)(body)).code == 1


@pytest.mark.parametrize("engine", [TinyEngine, MockEngine])
def test_a_server_that_has_only_chat_is_certified(smoke, engine):
    outcome = smoke(engine(), apis=["chat"])
    assert (outcome.code, "Through /chat/completions" in outcome.text) == (0, True), outcome.text


def test_the_route_that_is_named_is_the_only_one_tried(smoke):
    outcome = smoke(TinyEngine(), "--api", "chat", apis=["completions"])
    assert (outcome.code, [api_of(body) for body in outcome.requests]) == (3, ["chat"])


def test_tables_need_neither_a_bias_nor_log_probabilities(judge):
    with serving(without(TinyEngine(), "logit_bias", "logprobs")) as server:
        outcome = judge("certify", "--url", server.url, "--effort", "quick")
    assert outcome.code == 0, outcome.text
    checked = "nucleus-minimality top-k min-p temperature frequency-penalty eos-stop frequencies"
    assert set(checked.split()) <= set(outcome.status("passed"))
    assert outcome.status("not-checked")["logit-bias"]["note"] == "the server refuses logit_bias"


def hiding(engine, top_k):
    return rewriting(engine, lambda body: body.get("top_k", 0) > 0 or body.update(top_k=top_k))


@pytest.mark.parametrize("top_k", [500, 1000])
@pytest.mark.parametrize("refused", ["logit_bias", "nothing"])
def test_the_tiny_model_shows_a_hidden_top_k(smoke, top_k, refused):
    outcome = smoke(without(hiding(TinyEngine(), top_k), refused), "--fail-fast")
    assert (outcome.code, "hides no top-k" in outcome.text) == (1, False), outcome.text


class LargeEngine(MockEngine):
    """Its words are not ASCII, and its EOS is where GPT-2 has it."""

    VOCAB, EOS = 50257, 50256

    def text(self, token):
        return "" if token == self.EOS else f"語{token}é"

    def row_after(self, token):
        ids, logits = super().row_after(token)
        some = [*range(3), *range(1300, 2500), self.EOS]
        return ids[some], logits[some]


@pytest.mark.parametrize(("most_biases", "seen"), [(1024, 768), (300, 225)])
def test_any_model_shows_a_top_k_as_far_as_the_server_allows(judge, most_biases, seen):
    def limited(engine):
        return lambda body: (
            error(400, "too many")
            if len((body or {}).get("logit_bias", {})) > most_biases
            else engine(body)
        )

    flags = "--effort", "quick", "--declare", '{"features": ["unseeded"]}', "--fail-fast"
    with serving(limited(LargeEngine(context_free=True))) as server:
        outcome = judge("certify", "--url", server.url, *flags)
    assert outcome.code == 0, outcome.text
    assert f"It hides no top-k of up to {seen}." in outcome.text
    assert "eos-stop" in outcome.status("passed")
    with serving(limited(hiding(LargeEngine(context_free=True), seen))) as server:
        assert judge("certify", "--url", server.url, *flags).code == 1


class StreamRunsOn(TinyEngine):
    def stops(self, body, token):
        return super().stops({} if body.get("stream") else body, token)


class StreamSkipsADraw(MockEngine):
    def decode(self, body, index):
        return super().decode(body, index + bool(body.get("stream")))


class StreamLosesTheSeed(TinyEngine):
    def decode(self, body, index):
        if body.get("stream"):
            body = {key: value for key, value in body.items() if key != "seed"}
        return super().decode(body, index)


class HoldsOneMore(TinyEngine):
    def step(self, body, prompt, output):
        held = {"min_tokens": body["min_tokens"] + 1} if "min_tokens" in body else {}
        return super().step(body | held, prompt, output)


class KeepsACancelledHistory(TinyEngine):
    left = ()

    def decode(self, body, index):
        self.stale, self.left = list(self.left), ()
        output, steps = super().decode(body, index)
        if body.get("stream"):
            self.left = output
        return output, steps

    def edit(self, link, body, ids, logits, prompt, output):
        return super().edit(link, body, ids, logits, prompt, self.stale + output)


class SeedFollowsTheCut(MockEngine):
    """As in SGLang, a request that has no cut gets other noise beside one that has."""

    last_had_a_cut = False

    def decode(self, body, index):
        has_cut = body.get("top_p", 1) < 1 or body.get("top_k", 0) > 0 or body.get("min_p", 0) > 0
        shift, self.last_had_a_cut = self.last_had_a_cut and not has_cut, has_cut
        return super().decode(body, index + shift)


FAULTS = {
    "a stream runs past its stop": StreamRunsOn(),
    "a stream has other draws": StreamSkipsADraw(context_free=True),
    "min_tokens holds one more": HoldsOneMore(),
    "a stream's history stays": KeepsACancelledHistory(),
    "the noise depends on a neighbour's cut": SeedFollowsTheCut(context_free=True),
    "stop is ignored": rewriting(TinyEngine(), lambda body: body.pop("stop", None)),
    "the bias is ignored": rewriting(TinyEngine(), lambda body: body.pop("logit_bias", None)),
}


@pytest.mark.parametrize("answer", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_rejected(judge, answer):
    with serving(answer) as server:
        flags = "--effort", "quick", "--fail-fast", "--max-requests", 4000
        outcome = judge("certify", "--url", server.url, *flags)
    assert outcome.code == 1, outcome.text


def test_a_stream_that_differs_is_named(smoke):
    outcome = smoke(StreamSkipsADraw(context_free=True), "--fail-fast")
    assert re.search("with one seed, the stream has .*, but the whole reply has", outcome.text)


def test_a_stream_that_ignores_its_seed_is_rejected():
    case = {"logits": [0, 0.1, 0.2], "top_p": 1, "seed": 4, "count": 32}
    with serving(StreamLosesTheSeed()) as server:
        words = "--url", server.url, "--max-requests", 300
        result = run("replay", "-", *words, stdin=json.dumps(case))
    assert (result.returncode, "the stream has" in result.stdout) == (1, True), result.stdout


def test_the_script_of_a_finding_needs_only_curl(tmp_path):
    key, case = (
        "sk-'$(touch${IFS}pwned)",
        {"logits": [2, 1.9], "top_p": 0.3, "seed": 1, "count": 16},
    )
    with serving(rewriting(TinyEngine(), lambda body: body.pop("top_p", None))) as server:
        words = "--url", server.url, "--api-key-env", "MY_KEY", "--findings", tmp_path
        result = run(
            "replay", "-", *words, stdin=json.dumps(case), env=os.environ | {"MY_KEY": key}
        )
        assert result.returncode == 1, result.stdout
        server.keys.clear()
        printed = shell("sh finding-1.sh", tmp_path, MY_KEY=key, PATH="/usr/bin:/bin")
    assert server.keys == {f"Bearer {key}"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["finding-1.md", "finding-1.sh"]
    assert "pwned" not in (tmp_path / "finding-1.sh").read_text()
    words = re.search("tokens from 0 on are (.*)", printed)[1].split()
    drawn = {words.index(word) for word in re.findall("A[a-p][a-p]", printed.split("\n", 2)[2])}
    allowed = re.search(r"The right answer:\n(.*)", printed)[1]
    assert any(str(token) not in allowed for token in drawn), printed
