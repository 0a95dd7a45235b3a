"""The top-p filter of docs/tutorial.md."""

import math

from adapter import serve


def top_p_filter(logits: list[float], top_p: float) -> list[int]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    target = top_p * sum(weights)
    ranking = sorted(range(len(logits)), key=lambda token: -logits[token])
    kept, mass = ranking[:1], weights[ranking[0]]
    for token in ranking[1:50]:
        if mass + weights[token] > target:
            break
        kept.append(token)
        mass += weights[token]
    return kept


if __name__ == "__main__":
    serve(top_p_filter)
