"""nucert.certify on adapters, which take a Request and are declared in full."""

import hashlib
import json
import time

import numpy as np
import pytest
from test_python_certify import passed, quickly, smoke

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


def from_the_global_generator(request):
    return draw_each(request, np.random.random(len(request.logits)))


def first_row_for_all(request):
    request.logits = request.logits[:1].repeat(len(request.logits), axis=0)
    return one_generator_for_the_batch(request)


def first_temperature_for_all(request):
    request.temperature = request.temperature[0]
    return one_generator_for_the_batch(request)


def last_top_p_for_all(request):
    request.top_p = request.top_p[-1]
    return one_generator_for_the_batch(request)


def wrong_in_the_first_slot(request):
    tokens = one_generator_for_the_batch(request)
    if len(tokens) > 1:
        tokens[0] = request.logits[0].argmin()
    return tokens


def uncut_when_alone(request):
    if len(request.logits) == 1:
        request.top_p = 1
    return per_request_generators(request)


def hashed(seed):
    """A draw from a seed, in a twentieth of the time that a generator takes to make."""
    return int.from_bytes(hashlib.blake2s(b"%d" % seed, digest_size=6).digest(), "big") / 2**48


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


def ids(request):
    return nucert.nucleus(request.logits, request.top_p)


def mask(request):
    return nucert.nucleus_mask(request.logits, request.top_p, top_k=request.top_k)


BATCH = {"returns": "token", "batched": "per-row", "links": ["temperature", "top_k"]}


def test_a_batch_with_a_seed_for_each_row_has_its_batches_checked():
    def from_seeds(request):
        return draw_each(request, [hashed(seed) for seed in request.seed.tolist()])

    wanted = {"batch-invariance", "batch-independence", "seeding", "token-independence"}
    assert wanted <= passed(quickly(from_seeds, vocab=(1, 300), **BATCH))


@pytest.mark.parametrize(
    ("adapter", "options", "sign"),
    [
        (per_request_generators, BATCH, "nucleus-minimality"),
        (one_generator_for_the_batch, {**BATCH, "randomness": "batch-seed"}, "nucleus-minimality"),
        (from_the_global_generator, {**BATCH, "randomness": "global"}, "nucleus-minimality"),
        (by_draws, {**BATCH, "randomness": "draw", "level": "exact"}, "scan-order"),
        (SplitsItsKey, {"returns": "token", "style": "stepped"}, "nucleus-minimality"),
        (many, {"returns": ("token", "ids", None), "style": "many"}, "nucleus-minimality"),
        (loop, {"returns": "token", "style": "loop", "randomness": "draw"}, "length-limit"),
        (mask, {"returns": "mask", "batched": True, "links": "top_k"}, "tie-break-order"),
    ],
)
def test_honest_adapters_of_each_style_are_certified(adapter, options, sign):
    assert sign in passed(smoke(adapter, **options))


def test_a_seed_that_depends_on_the_batch_slot_is_rejected():
    # Neighbouring seeds in neighbouring slots also collide, so those rows share their noise.
    failures = smoke(seed_plus_slot, **BATCH).failures
    assert list(failures) == ["batch-invariance", "batch-independence"]


@pytest.mark.parametrize(
    ("adapter", "options"),
    [
        (one_draw_for_the_batch, {**BATCH, "randomness": "batch-seed"}),
        (first_row_for_all, {**BATCH, "randomness": "batch-seed"}),
        (first_temperature_for_all, {**BATCH, "randomness": "batch-seed"}),
        (last_top_p_for_all, {**BATCH, "randomness": "batch-seed"}),
        (wrong_in_the_first_slot, {**BATCH, "randomness": "batch-seed"}),
        (uncut_when_alone, BATCH),
        (ReusesItsKey, {"returns": "token", "style": "stepped"}),
    ],
)
def test_faults_in_seeds_and_batches_are_rejected(adapter, options):
    assert smoke(adapter, fail_fast=True, **options).verdict == "rejected"


def test_only_declared_lengths_and_batch_sizes_are_given():
    shapes = set()

    def compiled(request):
        shapes.add(request.logits.shape)
        return per_request_generators(request)

    assert smoke(compiled, lengths=[5, 70], batch_sizes=[2, 16], **BATCH)
    assert shapes == {(2, 5), (2, 70), (16, 5), (16, 70)}


@pytest.mark.parametrize(("declared", "off"), [(-1, -1), ("length", 9)])
def test_no_top_k_arrives_as_declared(declared, off):
    given = []

    def adapter(request):
        given.extend(request.top_k.tolist())
        return nucert.nucleus_mask(request.logits, request.top_p)

    case = {"op": "nucleus", "logits": list(range(9)), "top_p": 0.5}
    assert nucert.replay(adapter, case, returns="mask", batched="per-row", top_k_off=declared)
    assert given[-1] == off


