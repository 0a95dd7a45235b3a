"""What an adapter is sent without asking: the links that it reads, and production's shapes."""

import gc
import itertools
import shlex
import sys

import numpy as np
import pytest

import nucert

SHORT = {"effort": "smoke", "vocab": (1, 100)}


def passed(result):
    return {entry["id"] for entry in result.report["properties"] if entry["status"] == "passed"}


def test_a_link_that_is_read_is_tested_unless_it_is_declared_away():
    def halves_min_p(r):
        return nucert.nucleus(r.logits, r.top_p, min_p=r.min_p / 2)

    assert "min-p" in nucert.certify(halves_min_p, returns="ids", **SHORT).failures
    assert "min-p" in nucert.certify(halves_min_p, returns="ids", chain=["top_p"], **SHORT).failures
    result = nucert.certify(halves_min_p, returns="ids", defaults="min_p", **SHORT)
    assert result
    assert "left at its default (min_p)" in str(result)


def test_a_link_that_is_read_only_beside_another_is_tested():
    def adapter(r):
        return nucert.nucleus(r.logits, r.top_p, top_k=r.top_k, min_p=r.min_p if r.top_k else 0)

    assert "ignored-setting" in nucert.certify(adapter, returns="ids", **SHORT).mistakes


def test_a_link_that_a_loop_reads_is_tested():
    def generate(model, r):
        rng, tokens = np.random.default_rng(r.seed), []
        while len(tokens) < r.max_new_tokens and r.eos_token_id not in tokens:
            row = model([*r.prompt_tokens, *tokens][-1])
            tokens.append(nucert.sample(row, r.top_p, rng.random(), top_k=r.top_k and r.top_k + 1))
        return tokens

    assert not nucert.certify(generate, style="generate", **SHORT)
    assert nucert.certify(generate, style="generate", defaults="top_k", **SHORT)


def test_temperature_0_is_sent_unless_it_is_refused_or_declared_away():
    def warm_at_0(r):
        return nucert.nucleus(r.logits, r.top_p, temperature=r.temperature or 1)

    def refuses_0(r):
        return warm_at_0(r) if r.temperature else 1 / 0

    assert "greedy" in nucert.certify(warm_at_0, returns="ids", **SHORT).failures
    assert nucert.certify(warm_at_0, returns="ids", ranges={"temperature": (0.01, 9)}, **SHORT)
    result = nucert.certify(refuses_0, returns="ids", vocab=(1, 100), effort="quick")
    assert result
    assert "a temperature of 0" in str(result)


def test_a_cold_temperature_that_overflows_float16_is_sent():
    def adapter(r):
        scaled = r.logits / np.float16(r.temperature)
        if np.isnan(scaled - scaled.max()).any():
            return 0
        return nucert.sample(r.logits, r.top_p, r.draw, temperature=r.temperature)

    half = {"dtype": "f16", "arithmetic": "f16", "ranges": {"temperature": (1e-5, 2)}}
    short = {"vocab": (1, 100), "max_logit": 20, "effort": "quick", "fail_fast": True}
    result = nucert.certify(adapter, returns="token", randomness="draw", **half, **short)
    assert result.verdict == "rejected"


def draw_each(r, generators, rows=None):
    draws = [(generator or np.random).random() for generator in generators]
    return nucert.sample_batch(r.logits if rows is None else rows, r.top_p, draws)


def test_a_row_without_a_seed_must_not_cost_its_neighbours_theirs():
    def all_or_none(r):
        return draw_each(r, r.generator if all(r.generator) else [None] * len(r.logits))

    options = {"returns": "token", "batched": "per-row", **SHORT}
    assert "rows without a seed" in str(nucert.certify(all_or_none, **options))
    assert not nucert.certify(all_or_none, features="unseeded", **options)
    assert nucert.certify(lambda r: draw_each(r, r.generator), features="unseeded", **options)


@pytest.mark.parametrize("randomness", ["seed", "global"])
def test_a_row_of_nan_must_not_spoil_the_others(randomness):
    def shared_maximum(r):
        generators = r.generator if randomness == "seed" else [None] * len(r.logits)
        return (
            np.zeros(len(r.logits), int) if np.isnan(r.logits.max()) else draw_each(r, generators)
        )

    options = {"returns": "token", "batched": "per-row", "randomness": randomness, **SHORT}
    assert nucert.certify(shared_maximum, **options).verdict == "rejected"


def test_nan_that_comes_back_for_a_spoiled_row_hides_no_other_row():
    def adapter(r):
        spoiled = ~np.isfinite(r.logits.max(axis=1))
        rows = np.where(spoiled[:, None], 0, r.logits)
        stays = nucert.nucleus_mask(rows, 1 if spoiled.any() else r.top_p)
        return np.where(spoiled[:, None], np.nan, np.where(stays, rows, -np.inf))

    result = nucert.certify(adapter, returns="logits", batched="per-row", **SHORT)
    assert "nucleus-minimality" in result.failures or "batch-invariance" in result.failures


