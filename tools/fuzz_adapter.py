"""Usage: fuzz_adapter.py REPORT OPTIONS ADAPTER [ARGUMENT...]

Fuzzes what an adapter would serve. OPTIONS is a JSON object of more arguments to nucert.fuzz,
and of the departures to `allow`.
"""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import nucert


def main() -> None:
    report, options, *sys.argv = sys.argv[1:]

    def fuzz(function: Callable[..., Any], **declared: Any) -> None:
        more = json.loads(options)
        more["departures"] = [*declared.get("departures", []), *more.pop("allow")]
        result = nucert.fuzz(function, **(declared | more))
        Path(report).write_text(json.dumps(result.report))
        print(result)

    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    with mock.patch.object(nucert, "serve", fuzz):
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
