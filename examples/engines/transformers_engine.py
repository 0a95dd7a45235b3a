"""transformers' `generate` over a table. Arguments: assistant, gemma-4 or lookup, and a dtype."""

import sys
from typing import Any

import torch
import transformers
from device import DEVICE
from transformers_tables import Gemma4AssistantTable, Gemma4Table, Model

import nucert

transformers.logging.set_verbosity_error()


KINDS = {"assistant": (Model, Model), "gemma-4": (Gemma4Table, Gemma4AssistantTable)}
kinds = (KINDS | {"lookup": KINDS["assistant"]})[sys.argv[1]]
target, assistant = (kind().to(DEVICE) for kind in kinds)


def options_of(r: nucert.ScenarioRequest) -> dict[str, Any]:
    stops = [token for token in (r.eos_token_id, *r.stop_token_ids) if token is not None]
    options: dict[str, Any] = {
        "max_new_tokens": r.max_new_tokens,
        "min_new_tokens": r.min_tokens or None,
        "eos_token_id": stops or None,
        "sequence_bias": [[[id], bias] for id, bias in r.logit_bias.items()] or None,
        "repetition_penalty": r.repetition_penalty,
    }
    if r.grammar:
        options["prefix_allowed_tokens_fn"] = lambda _, ids: r.grammar[ids[-1] % len(r.grammar)]
    if r.temperature == 0:
        return options | {"do_sample": False}
    cuts = {"top_k": r.top_k, "top_p": r.top_p, "min_p": r.min_p or None}
    return options | cuts | {"do_sample": True, "temperature": r.temperature}


def generate(model: nucert.TableModel, r: nucert.ScenarioRequest) -> Any:
    options = options_of(r)
    if model.draft_tokens and sys.argv[1] == "lookup":
        options["prompt_lookup_num_tokens"] = model.draft_tokens
    elif model.draft_tokens:
        options["assistant_model"] = assistant.with_rows(model.draft_rows)
        assistant.generation_config.num_assistant_tokens = model.draft_tokens
        assistant.generation_config.assistant_confidence_threshold = 0
    torch.manual_seed(r.seed)
    prompt = torch.tensor([r.prompt_tokens], device=DEVICE)
    mask = torch.ones_like(prompt)
    output = target.with_rows(model.rows).generate(
        prompt, attention_mask=mask, pad_token_id=0, **options
    )
    return output[0, len(r.prompt_tokens) :]


# Its bad_words_ids read the prompt too, which is another rule than a scenario's.
nucert.serve(
    generate,
    name=f"transformers {transformers.__version__} on {DEVICE}: generate, {sys.argv[1]} drafts",
    style="generate",
    device=DEVICE,
    dtype=sys.argv[2],
    links=["logit_bias", "repetition_penalty", "temperature", "top_k", "min_p"],
    features=["masks", "greedy", "stop_token_ids", "min_tokens", "grammar", "drafts"],
)
