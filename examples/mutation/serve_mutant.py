"""Serves plain_chain.py, or a mutant of it, to `nucert certify`. Argument: its path."""

import runpy
import sys

from plain_chain import WINDOW

import nucert

nucert.serve(
    runpy.run_path(sys.argv[1])["sample"],
    returns=["token", "logprob", "ids"],
    logprobs="final",
    style="many",
    randomness="draw",
    links=[
        *("logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"),
        *("temperature", "greedy", "top_k", "min_p"),
    ],
    history={"window": WINDOW},
    vocab=(1, 4096),  # Nothing in it depends on the length, and long rows take most of the time.
)
