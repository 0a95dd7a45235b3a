#!/usr/bin/env bash
# Installs real engines at pinned versions in build/engines/env, and certifies them. Arguments go
# to engines.py. `make engines` runs this after building nucert.
set -euo pipefail
# shellcheck source=tools/engines-environment.sh
source tools/engines-environment.sh
readonly OUT=$PWD/build/engines

cmake --install build --prefix "$OUT/nucert" >/dev/null
cmake -S examples/engines -B "$OUT/plugins" -DCMAKE_BUILD_TYPE=Release "-DCMAKE_PREFIX_PATH=$OUT/nucert" \
  "-DLLAMA=$ENV" "-DLLAMA_BUILD=b$LLAMA_BUILD" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
cmake --build "$OUT/plugins" >/dev/null
if command -v clang-tidy >/dev/null; then
  clang-tidy --quiet -p "$OUT/plugins" examples/engines/*.c examples/engines/*.cpp
fi

engines_python tools/engines.py "$OUT" "$@"
