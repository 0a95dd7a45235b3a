"""Servers on loopback for the tests of `nucert certify --url`: a proxy, and a mock engine."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


@dataclass
class Raw:
    """A reply that is not plain JSON with status 200. With no status the connection is cut."""

    status: int | None
    body: bytes = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Served:
    url: str
    requests: list = field(default_factory=list)  # The body of each, or None for a GET.
    keys: set = field(default_factory=set)
    most_open: int = 0


@contextmanager
def serving(answer, tls=None):
    """Serve answer(body), which gets None for /v1/models and returns JSON or a Raw."""
    lock, open_now = threading.Lock(), set()

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body):
            with lock:
                served.requests.append(json.loads(json.dumps(body)))
                served.keys.add(self.headers["Authorization"])
                open_now.add(self)
                served.most_open = max(served.most_open, len(open_now))
            known = self.path == ("/v1/models" if body is None else "/v1/completions")
            result = answer(body) if known else Raw(404, b"Not Found")
            if not isinstance(result, Raw):
                result = Raw(200, json.dumps(result).encode())
            with lock:
                open_now.remove(self)
            if result.status is None:
                return
            self.send_response(result.status)
            for name, value in {"Content-Length": len(result.body), **result.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(result.body)

        def do_GET(self):
            self.reply(None)

        def do_POST(self):
            self.reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A client that gives up on a reply is what some tests are about."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        served = Served(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()


def forward_to(port):
    def answer(body):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            if body is None:
                connection.request("GET", "/v1/models")
            else:
                connection.request("POST", "/v1/completions", json.dumps(body))
            reply = connection.getresponse()
            text = reply.read()
            return json.loads(text) if reply.status == 200 else Raw(reply.status, text)
        finally:
            connection.close()

    return answer


def rewriting(answer, edit):
    """Pass on each completion as edit(body) leaves it."""

    def rewritten(body):
        if body is not None:
            edit(body)
        return answer(body)

    return rewritten


def error(status, message, **headers):
    return Raw(status, json.dumps({"error": {"message": message}}).encode(), headers)


def log_softmax(logits):
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


class MockEngine:
    """An honest sampler with the chain, limits and reply shapes of vLLM or SGLang.

    Its logits depend on the last token, unless it is `context_free`. Each request moves them by up
    to `noise`, as a batch does on a GPU.
    """

    VOCAB = 16
    EOS = 2

    def __init__(self, engine="vllm", context_free=False, noise=0):
        self.engine, self.context_free, self.noise = engine, context_free, noise
        self.table = np.random.default_rng(0).normal(5, 2, (self.VOCAB, self.VOCAB))
        self.unseeded = np.random.default_rng(1)

    def __call__(self, body):
        if body is None:
            return {"object": "list", "data": [{"id": "mock", "owned_by": self.engine}]}
        if why := self.refusal(body):
            return error(400, why)
        choices = [self.choice(body, index) for index in range(body.get("n", 1))]
        count = sum(choice.pop("count") for choice in choices)
        return {"choices": choices, "usage": {"completion_tokens": count}}

    def refusal(self, body):
        bias = body.get("logit_bias", {})
        prompt = [] if isinstance(body["prompt"], str) else body["prompt"]
        checks = {
            "a token is out of range": max([0, *map(int, bias), *prompt]) >= self.VOCAB,
            "a bias is out of range": any(abs(value) > 100 for value in bias.values()),
            "temperature is above 2": body.get("temperature", 1) > 2,
            "top_k must be -1 or positive": self.engine == "sglang" and body.get("top_k") == 0,
            "n must be 1 when greedy": body.get("temperature") == 0 and body.get("n", 1) > 1,
        }
        return next((why for why, broken in checks.items() if broken), None)

    def text(self, token):
        return "" if token == self.EOS else f" w{token}."

    def step(self, body, prompt, output):
        """The weights to draw from, and the log-probabilities to report."""
        logits = self.table[0 if self.context_free else (prompt + output)[-1]].copy()
        if self.noise:
            logits += self.unseeded.uniform(-self.noise, self.noise, self.VOCAB)
        raw = log_softmax(logits)
        for token, bias in body.get("logit_bias", {}).items():
            logits[int(token)] += bias
        penalty = body.get("repetition_penalty", 1)
        for token in set(prompt + output if self.engine == "vllm" else output):
            logits[token] *= 1 / penalty if logits[token] > 0 else penalty
        for token in set(output):
            logits[token] -= body.get("presence_penalty", 0)
            logits[token] -= body.get("frequency_penalty", 0) * output.count(token)
        temperature = body.get("temperature", 1)
        tempered = log_softmax(logits / (temperature or 1))

        ranking = np.argsort(-tempered)
        weights = np.exp(tempered[ranking])
        top_k = 1 if temperature == 0 else body.get("top_k", -1)
        kept = weights >= body.get("min_p", 0) * weights[0]
        if top_k > 0:
            kept[top_k:] = False
        measured = weights[kept].sum() if self.engine == "vllm" else 1
        kept &= weights.cumsum() - weights < body.get("top_p", 1) * measured
        return ranking[kept], weights[kept].cumsum(), raw if self.engine == "vllm" else tempered

    def choice(self, body, index):
        random = np.random.default_rng(body["seed"] + index) if "seed" in body else self.unseeded
        prompt = [3] if isinstance(body["prompt"], str) else body["prompt"]
        output, steps = [], []
        penalised = any(body.get(f"{name}_penalty") for name in ("presence", "frequency"))
        steady = self.context_free and not penalised and body.get("repetition_penalty", 1) == 1
        while len(output) < body.get("max_tokens", 16) and self.EOS not in output:
            if not (steady and output):
                ids, sums, logprobs = self.step(body, prompt, output)
            output.append(int(ids[np.searchsorted(sums, random.random() * sums[-1])]))
            steps.append(logprobs)
        choice = {
            "index": index,
            "text": "".join(map(self.text, output)),
            "logprobs": None,
            "finish_reason": "stop" if self.EOS in output else "length",
            "count": len(output),
        }
        if "logprobs" in body:
            choice["logprobs"] = {
                "text_offset": [-1] * len(output),
                "tokens": [self.text(token) for token in output],
                "token_logprobs": [row[token] for token, row in zip(output, steps, strict=True)],
                "top_logprobs": [
                    {self.text(top): row[top] for top in np.argsort(-row)[: body["logprobs"]]}
                    for row in steps
                ],
            }
        return choice
