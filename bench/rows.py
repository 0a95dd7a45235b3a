"""The sets of rows that the benchmark runs on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]
Shape = tuple[int, int]

HEADLINE_LENGTH = 128_256
LENGTHS = (32_000, 50_257, HEADLINE_LENGTH, 262_144, 2_600_000)
# Enough rows that none stays in a core's own cache, and that escalations average out.
VALUES_IN_SET = 4_200_000
LEAST_ROWS = 8


@dataclass(frozen=True)
class RowSet:
    shape: str
    length: int
    top_p: float
    path: Path

    @property
    def name(self) -> str:
        return f"{self.shape}-{self.length}"


def peaked(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """A nucleus of about 5."""
    rows = rng.normal(0, 2, shape)
    for row in rows:
        row[rng.choice(len(row), 5, replace=False)] = np.log(len(row)) + rng.normal(5, 0.5, 5)
    return rows


def mid(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """A nucleus of about 800 at the headline length."""
    return rng.normal(0, 3.9, shape)


def flat(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """A nucleus of 61% of the row."""
    return rng.normal(0, 1, shape)


def tied(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """A flat row near 20, where bfloat16 has steps of 1/8."""
    return np.round(rng.normal(20, 1, shape) * 8) / 8


def equal(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    return np.repeat(rng.normal(0, 1, (shape[0], 1)), shape[1], axis=1)


def write_sets(folder: Path, corpus: Path) -> list[RowSet]:
    rng = np.random.default_rng(1)
    sets = []

    def add(shape: str, rows: NDArray[np.floating], top_p: float = 0.9) -> None:
        sets.append(RowSet(shape, rows.shape[1], top_p, folder / f"{shape}-{rows.shape[1]}.npy"))
        np.save(sets[-1].path, rows.astype(np.float32))

    def made(
        make: Callable[[np.random.Generator, Shape], NDArray[np.float64]], length: int
    ) -> NDArray[np.float64]:
        return make(rng, (max(VALUES_IN_SET // length, LEAST_ROWS), length))

    for path in sorted((corpus / "real").glob("*.npy")):
        add(path.stem, np.load(path))
    for length in LENGTHS:
        for make in (peaked, mid, flat):
            add(make.__name__, made(make, length))
    add("tied", made(tied, HEADLINE_LENGTH))
    add("equal", made(equal, HEADLINE_LENGTH))
    add("top-p-1", made(mid, HEADLINE_LENGTH), top_p=1)
    return sets
