"""nucert.certify on each shape of function, honest and faulty."""

import bisect
import copy
import gc
import itertools
import math
import random
import re
import sys

import numpy as np
import pytest
from conftest import shell, validate_report

import nucert

EVERYTHING = ["masks", "temperature", "greedy", "top_k", "validation"]


def quickly(function, **options):
    result = nucert.certify(function, **{"effort": "quick", "vocab": (1, 1100), **options})
    validate_report(result.report)
    return result


def smoke(function, **options):
    """A quick run of a seeded sampler asks for 400,000 tokens, so few tests can afford one."""
    return quickly(function, **{"effort": "smoke", "vocab": (1, 300), **options})


def reached(result):
    """The properties that some case passed, though a smoke test may have too few to check them."""
    assert result
    return {entry["id"] for entry in result.report["properties"] if entry["cases"]}


def passed(result):
    assert result
    return {entry["id"] for entry in result.report["properties"] if entry["status"] == "passed"}


def kept(logits, top_p):
    return nucert.nucleus_mask([logits], top_p)[0]


def masked(logits, top_p):
    return np.where(kept(logits, top_p), logits, -np.inf)


def renormalised(logits, top_p):
    weights = np.exp(masked(logits, top_p) - logits.max())
    return weights / weights.sum()


def in_place(logits, top_p):
    logits[~kept(logits, top_p)] = -np.inf


def of_probs(probs, p):
    return probs * nucert.nucleus_mask([probs], p, input="probs")[0]


def of_lists(logits, top_p):
    return set(nucert.nucleus(logits + [], top_p).tolist())  # noqa: RUF005 (an array would fail)


def from_global_state(logits, top_p):
    return nucert.sample(logits, top_p, random.random())


def from_seed(logits, top_p, seed):
    return nucert.sample(logits, top_p, random.Random(seed).random())


def gumbel(logits, top_p, rng):
    noise = rng.gumbel(size=logits.shape)
    return np.argmax(
        np.where(nucert.nucleus_mask(logits, top_p), logits - logits.max(1, keepdims=True), -np.inf)
        + noise,
        axis=1,
    )


def seeded_loop(step_logits, rng, top_p, eos_token_id, max_new_tokens):
    draws = rng.random(len(step_logits))
    return nucert.top_p_sampling(step_logits, draws, top_p, eos_token_id, max_new_tokens)


def usual_numpy(probs, p, rng):
    order = np.argsort(-probs, kind="stable")
    ids = order[: np.searchsorted(np.cumsum(probs[order]), p) + 1]
    return rng.choice(ids, p=probs[ids] / probs[ids].sum())


def plain_python(logits, top_p, top_k=50):
    ranking = sorted(range(len(logits)), key=lambda id: -logits[id])[:top_k]
    weights = [math.exp(logits[id] - logits[ranking[0]]) for id in ranking]
    sums = list(itertools.accumulate(weights))
    out = logits[:]  # Of an array, this would be no copy.
    for id in set(range(len(out))) - set(ranking[: bisect.bisect_left(sums, top_p * sums[-1]) + 1]):
        out[id] = -math.inf
    return out


def python_rng(logits, top_p, rng):
    return nucert.sample(logits, top_p, rng.getrandbits(53) / 2**53)


def yields(step_logits, random_values, top_p, eos_token_id, max_new_tokens):
    if random_values:  # An array of two would refuse to say.
        yield from nucert.top_p_sampling(
            step_logits, random_values, top_p, eos_token_id, max_new_tokens
        )


def ranks(probs, top_p, generator):
    return nucert.top_p_sample(probs, top_p, generator)


def ties_reversed(logits, top_p):
    return masked(logits[::-1], top_p)[::-1]


@pytest.mark.parametrize(
    ("function", "sign"),
    [
        (kept, "tie-break-order"),
        (masked, "masks"),
        (renormalised, "inclusive-threshold"),
        (in_place, "nucleus-minimality"),
        (of_probs, "no-input-mutation"),
        (of_lists, "no-input-mutation"),
        (gumbel, "token-independence"),
        (usual_numpy, "strict-draw"),
        (plain_python, "top-k"),
        (yields, "eos-stop"),
    ],
)
def test_the_usual_shapes_need_no_adapter(function, sign):
    assert sign in passed(quickly(function))


@pytest.mark.parametrize(
    ("function", "sign"),
    [
        (from_global_state, "seeding"),
        (from_seed, "frequencies"),
        (seeded_loop, "eos-stop"),
        (python_rng, "seeding"),
        (ranks, "scan-order"),
    ],
)
def test_the_other_ways_to_take_a_seed_need_no_adapter(function, sign):
    assert sign in reached(smoke(function))


