"""A coverage-guided campaign on a Python sampler. certify/campaign/hosted.h has its protocol.

Atheris never gives control back, and can be started only once. So it runs in a forked process,
which has the sampler as this one does.
"""

import gc
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

from ._lines import is_the_users
from ._protocol import Crash

Answer = Callable[[bytes], bytes]

_NEXT = b'{"op":"next"'
_LONGEST_INPUT = 4096
# Looking for the sampler's files doubles the cost of a case, so it is soon done seldom.
_CASES_ALL_WATCHED = 200
_CASES_FOR_EACH_WATCHED = 50


@contextmanager
def guided(answer: Answer, seconds: float, seed: int, corpus: Path) -> Iterator[Answer]:
    """Gives what answers the engine: by way of Atheris, until the time is up."""
    ours, theirs = multiprocessing.Pipe()
    flags = [f"-seed={seed}", f"-max_len={_LONGEST_INPUT}", "-len_control=0"]
    # The engine watches for hangs. Atheris takes a timeout of 0 literally, so it gets a year.
    flags += [f"-timeout={365 * 24 * 3600}"]
    # The engine reports a crash, so libFuzzer's own file of it would only litter the user's folder.
    flags += [f"-exact_artifact_path={os.devnull}"]
    flags += ["-rss_limit_mb=0", "-handle_int=0", "-handle_term=0", "-verbosity=0", str(corpus)]
    context = multiprocessing.get_context("fork")
    search = context.Process(target=lambda: _Search(theirs, answer).run(flags), daemon=True)
    search.start()
    theirs.close()
    deadline = time.monotonic() + seconds

    def forward(line: bytes) -> bytes:
        if line.startswith(_NEXT) and time.monotonic() > deadline:
            return b'{"done":true}\n'
        try:
            ours.send_bytes(line)
            while not ours.poll(0.1):  # A wait with no end could not be broken off at a hang.
                pass
            return ours.recv_bytes()
        except (EOFError, OSError):
            search.join()
            raise Crash(f"the sampler's process ended with status {search.exitcode}") from None

    try:
        yield forward
    finally:
        search.kill()
        search.join()
        ours.close()


class _Search:
    """libFuzzer's two callbacks. Each answers the engine until it is asked what comes next."""

    def __init__(self, engine: Connection, answer: Answer) -> None:
        import atheris  # type: ignore[import-untyped]

        self._atheris, self._engine, self._answer = atheris, engine, answer
        self._files: set[str] = set()
        self._lengths: set[int] = set()
        self._cases = 0

    def run(self, flags: list[str]) -> None:
        self._serve()
        # libFuzzer would add its own log to the engine's report.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self._atheris.Setup(["nucert", *flags], self._try, custom_mutator=self._mutate)
        self._atheris.Fuzz()

    def _try(self, data: bytes) -> None:
        self._send({"input": list(data)})
        self._serve()

    def _mutate(self, data: bytes, capacity: int, seed: int) -> bytes:
        self._send(
            {
                "parent": list(data),
                "seed": seed,
                "capacity": capacity,
                "lengths": sorted(self._lengths),
            }
        )
        return bytes(self._serve()["child"])

    def _send(self, reply: dict[str, Any]) -> None:
        self._engine.send_bytes(json.dumps(reply).encode() + b"\n")

    def _serve(self) -> Any:
        try:
            while not (line := self._engine.recv_bytes()).startswith(_NEXT):
                if line.startswith(b'{"op":"mutate"'):
                    asked = json.loads(line)
                    mutated = self._atheris.Mutate(bytes(asked["input"]), asked["capacity"])
                    self._send({"input": list(mutated)})
                else:
                    self._engine.send_bytes(self._answer_case(line))
        except BaseException:  # Atheris would take it for a finding, and write a file of its own.
            os._exit(1)
        return json.loads(line)

    def _answer_case(self, line: bytes) -> bytes:
        self._cases += 1
        if self._cases > _CASES_ALL_WATCHED and self._cases % _CASES_FOR_EACH_WATCHED:
            return self._answer(line)
        seen: set[str] = set()

        def note_file(frame: FrameType, *_: object) -> None:
            if is_the_users(frame):
                seen.add(frame.f_code.co_filename)

        sys.settrace(note_file)
        try:
            return self._answer(line)
        finally:
            sys.settrace(None)
            self._instrument(seen - self._files)
            self._files |= seen

    def _instrument(self, files: set[str]) -> None:
        """Every function of these files, since a rare branch may call one that has not yet run."""
        for function in gc.get_objects() if files else ():
            if type(function) is FunctionType and function.__code__.co_filename in files:
                self._lengths |= _lengths_named_by(function)
                # A function that it cannot rewrite just gives no guidance.
                with suppress(Exception):
                    self._atheris.instrument_func(function)


def _lengths_named_by(function: FunctionType) -> set[int]:
    """Its constants that could be a row's length. Short rows come often enough by chance."""
    code = function.__code__
    values: list[Any] = [
        *code.co_consts,
        *map(function.__globals__.get, code.co_names),
        *(function.__defaults__ or ()),
    ]
    values += [item for value in values if type(value) in (tuple, frozenset) for item in value]
    return {value for value in values if type(value) is int and 24 < value <= 2**18}
