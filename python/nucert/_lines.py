"""The lines of the user's functions that no case was seen to run."""

import dis
import gc
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

# Their code is not the sampler's, and following it would slow a run many times over.
_LIBRARIES = ("nucert", "numpy", "torch", "jax", "jaxlib", "mlx", "ml_dtypes", "triton", "atheris")
_STANDARD = sysconfig.get_path("stdlib")
# A loop over a long row is followed no further than this in one call.
_MOST_STEPS = 5000
# Tracing slows every Python call. Once each known line has run, it can only find more functions.
_CALLS_FOR_EACH_TRACED = 16


def is_the_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_standard = file.startswith(_STANDARD) and "-packages" not in file
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return not (is_standard or file.startswith("<frozen") or package in _LIBRARIES)


class Lines:
    def __init__(self) -> None:
        self._unrun: dict[CodeType, set[int]] = {}
        self._steps = 0
        self._calls = 0
        self._has_unrun = True

    @contextmanager
    def traced(self) -> Iterator[None]:
        self._calls += 1
        is_due = self._has_unrun or self._calls % _CALLS_FOR_EACH_TRACED == 0
        if not is_due or sys.gettrace() is not None:  # A debugger or a coverage tool has the hook.
            yield
            return
        self._steps = 0
        # The collector could run anyone's finalizers in the middle of the call.
        collects = gc.isenabled()
        gc.disable()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(None)
            if collects:
                gc.enable()
            self._has_unrun = any(self._unrun.values())

    def unrun(self) -> dict[str, list[int]]:
        """By file, for the functions that were called."""
        files: dict[str, set[int]] = defaultdict(set)
        for code, lines in self._unrun.items():
            files[code.co_filename] |= lines
        return {
            file: sorted(lines) for file, lines in files.items() if lines and os.path.isfile(file)
        }

    def _enter(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        if (lines := self._unrun.get(code)) is None:
            # A module that is imported on the way has lines for other platforms.
            is_wanted = is_the_users(frame) and not _is_in_an_import(frame)
            starts = dis.findlinestarts(code) if is_wanted else ()
            lines = self._unrun[code] = {line for _, line in starts if line} - {code.co_firstlineno}
        return self._step if lines and self._steps < _MOST_STEPS else None

    def _step(self, frame: FrameType, event: str, _: object) -> Any:
        lines = self._unrun[frame.f_code]
        lines.discard(frame.f_lineno)
        self._steps += 1
        frame.f_trace_lines = bool(lines) and self._steps < _MOST_STEPS
        return self._step


def _is_in_an_import(frame: FrameType | None) -> bool:
    while frame and not str(frame.f_globals.get("__name__")).startswith("nucert."):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


def lines_text(unrun: dict[str, list[int]], most: int | None) -> str:
    """As "a.py 3-5, 9; b.py 12", with up to `most` runs of lines."""
    runs: list[tuple[str, int, int]] = []
    for file, lines in unrun.items():
        for line in lines:
            goes_on = runs and runs[-1][::2] == (file, line - 1)
            runs.append((file, runs.pop()[1] if goes_on else line, line))
    shown: dict[str, list[str]] = defaultdict(list)
    for file, first, last in runs[:most]:
        shown[file].append(f"{first}-{last}" if last > first else str(first))
    text = "; ".join(f"{os.path.basename(file)} {', '.join(own)}" for file, own in shown.items())
    return text + (f" and {len(runs) - most} more" if most and len(runs) > most else "")
