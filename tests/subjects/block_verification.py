"""Speculative decoding that verifies a block of drafts at once (Sun et al., 2024)."""

import math
import random
from functools import cache


def softmax(logits, temperature):
    top = max(logits)
    weights = [math.exp((logit - top) / temperature) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def residual(share, target, draft):
    return [max(share * p - q, 0) for p, q in zip(target, draft, strict=True)]


def winner(weights, noise):
    return max(range(len(weights)), key=lambda token: weights[token] / noise[token])


def generate(model, request, noise_key):
    """Positions that have one `noise_key(position, step)` share their random numbers."""
    generator, tokens, last = random.Random(request.seed), [], request.prompt_tokens[-1]
    target = cache(lambda token: softmax(model(token).tolist(), request.temperature))
    draft = cache(lambda token: softmax(model.draft(token).tolist(), request.temperature))

    def race():
        return [generator.expovariate(1) for _ in range(model.vocab)]

    noise = cache(lambda _: (generator.random(), race()))
    while True:
        start, count, block = len(tokens), model.draft_tokens, [last]
        noises = [noise(noise_key(start + at, start)) for at in range(count)]
        for _, exponentials in noises:
            block.append(winner(draft(block[-1]), exponentials))
        share, taken, share_taken = 1.0, 0, 1.0
        for at in range(1, count + 1):
            before, token = block[at - 1 : at + 1]
            share = min(share * target(before)[token] / draft(before)[token], 1)
            rest = sum(residual(share, target(token), draft(token)))
            chance = share if at == count or share == 1 else rest / (rest + 1 - share)
            if noises[at - 1][0] < chance:
                taken, share_taken = at, share
        weights = target(block[taken])
        if taken < count:
            weights = residual(share_taken, weights, draft(block[taken]))
        for last in [*block[1 : taken + 1], winner(weights, race())]:
            tokens.append(last)
            if last == request.eos_token_id or len(tokens) == request.max_new_tokens:
                return tokens
