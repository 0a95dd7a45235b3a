"""A plain sampler with every link, for tools/mutation.py to break one line at a time."""

from typing import Any

import numpy as np

WINDOW = 8


def counts(tokens: list[int], length: int) -> Any:
    result = np.zeros(length)
    for token in tokens[-WINDOW:]:
        if 0 <= token < length:
            result[token] += 1
    return result


def edited(r: Any) -> Any:
    logits = r.logits.copy()
    for token, bias in r.logit_bias.items():
        if 0 <= token < r.vocab:
            logits[token] += bias
    seen = counts(r.prompt_tokens + r.output_tokens, r.vocab) > 0
    scaled = np.where(logits > 0, logits / r.repetition_penalty, logits * r.repetition_penalty)
    logits = np.where(seen, scaled, logits)
    produced = counts(r.output_tokens, r.vocab)
    logits = logits - r.presence_penalty * (produced > 0)
    return logits - r.frequency_penalty * produced


def kept_and_weights(r: Any) -> Any:
    logits = edited(r)
    order = np.argsort(-logits, kind="stable")
    order = order[logits[order] > -np.inf]
    if r.temperature == 0:
        return order[:1], np.ones(1)
    if r.top_k > 0:
        order = order[: r.top_k]
    weights = np.exp((logits[order] - logits.max()) / r.temperature)
    size: Any = len(order)
    if r.top_p < 1:
        sums = np.cumsum(weights)
        size = np.count_nonzero(sums < r.top_p * sums[-1]) + 1
    size = min(size, np.count_nonzero(weights >= r.min_p))
    return order[:size], weights[:size]


def sample(r: Any) -> Any:
    kept, weights = kept_and_weights(r)
    by_id = np.argsort(kept)
    kept = kept[by_id]
    weights = weights[by_id]
    sums = np.cumsum(weights)
    places = np.searchsorted(sums, r.draw * sums[-1], side="right")
    return kept[places], np.log(weights[places] / sums[-1]), kept
