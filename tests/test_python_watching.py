"""Samplers that return only a token, judged by watching and steering their draw."""

import random

import numpy as np
import pytest

import nucert
from nucert._floored_noise import floored_shares


def nucleus(logits, top_p, temperature=1.0):
    """The IDs by rank, and their probabilities, which are 0 past the cut."""
    order = np.argsort(-logits, kind="stable")
    if temperature == 0:
        return order, (np.arange(len(order)) == 0) * 1.0
    probs = np.exp((logits[order] - logits.max()) / temperature)
    sums = np.cumsum(probs)
    if top_p < 1:
        probs[np.searchsorted(sums / sums[-1], top_p) + 1 :] = 0
    return order, probs / probs.sum()


def scan(probs, rng):
    sums = np.cumsum(probs)
    return np.searchsorted(sums / sums[-1], rng.random(), side="right")


DRAWS = {
    "choice": lambda probs, rng: rng.choice(len(probs), p=probs),
    "scan": scan,
    "race": lambda probs, rng: np.argmax(probs / rng.exponential(size=len(probs))),
    "slowest-loses": lambda probs, rng: np.argmin(-np.log1p(-rng.random(len(probs))) / probs),
    "gumbel": lambda probs, rng: np.argmax(np.log(probs) + rng.gumbel(size=len(probs))),
}


def certify(draw, plan=nucleus, **options):
    def adapter(r):
        order, probs = plan(r.logits, r.top_p, r.temperature)
        return order[draw(probs, r.generator)]

    options = {"effort": "smoke", "vocab": (1, 100)} | options
    return nucert.certify(adapter, returns="token", **options)


def is_watched(result):
    return any("was watched and steered" in line for line in result.scope)


@pytest.mark.parametrize("draw", DRAWS)
def test_an_honest_draw_is_watched_and_certified(draw):
    result = certify(DRAWS[draw])
    assert result
    assert is_watched(result)
    assert np.random.default_rng.__module__.startswith("numpy")


def lost_tail(logits, top_p, temperature):
    order, probs = nucleus(logits, top_p, temperature)
    probs[1:][np.cumsum(probs)[:-1] > 0.99] = 0
    return order, probs / probs.sum()


def shortlist(logits, top_p, temperature):
    order, probs = nucleus(logits, top_p, temperature)
    probs[8192:] = 0
    return order, probs / probs.sum()


@pytest.mark.parametrize(
    ("draw", "fault"),
    [
        ("choice", lambda logits, top_p, temperature: nucleus(logits, top_p * 0.99, temperature)),
        ("gumbel", lambda logits, top_p, temperature: nucleus(logits, top_p, temperature * 0.98)),
        ("scan", lost_tail),
        ("race", shortlist),
    ],
)
def test_one_case_shows_a_small_fault_on_a_long_row(draw, fault):
    def replay(plan):
        def adapter(r):
            order, probs = (plan if r.vocab > 30_000 else nucleus)(r.logits, r.top_p, r.temperature)
            return order[DRAWS[draw](probs, r.generator)]

        row = np.random.default_rng(1).permutation(-1.2 * np.log(np.arange(1, 30_002)))
        case = {"op": "nucleus", "logits": row, "top_p": 0.995}
        return nucert.replay(adapter, case, returns="token", vocab=(1, 30_001), waive=waive)

    # A waived failure is counted, and is spared the minute that its diagnosis would take.
    waive = ["long-rows"]
    assert replay(nucleus).report["used_waivers"] == []
    assert replay(fault).report["used_waivers"] == waive


@pytest.mark.parametrize(
    ("floor", "starves"),
    [(lambda e: e + 1e-10, False), (lambda e: e + 3e-6, True), (lambda e: e.clip(1e-5), True)],
)
def test_a_floor_under_the_noise_of_long_rows_is_seen(floor, starves):
    def adapter(r):
        order, probs = nucleus(r.logits, r.top_p, r.temperature)
        noise = r.generator.standard_exponential(len(probs))
        return order[np.argmax(probs / (floor(noise) if r.vocab > 30_000 else noise))]

    row = np.random.default_rng(1).permutation(-1.2 * np.log(np.arange(1, 30_002)))
    case = {"op": "nucleus", "logits": row, "top_p": 0.995}
    result = nucert.replay(adapter, case, returns="token", vocab=(1, 30_001), waive="long-rows")
    assert result.report["used_waivers"] == ["long-rows"] * starves


