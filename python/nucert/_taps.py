"""Taps on the random numbers of NumPy and PyTorch, and on the operations that end a draw."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Law = Literal["uniform", "exponential", "gumbel", "choice", "other"]


@dataclass
class Tap:
    """What one call of a sampler drew, and the operands of what it did next."""

    # Given the law and the real noise, it returns the noise that the sampler is to get.
    steer: Callable[[Law, Array], Array] | None = None
    # Given an operation's number and its scores or weights, it may name the index to be picked.
    force: Callable[[int, Array], int | None] | None = None
    follows: bool = True  # Whether NumPy's noise is followed through the sampler's arithmetic.
    draws: list[tuple[Law, Array]] = field(default_factory=list)
    operands: list[tuple[Array, ...]] = field(default_factory=list)

    def noise(self, law: Law, real: Array) -> Array:
        """Only the first draw is steered, so that a sampler that draws again comes to an end."""
        given = self.steer(law, real) if self.steer and not self.draws else real
        self.draws.append((law, given))
        return given

    def other_draw(self) -> None:
        self.draws.append(("other", np.empty(0)))

    def choose(self, weights: Array) -> int | None:
        self.draws.append(("choice", weights))
        return self.pick(weights)

    def pick(self, scores: Array) -> int | None:
        """The sampler is about to take the index of the largest of these."""
        self.operands.append((scores.flatten(),))
        return self.force(len(self.operands) - 1, scores.ravel()) if self.force else None

    def compare(self, first: Any, second: Any) -> None:
        self.operands.append((np.array(first).ravel(), np.array(second).ravel()))


_tap: Tap | None = None


@contextmanager
def tapped(tap: Tap) -> Iterator[None]:
    global _tap
    real = {name: getattr(np.random, name) for name in _GLOBAL_DRAWS}
    with ExitStack() as stack:
        if "torch" in sys.modules:
            from ._torch_taps import torch_tapped

            stack.enter_context(torch_tapped(tap))
        _tap = tap
        vars(np.random).update(_GLOBAL_DRAWS)
        try:
            yield
        finally:
            vars(np.random).update(real)
            _tap = None


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_plain, value))
    return np.asarray(value) if isinstance(value, _Noisy) else value


def _noisy(value: Any) -> Any:
    is_real = isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"
    return np.asarray(value).view(_Noisy) if is_real else value


class _Noisy(np.ndarray[Any, Any]):
    """Noise, or what was computed from it. NumPy has no other way to show its operations."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
        inputs = _plain(inputs)
        compares = ufunc in (np.less, np.less_equal, np.greater, np.greater_equal)
        if _tap and compares and method == "__call__":
            _tap.compare(*inputs)
        named = {name: _plain(value) for name, value in named.items()}
        return _noisy(getattr(ufunc, method)(*inputs, **named))

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if _tap and function is np.searchsorted and len(given) > 1:
            _tap.compare(*given[:2])
        return _noisy(super().__array_function__(function, types, given, named))

    def argmax(self, *given: Any, **named: Any) -> Any:
        real = np.asarray(self).argmax(*given, **named)
        index = _tap.pick(np.asarray(self)) if _tap else None
        return real if index is None else real * 0 + index

    def argmin(self, *given: Any, **named: Any) -> Any:
        return (-self).argmax(*given, **named)


def _noise(law: Law, real: Any, low: Any = 0.0, scale: Any = 1.0) -> Any:
    """`real` is in the law's standard form, which is then scaled and shifted."""
    given = _tap.noise(law, np.asarray(real)) if _tap else np.asarray(real)
    given = low + scale * given
    if _tap and _tap.follows:
        return _noisy(given)
    return given if np.ndim(given) else float(given)


def _shape(size: Any, *parameters: Any) -> Any:
    return (np.broadcast(*parameters).shape or None) if size is None else size


class _Draws:
    """The methods that a Generator and the module numpy.random share, over `_real`."""

    _real: Any

    def random(self, *given: Any, **named: Any) -> Any:
        return self._filled("uniform", self._real.random, *given, **named)

    def standard_exponential(self, *given: Any, **named: Any) -> Any:
        return self._filled("exponential", self._real.standard_exponential, *given, **named)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _noise("uniform", self._real.random(_shape(size, low, high)), low, high - low)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _noise("exponential", self._real.exponential(1.0, _shape(size, scale)), 0.0, scale)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _noise("gumbel", self._real.gumbel(size=_shape(size, loc, scale)), loc, scale)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        real = self._real.choice(a, size, replace, p)  # It refuses what it would have refused.
        weights = np.ones(len(a) if np.ndim(a) else a) if p is None else np.array(p)
        index = _tap.choose(weights) if _tap and np.size(real) == 1 else None
        if index is None:
            return real
        return self._real.choice(a, size, p=np.arange(len(weights)) == index)

    @staticmethod
    def _filled(law: Law, draw: Any, *given: Any, **named: Any) -> Any:
        real = draw(*given, **named)
        # One float32 comes as a Python float, which would hide how coarse it is.
        noise = _noise(law, np.asarray(real, named.get("dtype", (*given[1:], None)[0])))
        if isinstance(real, np.ndarray):  # It may be the caller's `out`.
            real[...] = noise
        return noise


class _Generator(_Draws, np.random.Generator):  # type: ignore[misc]
    def __init__(self, seed: Any = None) -> None:
        self._real = _REAL_DEFAULT_RNG(seed)
        np.random.Generator.__init__(self, self._real.bit_generator)

    def __getattribute__(self, name: str) -> Any:
        if _tap and name in _OTHER_DRAWS:
            _tap.other_draw()
        return super().__getattribute__(name)


class _Globals(_Draws):
    _real = np.random.mtrand._rand


_REAL_DEFAULT_RNG = np.random.default_rng
_OTHER_DRAWS = {name for name in vars(np.random.Generator) if name[0] != "_"} - {*vars(_Draws)}
_GLOBAL_DRAWS: dict[str, Callable[..., Any]] = {
    **{name: getattr(_Globals(), name) for name in vars(_Draws) if not name.startswith("_")},
    "random_sample": _Globals().random,
    "rand": lambda *shape: _Globals().random(shape or None),
    "default_rng": _Generator,
}
