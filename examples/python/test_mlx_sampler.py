"""An MLX filter that takes and returns bfloat16 logits, gated in pytest."""

import mlx.core as mx

import nucert


def top_p_filter(logits: mx.array, top_p: float) -> mx.array:
    wide = logits.astype(mx.float32)
    order = mx.argsort(-wide)
    before = mx.cumsum(mx.softmax(wide[order]), inclusive=False)
    stays = (before < top_p) | (mx.arange(len(wide)) == 0) | (top_p == 1)
    return mx.where(stays[mx.argsort(order)], logits, -mx.inf)


def adapter(request: nucert.Request) -> mx.array:
    return top_p_filter(request.logits, request.top_p)


def test_the_filter() -> None:
    assert nucert.certify(adapter, returns="logits", arrays="mlx", dtype="bf16", effort="smoke")