def test_a_replay_that_judged_nothing_is_inconclusive():
    def declines(request):
        raise nucert.Unsupported

    case = {"op": "nucleus", "logits": [0, 1], "top_p": 0.5}
    result = nucert.replay(declines, case, returns="ids")
    assert (result.verdict, bool(result)) == ("inconclusive", False)


def test_a_changed_row_is_seen():
    def shifts(request):
        request.logits -= request.logits.max()
        return nucert.nucleus(request.logits, request.top_p)

    assert "no-input-mutation" in smoke(shifts, returns="ids").failures


def test_a_stray_token_is_seen_beside_a_kept_set_that_varies():
    def adapter(request):
        stray = request.draw > 0.5
        return int(stray), [0]

    case = {"op": "sample", "logits": [0, 0], "top_p": 1, "draws": [0.25, 0.75]}
    assert not nucert.replay(adapter, case, returns=("token", "ids"), randomness="draw")


@pytest.mark.parametrize(("shift", "verdict"), [(2**-52, "certified"), (0.1, "rejected")])
def test_only_rounding_may_move_the_cut_with_the_size_of_a_batch(shift, verdict):
    def adapter(request):
        request.top_p = request.top_p * (1 - shift * (len(request.logits) > 1))
        return by_draws(request), nucert.nucleus_mask(request.logits, request.top_p)

    options = {"returns": ("token", "mask"), "batched": "per-row", "randomness": "draw"}
    case = {"op": "sample", "logits": [0, 0], "top_p": 0.5 + 2**-53, "draws": [0.1, 0.2, 0.3]}
    assert nucert.replay(adapter, case, **options)
    assert smoke(adapter, defaults=["temperature", "top_k"], **options).verdict == verdict


EVEN = {"op": "sample", "logits": [0, 0, 0, 0], "top_p": 1, "draws": [0.1, 0.3, 0.6, 0.9]}
WITH_IDS = {"returns": ("token", "ids"), "randomness": "draw"}


@pytest.mark.parametrize("batched", [False, True])
def test_a_kept_set_that_follows_the_draw_is_rejected(batched):
    def adapter(request):
        tokens = np.multiply(request.draw, 4).astype(int)
        return tokens, tokens[..., None]

    result = nucert.replay(adapter, EVEN, batched=batched, **WITH_IDS)
    assert result.verdict == "rejected"
    assert "kept set differs between calls" in str(result)


def test_a_kept_set_that_is_wrong_only_after_the_first_step_is_rejected():
    def step(request):
        token = nucert.sample(request.logits, request.top_p, request.draw)
        return token, range(request.vocab) if request.step else ids(request)

    case = EVEN | {"top_p": 0.5}
    assert nucert.replay(lambda _: step, case, style="stepped", **WITH_IDS).verdict == "rejected"


@pytest.mark.parametrize("wrong", ["alone", "in a batch"])
def test_a_kept_set_that_is_wrong_in_one_size_of_batch_is_rejected(wrong):
    def adapter(request):
        kept = nucert.nucleus_mask(request.logits, request.top_p)
        is_wrong = (len(kept) == 1) == (wrong == "alone")
        return one_generator_for_the_batch(request), kept | is_wrong

    options = {"returns": ("token", "mask"), "batched": True, "randomness": "batch-seed"}
    assert smoke(adapter, fail_fast=True, **options).verdict == "rejected"


def test_unstable_ties_may_change_the_kept_set_if_they_are_declared():
    def adapter(request):
        kept = request.generator.permutation(4)[:2]
        return kept[0], kept

    case = {"op": "sample_seeded", "logits": [0, 0, 0, 0], "top_p": 0.5, "seed": 1, "count": 50}
    assert nucert.replay(adapter, case, returns=("token", "ids"), departures="unstable-ties")
    result = nucert.replay(adapter, case, returns=("token", "ids"), departures="any-tie")
    assert result.verdict == "rejected"


@pytest.mark.parametrize("nonsense", [None, [np.nan, np.nan], [0.5], [[0.5], [0.5, 0.5]]])
def test_nonsense_for_invalid_input_is_no_refusal(nonsense):
    def filter(logits, top_p):
        if np.isnan(logits).any():
            return nonsense
        return np.where(nucert.nucleus_mask([logits], top_p)[0], logits, -1e9)

    case = {"op": "nucleus", "logits": [0, "NaN"], "top_p": 0.5}
    assert nucert.replay(ids, case, returns="ids", features="validation")
    for result in (
        nucert.replay(filter, case, features="validation"),
        nucert.replay(lambda _: nonsense, case, returns="probs", features="validation"),
    ):
        assert list(result.failures) == ["validation"]


