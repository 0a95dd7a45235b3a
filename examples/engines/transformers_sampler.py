"""transformers' sampling, over a model that replays logits. Arguments: a route, and a dtype.

The route `warpers` is the list of processors that `generate` builds, and `generate` is its loop.
"""

import sys
from typing import Any

import torch
import transformers
from device import DEVICE
from histories import require_ids_in_the_row
from replay_model import ReplayModel

import nucert

LINKS = ["logit_bias", "repetition_penalty", "temperature", "top_k", "min_p"]
model = ReplayModel().to(DEVICE)


def options(r: nucert.Request) -> dict[str, Any]:
    require_ids_in_the_row(r)
    bias = [[[id], value] for id, value in r.logit_bias.items()]
    edits = {"sequence_bias": bias or None, "repetition_penalty": r.repetition_penalty}
    if r.temperature == 0:
        return edits | {"do_sample": False}
    cuts = {"top_k": r.top_k, "top_p": r.top_p, "min_p": r.min_p or None}
    return edits | cuts | {"do_sample": True, "temperature": r.temperature}


def warp(r: nucert.Request) -> Any:
    if r.temperature == 0:
        raise ValueError("greedy decoding is in the loop, and not among the processors")
    config = transformers.GenerationConfig(**options(r))
    model._prepare_special_tokens(config, device=DEVICE)
    history = torch.tensor([r.prompt_tokens + r.output_tokens], dtype=torch.long, device=DEVICE)
    return model._get_logits_processor(config, device=DEVICE)(history, r.logits[None])


def generate(r: nucert.Request) -> Any:
    history = r.prompt_tokens + r.output_tokens
    if r.repetition_penalty != 1 and (not history or len(set(map(len, r.step_logits))) > 1):
        raise nucert.Unsupported("a penalty needs a prompt, and rows of one length")
    if r.logit_bias and len(set(map(len, r.step_logits))) > 1:
        raise nucert.Unsupported("a bias needs rows of one length")
    return model.replay(r.step_logits, r.eos_token_id, r.max_new_tokens, history, **options(r))


name = f"transformers {transformers.__version__} on {DEVICE}"
if sys.argv[1] == "warpers":
    nucert.serve(warp, name=name, returns="logits", device=DEVICE, dtype=sys.argv[2], links=LINKS)
else:
    nucert.serve(
        generate,
        name=name,
        returns="token",
        style="loop",
        randomness="global",
        device=DEVICE,
        dtype=sys.argv[2],
        links=[*LINKS, "greedy"],
    )
