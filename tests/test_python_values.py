"""The values that a Python filter returns, and its lists of log-probabilities."""

import numpy as np
import pytest

import nucert

# These filters divide by the temperature, so it is never 0.
SHORT = {"vocab": (1, 300), "effort": "quick", "ranges": {"temperature": (1e-30, 1e30)}}


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def final_logits(request):
    kept = nucert.nucleus(request.logits, request.top_p, temperature=request.temperature)
    logits = np.full_like(request.logits, -np.inf)
    logits[kept] = (request.logits[kept] - request.logits.max()) / request.temperature
    return logits


def final_probs(request):
    return softmax(final_logits(request))


def not_renormalised(request):
    probs = softmax((request.logits - request.logits.max()) / request.temperature)
    return np.where(final_logits(request) > -np.inf, probs, 0)


def softmax_twice(request):
    probs = final_probs(request)
    return softmax(np.where(probs > 0, probs, -np.inf))


def uniform(request):
    kept = final_logits(request) > -np.inf
    return kept / kept.sum()


def untempered(request):
    return np.where(final_logits(request) > -np.inf, request.logits, -np.inf)


def certify(adapter, **declared):
    return nucert.certify(adapter, links=["temperature"], **SHORT | declared)


def status(result, name):
    return {one["id"]: one["status"] for one in result.report["properties"]}[name]


@pytest.mark.parametrize("dtype", ["f64", "f32"])
@pytest.mark.parametrize(
    ("adapter", "returns"),
    [(final_logits, "logits"), (final_probs, "probs"), (not_renormalised, "weights")],
)
def test_right_values_are_certified(adapter, returns, dtype):
    result = certify(adapter, returns=returns, dtype=dtype)
    assert result
    assert status(result, "returned-values") == "passed"


@pytest.mark.parametrize(
    ("adapter", "returns", "mistake"),
    [
        (not_renormalised, "probs", "values-not-renormalised"),
        (softmax_twice, "probs", "values-softmax-twice"),
        (uniform, "probs", "values-uniform"),
        (untempered, "logits", "values-untempered"),
    ],
)
def test_wrong_values_are_named_and_can_be_waived(adapter, returns, mistake):
    result = certify(adapter, returns=returns)
    assert (result.verdict, list(result.mistakes)) == ("rejected", [mistake])
    assert certify(adapter, returns=returns, waive=[mistake])


def test_a_waiver_excuses_only_its_own_values():
    assert certify(uniform, returns="probs", waive=["values-untempered"]).verdict == "rejected"


def test_a_mask_has_only_its_set_judged():
    result = certify(uniform, returns="mask")
    assert result
    assert status(result, "returned-values") == "not-checked"


def test_a_row_is_held_to_the_type_in_which_it_comes_back():
    def narrowed(request):
        return final_logits(request).clip(-6e4).astype(np.float16)

    def masked(logits):
        return np.where(logits > -6e4, logits, -np.inf)

    assert certify(lambda request: masked(narrowed(request)), returns="logits", max_logit=1e3)
    widened = certify(lambda request: masked(narrowed(request)).astype(float), returns="logits")
    assert status(widened, "returned-values") == "failed"


def test_a_simple_function_is_held_to_weights_and_not_to_their_sum():
    def top_p(probs, top_p):
        kept = nucert.nucleus(probs, top_p, input="probs")
        return np.where(np.isin(np.arange(len(probs)), kept), probs, 0)

    assert nucert.certify(top_p, **SHORT)
    rooted = nucert.certify(lambda probs, p: np.sqrt(top_p(probs, p)), **SHORT)
    assert status(rooted, "returned-values") == "failed"


def with_logprobs(shown):
    def adapter(request):
        logits = final_logits(request)
        token = nucert.sample(logits, 1, request.draw)
        return token, shown(logits - np.log(np.exp(logits).sum()), token)

    return adapter


def best(logprobs, places):
    return {id: logprobs[id] for id in np.argsort(-logprobs, kind="stable")[places]}


@pytest.mark.parametrize(
    ("returns", "shown", "expected"),
    [
        ("row_logprobs", lambda row, token: row, "passed"),
        ("row_logprobs", lambda row, token: row.clip(np.finfo(float).min), "passed"),
        ("row_logprobs", lambda row, token: np.full_like(row, row[token]), "failed"),
        ("top_logprobs", lambda row, token: best(row, slice(3)), "passed"),
        ("top_logprobs", lambda row, token: list(best(row, slice(3)).items()), "passed"),
        ("top_logprobs", lambda row, token: best(row, slice(-3, None)), "failed"),
        ("top_logprobs", lambda row, token: dict(enumerate(row[:3])), "failed"),
    ],
)
def test_every_listed_log_probability_is_judged(returns, shown, expected):
    declared = {"returns": ["token", returns], "randomness": "draw", "logprobs": "final"}
    result = certify(with_logprobs(shown), effort="smoke", **declared)
    failed = status(result, "log-probability") == "failed"
    assert (failed, bool(result)) == (expected == "failed", expected == "passed")


@pytest.mark.parametrize(("dtype", "returned"), [("f32", "f4"), ("f64", "f8"), ("f32", "f2")])
def test_a_token_may_be_too_light_to_show_after_a_late_temperature(dtype, returned):
    def adapter(request):
        kept = nucert.nucleus(request.logits, request.top_p)
        logits = np.full_like(request.logits, -np.inf)
        logits[kept] = (request.logits[kept] - request.logits.max()) / request.temperature
        return softmax(logits).astype(returned)

    assert certify(adapter, returns="probs", chain=["top_p", "temperature"], dtype=dtype)
