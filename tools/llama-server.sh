#!/usr/bin/env bash
# Usage: llama-server.sh install|check   The llama-server that tests/test_server.py certifies.
set -euo pipefail
readonly PREFIX=$PWD/build/llama-server PIN='llama.cpp=9222=cpu*'

if [[ ${1:?install or check} == check ]]; then
  [[ -x ${NUCERT_LLAMA_SERVER:-$PREFIX/bin/llama-server} ]] ||
    echo "The tests against a real server were skipped: run tools/llama-server.sh install." >&2
elif [[ $(cat "$PREFIX/installed" 2>/dev/null) != "$PIN" ]]; then
  for conda in micromamba mamba conda; do
    command -v "$conda" >/dev/null || continue
    rm -rf "$PREFIX"
    "$conda" create --quiet --yes --prefix "$PREFIX" --override-channels --channel conda-forge "$PIN"
    echo "$PIN" >"$PREFIX/installed"
    exit
  done
  echo "llama-server was not installed. It comes from conda-forge: install micromamba, mamba or conda." >&2
fi
