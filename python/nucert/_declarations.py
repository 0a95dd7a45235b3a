"""What a user declares about a sampler, and the protocol's description of it."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from ._arrays import dtype_name

Names = str | Iterable[str]


class Declarations(TypedDict, total=False):
    """What a sampler takes and promises. Each has a default; docs/python.md lists them."""

    returns: str | Iterable[str | None]
    style: Literal["function", "stepped", "many", "loop", "scenario", "generate"]
    randomness: Literal["seed", "batch-seed", "generator", "global", "draw"]
    draws: Names
    top_k_off: int | Literal["length"]
    name: str
    arrays: Literal["numpy", "torch", "jax", "mlx", "list"]
    device: object
    batched: bool | Literal["per-row"]
    dtype: object
    arithmetic: object
    input: Literal["logits", "probs"]
    scan: Literal["id", "rank"]
    links: Names
    chain: Iterable[str]
    history: Mapping[str, str | int]
    logprobs: str
    ranges: Mapping[str, tuple[float, float]]
    features: Names
    departures: Names
    vocab: tuple[int, int]
    lengths: Iterable[int]
    batch_sizes: Iterable[int]
    padded_to: int
    layouts: Names
    watch: bool
    max_logit: float
    defaults: Names


# These go into the description just as they were declared.
_PASSED_ON = (
    "arithmetic input scan chain history logprobs ranges departures lengths batch_sizes max_logit"
    " defaults layouts"
)
_LISTS = (
    "links",
    "chain",
    "features",
    "departures",
    "defaults",
    "draws",
    "layouts",
    "waive",
    "require",
)
_NUMBERS = ("max_error", "tolerance", "timeout", "max_logit")


def listed(values: Any) -> list[Any]:
    """One value, or several."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def literals(given: Mapping[str, Any], known: Iterable[str]) -> Any:
    """The options as literals, so that JSON can hold them and a regression test repeat them."""
    for key in given.keys() - set(known):
        raise TypeError(f"there is no option {key!r}; the options include {', '.join(known)}")
    return {key: _literal(key, value) for key, value in given.items() if value is not None}


def _literal(key: str, value: Any) -> Any:
    if key in _LISTS:
        return listed(value)
    if key in _NUMBERS:
        return float(value)
    if key in ("dtype", "returns"):
        names = [dtype_name(item) if key == "dtype" else item for item in listed(value)]
        return names[0] if len(names) == 1 else names
    if key in ("vocab", "lengths", "batch_sizes"):
        sizes = listed(value)
        if not sizes or not all(hasattr(size, "__index__") and size >= 1 for size in sizes):
            raise ValueError(f"{key} must hold whole numbers from 1, but is {value!r}")
        return [int(size) for size in sizes]
    if key == "padded_to":
        return operator.index(value)
    if key == "ranges":
        return {link: [_number(end) for end in listed(ends)] for link, ends in value.items()}
    if key == "history":
        return dict(value)
    if key == "arithmetic":
        return dtype_name(value)
    return str(value) if key == "device" else value


def _number(value: Any) -> float:
    return int(value) if hasattr(value, "is_integer") and value.is_integer() else float(value)


def one_of(declared: Mapping[str, Any], key: str, *choices: Any) -> Any:
    """The declared choice. The first is the default."""
    value = declared.get(key, choices[0])
    if value not in choices:
        raise ValueError(f"{key} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return value


def row_lengths(declared: Mapping[str, Any]) -> tuple[int, int]:
    """The shortest and the longest row that the sampler takes."""
    lengths = listed(declared.get("lengths", (1, 262144)))
    vocab = declared.get("vocab", (min(lengths), max(lengths)))
    if len(vocab) != 2 or not 1 <= vocab[0] <= vocab[1] or vocab[0] > 2**24:
        raise ValueError(f"vocab must be (smallest, largest), from 1 to 2^24, but is {vocab}")
    return vocab[0], vocab[1]


def links_of(declared: Mapping[str, Any]) -> list[str]:
    return [link for link in declared.get("links", declared.get("chain", [])) if link != "top_p"]


def title(function: object, declared: Mapping[str, Any]) -> str:
    own = getattr(function, "__name__", type(function).__name__)
    return str(
        declared.get("name", f"{own} on {declared['device']}" if "device" in declared else own)
    )


def describe(declared: Mapping[str, Any], **found: Any) -> dict[str, Any]:
    """The reply to `describe`."""
    description = {"protocol": 1, "binary_rows": True, "vocab": row_lengths(declared), **found}
    description |= {key: declared[key] for key in _PASSED_ON.split() if key in declared}
    features = [*declared.get("features", ["masks"]), *links_of(declared)]
    return description | {"features": list(dict.fromkeys(features))}
