"""The production sampler, one row at a time.

A row is a list, a NumPy array or a CPU tensor of float64, float32, float16 or bfloat16. None is
written, and a contiguous one is not copied. The GIL is released while the sampler runs. A bad value
raises ValueError and a bad type TypeError; each names the argument. `Links` lists the keywords for
the rest of a chain.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._chains import Links, as_options
from ._rows import Input, Row, Scan, Tensor, as_integer, as_real, as_rows, as_values

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DetailedSample(NamedTuple):
    """A token, its natural log-probability (to about 1e-12), and the nucleus."""

    token: int
    log_probability: float
    nucleus: NDArray[np.int64]


class Generation(NamedTuple):
    """The new tokens, and the natural log-probability of each if `logprobs` names a point."""

    tokens: list[int]
    log_probabilities: list[float]


def top_p_sampling(
    step_logits: Iterable[Row] | Tensor,
    random_values: Iterable[float] | Tensor,
    top_p: float,
    eos_token_id: int,
    max_new_tokens: int,
) -> list[int]:
    """Generate tokens: step t samples row t with draw t, scanning the nucleus in ID order.

    It stops after `eos_token_id` (which is returned), after `max_new_tokens`, or when the rows or
    the draws run out. Rows may differ in length. Whatever follows the last step may hold anything.
    """
    return generate(step_logits, random_values, top_p, eos_token_id, max_new_tokens).tokens


def generate(
    step_logits: Iterable[Row] | Tensor,
    random_values: Iterable[float] | Tensor,
    top_p: float,
    eos_token_id: int,
    max_new_tokens: int,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    scan: Scan = "id",
    logprobs: str | None = None,
    **links: "Unpack[Links]",
) -> Generation:
    """As `top_p_sampling`, with a whole chain. Each new token joins the output tokens."""
    options = as_options(top_p, temperature, top_k, "logits", scan, links, logprobs)
    eos = as_integer(eos_token_id, "eos_token_id")
    limit = as_integer(max_new_tokens, "max_new_tokens")
    # The rows may come from a model that runs only when it is asked, so the draw is taken first.
    steps = zip(
        _each(random_values, "random_values"), _each(step_logits, "step_logits"), strict=False
    )

    def next_step(step: int) -> tuple[NDArray[Any], float] | None:
        if (given := next(steps, None)) is None:
            return None
        draw = as_real(given[0], f"random_values at step {step}")
        return as_rows(given[1], f"step_logits at step {step}", 1), draw

    return Generation(*_core.generate(next_step, options, eos, limit, logprobs is not None))


def _each(values: Any, name: str) -> Iterator[Any]:
    if isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0:
        return iter(values)
    if hasattr(values, "__dlpack_device__"):
        if name == "step_logits":
            return iter(as_rows(values, name, 2))
        return iter(as_values(as_rows(values, name, 1)))
    raise TypeError(f"{name} must be a list, an array or a tensor, not {type(values).__name__}")


def top_p_sample(probs: Row, p: float, rng: np.random.Generator) -> int:
    """Return one index into `probs`, scanning the nucleus in rank order.

    It calls `rng.random()` once, or not at all if it refuses its input. So, away from rounding
    boundaries, it gives the token of the usual NumPy code and leaves `rng` in the same state.
    """
    row, top_p = as_rows(probs, "probs", 1), as_real(p, "p")
    if not 0 < top_p <= 1:
        raise ValueError(f"p (top_p) must be above 0 and at most 1, but is {top_p}")
    if not callable(getattr(rng, "random", None)):
        kind = f"{type(rng).__module__}.{type(rng).__name__}".removeprefix("builtins.")
        raise TypeError(f"rng must be a numpy.random.Generator, not {kind}")
    # With top_k 1, this only validates.
    _core.sample(row, as_options(top_p, 1.0, 1, "probs", "rank", {}), 0.0)
    options = as_options(top_p, 1.0, 0, "probs", "rank", {})
    return _core.sample(row, options, as_real(rng.random(), "rng.random()"))


def sample(
    row: Row,
    top_p: float,
    draw: float,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    input: Input = "logits",
    scan: Scan = "id",
    **links: "Unpack[Links]",
) -> int:
    """Return the token that a draw in [0, 1) selects. Temperature 0 is greedy; top_k 0 is off."""
    if type(row) is np.ndarray and input == "logits" and scan == "id" and not links:
        token = _core.sample_if_plain(row, top_p, draw, temperature, top_k)
        if token is not None:
            return token
    options = as_options(top_p, temperature, top_k, input, scan, links)
    return _core.sample(as_rows(row, input, 1), options, as_real(draw, "draw"))


def sample_in_detail(
    row: Row,
    top_p: float,
    draw: float,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    input: Input = "logits",
    scan: Scan = "id",
    logprobs: str = "final",
    **links: "Unpack[Links]",
) -> DetailedSample:
    """As `sample`, with what a reinforcement-learning trainer needs besides the token.

    The log-probability is taken at `logprobs`: "raw", just after the link of that name, or "final".
    """
    options = as_options(top_p, temperature, top_k, input, scan, links, logprobs)
    array = as_rows(row, input, 1)
    return DetailedSample(*_core.sample_in_detail(array, options, as_real(draw, "draw")))


def nucleus(
    row: Row,
    top_p: float,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    input: Input = "logits",
    **links: "Unpack[Links]",
) -> NDArray[np.int64]:
    """Return the IDs of the kept tokens, in increasing order."""
    options = as_options(top_p, temperature, top_k, input, "id", links)
    return _core.nucleus(as_rows(row, input, 1), options)
