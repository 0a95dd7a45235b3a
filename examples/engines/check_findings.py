"""Each finding of docs/engines.md, with the engine alone. A check fails once it is mended."""

import mlx.core as mx
import torch
from keras_hub.samplers import TopPSampler
from mlx_lm.sample_utils import apply_top_p, make_logits_processors, make_sampler
from transformers import TopPLogitsWarper


def test_transformers_keeps_less_than_top_p_in_bfloat16() -> None:
    logits = torch.tensor([[-1.65625, 0, -0.12890625, -1.65625, -0.0050048828125]]).bfloat16()
    warper = TopPLogitsWarper(0.614013671875)
    kept = warper(None, logits).isfinite()
    assert logits.double().softmax(-1)[kept].sum() < 0.613
    assert (kept.sum(), warper(None, logits.float()).isfinite().sum()) == (2, 3)


def log_probs(logits: list[float], dtype: mx.Dtype) -> mx.array:
    row = mx.array([logits], dtype)
    return row - mx.logsumexp(row, keepdims=True)  # As generate_step does.


def kept_by_mlx(logits: list[float], top_p: float, dtype: mx.Dtype) -> int:
    return int((apply_top_p(log_probs(logits, dtype), top_p) > -mx.inf).sum())


def test_mlx_merges_distinct_logits_in_bfloat16() -> None:
    logits = [-0.000499725341796875, 0.0]
    assert (kept_by_mlx(logits, 0.25, mx.bfloat16), kept_by_mlx(logits, 0.25, mx.float32)) == (2, 1)


def test_mlx_rounds_to_bfloat16_before_the_temperature() -> None:
    def share_of_last(dtype: mx.Dtype) -> float:
        mx.random.seed(1)
        rows = mx.repeat(log_probs([0.0, 0.0, -0.0030059814453125], dtype), 4000, axis=0)
        return float((make_sampler(temp=0.001)(rows) == 2).mean())

    assert share_of_last(mx.float32) < 0.04  # The true share is 0.024.
    assert share_of_last(mx.bfloat16) > 0.2


def test_mlx_rounds_to_float32_before_the_temperature() -> None:
    mx.random.seed(1)
    rows = mx.repeat(log_probs([6.1216e-8, 3.7492e-8, 1.369e-8], mx.float32), 4000, axis=0)
    assert (make_sampler(temp=1.05e-7)(rows) == 0).mean() > 0.55  # The true share is 0.41.


def test_mlx_loses_a_frequency_penalty_to_rounding() -> None:
    def penalised(logit: float, dtype: mx.Dtype) -> float:
        (penalise,) = make_logits_processors(frequency_penalty=0.05)
        return float(penalise(mx.array([0] * 20), mx.array([[logit, 0]], dtype))[0, 0])

    assert abs(penalised(20, mx.float32) - 19) < 1e-4
    assert penalised(20, mx.bfloat16) == 20


def test_mlx_keeps_nothing_when_top_p_underflows() -> None:
    # Every token counts as dropped, so the threshold is read from past the end of the row.
    logits = [-50341252.0] * 8 + [-50351564.0] * 4
    assert kept_by_mlx(logits, 1e-45, mx.float32) == 0


def test_keras_hub_replays_one_seed_a_step_later_under_the_next() -> None:
    def tokens(seed: int) -> list[int]:
        sampler = TopPSampler(p=1.0, seed=seed)
        prompt = torch.zeros((1, 20), dtype=torch.int32)
        return list(sampler(lambda *_: (torch.zeros(1, 1000), None, ()), prompt)[0].tolist())

    assert tokens(1)[1:] == tokens(2)[:-1]