@pytest.mark.parametrize(
    ("function", "options", "sign"),
    [
        (nucert.top_p_sampling, {"features": ["masks", "validation"]}, "eos-stop"),
        (nucert.top_p_sample, {"features": ["masks", "validation"]}, "one-draw-per-token"),
        (nucert.sample, {"features": EVERYTHING, "dtype": ["f64", np.float16, "bf16"]}, "greedy"),
        (nucert.nucleus_mask, {"features": EVERYTHING, "dtype": "float32"}, "batch-invariance"),
        (nucert.sample_batch, {"batched": "per-row"}, "batch-invariance"),
    ],
)
def test_the_packages_own_functions_are_exact(function, options, sign):
    assert sign in passed(quickly(function, level="exact", **options))


def into_a_buffer(rng):
    buffer = np.zeros(1)
    rng.random(out=buffer)
    return buffer[0]


def until_positive(rng):
    while (draw := rng.random()) == 0:
        pass
    return draw


def in_float32(rng):
    return float(rng.random(dtype=np.float32))


@pytest.mark.parametrize(
    ("draw", "dtype", "sign"),
    [
        (into_a_buffer, "f64", "strict-draw"),
        (until_positive, "f64", "strict-draw"),
        (in_float32, "f32", "strict-draw"),
        (in_float32, "f64", "frequencies"),
    ],
)
def test_every_way_to_take_one_draw_from_numpy_is_honest(draw, dtype, sign):
    def sample(probs, p, rng):
        return nucert.sample(probs, p, draw(rng), input="probs", scan="rank")

    assert {sign, "one-draw-per-token"} <= reached(smoke(sample, dtype=dtype))


def test_a_wasted_float32_draw_is_counted():
    def sample(probs, p, rng):
        draw = rng.random(2, np.float32)[1]
        return nucert.sample(probs, p, draw, input="probs", scan="rank")

    assert list(smoke(sample, fail_fast=True).failures) == ["one-draw-per-token"]


def test_minus_one_is_no_top_k_for_each_row_too():
    def mask(logits, top_p, top_k=-1):
        if (top_k == 0).any():
            return np.zeros(logits.shape, bool) | (np.arange(logits.shape[1]) < 2)
        return nucert.nucleus_mask(logits, top_p, top_k=top_k.clip(0))

    assert "top-k" in passed(quickly(mask, batched="per-row", vocab=(1, 40)))


def scales_in_place(logits, top_p, draw):
    token = nucert.sample(logits, top_p, draw)
    logits -= logits.max()
    return token


def pops_draws(step_logits: list, random_values, top_p, eos_token_id, max_new_tokens):
    tokens = nucert.top_p_sampling(step_logits, random_values, top_p, eos_token_id, max_new_tokens)
    del random_values[: len(tokens)]
    return tokens


def wastes_a_draw(probs, p, rng):
    rng.random()
    return nucert.top_p_sample(probs, p, rng)


def first_rows_top_p(logits, top_p):
    return nucert.nucleus_mask(logits, top_p[0])


@pytest.mark.parametrize(
    ("function", "options", "failure"),
    [
        (ties_reversed, {}, "tie-break-order"),
        (scales_in_place, {}, "no-input-mutation"),
        (pops_draws, {}, "no-input-mutation"),
        (wastes_a_draw, {}, "one-draw-per-token"),
        (first_rows_top_p, {"batched": "per-row"}, "batch-invariance"),
        (
            lambda logits, top_p, temperature: masked(logits, top_p),
            {"ranges": {"temperature": (1e-9, 1e9)}},
            "temperature",
        ),
        (
            lambda logits, top_p, rng: nucert.sample(logits, top_p, rng.random() ** 1.2),
            {"level": "distribution"},
            "frequencies",
        ),
        (
            lambda logits, p, seed: nucert.sample(logits, p, random.SystemRandom().random()),
            {},
            "seeding",
        ),
        (
            lambda probs, p, rng: nucert.sample(probs, p, rng.random(), input="probs"),
            {},
            "scan-order",
        ),
    ],
)
def test_a_fault_is_found_through_each_shape(function, options, failure):
    result = quickly(function, fail_fast=True, **options)
    assert (result.verdict, bool(result), list(result.failures)) == ("rejected", False, [failure])


@pytest.mark.parametrize("mixed_up", ["row", "top_p", "temperature", "last slot", "nothing"])
def test_a_seeded_batch_is_given_rows_that_differ(mixed_up):
    def sample(logits, top_p, temperature, rng):
        rows = [logits[0]] * len(logits) if mixed_up == "row" else logits
        top_p = top_p[-1] if mixed_up == "top_p" else top_p
        temperature = temperature[0] if mixed_up == "temperature" else temperature
        tokens = nucert.sample_batch(rows, top_p, rng.random(len(rows)), temperature=temperature)
        if mixed_up == "last slot" and len(rows) > 1:
            tokens[-1] = logits[-1].argmin()
        return tokens

    assert smoke(sample, batched="per-row", fail_fast=True).certified == (mixed_up == "nothing")


