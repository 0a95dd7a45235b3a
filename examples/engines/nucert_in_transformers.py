"""nucert as the sampler of transformers' `generate`. Run it to continue a prompt with GPT-2."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

import nucert


class ExactTopP(transformers.LogitsProcessor):
    """Leaves only the sampled token, so use it with do_sample=False. `draws(n)` gives n draws."""

    def __init__(self, draws: Callable[[int], Any], **settings: Any) -> None:
        self.draws, self.settings = draws, settings

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        tokens = nucert.sample_batch(scores.cpu(), draws=self.draws(len(scores)), **self.settings)
        chosen = torch.from_numpy(tokens).to(scores.device)[:, None]
        return torch.full_like(scores, -torch.inf).scatter(1, chosen, 0.0)


if __name__ == "__main__":
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    prompt = tokenizer(" ".join(sys.argv[1:]) or "The capital of France", return_tensors="pt")
    sampler = ExactTopP(np.random.default_rng(1).random, top_p=0.9, temperature=0.8)
    output = model.generate(
        **prompt, do_sample=False, logits_processor=[sampler], max_new_tokens=30
    )
    print(tokenizer.decode(output[0]))
