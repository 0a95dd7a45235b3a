#!/usr/bin/env bash
# Runs .clusterfuzzlite/build.sh as ClusterFuzzLite does, then runs what it made from elsewhere.
set -euo pipefail
# Its compiler is a recent Clang. The libc++ of Clang 14 has no ranges.
tools/dependencies.sh build libcxx
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/out" "$scratch/work"

flags="-O1 -fno-omit-frame-pointer -fsanitize=address -fsanitize=fuzzer-no-link"
# The Boost of Debian 12 must be told that libc++ has no std::unary_function.
flags+=" -DBOOST_NO_CXX98_FUNCTION_BASE"
# Debian's libFuzzer is built on libstdc++; ClusterFuzzLite's own needs no such addition.
CC=clang-19 CXX=clang++-19 CFLAGS="$flags" CXXFLAGS="$flags -stdlib=libc++" OUT="$scratch/out" \
  WORK="$scratch/work" LIB_FUZZING_ENGINE="-fsanitize=fuzzer -l:libstdc++.so.6" \
  .clusterfuzzlite/build.sh >"$scratch/log" 2>&1 || { tail -40 "$scratch/log"; exit 1; }

mv "$scratch/out" "$scratch/moved"
rm -rf "$scratch/work"
cd "$scratch"
libraries=$(ldd moved/fuzz_step)
[[ $libraries == *libc++.so* && $libraries == *moved/lib/libhwy* && $libraries == *moved/lib/libgmp* ]]
count=0
for seeds in moved/*_seed_corpus.zip; do
  target=${seeds%_seed_corpus.zip}
  python3 -m zipfile -e "$seeds" "seeds-$count"
  "$target" -runs=1000 -seed=1 "seeds-$count" >log 2>&1 || { tail -40 log; exit 1; }
  grep -q 'seed corpus: files: [1-9]' log
  count=$((count + 1))
done
# Each target has its seeds, and so was run.
((count > 0 && count == $(find moved -maxdepth 1 -name 'fuzz_*' ! -name '*.*' | wc -l)))
echo "ClusterFuzzLite's build gives $count targets that run from elsewhere."
