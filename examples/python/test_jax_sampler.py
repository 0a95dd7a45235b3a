"""A jitted JAX sampler with a key for each request, gated in pytest."""

from typing import Any

import jax
import jax.numpy as jnp

import nucert


def sample_row(key: jax.Array, logits: jax.Array, top_p: jax.Array, temperature: jax.Array) -> Any:
    """Return a token, and the mask of the tokens that stay."""
    scaled = (logits - logits.max()) / jnp.where(temperature > 0, temperature, 1)
    order = jnp.argsort(-logits, stable=True)
    probs = jax.nn.softmax(scaled[order])
    before = jnp.concatenate([jnp.zeros(1), jnp.cumsum(probs)[:-1]])
    stays = (((before < top_p) | (top_p == 1)) & (temperature > 0)).at[0].set(True)
    token = order[jax.random.choice(key, len(order), p=jnp.where(stays, probs, 0))]
    return token, jnp.zeros_like(stays).at[order].set(stays)


sample = jax.jit(jax.vmap(sample_row))


@jax.jit
def decode_step(key: jax.Array, *arguments: jax.Array) -> Any:
    key, used = jax.random.split(key)
    return key, sample_row(used, *arguments)


@jax.jit
def decode_step_that_reuses_its_key(key: jax.Array, *arguments: jax.Array) -> Any:
    return key, sample_row(jax.random.split(key)[1], *arguments)


def adapter(request: nucert.Request) -> Any:
    return sample(request.key, request.logits, request.top_p, request.temperature)


def test_the_sampler() -> None:
    assert nucert.certify(
        adapter,
        returns=("token", "mask"),
        arrays="jax",
        batched="per-row",
        features=["masks", "greedy", "unseeded"],
        lengths=[8, 100, 4096],
        batch_sizes=[1, 8, 80],
        effort="quick",
    )


class Decoder:
    """Keeps its key from step to step, as a generation loop does."""

    step = staticmethod(decode_step)

    def __init__(self, request: nucert.Request) -> None:
        self.key = request.key

    def __call__(self, request: nucert.Request) -> Any:
        self.key, result = self.step(self.key, request.logits, request.top_p, request.temperature)
        return result


def certify_decoder(decoder: type[Decoder]) -> nucert.Result:
    return nucert.certify(
        decoder,
        returns=("token", "mask"),
        style="stepped",
        arrays="jax",
        lengths=[8, 100],
        effort="smoke",
    )


def test_the_decoder() -> None:
    assert certify_decoder(Decoder)


def test_a_reused_key_is_rejected() -> None:
    class Forgetful(Decoder):
        step = staticmethod(decode_step_that_reuses_its_key)

    assert certify_decoder(Forgetful).verdict == "rejected"
