#!/usr/bin/env bash
# Formatting, linters and the type checker, on every tracked file. Needs `make test`'s builds.
set -euo pipefail
tracked() { git ls-files -z -- "$@"; }

tracked '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
tracked '*.sh' .ci/run | xargs -0 shellcheck
build/venv/bin/ruff format --check --quiet .
build/venv/bin/ruff check --quiet .
build/venv/bin/mypy

workflows=(.github/workflows/*.yml examples/ci/*.yml)
build/venv/bin/check-jsonschema --quiet --builtin-schema vendor.github-workflows "${workflows[@]}"
# Debian has no actionlint, so the schema is all that a machine without conda-forge checks.
PATH=$PATH:$PWD/build/actionlint/bin
if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/build/actionlint" --channel conda-forge actionlint=1.7.12
fi
if command -v actionlint >/dev/null; then actionlint "${workflows[@]}"; else echo "actionlint is not installed."; fi

# Each source is checked once, with the flags of the first build that compiles it.
mkdir -p build/lint
build/venv/bin/python - <<'END'
import json
from pathlib import Path

folders = ("build", "build/fuzz", "build/wheel")
builds = [json.loads(Path(folder, "compile_commands.json").read_text()) for folder in folders]
entries = {entry["file"]: entry for build in reversed(builds) for entry in build}
Path("build/lint/compile_commands.json").write_text(json.dumps(list(entries.values())))
END
# The llama.cpp examples need its header, so `make engines` lints them.
# The analyzer's default budget goes mostly on Boost, JSON and GoogleTest internals.
tracked '*.c' '*.cpp' ':!examples/engines' | xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build/lint \
  --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=10000 \
  2>&1 | { grep --line-buffered -v ' warnings\? generated\.$' || true; }
echo "Lint passed."
