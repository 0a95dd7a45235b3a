"""nucert.certify on adapters, which take a Request and are declared in full."""

import numpy as np
import pytest
from test_python_certify import passed, quickly

import nucert


def uniforms(generators):
    return [generator.random() for generator in generators]


def draw_each(request, draws):
    return nucert.sample_batch(
        request.logits, request.top_p, draws, temperature=request.temperature, top_k=request.top_k
    )


def per_request_generators(request):
    return draw_each(request, uniforms(request.generator))


def seed_plus_slot(request):
    seeds = request.seed + np.arange(len(request.seed))
    return draw_each(request, uniforms(map(np.random.default_rng, seeds)))


def one_generator_for_the_batch(request):
    return draw_each(request, request.generator.random(len(request.logits)))


def one_draw_for_the_batch(request):
    return draw_each(request, [request.generator.random()] * len(request.logits))


def by_draws(request):
    return draw_each(request, request.draw)


class SplitsItsKey:
    """Functional randomness, as in JAX: a key gives the same draw until it is replaced."""

    def __init__(self, request):
        self.key = request.seed

    def __call__(self, request):
        draw, following = np.random.default_rng(self.key).random(2)
        self.advance(following)
        return nucert.sample(request.logits, request.top_p, draw)

    def advance(self, following):
        self.key = int(following * 2**53)


class ReusesItsKey(SplitsItsKey):
    def advance(self, following):
        pass


def many(request):
    kept = nucert.nucleus(request.logits, request.top_p)
    weights = np.exp(request.logits[kept] - request.logits.max())
    return request.generator.choice(kept, request.count, p=weights / weights.sum()), kept, "extra"


def loop(request):
    return nucert.top_p_sampling(
        request.step_logits,
        request.draw,
        request.top_p,
        request.eos_token_id,
        request.max_new_tokens,
    )


def mask(request):
    return nucert.nucleus_mask(request.logits, request.top_p, top_k=request.top_k)


BATCH = {"returns": "token", "batched": "per-row", "links": ["temperature", "top_k"]}


@pytest.mark.parametrize(
    ("adapter", "options", "sign"),
    [
        (per_request_generators, BATCH, "batch-invariance"),
        (one_generator_for_the_batch, {**BATCH, "randomness": "batch-seed"}, "frequencies"),
        (by_draws, {**BATCH, "randomness": "draw", "level": "exact"}, "strict-draw"),
        (SplitsItsKey, {"returns": "token", "style": "stepped"}, "token-independence"),
        (many, {"returns": ("token", "ids", None), "style": "many"}, "nucleus-minimality"),
        (loop, {"returns": "token", "style": "loop", "randomness": "draw"}, "eos-stop"),
        (mask, {"returns": "mask", "batched": True, "links": "top_k"}, "top-k"),
    ],
)
def test_honest_adapters_of_each_style_are_certified(adapter, options, sign):
    assert sign in passed(quickly(adapter, **options))


@pytest.mark.parametrize(
    ("adapter", "options"),
    [
        (seed_plus_slot, BATCH),
        (one_draw_for_the_batch, {**BATCH, "randomness": "batch-seed"}),
        (ReusesItsKey, {"returns": "token", "style": "stepped"}),
    ],
)
def test_faults_in_seeding_are_rejected(adapter, options):
    assert quickly(adapter, fail_fast=True, **options).verdict == "rejected"
