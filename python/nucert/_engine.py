"""Runs the `nucert` program, and answers it from this process."""

import ctypes
import io
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ._command import PROGRAM, environment
from ._protocol import Crash


class _Abandoned(BaseException):
    """Raised inside a sampler that is still running after the engine has given up on it."""


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Lets a run wind up before SIGTERM ends this process, which the engine would call a crash."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    process, is_due = os.getpid(), False

    def interrupt(*_: object) -> None:
        nonlocal is_due
        is_due = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != process:  # A worker that the sampler forked has no run to wind up.
            signal.raise_signal(signal.SIGTERM)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if is_due:
            signal.raise_signal(signal.SIGTERM)


def host(words: list[str], answer: Callable[[bytes], bytes], folder: Path) -> tuple[int, str, str]:
    """Return the engine's exit code, output and last message, which explains an error.

    Its report is left in the folder, for `read_report`.
    """
    words = [*words, f"--json={folder / 'report.json'}"]
    (requests, engine_writes), (engine_reads, replies) = os.pipe(), os.pipe()
    output = folder / "output"
    with open(requests, "rb") as reader, open(replies, "wb", buffering=0) as writer:
        try:
            with output.open("wb") as stdout:
                engine = subprocess.Popen(
                    ["nucert", *words, f"--fds={engine_reads},{engine_writes}"],
                    executable=PROGRAM,
                    env=environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=subprocess.PIPE,
                    pass_fds=(engine_reads, engine_writes),
                )
        finally:
            os.close(engine_reads)
            os.close(engine_writes)
        note = ""
        complaint: list[str] = []
        relay = threading.Thread(target=_relay, args=(engine.stderr, complaint), daemon=True)
        relay.start()
        try:
            watch = _Watch(engine, folder)
            for line in reader:
                if not line.endswith(b"\n"):
                    break
                unsent = memoryview(watch.during(answer, line))
                while unsent:
                    unsent = unsent[writer.write(unsent) :]
            engine.wait()
        except Crash as crash:
            writer.close()  # To the engine, that is what a crash looks like.
            reader.close()
            note = f"It crashed: {crash}\n"
        except (_Abandoned, BrokenPipeError):
            pass
        except BaseException:
            # It writes its reports and leaves. A second SIGINT or SIGTERM would end it at once.
            engine.send_signal(signal.SIGUSR1)
            raise
        finally:
            engine.wait()
            relay.join()
    return engine.returncode, output.read_text(errors="replace") + note, "".join(complaint).strip()


def read_report(folder: Path) -> dict[str, Any]:
    """It is empty if the engine wrote none."""
    path = folder / "report.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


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

    def __init__(self, engine: subprocess.Popen[bytes], folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self._caller = threading.get_ident()
        self._lock = threading.Lock()
        self._answering = False
        self._ended = False
        threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        self._engine.wait()
        with self._lock:
            self._ended = True
            # Ctrl-C reaches both processes, and raising here would displace its exception.
            if self._answering and not read_report(self._folder).get("interrupted"):
                self._raise_in_caller()

    def _raise_in_caller(self) -> None:
        exception = ctypes.py_object(_Abandoned)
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
                if self._ended:
                    self._use_up_exception()

    def _use_up_exception(self) -> None:
        """It may not have arrived yet, and must not arrive later.

        To withdraw it would leave Python 3.11 waiting for it, which spins under any tracer.
        """
        with suppress(_Abandoned):
            self._raise_in_caller()
            while True:
                pass
