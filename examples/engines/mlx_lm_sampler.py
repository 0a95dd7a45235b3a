"""mlx-lm's sampler, fed as `generate_step` feeds it. Arguments: filter or sampler, and a dtype."""

import sys

import mlx.core as mx
import mlx_lm
from histories import ALL_LINKS, EDITS, require_ids_in_the_row
from mlx_lm import sample_utils

import nucert

mx.disable_compile()  # On a CPU it would run a C++ compiler for each new setting.


def step(r: nucert.Request, rows: int = 1) -> tuple[mx.array, mx.array]:
    require_ids_in_the_row(r)
    logits, history = r.logits[None], mx.array(r.prompt_tokens + r.output_tokens, mx.int32)
    for processor in sample_utils.make_logits_processors(**{e: getattr(r, e) for e in EDITS}):
        logits = processor(history, logits)
    logprobs = logits - mx.logsumexp(logits, keepdims=True)
    top_k = r.top_k if r.top_k < r.vocab else 0
    sampler = sample_utils.make_sampler(r.temperature, r.top_p, r.min_p, top_k=top_k)
    return sampler(mx.repeat(logprobs, rows, axis=0)), logprobs[0]


name = f"mlx-lm {mlx_lm.__version__}"
if sys.argv[1] == "filter":
    sample_utils.categorical_sampling = lambda logprobs, _: logprobs  # It then shows its cuts.
    nucert.serve(
        lambda r: step(r)[0],
        name=name,
        returns="logits",
        arrays="mlx",
        dtype=sys.argv[2],
        links=[*EDITS, "top_k", "min_p"],
        defaults="temperature",  # It is applied in the draw.
    )
else:
    nucert.serve(
        lambda r: step(r, r.count),
        name=name,
        returns=["token", "row_logprobs"],
        logprobs="frequency_penalty",
        style="many",
        randomness="global",
        arrays="mlx",
        dtype=sys.argv[2],
        links=[*ALL_LINKS, "greedy"],
    )
