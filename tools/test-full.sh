#!/usr/bin/env bash
# What is too slow for CI. `make test-full` runs this after `make test`.
set -euo pipefail
tools/dependencies.sh build test lint

NUCERT_EXHAUSTIVE=1 build/bin/bounds_test
build/bin/nucert certify --effort thorough
build/venv/bin/python tools/fuzz_catalogue.py build/fuzz/bin/catalogue_fuzzer
make coverage
tools/test-aarch64.sh
tools/test-clusterfuzzlite.sh

# The fuzzing example, as a user's own project.
CC=clang CXX=clang++ cmake -S examples/fuzzing -B build/example -DCMAKE_BUILD_TYPE=Release
cmake --build build/example --parallel "$(nproc)"
status=0
build/bin/nucert fuzz build/example/magic_size_fuzzer --time 120 --work build/example/work || status=$?
((status == 1))

# pip, from git, with nothing built beforehand.
rm -rf build/from-git
python3 -m venv build/from-git
build/from-git/bin/pip install --quiet "git+file://$PWD"
(cd build/from-git && bin/nucert certify --effort quick)

tools/test-catalogue.sh 1 10
