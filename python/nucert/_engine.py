"""Runs the `nucert` program, and answers it from this process."""

import ctypes
import io
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from ._command import PROGRAM


class _Abandoned(BaseException):
    """Raised inside a sampler that is still running after the engine has given up on it."""


def host(words: list[str], answer: Callable[[bytes], bytes], folder: Path) -> tuple[int, str, str]:
    """Return the engine's exit code, output and last message, which explains an error."""
    (requests, engine_writes), (engine_reads, replies) = os.pipe(), os.pipe()
    output = folder / "output"
    with open(requests, "rb") as reader, open(replies, "wb", buffering=0) as writer:
        try:
            with output.open("wb") as stdout:
                engine = subprocess.Popen(
                    ["nucert", *words, f"--fds={engine_reads},{engine_writes}"],
                    executable=PROGRAM,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=subprocess.PIPE,
                    pass_fds=(engine_reads, engine_writes),
                )
        finally:
            os.close(engine_reads)
            os.close(engine_writes)
        complaint: list[str] = []
        relay = threading.Thread(target=_relay, args=(engine.stderr, complaint), daemon=True)
        relay.start()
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
            relay.join()
    return engine.returncode, output.read_text(errors="replace"), "".join(complaint).strip()


def _relay(errors: IO[bytes], complaint: list[str]) -> None:
    """Pass on progress and notes as they come, and keep the last message that has the name."""
    with io.TextIOWrapper(errors, errors="replace") as lines:
        for line in lines:
            if line.startswith("nucert: "):
                complaint.clear()
            complaint.append(line.removeprefix("nucert: "))
            with suppress(OSError, ValueError):  # The engine must never wait on a closed log.
                print(line, end="", file=sys.stderr, flush=True)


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