def test_the_shares_under_a_floor_are_those_of_the_race():
    rng, shares = np.random.default_rng(1), np.append(0.5, np.full(499, 0.001))
    given = np.resize(2.0 ** np.arange(3, -22, -2), 500)
    wins = floored_shares(shares, given, given + 1e-4 * (given < 0.1), np.full(500, 1e-4))
    assert floored_shares(shares, given, given**2, np.full(500, 1e-4)) is None
    winners = (shares / (rng.standard_exponential((40_000, 500)) + 1e-4)).argmax(1)
    assert wins[0] / wins.sum() == pytest.approx(np.mean(winners == 0), abs=0.008)
    assert wins[0] / wins.sum() > 0.515


def test_what_follows_the_draw_is_checked():
    def unsorted(logits, *settings):
        return np.arange(len(logits)), nucleus(logits, *settings)[1]

    assert "rank-for-id" in certify(DRAWS["choice"], unsorted).mistakes


def test_a_penalty_after_the_cut_is_not_called_ignored():
    def adapter(r):
        order, probs = nucleus(r.logits, r.top_p)
        probs = probs * np.exp(-r.presence_penalty * (r.output_counts[order] > 0))
        return order[r.generator.choice(len(probs), p=probs / probs.sum())]

    ranges = {"presence_penalty": (-20, 20)}
    result = nucert.certify(adapter, returns="token", effort="smoke", vocab=(1, 12), ranges=ranges)
    assert "link-order" in result.mistakes
    assert "ignored-setting" not in result.mistakes


def test_a_mistake_in_the_draw_keeps_its_name_and_its_waiver():
    def evenly(probs, rng):
        return rng.choice(np.count_nonzero(probs))

    assert list(certify(evenly, vocab=(1, 12), defaults="temperature").mistakes) == ["uniform-draw"]
    assert certify(evenly, vocab=(1, 12), defaults="temperature", waive="uniform-draw")


def test_noise_that_is_infinite_once_in_millions_is_found():
    def race(probs, rng):
        return np.argmax(probs / -np.log1p(-rng.random(len(probs), np.float32)))

    result = certify(race)
    assert list(result.failures) == ["extreme-noise"]
    assert "noise-at-its-end" in result.mistakes
    assert certify(race, watch=False)


def test_a_fast_path_that_skips_the_draw_is_seen():
    def greedy_when_sure(probs, rng):
        return 0 if probs[0] > 0.96 else scan(probs, rng)

    # The waiver spares it a slow diagnosis.
    result = certify(greedy_when_sure, effort="quick", vocab=(1, 12), waive="frequencies")
    assert result.report["used_waivers"] == ["frequencies"]


def test_counting_sees_what_watching_cannot():
    result = certify(lambda probs, _: scan(probs, np.random.default_rng(0)))
    assert is_watched(result)
    assert result.verdict == "rejected"


def by_rejection(probs, rng):
    while not rng.random() * probs[0] < probs[rank := rng.integers(np.count_nonzero(probs))]:
        pass
    return rank


def in_two_stages(probs, rng):
    """The first stage takes its random number in a way that cannot be steered."""
    if not probs[1:].any() or random.Random(int(rng.integers(2**62))).random() < probs[0]:
        return rng.choice(len(probs), p=np.arange(len(probs)) == 0)
    return rng.choice(len(probs), p=np.append(0, probs[1:]) / probs[1:].sum())


@pytest.mark.parametrize("draw", [by_rejection, in_two_stages])
def test_any_other_draw_is_counted_and_the_verdict_says_so(draw):
    result = certify(draw, vocab=(1, 40))
    assert result
    assert "its draw was not watched" in str(result)


def test_noise_that_is_kept_for_later_calls_is_never_steered():
    pool = []

    def pooled(probs, rng):
        pool.extend([] if pool else rng.random(64).tolist())
        assert len(set(pool)) == len(pool)
        return np.searchsorted(np.cumsum(probs) / probs.sum(), pool.pop() * 0.999999, side="right")

    result = certify(pooled, vocab=(1, 40), fail_fast=True)
    assert not is_watched(result)
    assert "valid-reply" not in result.failures
