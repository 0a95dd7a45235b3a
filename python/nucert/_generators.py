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

    def random(self, size: Any = None, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        if size is None:
            self.uses += 1
            return self.draw
        draws = np.full(size, self.draw)
        self.uses += draws.size
        return draws

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + (high - low) * self.random(size)

    def gave_one_draw(self) -> bool:
        return self.uses == 1 and self.bit_generator.state == self._untouched


def outputs_used(generator: np.random.Generator, seed: int, most: int) -> int:
    """How far `default_rng(seed)` has advanced, or `most` if it is further. This advances it."""
    stream = np.random.default_rng(seed).bit_generator.random_raw(most)
    places = np.flatnonzero(stream == generator.bit_generator.random_raw())
    return int(places[0]) if places.size else most
