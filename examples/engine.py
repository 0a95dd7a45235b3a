"""A small engine that keeps a slot for each request, and a test that certifies it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import nucert


def sample(logits: Any, request: nucert.ScenarioRequest, generator: np.random.Generator) -> int:
    if request.temperature == 0:
        return int(np.argmax(logits))
    order = np.argsort(-logits, kind="stable")
    probs = np.exp((logits[order] - logits.max()) / request.temperature)
    probs /= probs.sum()
    probs[np.cumsum(probs) - probs >= request.top_p] = 0
    return int(generator.choice(order, p=probs / probs.sum()))


class Engine:
    def __init__(self, model: nucert.TableModel) -> None:
        self.model = model
        self.slots: dict[int, Any] = {}

    def add(self, request: nucert.ScenarioRequest) -> None:
        counts = np.zeros(self.model.vocab)
        self.slots[request.id] = request, [], counts, np.random.default_rng(request.seed)

    def remove(self, id: int) -> None:
        self.slots.pop(id, None)

    def step(self) -> Iterator[tuple[int, list[int], bool]]:
        for request, output, counts, generator in list(self.slots.values()):
            logits = self.model((output or request.prompt_tokens)[-1])
            logits -= request.frequency_penalty * counts
            if len(output) < request.min_tokens and request.eos_token_id is not None:
                logits[request.eos_token_id] = -np.inf
            token = sample(logits, request, generator)
            output.append(token)
            counts[token] += 1
            finished = token == request.eos_token_id or len(output) == request.max_new_tokens
            if finished:
                self.remove(request.id)
            yield request.id, [token], finished


def test_engine() -> None:
    assert nucert.certify(
        Engine,
        style="scenario",
        links=["frequency_penalty", "temperature", "top_p"],
        features=["greedy", "min_tokens", "unseeded"],
        effort="quick",
    )
