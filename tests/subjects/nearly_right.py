"""A float64 sampler on short rows, with the one flaw that its first argument names."""

import json
import math
import os
import random
import sys
import time

HOW = sys.argv[1]


def nucleus(request):
    logits = request["logits"]
    ranking = sorted(range(len(logits)), key=lambda token: -logits[token])
    ranking = ranking[: request.get("top_k") or None]
    weights = [math.exp(logits[token] - logits[ranking[0]]) for token in ranking]
    total, mass, size = sum(weights), 0, 0
    while size < len(ranking) and (request["top_p"] == 1 or mass / total < request["top_p"]):
        mass, size = mass + weights[size], size + 1
    return ranking[:size], weights[:size]


def answer(request):
    if request["op"] == "describe":
        op = "sample_seeded" if HOW == "slow" else "nucleus"
        return {"protocol": 1, "name": "one", "ops": [op], "vocab": [1, 60], "features": ["top_k"]}
    if HOW == "only-errors":
        return {"error": "no"}
    if HOW == "short-rows-only" and len(request["logits"]) > 45:
        return {"unsupported": "too long"}
    if HOW == "hangs" and len(request["logits"]) == 5:
        time.sleep(2)
    if HOW == "ignores-top-k":
        request["top_k"] = 0
    kept, weights = nucleus(request)
    if request["op"] == "nucleus":
        return {"ids": kept[:1] if HOW == "greedy-at-0.7" and request["top_p"] == 0.7 else kept}
    time.sleep(1e-4 * request["count"])
    return {"tokens": random.Random(request["seed"]).choices(kept, weights, k=request["count"])}


for line in sys.stdin:
    print(json.dumps(answer(json.loads(line))), flush=True)
if HOW == "aborts-at-exit":
    os.abort()
if HOW == "leaks":
    sys.exit("SUMMARY: AddressSanitizer: 8 byte(s) leaked in 1 allocation(s).")
