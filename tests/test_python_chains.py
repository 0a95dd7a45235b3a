"""nucert.certify on a NumPy sampler with all the links, honest and with one fault at a time."""

import numpy as np
import pytest
from test_python_certify import passed, quickly, smoke

import nucert

EDITS = ["logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"]
CHAIN = [*EDITS, "temperature", "top_k", "top_p", "min_p"]


class Sampler:
    """Returns a token for each draw, their log-probabilities and the kept IDs."""

    def __call__(self, r):
        logits = self.edit(r)
        order = np.argsort(-logits, kind="stable")[: r.top_k]
        scaled = (logits[order] - logits.max()) / r.temperature
        sums = np.exp(scaled).cumsum()
        scaled = scaled[: np.searchsorted(sums, r.top_p * sums[-1]) + 1]
        scaled = scaled[: max(1, self.over_min_p(np.exp(scaled), r.min_p).sum())]
        sums = np.exp(scaled).cumsum()
        ranks = np.searchsorted(sums[:-1], np.multiply(r.draw, sums[-1]), side="right")
        return (
            order[ranks],
            self.normalised(scaled[ranks], sums[-1]),
            self.shown(order[: len(sums)]),
        )

    def edit(self, r):
        logits = r.logits + r.bias
        lowered = np.where(logits > 0, logits / r.repetition_penalty, logits * r.repetition_penalty)
        logits = np.where(self.seen(r), lowered, logits)
        logits = logits - r.presence_penalty * (r.output_counts > 0)
        return logits - r.frequency_penalty * r.output_counts

    def seen(self, r):
        return r.prompt_counts + r.output_counts > 0

    def over_min_p(self, weights, min_p):
        return weights >= min_p

    def normalised(self, scaled, total):
        return scaled - np.log(total)

    def shown(self, kept):
        return kept


class AbsoluteMinP(Sampler):
    def over_min_p(self, weights, min_p):
        return weights / weights.sum() >= min_p


class Unnormalised(Sampler):
    def normalised(self, scaled, total):
        return scaled


class ForgetsThePrompt(Sampler):
    def seen(self, r):
        return r.output_counts > 0


class ShowsTooFew(Sampler):
    def shown(self, kept):
        return kept[:8]


OPTIONS = {
    "returns": ("token", "logprob", "ids"),
    "style": "many",
    "randomness": "draw",
    "scan": "rank",
    "logprobs": "final",
    "top_k_off": "length",
    "chain": CHAIN,
    "ranges": {"temperature": (1e-30, 1e30)},  # The sampler divides by it.
    "vocab": (1, 300),
}


def test_every_link_is_checked():
    wanted = {link.replace("_", "-") for link in [*EDITS, "min_p", "link_order", "log_probability"]}
    assert wanted <= passed(quickly(Sampler(), **OPTIONS))


@pytest.mark.parametrize(
    ("sampler", "changes", "failure"),
    [
        (AbsoluteMinP, {}, "min-p"),
        (Unnormalised, {}, "log-probability"),
        (ForgetsThePrompt, {}, "repetition-penalty"),
        (Sampler, {"logprobs": "raw"}, "log-probability"),
        (Sampler, {"chain": [*EDITS, "top_k", "top_p", "min_p", "temperature"]}, "link-order"),
    ],
)
def test_a_fault_is_rejected_and_its_pasted_test_carries_the_terms(sampler, changes, failure):
    found = smoke(sampler(), **OPTIONS | changes, timeout=77).failures[failure]
    assert "timeout=77" in found.regression_test

    def run_pasted(function):
        names = {"nucert": nucert, "sampler": function}
        exec(found.regression_test, names)
        names["test_" + failure.replace("-", "_")]()

    with pytest.raises(AssertionError):
        run_pasted(sampler())
    assert nucert.replay(sampler(), found.cases, **OPTIONS | changes).verdict == "rejected"
    if not changes:
        run_pasted(Sampler())


def test_a_kept_set_is_judged_beside_its_tokens():
    assert smoke(ShowsTooFew(), fail_fast=True, **OPTIONS).verdict == "rejected"


def test_a_declared_history_is_the_one_that_is_demanded():
    assert smoke(ForgetsThePrompt(), history={"repetition_penalty": "output"}, **OPTIONS)


def test_like_demands_an_engines_order():
    def filter(r):
        logits = (r.logits - r.logits.max()) / r.temperature
        return nucert.nucleus(logits, r.top_p)

    options = {"returns": "ids", "links": "temperature", "fail_fast": True}
    assert smoke(filter, like="vllm", **options)
    assert smoke(filter, like="llama.cpp", **options).verdict == "rejected"
    assert smoke(filter, like="llama.cpp", chain=["temperature", "top_p"], **options)


def test_a_fixed_setting_is_declared_with_a_range():
    def filter(logits, top_p, min_p=0.05):
        kept = nucert.nucleus(logits, top_p)
        return kept[np.exp(logits[kept] - logits.max()) >= min_p]

    assert smoke(filter, links="min_p", ranges={"min_p": (0.05, 0.05)})
    result = smoke(filter, fail_fast=True)
    assert result.verdict == "rejected"
    assert any("min_p" in sentence and "default" in sentence for sentence in result.scope)
    with pytest.raises(ValueError, match="to be given min_p, write an adapter"):
        quickly(filter, links="min_p")
