"""transformers' `generate` over a table, with an assistant model when a scenario has drafts."""

import sys
from typing import Any

import torch
import transformers
from device import DEVICE
from transformers.modeling_outputs import CausalLMOutputWithPast

import nucert

transformers.logging.set_verbosity_error()


class Model(transformers.PreTrainedModel, transformers.GenerationMixin):
    """Its cache holds the tokens themselves, so that `generate` can measure and crop it."""

    def __init__(self) -> None:
        super().__init__(transformers.PreTrainedConfig(num_hidden_layers=1))
        self.anchor = torch.nn.Parameter(torch.zeros(1))  # generate asks it for the device.

    def with_rows(self, rows: torch.Tensor) -> "Model":
        self.rows, self.config.vocab_size = rows, rows.shape[1]
        return self

    def forward(
        self, input_ids: torch.Tensor, cache: Any = None, attention_mask: Any = None, **_: Any
    ) -> Any:
        states = input_ids[:, None, :, None].float()
        cache.update(states, states, 0)
        return CausalLMOutputWithPast(logits=self.rows[input_ids % len(self.rows)], cache=cache)


target, assistant = Model().to(DEVICE), Model().to(DEVICE)


def options_of(r: nucert.ScenarioRequest) -> dict[str, Any]:
    stops = [token for token in (r.eos_token_id, *r.stop_token_ids) if token is not None]
    options = {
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
    if model.draft_tokens:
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
    name=f"transformers {transformers.__version__} on {DEVICE}: generate with an assistant",
    style="generate",
    device=DEVICE,
    dtype=sys.argv[1],
    links=["logit_bias", "repetition_penalty", "temperature", "top_k", "min_p"],
    features=["masks", "greedy", "stop_token_ids", "min_tokens", "grammar", "drafts"],
)
