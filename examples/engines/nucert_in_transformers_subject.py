"""ExactTopP inside the real `generate` loop, to be certified at `exact`. Argument: a dtype."""

import sys

import torch
import transformers
from nucert_in_transformers import ExactTopP
from replay_model import ReplayModel

import nucert

model = ReplayModel()


def generate(
    step_logits: list[torch.Tensor],
    random_values: torch.Tensor,
    top_p: float,
    temperature: float,
    top_k: int,
    eos_token_id: int,
    max_new_tokens: int,
) -> list[int]:
    draws = iter(random_values.tolist())
    sampler = ExactTopP(lambda _: [next(draws)], top_p=top_p, temperature=temperature, top_k=top_k)
    limit = min(max_new_tokens, len(random_values))
    return model.replay(
        step_logits, eos_token_id, limit, do_sample=False, logits_processor=[sampler]
    )


nucert.serve(
    generate,
    name=f"nucert in transformers {transformers.__version__}",
    dtype=sys.argv[1],
    arithmetic="f64",
    features=["masks", "temperature", "greedy", "top_k"],
)
