"""Connects a function that returns the kept tokens to nucert's line protocol."""

import json
import sys
from collections.abc import Callable


def serve(top_p_filter: Callable[[list[float], float], list[int]]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] == "describe":
            reply = {"protocol": 1, "ops": ["nucleus"]}
        else:
            reply = {"ids": top_p_filter(request["logits"], request["top_p"])}
        print(json.dumps(reply), flush=True)