def test_a_kernel_that_takes_a_view_for_contiguous_is_rejected():
    def adapter(r):
        rows = r.logits
        packed = np.lib.stride_tricks.as_strided(rows, strides=(8 * rows.shape[1], 8))
        return nucert.nucleus_mask(packed, r.top_p)

    options = {"returns": "mask", "batched": "per-row", **SHORT}
    assert "views" in nucert.certify(adapter, **options).failures
    assert nucert.certify(adapter, layouts="offset", **options)


def test_a_view_that_is_refused_outright_is_not_sent():
    def adapter(r):
        assert r.logits.flags.c_contiguous
        return nucert.nucleus_mask(r.logits, r.top_p)

    result = nucert.certify(adapter, returns="mask", batched="per-row", **SHORT)
    assert result
    assert result.report["subject"]["layouts"] == ["offset"]


def test_padding_that_the_sampler_must_mask():
    def masks_from(spare):
        def adapter(r):
            rows = np.where(np.arange(128) < r.vocab + spare, r.logits, -np.inf)
            return nucert.nucleus_mask(rows, r.top_p)

        return adapter

    options = {"returns": "mask", "batched": True, "lengths": [100], "effort": "smoke"}
    assert nucert.certify(masks_from(0), padded_to=128, **options)
    assert "padding" in str(nucert.certify(masks_from(1), padded_to=128, **options))
    with pytest.raises(ValueError, match="padded_to must be from the longest"):
        nucert.certify(masks_from(0), padded_to=64, **options)


def test_the_verdict_lists_the_lines_that_no_case_ran():
    def adapter(r):
        if r.vocab == 5000:
            return [0]
        return nucert.nucleus(r.logits, r.top_p)

    line = adapter.__code__.co_firstlineno + 2
    result = nucert.certify(adapter, returns="ids", **SHORT)
    assert result.unrun_lines == {__file__: [line]}
    assert f"test_python_shapes.py {line}." in str(result)


def test_a_finalizer_is_not_taken_for_the_samplers_code():
    class Garbage(list):
        def __del__(self):
            if not self:
                print("never")

    def adapter(r):
        garbage = Garbage()
        garbage.append(garbage)
        del garbage
        assert [[] for _ in range(2 * gc.get_threshold()[0])]  # That sets the collector off.
        return nucert.nucleus(r.logits, r.top_p)

    assert nucert.certify(adapter, returns="ids", **SHORT).unrun_lines == {}
    assert gc.isenabled()


def test_a_function_that_is_first_called_late_is_traced_too():
    calls = itertools.count()

    def late(r):
        if r.vocab == 5000:
            return [0]
        return nucert.nucleus(r.logits, r.top_p)

    def adapter(r):
        return late(r) if next(calls) > 100 else nucert.nucleus(r.logits, r.top_p)

    result = nucert.certify(adapter, returns="ids", **SHORT)
    assert result.unrun_lines == {__file__: [late.__code__.co_firstlineno + 2]}


def test_a_crash_while_an_adapter_is_surveyed_is_a_finding(certify):
    program = "import os, nucert; nucert.serve(lambda r: os.abort(), returns='ids')"
    outcome = certify("--cmd", shlex.join([sys.executable, "-c", program]), "--jobs", 1)
    assert (outcome.code, list(outcome.status("failed"))) == (1, ["no-crash"])


def noise_goes_by_rank_beside_a_cut(r):
    scan = "rank" if (r.top_p < 1).any() else "id"
    return nucert.sample_batch(r.logits, r.top_p, [rng.random() for rng in r.generator], scan=scan)


def top_k_is_greedy(r):
    draws = [rng.random() for rng in r.generator]
    return nucert.sample_batch(r.logits, r.top_p, draws, top_k=r.top_k.clip(max=1))


def histories_are_padded_with_token_0(r):
    longest = max(map(len, r.output_tokens))
    padded = [tokens + [0] * (longest - len(tokens)) for tokens in r.output_tokens]
    penalty = {"frequency_penalty": r.frequency_penalty, "output_tokens": padded}
    return nucert.sample_batch(r.logits, r.top_p, [rng.random() for rng in r.generator], **penalty)


@pytest.mark.parametrize(
    "adapter", [noise_goes_by_rank_beside_a_cut, top_k_is_greedy, histories_are_padded_with_token_0]
)
def test_a_fault_from_a_public_report_is_rejected(adapter):
    options = {"effort": "quick", "vocab": (1, 12), "fail_fast": True}
    assert nucert.certify(adapter, returns="token", batched="per-row", **options).failures
