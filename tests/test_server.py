"""`nucert certify --url` against a real llama-server, alone and behind proxies that break it."""

import gzip
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from conftest import BUILD, ROOT, run, shell, wait_until
from servers import forward_to, rewriting, serving

LLAMA_SERVER = Path(os.environ.get("NUCERT_LLAMA_SERVER", BUILD / "llama-server/bin/llama-server"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, ROOT / "python/nucert/tiny_model.py", folder], check=True)
    return folder


@contextmanager
def llama_server(*flags):
    if not LLAMA_SERVER.exists():
        pytest.skip("needs llama-server: run tools/llama-server.sh install")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [LLAMA_SERVER, "--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    with subprocess.Popen([*command, "--cache-ram", "0", "--log-disable", *flags]) as process:

        def ready():
            assert process.poll() is None
            with suppress(ConnectionError):
                return isinstance(forward_to(port)(None), dict)

        try:
            wait_until(ready)
            yield port
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(models):
    with llama_server("--model", models / "tiny.gguf") as port:
        yield port


def at(port):
    return "--url", f"http://127.0.0.1:{port}/v1"


def test_both_formats_hold_the_same_model(models):
    folder = safetensors.numpy.load_file(models / "tiny/model.safetensors")
    file = {tensor.name: tensor.data for tensor in gguf.GGUFReader(models / "tiny.gguf").tensors}
    assert len(folder) == len(file)
    assert np.array_equal(folder["lm_head.weight"], file["output.weight"])
    assert np.array_equal(folder["model.embed_tokens.weight"], file["token_embd.weight"])
    tokenizer = tokenizers.Tokenizer.from_file(str(models / "tiny/tokenizer.json")).compile()
    assert tokenizer.get_vocab_size() == len(folder["lm_head.weight"])
    assert tokenizer.decode(tokenizer.encode("Any ASCII text.\n").ids) == "Any ASCII text.\n"
    words = list(range(130, 3008))
    assert tokenizer.encode(tokenizer.decode(words)).ids == words


def test_llama_server_is_certified(port, certify):
    outcome = certify(*at(port))
    assert outcome.code == 0, outcome.text
    links = "nucleus-minimality temperature greedy top-k min-p link-order logit-bias"
    penalties = "repetition-penalty presence-penalty frequency-penalty"
    rest = "seeding batch-invariance batch-independence log-probability eos-stop length-limit"
    rest += " request-independence"
    assert set(outcome.status("passed")) >= set(f"{links} {penalties} {rest}".split())
    assert {"tie-break-order", "long-rows"} <= set(outcome.status("not-checked"))
    scope = " ".join(outcome.report["scope"])
    assert "top_k 40; top_p about 0.95; min_p about 0.05" in scope
    assert "cannot show exact ties" in scope
    assert "says that it is llama.cpp" in scope


def test_a_model_of_the_first_version_is_judged_as_fully(judge, tmp_path):
    packed = ROOT / "tests/release/stored/tiny-1.gguf.gz"
    (tmp_path / "tiny.gguf").write_bytes(gzip.decompress(packed.read_bytes()))
    with llama_server("--model", tmp_path / "tiny.gguf") as port:
        outcome = judge("certify", *at(port), "--effort", "quick")
    assert outcome.code == 0, outcome.text
    assert {"repetition-penalty", "eos-stop", "log-probability"} <= set(outcome.status("passed"))


def test_diagnosis_stays_within_the_context(models):
    """The penalty is held to the whole history, and this server reads 64 tokens."""
    case = {"logits": [2, 1.9, -2], "top_p": 0.3, "seed": 1, "count": 4, "repetition_penalty": 2}
    declared = json.dumps({"chain": ["logit_bias", "repetition_penalty", "top_p"], "history": {}})
    case.update(json.loads(declared), prompt_tokens=[0] + [2] * 70)
    with llama_server("--model", models / "tiny.gguf", "--ctx-size", "512") as port:
        with serving(forward_to(port)) as proxy:
            words = "--url", proxy.url, "--declare", declared
            assert run("replay", "-", *words, stdin=json.dumps(case)).returncode == 1
        assert isinstance(forward_to(port)(None), dict)
    sizes = [len(body["prompt"]) // 3 + body["max_tokens"] for body in proxy.requests if body]
    assert max(sizes) < 512


def test_speculation_leaves_the_distribution_alone(models, judge):
    draft = "--model-draft", models / "draft.gguf", "--spec-type", "draft-simple"
    with llama_server("--model", models / "tiny.gguf", *draft, "--spec-draft-n-max", "2") as port:
        outcome = judge("certify", *at(port), "--effort", "smoke")
    assert "decoded speculatively" in outcome.text
    assert ", and 0 accepted" not in outcome.text
    # This build gives a log-probability of 0 to each token that comes from verifying a draft.
    assert set(outcome.status("failed")) == {"log-probability"}, outcome.text


PROXIES = {
    "drops top_p": (lambda body: body.pop("top_p", None), "no-cut", None),
    "forces a top-k": (lambda body: body.update(top_k=40), "hidden-top-k", 40),
    "pins the seed": (lambda body: body.update(seed=7), "seed-ignored", None),
    "changes the temperature": (
        lambda body: body.update(temperature=body.get("temperature", 1) * 1.5),
        "wrong-temperature",
        1.5,
    ),
}


@pytest.mark.parametrize("edit", [edit for edit, *_ in PROXIES.values()], ids=PROXIES)
def test_a_proxy_is_rejected_through_chat(port, judge, edit):
    flags = "--api", "chat", "--effort", "smoke", "--max-requests", 650
    with serving(rewriting(forward_to(port), edit)) as proxy:
        assert judge("certify", "--url", proxy.url, *flags).code == 1


@pytest.mark.parametrize(("edit", "mistake", "value"), PROXIES.values(), ids=PROXIES)
def test_a_proxy_is_rejected_with_its_mistake(port, judge, tmp_path, edit, mistake, value):
    # A pinned seed would go on to a minute of experiments, each of many tokens.
    flags = "--effort", "smoke", "--max-requests", 950 if mistake == "seed-ignored" else 10_000
    with serving(rewriting(forward_to(port), edit)) as proxy:
        outcome = judge("certify", "--url", proxy.url, *flags)
        assert outcome.code == 1, outcome.text
        named = {found["id"]: found.get("value") for found in outcome.report["mistakes"]}
        assert mistake in named, outcome.text
        assert value is None or named[mistake] == value
        replay = next(line for line in outcome.text.splitlines() if line.startswith("  replay "))
        assert "Rejected" in shell(f"! {replay.split(maxsplit=1)[1]}", tmp_path)
    assert judge("replay", outcome.path, *at(port), name="direct.json").code == 0