@pytest.mark.parametrize("refusal", [nucert.Unsupported, ValueError])
def test_a_refused_row_does_not_hide_the_fault_of_its_batch(refusal):
    def first_rows_top_p(request):
        if (request.top_p > 0.95).any():
            raise refusal
        return nucert.nucleus_mask(request.logits, request.top_p[0])

    last = 1 if refusal is nucert.Unsupported else 2
    rows = [{"op": "nucleus", "logits": [2, 1, 0], "top_p": top_p} for top_p in (0.1, 0.8, last)]
    options = {"returns": "mask", "batched": "per-row", "features": "validation"}
    result = nucert.replay(first_rows_top_p, {"op": "batch", "requests": rows}, **options)
    assert result.verdict == "rejected"


def test_a_loop_that_takes_rows_off_its_list_is_seen():
    def pops(request):
        tokens = loop(request)
        del request.step_logits[: len(tokens)]
        return tokens

    result = smoke(pops, returns="token", style="loop", randomness="draw", fail_fast=True)
    assert list(result.failures) == ["no-input-mutation"]


def test_two_findings_with_one_id_are_both_in_the_result():
    report = smoke(lambda request: [0], returns="ids").report
    first = report["mistakes"][0]
    report["mistakes"] = [first, first | {"text": "Another."}]
    result = nucert.Result(report, "", "", {})
    assert list(result.mistakes) == [first["id"], first["id"] + " (2)"]
    assert [mistake.text for mistake in result.mistakes.values()] == [first["text"], "Another."]


@pytest.mark.parametrize(
    "option",
    [{"waive": "new-mistake=1e-05"}, {"departures": "new-departure"}, {"like": "new-engine"}],
)
def test_names_reach_the_engine_as_text(option, monkeypatch):
    sent = []

    def host(words, answer, folder):
        sent.extend([*words, *json.loads(answer(b'{"op":"describe"}')).get("departures", [])])
        return 2, "", "enough"

    monkeypatch.setattr("nucert._certify.host", host)
    with pytest.raises(ValueError, match="enough"):
        nucert.certify(ids, returns="ids", **option)
    ((key, text),) = option.items()
    assert (text if key == "departures" else f"--{key}={text}") in sent


def test_the_result_names_the_mistake():
    def drops_the_crossing_token(request):
        return np.argsort(-request.logits, kind="stable")[: max(1, len(ids(request)) - 1)]

    mistake, *_ = smoke(drops_the_crossing_token, returns="ids").mistakes.values()
    assert (mistake.id, mistake.waived) == ("crossing-token-dropped", False)
    assert not nucert.replay(drops_the_crossing_token, mistake.counterexample, returns="ids")
    assert nucert.replay(ids, mistake.counterexample, returns="ids")


def test_a_sampler_that_overwrites_its_arrays_gets_whole_ones_each_time():
    def overwrites(request):
        token = nucert.sample(request.logits + request.bias, request.top_p, request.draw)
        request.logits[:] = request.bias[:] = np.nan
        return token

    case = {"op": "sample", "logits": [0, 0], "top_p": 1, "draws": [0.25, 0.75, 0.1]}
    assert nucert.replay(
        overwrites, case, returns="token", randomness="draw", departures="in-place"
    )


def test_the_scope_says_how_little_a_smoke_test_covers():
    assert "A smoke test finds only" in " ".join(smoke(ids, returns="ids").scope)


def test_a_note_about_a_file_is_shown_and_is_no_error(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("0.5,1.5,2.5\n3.5,2.5,1.5\n")
    assert smoke(ids, returns="ids", logits=tmp_path / "rows.csv")
    assert "rows.csv" in capsys.readouterr().err


def test_a_report_that_cannot_be_written_leaves_the_run_inconclusive():
    result = smoke(ids, returns="ids", html="/dev/full")
    assert result.verdict == "inconclusive"
    assert "/dev/full" in str(result)


def test_a_replayed_report_keeps_its_timeout(tmp_path):
    def slow(request):
        time.sleep(1)
        return ids(request)

    case = {"op": "nucleus", "logits": [0, 1], "top_p": 0.5}
    report = tmp_path / "report.json"
    assert not nucert.replay(slow, case, returns="ids", timeout=0.1, json=report)
    assert list(nucert.replay(slow, report, returns="ids").failures) == ["no-hang"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"returns": "tokens"}, "returns may name token"),
        ({"returns": "logprob"}, "must name a token"),
        ({"returns": ("token", "logprob")}, "declare both or neither"),
        ({"returns": "token", "style": "steps"}, "style must be one of"),
        ({"returns": "token", "batch_sizes": [4]}, "batch_sizes needs batched"),
        ({"returns": "token", "lengths": [0]}, "lengths must hold whole numbers"),
        ({"returns": "token", "links": "typical_p"}, "typical_p"),
        ({"returns": "token", "like": "ollama"}, "ollama"),
        ({"returns": "token", "draws": "chosen"}, "with randomness='generator'"),
        ({"style": "many"}, "style is for an adapter"),
    ],
)
def test_a_bad_declaration_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        quickly(mask, **options)
