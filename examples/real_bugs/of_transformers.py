"""Adapters for releases of transformers."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

import torch
from releases import load, version

from nucert import Request

Adapter = Callable[[Request], Any]


def processor(release: str, name: str) -> Any:
    file = (
        "generation/logits_process" if version(release) > (4, 25) else "generation_logits_process"
    )
    unchanged = {"add_start_docstrings": lambda _: lambda function: function}
    return getattr(load(release, f"transformers/{file}.py", name, **unchanged), name)


def top_p_warper(release: str) -> Adapter:
    warper = processor(release, "TopPLogitsWarper")
    return lambda r: warper(r.top_p)(None, r.logits) if r.top_p < 1 else r.logits


def sequence_bias(release: str) -> Adapter:
    add_bias, cut = processor(release, "SequenceBiasLogitsProcessor"), top_p_warper(release)

    def adapter(r: Request) -> Any:
        if pairs := [[[id], bias] for id, bias in r.logit_bias.items() if 0 <= id < r.vocab]:
            r.logits = add_bias(pairs)(None, r.logits[None])[0]
        r.logits = r.logits[None]
        return cut(r)

    return adapter


def speculative_sampling(release: str) -> Adapter:
    """The draft model has the target's logits, and drafts as its release configures it to."""
    folder = "transformers/generation"
    drafter = load(release, f"{folder}/candidate_generator.py", "AssistedCandidateGenerator")
    verify = load(release, f"{folder}/utils.py", "_speculative_sampling")._speculative_sampling
    model = Mock(device="cpu", config=Mock(is_encoder_decoder=False))
    asked = SimpleNamespace(do_sample=True, eos_token_id=None, min_length=0)
    config = drafter.AssistedCandidateGenerator(torch.zeros(1, 1), model, asked, {}, None, [])

    def adapter(r: Request) -> Any:
        samples = config.generation_config.do_sample
        draft = r.logits.softmax(0).multinomial(1) if samples else r.logits.argmax()
        rows = r.logits.expand(1, 2, -1)
        return verify(draft.view(1, 1), rows[:, :1], 1, rows, False)[0][0, 0]

    return adapter
