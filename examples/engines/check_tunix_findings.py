"""The findings on Tunix in docs/engines.md, with the engine alone. A check fails once mended."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp

sys.path.append(str(Path(__file__).parent.parent / "real_bugs"))
from releases import load  # Importing Tunix would bring in a whole training stack.

code = load("google-tunix==0.1.7", "tunix/generate/sampler.py", "sample_top_p")


def sample(logits: list[float], temperature: jax.Array | float, top_p: float) -> jax.Array:
    """The token and its log-probability."""
    row = jnp.array([[logits]], jnp.float32)
    both = code.sample_top_p(row, jax.random.key(0), temperature, top_p, None, True)
    return jnp.concatenate(both)


def test_negative_zero_ranks_below_zero() -> None:
    assert (sample([0.0, 0.0], 1, 0.1)[0], sample([-0.0, 0.0], 1, 0.1)[0]) == (0, 1)


def test_a_vast_logit_gets_an_infinite_log_probability_when_jitted() -> None:
    logits = [0, 0, 0, 0, 9e13, 0, 0, 0]
    assert sample(logits, 0.75, 1)[1] == 0
    assert jnp.isinf(jax.jit(sample, static_argnums=2)(logits, 0.75, 1)[1])


def test_a_temperature_of_0_gives_token_0_however_unlikely() -> None:
    assert (sample([-100, -1], 1, 0.9)[0], sample([-100, -1], 0.0, 0.9)[0]) == (1, 0)
