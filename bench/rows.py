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
HISTORY_LENGTH = 1000


@dataclass(frozen=True)
class RowSet:
    shape: str
    length: int
    top_p: float
    path: Path
    is_main: bool  # The others are only for the plot of time against length.

    @property
    def name(self) -> str:
        return f"{self.shape}-{self.length}"

    def file(self, kind: str) -> str:
        return f"{self.path}.{kind}"

    def rows(self) -> Rows:
        return np.fromfile(self.file("f32"), np.float32).reshape(-1, self.length)

    def write(self, rows: Rows, rng: np.random.Generator) -> None:
        """As raw values, since nucert-bench then needs nothing of the harness."""
        rows.tofile(self.file("f32"))
        # Half of the history is likely tokens, so that the penalties move the head of each row.
        likely = np.argpartition(-rows, 50)[:, :50].ravel()
        half = HISTORY_LENGTH // 2
        history = [rng.choice(likely, half), rng.integers(self.length, size=half)]
        np.concatenate(history).astype(np.int64).tofile(self.file("history"))
        if self.is_main:
            ((rows.view(np.uint32) + 0x8000) >> 16).astype(np.uint16).tofile(self.file("bf16"))
            rows.astype(np.float16).tofile(self.file("f16"))
            rows.astype(np.float64).tofile(self.file("f64"))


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


def twins(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """Two tied leaders over a tail of about 1e-15, so the first all but reaches a top_p of 0.5."""
    rows = rng.normal(0, 2, shape)
    for row in rows:
        row[rng.choice(len(row), 2, replace=False)] = 48
    return rows


def write_sets(folder: Path, corpus: Path) -> list[RowSet]:
    rng = np.random.default_rng(1)
    sets = []

    def add(shape: str, rows: NDArray[np.floating], top_p: float = 0.9, main: bool = True) -> None:
        length = rows.shape[1]
        sets.append(RowSet(shape, length, top_p, folder / f"{shape}-{length}", main))
        sets[-1].write(rows.astype(np.float32), rng)

    def made(
        make: Callable[[np.random.Generator, Shape], NDArray[np.float64]], length: int
    ) -> NDArray[np.float64]:
        return make(rng, (max(VALUES_IN_SET // length, LEAST_ROWS), length))

    for path in sorted((corpus / "real").glob("*.npy")):
        add(path.stem, np.load(path))
    for length in LENGTHS:
        for make in (peaked, mid, flat):
            add(make.__name__, made(make, length), main=length == HEADLINE_LENGTH)
    add("tied", made(tied, HEADLINE_LENGTH))
    add("equal", made(equal, HEADLINE_LENGTH))
    add("top-p-1", made(mid, HEADLINE_LENGTH), top_p=1)
    add("twins", made(twins, 262_144), top_p=0.5)
    return sets


def write_batches(folder: Path) -> RowSet:
    """131 MB, which no cache holds."""
    rng = np.random.default_rng(2)
    rows = RowSet("mid", HEADLINE_LENGTH, 0.9, folder / "batches", is_main=False)
    rows.write(mid(rng, (256, HEADLINE_LENGTH)).astype(np.float32), rng)
    return rows
