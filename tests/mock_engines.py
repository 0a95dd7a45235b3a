"""Honest engines behind OpenAI's API, for `serving`. Tests break them by subclass or by proxy."""

import json
import re
from types import MappingProxyType

import numpy as np
from servers import Raw, error

from nucert import tiny_model


def log_softmax(logits):
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


class MockEngine:
    """It has the chain, limits and reply shapes of vLLM or SGLang.

    Its logits depend on the last token, unless it is `context_free`. Each request moves them by up
    to `noise`, as a batch does on a GPU.
    """

    VOCAB = 16
    EOS = 2

    def __init__(self, engine="vllm", context_free=False, noise=0):
        self.engine, self.context_free, self.noise = engine, context_free, noise
        self.table = np.random.default_rng(0).normal(5, 2, (16, self.VOCAB))
        self.unseeded = np.random.default_rng(1)
        self.owner, self.window = engine, 0
        self.chain = ["logit_bias", "repetition_penalty", "penalties"]
        self.chain += ["temperature", "min_p", "top_k", "top_p"]
        self.reads_prompt = {"repetition_penalty"}
        if engine == "sglang":
            self.chain = ["penalties", "repetition_penalty", "logit_bias"]
            self.chain += ["temperature", "top_p", "top_k", "min_p"]
            self.reads_prompt = set()

    def __call__(self, body):
        if body is None:
            return {"object": "list", "data": [{"id": "mock", "owned_by": self.owner}]}
        if why := self.refusal(body):
            return error(400, why)
        outputs = [self.decode(body, index) for index in range(body.get("n", 1))]
        if body.get("stream"):
            return self.stream(body, outputs[0][0])
        choices = [self.choice(body, *output) | {"index": at} for at, output in enumerate(outputs)]
        count = sum(len(tokens) for tokens, _ in outputs)
        return {"choices": choices, "usage": {"completion_tokens": count}}

    def prompt(self, body):
        given = body["messages"][0]["content"] if "messages" in body else body["prompt"]
        return self.encode(given) if isinstance(given, str) else given

    def encode(self, _):
        return [3]

    def text(self, token):
        return "" if token == self.EOS else f" w{token}."

    def row_after(self, token):
        """The tokens that weigh anything, and their logits."""
        return np.arange(self.VOCAB), self.table[0 if self.context_free else token % 16].copy()

    def refusal(self, body):
        bias = body.get("logit_bias", {})
        checks = {
            "a token is out of range": max([*map(int, bias), *self.prompt(body)]) >= self.VOCAB,
            "a bias is out of range": any(abs(value) > 100 for value in bias.values()),
            "temperature is above 2": body.get("temperature", 1) > 2,
            "top_k must be -1 or positive": self.engine == "sglang" and body.get("top_k") == 0,
            "n must be 1 when greedy": body.get("temperature") == 0 and body.get("n", 1) > 1,
        }
        return next((why for why, broken in checks.items() if broken), None)

    def edit(self, link, body, ids, logits, prompt, output):
        if link == "logit_bias":
            bias = np.zeros(self.VOCAB)
            bias[list(map(int, body.get(link, {})))] = list(body.get(link, {}).values())
            return logits + bias[ids]
        history = (prompt + output if link in self.reads_prompt else output)[-self.window :]
        counts = np.bincount(np.array(history, int), minlength=self.VOCAB)[ids]
        if link == "repetition_penalty":
            penalty = np.where(counts > 0, body.get(link, 1), 1)
            return np.where(logits > 0, logits / penalty, logits * penalty)
        presence, frequency = body.get("presence_penalty", 0), body.get("frequency_penalty", 0)
        return logits - presence * (counts > 0) - frequency * counts

    def cut(self, link, body, ranked):
        weights = np.exp(ranked - ranked[0])
        if link == "min_p":
            return ranked[weights >= body.get(link, 0)]
        if link == "top_p":
            return ranked[weights.cumsum() - weights < body.get(link, 1) * weights.sum()]
        return ranked[: body[link]] if body.get(link, -1) > 0 else ranked

    def step(self, body, prompt, output):
        """The tokens to draw from, their cumulative weights, and what to report."""
        ids, logits = self.row_after((prompt + output)[-1])
        if self.noise:
            logits += self.unseeded.uniform(-self.noise, self.noise, len(ids))
        raw = log_softmax(logits)
        if len(output) < body.get("min_tokens", 0):
            logits[ids == self.EOS] = -np.inf
        for link in self.chain[:3]:
            logits = self.edit(link, body, ids, logits, prompt, output)
        temperature = body.get("temperature", 1)
        ranking = np.argsort(-logits)
        ranked = logits[ranking[:1] if temperature == 0 else ranking]
        for link in self.chain[3:] if temperature else []:
            ranked = ranked / temperature if link == "temperature" else self.cut(link, body, ranked)
        reported = raw if self.engine == "vllm" else log_softmax(logits / (temperature or 1))
        return ids[ranking], np.exp(ranked - ranked[0]).cumsum(), (ids, reported)

    def stops(self, body, token):
        return token == self.EOS or self.text(token) in body.get("stop", [])

    def decode(self, body, index):
        random = np.random.default_rng(body["seed"] + index) if "seed" in body else self.unseeded
        prompt, output, steps, known = self.prompt(body), [], [], {}
        penalised = any(body.get(f"{name}_penalty") for name in ("presence", "frequency"))
        varies = penalised or body.get("repetition_penalty", 1) != 1 or "min_tokens" in body
        while len(output) < body.get("max_tokens", 16):
            key = len(output) if varies or self.noise else self.row_number((prompt + output)[-1])
            if key not in known:
                known[key] = self.step(body, prompt, output)
            ids, sums, reported = known[key]
            output.append(int(ids[np.searchsorted(sums, random.random() * sums[-1])]))
            steps.append(reported)
            if self.stops(body, output[-1]):
                break
        return output, steps

    def row_number(self, token):
        return 0 if self.context_free else token

    def piece(self, body, tokens, reason, key):
        text = "".join(self.text(token) for token in tokens if not self.stops(body, token))
        content = {key: {"content": text}} if "messages" in body else {"text": text}
        return content | {"logprobs": None, "finish_reason": reason}

    def reason(self, body, tokens):
        return "stop" if self.stops(body, tokens[-1]) else "length"

    def stream(self, body, tokens):
        pieces = [self.piece(body, [token], None, "delta") for token in tokens]
        pieces.append(self.piece(body, [], self.reason(body, tokens), "delta"))
        events = [json.dumps({"choices": [piece]}) for piece in pieces] + ["[DONE]"]
        return Raw(200, "".join(f"data: {event}\n\n" for event in events).encode())

    def choice(self, body, tokens, steps):
        choice = self.piece(body, tokens, self.reason(body, tokens), "message")
        if "logprobs" not in body:
            return choice
        texts = [self.text(token) for token in tokens]
        values = [row[ids == token][0] for token, (ids, row) in zip(tokens, steps, strict=True)]
        tops = [{self.text(ids[at]): row[at] for at in np.argsort(-row)[:2]} for ids, row in steps]
        lists = {"tokens": texts, "token_logprobs": values, "top_logprobs": tops}
        objects = [
            {
                "token": text,
                "logprob": value,
                "top_logprobs": [{"token": other, "logprob": top[other]} for other in top],
            }
            for text, value, top in zip(texts, values, tops, strict=True)
        ]
        return choice | {"logprobs": {"content": objects} if "messages" in body else lists}


class TinyEngine(MockEngine):
    """The same engine, on the rows and the words of the tiny model."""

    VOCAB, EOS = tiny_model.VOCAB, 0
    ROWS, AFTER = tiny_model.logits(draft=False)
    TEXTS = (
        "",
        tiny_model.SIGNATURE,
        *map(chr, range(128)),
        *tiny_model.tokens_and_merges()[0][130:],
    )
    IDS = MappingProxyType(dict(zip(TEXTS, range(VOCAB), strict=True)))

    def encode(self, text):
        return [self.IDS[word] for word in re.findall("[A-L][a-p][a-p]|.", text)]

    def text(self, token):
        return self.TEXTS[token]

    def row_number(self, token):
        return self.AFTER[token]

    def row_after(self, token):
        row = self.ROWS[self.AFTER[token]]
        ids = np.flatnonzero(row > tiny_model.ABSENT)
        return ids, row[ids].astype(float)
