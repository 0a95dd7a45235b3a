"""A sampler that speaks nucert's line protocol. Replace `nucleus` and `sample` with your own.

nucert certify --cmd 'python3 examples/sampler.py'
"""

import json
import math
import sys


def nucleus(logits: list[float], top_p: float) -> dict[int, float]:
    """Return the kept tokens with their weights, in ID order."""
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    ranking = sorted(range(len(logits)), key=lambda token: -logits[token])
    target, mass, size = top_p * sum(weights), 0.0, 0
    while size < len(ranking) and (size == 0 or mass < target) and weights[ranking[size]] > 0:
        mass += weights[ranking[size]]
        size += 1
    return {token: weights[token] for token in sorted(ranking[:size])}


def sample(kept: dict[int, float], draw: float) -> int:
    target, mass = draw * sum(kept.values()), 0.0
    for token, weight in kept.items():
        mass += weight
        if mass > target:
            return token
    return max(kept)


def answer(request: dict) -> dict:
    if request["op"] == "describe":
        return {"protocol": 1, "ops": ["nucleus", "sample"], "features": ["masks"]}
    logits = [float(logit) for logit in request["logits"]]  # A mask arrives as "-Infinity".
    before = list(logits)
    kept = nucleus(logits, request["top_p"])
    if request["op"] == "nucleus":
        return {"ids": list(kept), "input_changed": logits != before}
    tokens = [sample(kept, draw) for draw in request["draws"]]
    return {"tokens": tokens, "input_changed": logits != before}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
