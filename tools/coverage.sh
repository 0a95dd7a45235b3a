#!/usr/bin/env bash
# Replays the tracked fuzz corpus, and fails unless it covers enough of src/ and reference/.
set -euo pipefail
readonly LEAST_LINES=95 LEAST_BRANCHES=90 OUT=build/coverage

rm -f "$OUT"/*.profraw
for target in step midpoint probs loop batch invalid raw changing_row c_api chain_api; do
  LLVM_PROFILE_FILE="$OUT/$target.profraw" "$OUT/bin/fuzz_$target" -runs=0 "corpus/fuzz/$target" \
    2>"$OUT/$target.log"
done
llvm-profdata merge -o "$OUT/corpus.profdata" "$OUT"/*.profraw

programs=("$OUT/bin/production_fuzzer" -object="$OUT"/bin/fuzz_{changing_row,c_api,chain_api})
cov() { llvm-cov "$@" -instr-profile "$OUT/corpus.profdata" "${programs[@]}" src reference; }
cov show -format=html -show-branches=count -output-dir "$OUT/html"
cov report | awk -v lines=$LEAST_LINES -v branches=$LEAST_BRANCHES '
  $1 == "TOTAL" {
    print "src/ and reference/: " $10 " of lines, " $13 " of branches"
    enough = $10 + 0 >= lines && $13 + 0 >= branches
  }
  END { exit !enough }' || { echo "That is under $LEAST_LINES% and $LEAST_BRANCHES%." >&2; exit 1; }
echo "The report is $OUT/html/index.html"
