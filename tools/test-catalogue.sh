#!/usr/bin/env bash
# Usage: test-catalogue.sh FIRST_SEED LAST_SEED [WHICH...]
# The catalogue's matrix at standard effort, on all cores. The full lists go to build/matrix.
set -euo pipefail
readonly FIRST=$1 LAST=$2 OUT=build/matrix
shift 2
(($# > 0)) || set -- honest faulty single-op
mkdir -p "$OUT"

run() {
  build/bin/nucert-catalogue matrix "$1" "$2" "$2" standard | tee "$3/$1-$2.txt" |
    { grep -v '^ok ' || true; } | sed "s/^/$1, seed $2: /"
  return "${PIPESTATUS[0]}"
}
export -f run

for seed in $(seq "$FIRST" "$LAST"); do
  for which in "$@"; do echo "$which $seed $OUT"; done
done | xargs -L 1 -P "$(nproc)" bash -c 'run "$@"' run
