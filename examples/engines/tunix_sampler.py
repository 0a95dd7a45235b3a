"""The sampler of Tunix, Google's library for post-training in JAX, jitted. Argument: a dtype."""

import sys
from pathlib import Path
from typing import Any

import jax

import nucert

sys.path.append(str(Path(__file__).parent.parent / "real_bugs"))
from releases import load  # Importing Tunix would bring in a whole training stack.

RELEASE = "google-tunix==0.1.7"
code = load(RELEASE, "tunix/generate/sampler.py", "sample_top_p")


class BelowOne:
    """A traced `top_p`. Tunix branches on `top_p >= 1`, so a plain one would be compiled anew."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __ge__(self, _: float) -> bool:
        return False

    def __lt__(self, sums: Any) -> Any:
        return sums > self.value


@jax.jit
def cut_and_draw(logits: Any, key: Any, temperature: Any, top_p: Any) -> Any:
    return code.sample_top_p(logits[:, None], key, temperature, BelowOne(top_p), None, True)


@jax.jit
def draw(logits: Any, key: Any, temperature: Any) -> Any:
    return code.sample_top_p(logits[:, None], key, temperature, 1.0, None, True)


def adapter(r: nucert.Request) -> Any:
    if r.top_p == 1:
        return draw(r.logits, r.key, r.temperature)
    return cut_and_draw(r.logits, r.key, r.temperature, r.top_p)


nucert.serve(
    adapter,
    name=f"{RELEASE} on {jax.default_backend()}",
    returns=["token", "logprob"],
    logprobs="temperature",
    arrays="jax",
    dtype=sys.argv[1],
    batched=True,
    randomness="batch-seed",
    links=["temperature"],
    lengths=[2, 8, 256, 50257],
    batch_sizes=[1, 4, 128],
    departures=["strict-threshold"],
    defaults=["top_k"],
)
