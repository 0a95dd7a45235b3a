"""Finds out, by calls on an easy case, what an adapter needs no declaration for."""

from collections.abc import Callable, Iterator, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from ._core import LINKS
from ._declarations import links_of, row_lengths
from ._protocol import OFF, Case, Reply
from ._request import Form

_MILD = {
    "top_p": 0.8,
    "temperature": 0.75,
    "top_k": 20,
    "min_p": 0.01,
    "repetition_penalty": 1.125,
    "presence_penalty": 0.25,
    "frequency_penalty": 0.25,
}


def descriptions(declared: Reply, survey: Callable[[], Reply]) -> Iterator[Reply]:
    """The replies to `describe`. The first makes no call, so a crash or a hang has a subject."""
    yield declared | {"provisional": True}
    yield from repeat(survey())


def easy_case(declared: Mapping[str, Any], form: Form, links: set[str]) -> Case:
    """A short row with about 16 likely tokens, and with these links on if `ranges` allows it."""
    least, most = row_lengths(declared)
    row = np.full(min(declared.get("lengths", [min(max(least, 32), most)])), -8.0)
    row[32:] = -30
    row[:23] = (np.arange(23) * 7 % 23 / -16)[: len(row)]
    case: Case = {"dtype": form.dtypes[0], "seed": 1, "count": 1}
    for link, off in OFF.items():
        low, high = declared.get("ranges", {}).get(link, (-np.inf, np.inf))
        case[link] = min(max(_MILD[link] if link in {"top_p", *links} else off, low), high)
    case["top_k"] = min(int(case["top_k"]), len(row))
    case |= {"logit_bias": [(0, 0.5)]} if "logit_bias" in links else {}
    if declared.get("input") == "probs":
        return case | {"probs": np.exp(row) / np.exp(row).sum()}
    if declared.get("style") == "loop":
        stops = {"eos_token_id": len(row) - 1, "max_new_tokens": 1}
        return case | stops | {"step_logits": [row], "random_values": [0.5]}
    return case | {"logits": row}


def with_links_read(declared: Any, form: Form, call: Callable[[Case], object]) -> Any:
    """The declarations, with every link that the adapter reads and that `defaults` leaves in."""
    allowed = {"top_k", "min_p"} if declared.get("input") == "probs" else set(LINKS)
    allowed -= {"top_p", *declared.get("defaults", ())}
    # An adapter may read one link only while another is on, or off.
    links: set[str] = set()
    for _ in allowed:
        call(easy_case(declared, form, links))
        read = {"logit_bias" if name == "bias" else name for name in form.read}
        if (read := (read | {*links_of(declared)}) & allowed) == links:
            break
        links = read
    known = {*links_of(declared), *declared.get("features", ())}
    if not (new := [link for link in LINKS if link in links - known]):
        return declared
    found = {"links": [*links_of(declared), *new]}
    if "chain" in declared:
        chain = found["chain"] = list(declared["chain"])
        for link in (link for link in new if link not in chain):
            before = LINKS[: LINKS.index(link)]
            chain.insert(
                max((at + 1 for at, one in enumerate(chain) if one in before), default=0), link
            )
    return declared | found
