#!/usr/bin/env bash
# Builds the fuzz targets into $OUT. CMake takes $CC, $CXX, $CFLAGS and $CXXFLAGS by itself.
set -euo pipefail
build="${WORK:-$(mktemp -d)}/nucert-build"

# The targets run in another container, so the libraries that it lacks go with them. An old-style
# RPATH also serves those libraries' own needs.
cmake -S . -B "$build" -DNUCERT_FUZZ=ON -DCMAKE_BUILD_TYPE=None -DNUCERT_FUZZ_FLAGS= \
  -DNUCERT_FUZZ_ENGINE="$LIB_FUZZING_ENGINE" -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
  -DCMAKE_INSTALL_RPATH="\$ORIGIN/lib" -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags
cmake --build "$build" --parallel "$(nproc)" --target all_fuzzers

mkdir -p "$OUT/lib"
for target in "$build"/bin/fuzz_*; do
  name=$(basename "$target")
  cp "$target" "$OUT/"
  ldd "$target" | awk '$1 ~ /^lib(csv|hwy|mpfi|mpfr|gmp)\./ { print $3 }' | xargs -r cp -L -t "$OUT/lib"
  rm -f "$OUT/${name}_seed_corpus.zip"
  find corpus -type f \( -path "corpus/fuzz/${name#fuzz_}/*" -o -path "corpus/inputs/${name#fuzz_}/*" \) |
    zip -q -j "$OUT/${name}_seed_corpus.zip" -@
done
