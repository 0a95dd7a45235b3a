"""Runs the `nucert` program, and answers it from this process."""

import ctypes
import os
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from ._command import PROGRAM


class _Abandoned(BaseException):
    """Raised inside a sampler that is still running after the engine has given up on it."""


def host(words: list[str], answer: Callable[[bytes], bytes], folder: Path) -> tuple[int, str, str]:
    """Return the engine's exit code, output and errors."""
    (requests, engine_writes), (engine_reads, replies) = os.pipe(), os.pipe()
    output, errors = folder / "output", folder / "errors"
    with open(requests, "rb") as reader, open(replies, "wb", buffering=0) as writer:
        try:
            with output.open("wb") as stdout, errors.open("wb") as stderr:
                engine = subprocess.Popen(
                    ["nucert", *words, f"--fds={engine_reads},{engine_writes}"],
                    executable=PROGRAM,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=(engine_reads, engine_writes),
                )
        finally:
            os.close(engine_reads)
            os.close(engine_writes)
        try:
            watch = _Watch(engine)
            for line in reader:
                if not line.endswith(b"\n"):
                    break
                unsent = memoryview(watch.during(answer, line))
                while unsent:
                    unsent = unsent[writer.write(unsent) :]
        except (_Abandoned, BrokenPipeError):
            pass
        except BaseException:
            engine.kill()
            raise
        finally:
            engine.wait()
    return engine.returncode, output.read_text(errors="replace"), errors.read_text(errors="replace")


class _Watch:
    """Breaks out of a sampler's endless loop once the engine has reported the hang and left."""

    def __init__(self, engine: subprocess.Popen[bytes]) -> None:
        self._engine = engine
        self._caller = threading.get_ident()
        self._lock = threading.Lock()
        self._answering = False
        self._ended = False
        threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        self._engine.wait()
        with self._lock:
            self._ended = True
            if self._answering:
                self._raise_in_caller(ctypes.py_object(_Abandoned))

    def _raise_in_caller(self, exception: object) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._caller), exception)

    def during(self, answer: Callable[[bytes], bytes], line: bytes) -> bytes:
        try:
            with self._lock:
                if self._ended:
                    raise _Abandoned
                self._answering = True
            return answer(line)
        finally:
            with self._lock:
                self._answering = False
                if self._ended:  # It may not have arrived yet, and must not arrive later.
                    self._raise_in_caller(None)