@pytest.mark.parametrize("draw", [lambda rng: rng.random(), lambda rng: rng.getrandbits(9) / 512])
def test_a_generator_that_is_not_advanced_is_seen(draw):
    def sample(logits, top_p, rng):
        return nucert.sample(logits, top_p, draw(copy.deepcopy(rng)))

    assert smoke(sample, level="distribution", fail_fast=True).verdict == "rejected"


@pytest.mark.parametrize(
    ("function", "options", "guessed"),
    [
        (masked, {}, "masked (guessed: returns=logits arrays=numpy batched=False input=logits)"),
        (
            of_probs,
            {"name": "mine", "arrays": "numpy", "batched": False},
            "mine (guessed: returns=weights input=probs)",
        ),
        (in_place, {}, "input=logits departures=in-place)"),
        (plain_python, {}, "arrays=list batched=False input=logits top_k_off=length links=top_k)"),
        (usual_numpy, {}, "input=probs randomness=generator draws=chosen,counted scan=rank)"),
        (yields, {}, "style=loop randomness=draw)"),
    ],
)
def test_the_verdict_says_what_was_guessed(function, options, guessed):
    result = smoke(function, **options)
    assert result
    assert guessed in str(result)
    assert guessed in result.report["subject"]["name"]


def test_the_guesses_declare_an_adapter_that_is_certified_alike():
    def adapter(request):
        return usual_numpy(request.probs, request.top_p, request.generator)

    guessed = smoke(usual_numpy).report
    declared = smoke(
        adapter,
        returns="token",
        input="probs",
        randomness="generator",
        draws=["chosen", "counted"],
        scan="rank",
    ).report
    assert declared["verdict"] == "certified"
    assert declared["properties"] == guessed["properties"]


def test_a_simple_function_is_given_only_its_batch_sizes():
    sizes = set()

    def compiled(logits, top_p):
        sizes.add(len(logits))
        return nucert.nucleus_mask(logits, top_p)

    assert smoke(compiled, batch_sizes=[4])
    assert sizes == {4}


def test_a_generator_of_its_own_is_no_fault():
    own = np.random.default_rng(0)
    result = smoke(lambda logits, top_p: nucert.sample(logits, top_p, own.random()))
    assert (result.certified, result.report["waive"]) == (True, ["seeding"])


def test_a_filter_that_scales_its_logits_can_be_exact():
    def scales(logits, top_p, temperature):
        stays = nucert.nucleus_mask([logits], top_p, temperature=temperature)[0]
        return np.where(stays, logits / (temperature or 1), -np.inf)

    assert quickly(scales, level="exact", max_logit=1e30)


def test_a_finite_filler_masks_only_what_it_leaves_no_weight():
    def filled(filler):
        return lambda logits, top_p: np.where(kept(logits, top_p), logits, filler)

    assert quickly(filled(-1e9), max_logit=1e6)
    assert not quickly(filled(-1e9))
    assert not quickly(filled(-1e9), dtype="f32")
    assert not quickly(filled(0.0), max_logit=100)


def test_an_exception_is_a_finding_that_says_where():
    def fragile(logits, top_p):
        return masked(logits, top_p + 0 * logits[3].item())

    text = str(quickly(fragile, features=[]))
    assert "IndexError" in text
    assert "test_python_certify.py, line" in text


def test_an_endless_loop_is_a_finding():
    def stuck(logits, top_p):
        while top_p == 1:
            pass
        return masked(logits, top_p)

    assert "no-hang" in quickly(stuck, timeout=2).failures


def test_an_interrupt_reaches_the_caller():
    def interrupted(logits, top_p):
        if top_p == 1:
            raise KeyboardInterrupt
        return masked(logits, top_p)

    with pytest.raises(KeyboardInterrupt):
        quickly(interrupted)


