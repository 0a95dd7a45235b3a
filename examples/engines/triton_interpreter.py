"""Lets Triton's kernels run without a GPU, in its interpreter. Import this before the engine.

The interpreter shows a kernel's logic, not a GPU's arithmetic. On a GPU this changes nothing.
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

from device import DEVICE

INTERPRETED = DEVICE == "cpu"


class LoopIndex(int):
    """A compiled loop's index is a tensor, so kernels call `.to` on it."""

    def to(self, _: Any) -> int:
        return int(self)


def loop_indices(*bounds: Any, **_: Any) -> Iterator[LoopIndex]:
    return map(LoopIndex, range(*bounds))


if INTERPRETED:
    if "triton" in sys.modules:
        raise ImportError("Triton was imported before this module, so it cannot interpret kernels")
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    from triton.runtime import interpreter  # type: ignore[import-not-found]

    # The interpreter replaces `tl.range` at every launch, so ours must follow each time.
    patch_language = interpreter._patch_lang_core

    def patch_language_and_range(language: Any, scope: Any) -> None:
        patch_language(language, scope)
        scope.set_attr(language, "range", loop_indices)

    interpreter._patch_lang_core = patch_language_and_range
