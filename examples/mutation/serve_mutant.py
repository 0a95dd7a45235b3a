"""Serves plain_chain.py, or a mutant of it, to `nucert certify`. Argument: its path."""

import runpy
import sys
from typing import Any

from plain_chain import WINDOW

import nucert

sample = runpy.run_path(sys.argv[1])["sample"]
LINKS = [
    *("logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"),
    *("temperature", "top_k", "min_p"),
]


def validated(r: nucert.Request) -> Any:
    """Only a subject that refuses invalid input is sent IDs that lie outside the row."""
    settings = {key: getattr(r, key) for key in (*LINKS, "prompt_tokens", "output_tokens")}
    nucert.sample(r.logits, r.top_p, 0, history={"window": WINDOW}, **settings)
    if not ((r.draw >= 0) & (r.draw < 1)).all():
        raise ValueError("a draw is not in [0, 1)")
    return sample(r)


nucert.serve(
    validated,
    returns=["token", "logprob", "ids"],
    logprobs="final",
    style="many",
    randomness="draw",
    links=[*LINKS, "greedy"],
    features=["masks", "validation"],
    history={"window": WINDOW},
    vocab=(1, 4096),  # Nothing in it depends on the length, and long rows take most of the time.
)