def test_global_generators_are_left_as_they_were():
    before = random.getstate(), np.random.get_state()[1].tolist()
    assert smoke(from_global_state, vocab=(2, 8))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_the_users_rows_and_flags_reach_the_engine(tmp_path):
    rows = np.random.default_rng(1).normal(size=(3, 777)).astype(np.float32)
    result = quickly(
        ties_reversed, logits=rows, waive="tie-break-order", junit=tmp_path / "a b.xml"
    )
    assert result
    assert result.report["sources"]["user-logits"]["sent"] >= 3
    assert "waived" in (tmp_path / "a b.xml").read_text()
    assert quickly(masked, require="eos-stop").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (masked, {"level": "exakt"}, ValueError, "exakt"),
        (masked, {"departures": "ties"}, ValueError, "any-tie"),
        (masked, {"dtype": "int8"}, ValueError, "dtype must be"),
        (masked, {"efort": "quick"}, TypeError, "no option 'efort'"),
        (masked, {"logits": "missing.npy"}, ValueError, "missing.npy"),
        (lambda logits, top_p, mystery: 0, {}, TypeError, "'mystery'"),
        (lambda logits: 0, {}, TypeError, "a row and top_p"),
        (lambda logits, top_p: 1 / 0, {}, TypeError, "numpy, one row: ZeroDivisionError"),
        (lambda logits, top_p: (logits, logits), {}, TypeError, "returns a tuple"),
        (7, {}, TypeError, "callable"),
    ],
)
def test_bad_usage_is_named(function, options, error, message):
    with pytest.raises(error, match=message):
        quickly(function, **options)


def test_a_rejection_that_nothing_looks_at_warns():
    with pytest.warns(RuntimeWarning, match="nothing looked at it"):  # noqa: PT031
        nucert.certify(ties_reversed, effort="quick", fail_fast=True)
        gc.collect()


SAMPLER = """
import nucert
def my_filter(logits, top_p):
    print("{ chatter")
    return nucert.nucleus_mask([logits[::STEP]], top_p)[0][::STEP]
"""


def test_pytest_shows_the_case_and_a_regression_test_that_works(tmp_path, clean_venv):
    def run(expect, step, test):
        source = SAMPLER.replace("STEP", str(step)).replace('print("{ chatter")', "")
        (tmp_path / "test_mine.py").write_text(source + test)
        return shell(f"{expect} '{clean_venv}/pytest' -q", tmp_path, PYTHONDONTWRITEBYTECODE=1)

    test = "def test_it():\n    assert nucert.certify(my_filter, effort='quick', dtype='f32')\n"
    output = run("!", -1, test)
    assert re.search(r'tie-order: .*\n +case .*"logits":\[[^]]{7,30}\]', output)
    pasted = "def test_tie_break_order():\n    " + re.search(r"replay +(.*)", output)[1]
    assert "test_tie_break_order" in run("!", -1, pasted)
    assert "1 passed" in run("", 1, pasted)


def test_serve_puts_a_function_behind_the_command(tmp_path, certify):
    (tmp_path / "mine.py").write_text(SAMPLER.replace("STEP", "1") + "nucert.serve(my_filter)")
    outcome = certify("--level", "exact", f"--cmd='{sys.executable}' '{tmp_path}/mine.py'")
    assert outcome.code == 0, outcome.text


def test_the_wheel_stands_alone(clean_venv, tmp_path):
    output = shell(f"'{clean_venv}/nucert' certify --effort quick --verbose", tmp_path)
    assert "real-logits" in output
    (package,) = clean_venv.parent.glob("lib/*/site-packages/nucert")
    assert (package / "share/nucert/corpus/real/gpt2.npy").exists()
    lines = shell("ldd bin/nucert _core*.so", package).splitlines()
    carried = [line for line in lines if any(name in line for name in ("hwy", "mpf", "gmp", "fmt"))]
    assert carried
    assert all("nucert.libs" in line for line in carried)


def test_a_seed_that_loses_its_high_bits_is_seen():
    def narrow(logits, top_p, seed):
        return from_seed(logits, top_p, seed & 0xFFFF)

    assert list(quickly(narrow).failures) == ["seeding"]


def test_a_filter_that_drops_the_crossing_token_is_still_taken_for_a_filter():
    def short(logits, top_p):
        ranking = np.argsort(-logits, kind="stable")
        return ranking[: max(kept(logits, top_p).sum() - 1, 1)]

    assert list(quickly(short).failures) == ["nucleus-minimality"]


def test_narrow_sort_keys_are_blamed_on_precision():
    def narrow(logits, top_p):
        ranking = np.argsort(-(logits - logits.max()).astype(np.float32), kind="stable")
        return ranking[: kept(logits, top_p).sum()]

    assert list(quickly(narrow, max_logit=50).failures) == ["reference-agreement"]


def test_a_sampler_that_cannot_draw_the_tail_of_a_long_row_is_rejected():
    def shortlist(logits, top_p, seed):
        ids = nucert.nucleus(logits, top_p)[:4096]
        return ids[from_seed(logits[ids], 1, seed)]

    assert not quickly(shortlist, vocab=(20000, 20000), fail_fast=True)
