"""Models for transformers' `generate` whose logits are a table."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from transformers.modeling_outputs import CausalLMOutputWithPast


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


@dataclass
class Gemma4Output(CausalLMOutputWithPast):
    shared_kv_states: Any = None


class Gemma4Table(Model):
    """`generate` picks Gemma 4's way of drafting by the names of this class and the next."""

    def get_input_embeddings(self) -> Any:
        return lambda ids: ids[..., None]

    def forward(
        self, input_ids: torch.Tensor, cache: Any = None, attention_mask: Any = None, **_: Any
    ) -> Any:
        output = super().forward(input_ids, cache)
        return Gemma4Output(**output, hidden_states=(input_ids[..., None],), shared_kv_states={})


class Gemma4AssistantTable(Model):
    def __call__(self, inputs_embeds: torch.Tensor, **_: Any) -> Any:
        logits = self.rows[inputs_embeds[..., 0] % len(self.rows)]
        return SimpleNamespace(logits=logits, last_hidden_state=inputs_embeds[..., 1:])
