#!/usr/bin/env bash
# Installs real engines at pinned versions in build/engines/env, and certifies them. Arguments go
# to engines.py. `make engines` runs this after building nucert.
set -euo pipefail
readonly OUT=$PWD/build/engines LLAMA_BUILD=9222
readonly ENV=$OUT/env

conda=$(command -v micromamba mamba conda | head -n 1) ||
  { echo "The engines come from conda-forge: install micromamba, mamba or conda." >&2; exit 1; }
pins=(python=3.11 pip numpy=2.4.6 pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*' "llama.cpp=$LLAMA_BUILD=cpu*")
wanted=$(echo "${pins[@]}" && cat examples/engines/requirements.txt)
if [[ $wanted != "$(cat "$ENV/installed" 2>/dev/null)" ]]; then
  rm -rf "$ENV"
  "$conda" create --quiet --yes --prefix "$ENV" --override-channels --channel conda-forge "${pins[@]}"
  "$ENV/bin/python" -m pip install --quiet --no-deps -r examples/engines/requirements.txt
  echo "$wanted" >"$ENV/installed"
fi
"$ENV/bin/python" -m pip install --quiet --no-deps --force-reinstall --config-settings "build-dir=$OUT/wheel" .

cmake --install build --prefix "$OUT/nucert" >/dev/null
cmake -S examples/engines -B "$OUT/plugins" -DCMAKE_BUILD_TYPE=Release "-DCMAKE_PREFIX_PATH=$OUT/nucert" \
  "-DLLAMA=$ENV" "-DLLAMA_BUILD=b$LLAMA_BUILD" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
cmake --build "$OUT/plugins" >/dev/null
if command -v clang-tidy >/dev/null; then
  clang-tidy --quiet -p "$OUT/plugins" examples/engines/*.c examples/engines/*.cpp
fi

# PyTorch needs that environment's C++ library, whichever package is imported first.
export LD_LIBRARY_PATH=$ENV/lib KERAS_BACKEND=torch OMP_NUM_THREADS=1 MKL_NUM_THREADS=1
"$ENV/bin/python" -m pytest -q -o addopts= -o python_files='check_*.py' examples/engines
"$ENV/bin/python" tools/engines.py "$OUT" "$@"
