"""transformers' `generate`, over a model that replays the given logits. Argument: a dtype."""

import sys

import torch
import transformers
from replay_model import ReplayModel

import nucert

model = ReplayModel()


def generate(
    step_logits: list[torch.Tensor],
    top_p: float,
    temperature: float,
    top_k: int,
    eos_token_id: int,
    max_new_tokens: int,
) -> list[int]:
    sampling = {"do_sample": True, "top_p": top_p, "temperature": temperature, "top_k": top_k}
    options = sampling if temperature > 0 else {"do_sample": False}
    return model.replay(step_logits, eos_token_id, max_new_tokens, **options)


nucert.serve(
    generate,
    name=f"transformers {transformers.__version__}",
    dtype=sys.argv[1],
    features=["masks", "temperature", "greedy", "top_k"],
    departures=["any-tie", "top-k-keeps-ties"],
)
