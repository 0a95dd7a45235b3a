"""A sampler that speaks nucert's line protocol. Replace `nucleus` and `sample` with your own.

nucert certify --cmd 'python3 examples/sampler.py'
"""

import json
import math
import sys
from array import array
from base64 import b64decode
from bisect import bisect_left, bisect_right
from itertools import accumulate


def nucleus(logits: list[float], top_p: float) -> list[int]:
    """Return the kept tokens, in ID order."""
    # All the tokens under this floor together weigh too little to change a float64 sum.
    floor = max(logits) - 38 - math.log(len(logits))
    candidates = [token for token in range(len(logits)) if logits[token] >= floor]
    # The sort is stable even in reverse, so ties go to the smaller ID.
    ranking = sorted(candidates, key=logits.__getitem__, reverse=True)
    sums = running_weights([logits[token] for token in ranking])
    return sorted(ranking[: bisect_left(sums, top_p * sums[-1]) + 1])


def sample(logits: list[float], kept: list[int], draws: list[float]) -> list[int]:
    sums = running_weights([logits[token] for token in kept])
    return [kept[bisect_right(sums, draw * sums[-1], hi=len(kept) - 1)] for draw in draws]


def running_weights(logits: list[float]) -> list[float]:
    top = max(logits)
    return list(accumulate([math.exp(logit - top) for logit in logits]))


def answer(request: dict) -> dict:
    if request["op"] == "describe":
        ops = ["nucleus", "sample"]
        return {"protocol": 1, "ops": ops, "features": ["masks"], "binary_rows": True}
    row = request["logits"]  # It is a list in a request that was written by hand.
    before = array("d", b64decode(row) if isinstance(row, str) else map(float, row)).tolist()
    logits = list(before)
    kept = nucleus(logits, request["top_p"])
    if request["op"] == "nucleus":
        return {"ids": kept, "input_changed": logits != before}
    return {"tokens": sample(logits, kept, request["draws"]), "input_changed": logits != before}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
