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

# The llama.cpp examples need its header, so `make engines` lints them.
tracked '*.c' '*.cpp' ':!examples/engines' | xargs -0 build/venv/bin/python tools/tidy.py
echo "Lint passed."
