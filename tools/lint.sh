#!/usr/bin/env bash
# Formatting, linters and the type checker, on every tracked file. Needs `make test`'s builds.
set -euo pipefail
tracked() { git ls-files -z -- "$@"; }

tracked '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
tracked '*.sh' .ci/run | xargs -0 shellcheck
build/venv/bin/ruff format --check --quiet .
build/venv/bin/ruff check --quiet .
build/venv/bin/mypy

# Each source is checked once, with the flags of the first build that compiles it.
mkdir -p build/lint
build/venv/bin/python - <<'END'
import json
from pathlib import Path

builds = [json.loads(Path(folder, "compile_commands.json").read_text()) for folder in ("build", "build/fuzz")]
entries = {entry["file"]: entry for build in reversed(builds) for entry in build}
Path("build/lint/compile_commands.json").write_text(json.dumps(list(entries.values())))
END
# The analyzer's default budget goes mostly on Boost, JSON and GoogleTest internals.
tracked '*.c' '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build/lint \
  --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=10000 \
  2>&1 | { grep --line-buffered -v ' warnings\? generated\.$' || true; }
echo "Lint passed."
