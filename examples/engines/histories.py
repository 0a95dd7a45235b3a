"""What the adapters of whole chains share."""

from collections.abc import Mapping
from typing import Any

import nucert

EDITS = ["logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty"]
ALL_LINKS = [*EDITS, "temperature", "top_k", "min_p"]


def require_ids_in_the_row(request: nucert.Request) -> None:
    """A server checks every token ID before its sampler sees it, so the sampler need not."""
    for case in request.cases:
        length = min(map(len, case.get("step_logits") or [case.get("logits", [])]))
        biased = [id for id, _ in case.get("logit_bias", [])]
        ids = [*biased, *case.get("prompt_tokens", []), *case.get("output_tokens", [])]
        if not all(0 <= id < length for id in ids):
            raise nucert.Unsupported("a token ID is outside the row")


def other_links(declared: Mapping[str, Any]) -> list[str]:
    """An adapter that isolates one part of an engine may read these, and must not be sent them."""
    return [
        link for link in ALL_LINKS if link not in declared.get("links", declared.get("chain", ()))
    ]
