#!/usr/bin/env bash
# Usage: [EFFORT=quick] test-catalogue.sh FIRST_SEED LAST_SEED [WHICH...]
# The catalogue on rows of every length, on all cores, by default at standard effort. WHICH is a
# group or name of nucert-catalogue's, "departures", "misses", or "pins" or "long-pins" for the
# pinned diagnoses. The lists go to build/matrix.
set -euo pipefail
readonly FIRST=$1 LAST=$2
export OUT=build/matrix EFFORT=${EFFORT:-standard}
shift 2
(($# > 0)) || set -- honest faulty single-op departures
mkdir -p "$OUT"

run() {
  local catalogue=build/bin/nucert-catalogue runs=("$2" "$2" "$EFFORT")
  local pins=(build/bin/diagnosis_test --gtest_also_run_disabled_tests --gtest_brief=1)
  case $1 in
    single-op) "$catalogue" screen single-op "${runs[@]}" ;;
    departures) "$catalogue" departures faulty "${runs[@]}" ;;
    misses) "$catalogue" misses "" "${runs[@]}" ;;
    pins) "${pins[@]}" --gtest_filter='*ThroughEachOp' ;;
    long-pins) "${pins[@]}" --gtest_filter='*OnLongRows' ;;
    *) "$catalogue" matrix "$1" "${runs[@]}" ;;
  esac | tee "$OUT/${1//\//-}-$2.txt" |
    { grep -v '^ok ' || true; } | sed "s|^|$1, seed $2: |"
  return "${PIPESTATUS[0]}"
}
export -f run

for seed in $(seq "$FIRST" "$LAST"); do
  for which in "$@"; do echo "$which $seed"; done
done | xargs -L 1 -P "$(nproc)" bash -c 'run "$@"' run
