"""Engines and generation loops in Python, honest and faulty."""

import runpy

import numpy as np
import pytest
from conftest import ROOT, validate_report

import nucert

SOURCE = (ROOT / "tests/subjects/plain_engine.py").read_text()
LAWS = {"request-independence", "mask-obedience", "lossless-speculation", "eos-stop", "seeding"}


def plain(*edits):
    """The names of the plain engine's module, with each (old, new) replaced in its source."""
    source, names = SOURCE, {"nucert": nucert}
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    exec(source, names)
    return names


def certified(names, subject="Engine", **options):
    options = names["DECLARED"] | {"effort": "smoke", "vocab": (1, 300)} | options
    result = nucert.certify(names[subject], **options)
    validate_report(result.report)
    return result


def passed(result):
    assert result
    return {entry["id"] for entry in result.report["properties"] if entry["status"] == "passed"}


def test_an_honest_engine_passes_every_law():
    assert passed(certified(plain(), effort="quick")) >= LAWS | {"log-probability", "frequencies"}


def test_an_honest_loop_is_certified():
    assert certified(plain(), "generate", style="generate")


HELD_TOO_LONG = ("len(output) < request.min_tokens", "0 < request.min_tokens >= len(output)")
FAULTS = {
    "min-tokens-held-too-long": (HELD_TOO_LONG, "eos-stop"),
    "stop-in-drafts": (
        ("!= guess or is_over(request, output)", "!= guess"),
        "lossless-speculation",
    ),
    "bad-word-ignores-rest": (
        ("len(rest) <= len(output) and output[len(output) - len(rest) :] == rest", "True"),
        "mask-obedience",
    ),
    "grammar-off-by-one": (("grammar[last %", "grammar[(last + 1) %"), "mask-obedience"),
    "drafts-always-taken": (
        ("generator.random() * draft[guess] < target.get(guess, 0)", "True"),
        "lossless-speculation",
    ),
    "preemption-loses-output": (
        ("= self.running.pop(id)\n", "= (self.running[id][0], [], self.running[id][2])\n"),
        "request-independence",
    ),
    "logprob-of-the-draft": (
        ("raw_logprob(row, output[-1])", "raw_logprob(model.draft(last), output[-1])"),
        "lossless-speculation",
    ),
}


@pytest.mark.parametrize(("edit", "charged"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_charged_to_its_law(edit, charged):
    assert charged in certified(plain(edit)).failures


def test_an_engine_must_end_a_request_that_is_removed():
    ignores = (
        ("self.running.pop(id, None)", "pass"),
        ("self.remove(request.id)", "del self.running[request.id]"),
    )
    assert "steps after it was removed" in str(
        certified(plain(*ignores), effort="quick", fail_fast=True)
    )


def test_a_floor_under_log_probabilities_is_seen():
    floor = ("raw_logprob(row, output[-1])", "max(raw_logprob(row, output[-1]), math.log(1e-10))")
    assert "log-probability" in certified(plain(floor), effort="quick", fail_fast=True).failures


def test_a_loop_is_rejected_and_its_regression_test_replays():
    names = plain(HELD_TOO_LONG)
    test = certified(names, "generate", style="generate").failures["eos-stop"].regression_test
    exec(test, faulty := {"nucert": nucert, "generate": names["generate"]})
    with pytest.raises(AssertionError):
        faulty["test_eos_stop"]()
    exec(test, mended := {"nucert": nucert, "generate": plain()["generate"]})
    mended["test_eos_stop"]()


def test_a_waiver_hides_no_second_fault():
    assert certified(plain(HELD_TOO_LONG), waive=["eos-stop"])
    both = plain(HELD_TOO_LONG, FAULTS["drafts-always-taken"][0])
    assert "lossless-speculation" in certified(both, waive=["eos-stop"]).failures


def test_one_generator_for_all_must_be_declared():
    names = plain(("= request, [], random.Random(seed)", "= request, [], random"))
    assert certified(names).report["would_certify_with"] == ["shared-generator"]
    assert certified(names, departures=["shared-generator"])


def test_an_engine_that_takes_one_request_at_a_time_is_not_certified():
    refusal = "        if self.running:\n            raise nucert.Unsupported\n"
    names = plain(("    def add(self, request):\n", "    def add(self, request):\n" + refusal))
    assert certified(names).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("tokens, is_over(request, output), logprobs", "tokens", "step must give"),
        ("yield request.id, tokens", "yield 'a', tokens", "no request's id"),
        ("yield request.id, tokens", "yield request.id, [0.5]", "tokens must be IDs"),
        ("in list(self.running.values())", "in []", "got no token in"),
    ],
)
def test_an_engine_that_breaks_the_contract_is_told_how(old, new, said):
    result = certified(plain((old, new)), fail_fast=True)
    assert result.verdict == "rejected"
    assert said in " ".join(str(result).split())


def test_wrong_declarations_are_refused():
    names = plain()
    with pytest.raises(TypeError, match="has no add; for a plain loop"):
        nucert.certify(lambda model: object(), style="scenario")
    with pytest.raises(ValueError, match="returns is for a sampler"):
        certified(names, returns="ids")
    del names["Engine"].preempt
    with pytest.raises(ValueError, match="needs an engine with a method preempt"):
        certified(names, features=["preemption"])


@pytest.mark.parametrize(
    ("noise_key", "verdict"),
    [
        (lambda position, step: (position, step), "certified"),
        (lambda position, step: position, "rejected"),  # As in vLLM 0.32.
    ],
)
def test_noise_that_a_later_step_uses_again_is_found(noise_key, verdict):
    generate = runpy.run_path(ROOT / "tests/subjects/block_verification.py")["generate"]
    result = nucert.certify(
        lambda model, request: generate(model, request, noise_key),
        style="generate",
        chain=["temperature"],
        features=["drafts"],
        vocab=(1, 12),
        effort="quick",
    )
    assert result.verdict == verdict
    assert verdict == "certified" or "lossy-drafts" in result.mistakes


def test_a_weak_tie_between_tokens_is_found_over_many_requests():
    def generate(model, request):
        generator, tokens = np.random.default_rng(request.seed), request.prompt_tokens[-1:]
        row = None
        while len(tokens) <= request.max_new_tokens:
            last_row, row = row, model(tokens[-1])
            # Every token still comes as often as it should.
            sticks = np.array_equal(row, last_row) and generator.random() < 0.2
            noise = generator.gumbel(size=model.vocab)
            tokens.append(tokens[-1] if sticks else np.argmax(row / request.temperature + noise))
            if tokens[-1] == request.eos_token_id:
                break
        return tokens[1:]

    options = {"chain": ["temperature"], "vocab": (1, 12), "effort": "quick", "fail_fast": True}
    assert "token-independence" in nucert.certify(generate, style="generate", **options).failures
