"""A stand-in for a model, so that transformers' real `generate` loop can run on given logits."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from transformers.modeling_outputs import CausalLMOutput


class ReplayModel(transformers.PreTrainedModel, transformers.GenerationMixin):
    def __init__(self) -> None:
        super().__init__(transformers.PreTrainedConfig())
        self.anchor = torch.nn.Parameter(torch.zeros(1))  # generate asks it for the device.

    def forward(self, input_ids: torch.Tensor, **_: Any) -> CausalLMOutput:
        return CausalLMOutput(logits=self.rows[input_ids.shape[1] - self.start][None, None])

    def replay(
        self,
        rows: Sequence[torch.Tensor],
        eos: int,
        limit: int,
        prompt: Sequence[int] = (),
        **options: Any,
    ) -> list[int]:
        """The new tokens. A model never runs out of rows, so their number is a limit too."""
        self.rows, limit = rows, min(limit, len(rows))
        if limit <= 0:
            return []
        input_ids = torch.tensor([prompt or [0]], device=self.device)
        self.start = input_ids.shape[1]
        output = self.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            eos_token_id=eos if eos >= 0 else None,
            pad_token_id=0,
            max_new_tokens=limit,
            use_cache=False,
            **options,
        )
        return list(output[0, self.start :].tolist())
