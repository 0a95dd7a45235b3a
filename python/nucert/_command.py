"""The `nucert` command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = Path(__file__).parent / "bin/nucert"


def environment() -> dict[str, str]:
    """The program unpacks .npz and torch.save files with this Python, and its PyTorch."""
    return {"NUCERT_PYTHON": sys.executable, **os.environ}


def main() -> NoReturn:
    # Python ignores these, and an ignored signal stays ignored in the next program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Reports repeat this word in the commands that they suggest.
    name = str(PROGRAM) if sys.argv[0].endswith("__main__.py") else sys.argv[0]
    os.execve(PROGRAM, [name, *sys.argv[1:]], environment())
