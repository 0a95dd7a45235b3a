#!/usr/bin/env bash
# Usage: [TIER=long] test-full.sh
# `make test`, and what is too slow for CI. A second run goes on where the first one stopped.
set -euo pipefail
readonly TIER=${TIER:-short}
if [[ $TIER != short && $TIER != long ]]; then
  echo "TIER must be short or long, but is $TIER." >&2
  exit 2
fi
# shellcheck source=tools/steps.sh
source tools/steps.sh
tools/dependencies.sh build test lint

# pip, from git, with nothing built beforehand.
pip_from_git() {
  rm -rf build/from-git
  python3 -m venv build/from-git
  build/from-git/bin/pip install --quiet "git+file://$PWD"
  cd build/from-git
  bin/nucert certify --effort quick
}

mutants() {
  build/venv/bin/pip install --quiet --no-deps universalmutator==1.14.1 comby==0.0.3
  build/venv/bin/python tools/mutation.py --jobs "$(nproc)"
}

# The PyTorch, JAX and MLX examples, in the engines' environment, which has those packages.
python_examples() {
  # shellcheck source=tools/engines-environment.sh
  source tools/engines-environment.sh
  engines_python -m pytest -q -o addopts= examples/python
}

# The steps that fail most readily come first, since a fix starts the series again.
begin_steps build/test-full
step test make test
step catalogue env EFFORT=quick tools/test-catalogue.sh 1 1 single-op misses pins
step mutants mutants
if [[ $TIER == long ]]; then
  step catalogue-long-rows env EFFORT=quick tools/test-catalogue.sh 1 1 faulty honest long-pins
  step coverage make coverage
  step pip-from-git pip_from_git
  step fuzz-catalogue build/venv/bin/python tools/fuzz_catalogue.py build/fuzz/bin/catalogue_fuzzer
  step clusterfuzzlite tools/test-clusterfuzzlite.sh
  step python-examples python_examples
  step thorough build/bin/nucert certify --effort thorough
  step every-exp env NUCERT_EXHAUSTIVE=1 build/bin/bounds_test
  step aarch64 tools/test-aarch64.sh
  for seed in {1..10}; do
    step "catalogue-standard-$seed" env EFFORT=standard tools/test-catalogue.sh "$seed" "$seed"
  done
fi
end_steps
