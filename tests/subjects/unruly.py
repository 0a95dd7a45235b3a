"""A subject on short rows that misbehaves in the way that its first argument names."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from sampler import answer

HOW = sys.argv[1]
MARKUP = "<script>x</script> & ]]> '\" \x1b[31m $(touch pwned)"


def misbehave(reply):
    if HOW == "crash":
        print(f"last words {MARKUP}", file=sys.stderr, flush=True)
        os.abort()
    if HOW in ("hang", "orphan"):
        time.sleep(600)
    while HOW == "flood":
        print("noise" * 1000)
    return {
        "garbage": "{not json",
        "wrong-type": '{"ids": "none", "tokens": [0.5]}',
        "twice": json.dumps(reply) + "\n" + json.dumps(reply),
        "error": '{"error": "no"}',
    }.get(HOW, json.dumps(reply))


if HOW == "orphan":
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with open(sys.argv[2], "a") as pids:
        print(os.getpid(), child.pid, file=pids)
print("a banner, which is not a reply")
for calls, line in enumerate(sys.stdin):
    request = json.loads(line)
    reply = answer(request)
    if request["op"] == "describe":
        reply |= {"vocab": [1, 40], "name": MARKUP, "binary_rows": False}
    elif HOW == "unsupported" or (HOW == "no-sample" and request["op"] == "sample"):
        reply = {"unsupported": "not today"}
    elif (HOW == "flaky" and random.random() < 0.02) or (HOW == "wears-out" and calls == 40):
        reply = {"error": "not this time"}
    print(
        misbehave(reply) if len(request.get("logits", [])) == 5 else json.dumps(reply), flush=True
    )
