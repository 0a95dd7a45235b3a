"""Looking inside a sampler's use of a NumPy generator."""

from typing import Any

import numpy as np


class ScriptedGenerator(np.random.Generator):
    """Gives a chosen draw from `random` and `uniform`, and so inside `choice` too."""

    def __init__(self, draw: float) -> None:
        super().__init__(np.random.PCG64(0))
        self._untouched = self.bit_generator.state
        self.draw = draw
        self.uses = 0
        self.gave_float32 = False

    def random(  # type: ignore[override]
        self, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        # A real generator checks the arguments, and gives the result its type and shape.
        draws = _REAL.random(size, dtype, out)
        narrow = np.dtype(dtype) == np.float32
        self.gave_float32 |= narrow
        draw = min(self.draw, 1 - 2**-24) if narrow else self.draw
        if draw == 0 and self.uses:  # A sampler may draw again until it has a positive number.
            draw = 2**-24 if narrow else 2**-53
        self.uses += np.size(draws)
        if not isinstance(draws, np.ndarray):
            return type(draws)(draw)
        draws[...] = draw
        return draws

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        size = (np.broadcast(low, high).shape or None) if size is None else size
        return low + np.subtract(high, low, dtype=np.float64) * self.random(size)

    def gave_one_draw(self) -> bool:
        return self.uses == 1 and self.bit_generator.state == self._untouched


_REAL = np.random.default_rng(0)


def draws_used(generator: np.random.Generator, seed: int, most: int) -> int:
    """How many draws `default_rng(seed)` has given, or `most` if more. This advances it."""
    state: Any = generator.bit_generator.state
    stream = np.random.default_rng(seed).bit_generator.random_raw(most)
    places = np.flatnonzero(stream == generator.bit_generator.random_raw())
    if not places.size:
        return most
    # A 32-bit draw takes half of an output, and leaves the other half in the state.
    return int(2 * places[0] - state["has_uint32"] if state["uinteger"] else places[0])
