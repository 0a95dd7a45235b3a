// The diagnosis that each catalogued fault must get, through each op that can show it. The pins are
// model-labelled.
#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "harness/catalogue/catalogue.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// A mistake with its value, and the faults that are that mistake. Those under "unknown" are not
// among the known mistakes, and must not be taken for one.
const std::map<std::string, std::set<std::string>> kPins = {
    {"crossing-token-dropped", {"drops-crossing-token"}},
    {"extra-token", {"keeps-one-too-many"}},
    {"strict-comparison top_p", {"strict-threshold", "strict-threshold-keeping-ties"}},
    {"empty-nucleus",
     {"empty-at-tiny-p", "empty-at-small-p", "no-keep-one-rule", "prefilter-drops-every-token"}},
    {"threshold-never-reached",
     {"not-found-keeps-first", "not-found-runs-past-end", "not-found-throws",
      "not-found-throws-below-1", "not-found-keeps-first-below-1"}},
    {"cut-at-one-minus-p", {"cut-at-one-minus-p"}},
    {"ties-kept top_p", {"tied-group-stays"}},
    {"ties-dropped", {"tied-group-goes"}},
    {"no-cut", {"top-p-ignored-with-top-k", "top-p-ignored"}},
    {"link-order",
     {"top-p-on-whole-row", "temperature-after-cut", "bias-after-temperature",
      "frequency-after-temperature", "top-p-before-top-k", "top-k-before-top-p",
      "min-p-before-top-p", "min-p-after-top-p", "min-p-before-temperature",
      "temperature-after-every-cut", "temperature-before-every-cut", "temperature-before-min-p",
      "bias-after-repetition", "bias-before-repetition", "presence-before-repetition",
      "frequency-before-repetition"}},
    {"narrow-arithmetic bf16",
     {"running-sum-in-bf16", "temperature-divides-in-bf16", "probs-in-bf16", "logprob-in-bf16"}},
    {"narrow-arithmetic f16", {"running-sum-in-f16", "probs-in-f16", "logprob-in-f16"}},
    {"no-cut 0.9999", {"nearly-one-top-p-is-off"}},
    {"least-likely-first", {"sorted-ascending"}},
    {"not-sorted", {"not-sorted"}},
    {"tie-order",
     {"ties-to-larger-id", "unstable-sort", "negative-zero-ranks-lower",
      "greedy-tie-to-lowest-lane"}},
    {"wrong-temperature not greedy", {"greedy-samples", "undeclared-temperature-0-samples"}},
    {"noise-at-its-end", {"watched-infinite-noise"}},
    {"hidden-top-k 5", {"hidden-top-k-of-5"}},
    {"hidden-top-k 50", {"hidden-top-k-of-50"}},
    {"softmax-overflow", {"no-max-subtraction"}},
    {"softmax-twice", {"softmax-twice"}},
    {"wrong-temperature squared", {"temperature-twice"}},
    {"wrong-temperature 1e-05", {"tiny-temperature-is-greedy"}},
    {"narrow-arithmetic f32", {"float32-inside"}},
    {"finite-mask", {"masked-token-drawn"}},
    {"rank-for-id", {"returns-rank"}},
    {"wrong-scan-order rank", {"scans-in-rank-order"}},
    {"draw-not-renormalised", {"no-renormalisation"}},
    {"inclusive-draw", {"inclusive-draw", "zero-draw-picks-excluded"}},
    {"wrong-fallback",
     {"fallback-last-id", "fallback-minus-one", "fallback-first-kept", "fallback-throws"}},
    {"invalid-input-accepted",
     {"nan-gives-token-0", "infinity-gives-token-0", "all-masked-gives-token-0", "nan-crashes",
      "infinity-crashes", "all-masked-crashes", "min-p-above-1-accepted",
      "repetition-penalty-of-0-is-off"}},
    {"batch-shares-setting top_p", {"batch-uses-first-top-p"}},
    {"batch-shares-setting seed", {"batch-shares-first-seed"}},
    {"batch-shares-setting top_k", {"batch-uses-largest-top-k"}},
    {"mixed-batch top_k", {"batch-top-k-needs-every-row"}},
    {"seed-depends-on-batch", {"batch-seeds-by-position"}},
    {"batch-shares-setting min_p", {"batch-uses-first-min-p"}},
    {"batch-shares-setting logit_bias", {"batch-uses-first-bias"}},
    {"batch-shares-setting frequency_penalty", {"batch-uses-first-frequency-penalty"}},
    {"mixed-batch min_p", {"batch-min-p-needs-every-row"}},
    {"mixed-batch repetition_penalty", {"batch-repetition-needs-every-row"}},
    {"mixed-batch logit_bias", {"batch-packs-biases"}},
    {"stale-state",
     {"stale-scratch", "first-settings-stick", "cache-keyed-on-row-ends", "min-p-sticks",
      "bias-sticks", "history-sticks", "cut-skipped-one-call-in-50"}},
    {"input-overwritten", {"overwrites-logits", "overwrites-draws", "edits-in-place"}},
    {"read-past-end", {"loads-past-end"}},
    {"generator-not-advanced", {"generator-does-not-advance"}},
    {"seed-ignored", {"seed-ignored", "seeded-from-a-counter"}},
    {"first-step-reused draw", {"first-draw-reused"}},
    {"limit-off-by-one 1", {"one-past-the-limit"}},
    {"eos-left-out", {"eos-left-out"}},
    {"eos-ignored", {"no-stop-at-eos", "first-token-skips-eos-check"}},
    {"seed-plus-step", {"seed-plus-step"}},
    {"ignored-setting min_p",
     {"min-p-ignored", "min-p-alone-ignored", "min-p-ignored-with-top-k-and-top-p"}},
    {"absolute-min-p", {"absolute-min-p"}},
    {"min-p-off-by-one 1", {"min-p-keeps-first-failure"}},
    {"min-p-off-by-one -1", {"min-p-drops-last-that-passes"}},
    {"strict-comparison min_p", {"strict-min-p"}},
    {"min-p-on-logits", {"min-p-on-logits"}},
    {"hidden-min-p 0.05", {"hidden-min-p-of-0.05"}},
    {"hidden-min-p 0.001", {"hidden-min-p-of-0.001"}},
    {"ignored-setting logit_bias", {"bias-ignored", "greedy-skips-bias"}},
    {"wrong-bias logit_bias", {"bias-replaces-logit", "bias-added-twice"}},
    {"penalty-sign repetition_penalty",
     {"repetition-always-divides", "repetition-skips-negative-logits"}},
    {"penalty-count repetition_penalty", {"repetition-for-each-occurrence"}},
    {"penalty-count presence_penalty",
     {"presence-for-each-occurrence", "presence-needs-two-occurrences"}},
    {"ignored-setting presence_penalty",
     {"presence-alone-ignored", "negative-presence-ignored", "presence-ignored-with-frequency"}},
    {"penalty-count frequency_penalty", {"frequency-counts-once", "frequency-counts-repeats-only"}},
    {"wrong-history all",
     {"presence-counts-prompt", "frequency-counts-prompt", "repetition-counts-prompt"}},
    {"wrong-history output", {"repetition-skips-prompt"}},
    {"wrong-history 64", {"hidden-window-of-64"}},
    {"wrong-history 1024", {"hidden-window-of-1024"}},
    {"wrong-history 0", {"window-ignored", "window-only-for-repetition"}},
    {"wrong-history 65", {"window-one-too-long"}},
    {"wrong-history 19", {"window-one-too-short"}},
    {"wrong-history not extended", {"new-token-not-counted"}},
    {"log-probability-point temperature", {"logprob-not-renormalised"}},
    {"log-probability-point top_p", {"logprob-misses-min-p"}},
    {"log-probability-point raw", {"logprob-raw-for-final"}},
    {"log-probability-point final", {"logprob-final-for-raw"}},
    {"log-probability-point logit_bias", {"raw-logprob-sees-bias", "logprob-misses-temperature"}},
    {"log-probability-point presence_penalty", {"logprob-misses-frequency-penalty"}},
    {"log-probability-point min_p", {"final-logprob-misses-late-temperature"}},
    {"values-not-renormalised", {"probs-not-renormalised"}},
    {"values-softmax-twice", {"probs-get-second-softmax"}},
    {"values-uniform", {"probs-uniform"}},
    {"values-untempered", {"logits-lose-temperature"}},
    {"log-probability-base 2", {"logprob-in-base-2"}},
    {"ignored-setting repetition_penalty", {"repetition-below-1-ignored"}},
    {"valid-input-fails one token", {"crashes-on-one-token"}},
    {"edit-skips-token logit_bias", {"bias-skips-token-0", "bias-skips-last-token"}},
    {"penalty-after-softmax repetition_penalty", {"repetition-after-subtracting-maximum"}},
    {"wrong-history not the first", {"history-skips-first-of-prompt"}},
    {"wrong-history not the newest", {"history-skips-newest"}},
    {"edit-skips-token penalties", {"history-skips-token-0", "history-skips-last-token"}},
    {"penalties-swapped", {"presence-and-frequency-swapped"}},
    {"finite-mask 0", {"cut-logits-set-to-0"}},
    {"ignored-setting penalties", {"greedy-skips-penalties"}},
    {"hidden-top-k 1024", {"shortlist-of-1024"}},
    {"hidden-top-k 2000", {"hidden-top-k-of-2000"}},
    {"hidden-top-k 4096", {"draws-among-4096"}},
    {"hidden-top-k 16", {"long-rows-keep-16"}},
    {"hidden-top-k 256", {"long-rows-keep-256"}},
    {"hidden-top-k 8192", {"long-rows-keep-8192"}},
    {"hidden-top-k 64", {"longest-rows-keep-64"}},
    {"cut-token-drawn",
     {"stray-tokens-by-length", "stray-tokens-beside-one", "stray-tokens-beside-a-few"}},
    {"hidden-top-k 4", {"middling-rows-keep-4"}},
    {"unknown",
     {"last-token-lost-at-32064",
      "last-token-lost-at-129280",
      "last-token-lost-at-16385",
      "strided-row-read-as-packed",
      "nan-row-spoils-its-batch",
      "batches-of-256-ignore-top-p",
      "unseeded-row-unseeds-its-batch",
      "cold-rows-overflow-f16",
      "watched-top-p-short-by-0.01",
      "watched-shortlist-of-20000",
      "watched-tail-under-1e-6-lost",
      "watched-temperature-over-by-0.01",
      "hangs-on-tied-edge",
      "last-radix-pass-skipped",
      "top-k-starved-by-block",
      "top-k-in-16-bits",
      "top-k-ties-left-out-of-sum",
      "max-of-signed-bits",
      "rescale-forgets-temperature",
      "cubic-fast-exp",
      "exp-exponent-wraps",
      "tail-skipped",
      "tail-read-past-end",
      "zero-padding-drawn",
      "masked-warp-poisons-sum",
      "epsilon-revives-zero-probs",
      "f16-subnormal-probs-flushed",
      "rank-scan-unsorted-at-top-p-1",
      "fallback-to-masked-token",
      "draw-adds-epsilon",
      "draw-clamps-rare-tokens",
      "draw-prunes-rare-tokens",
      "gumbel-noise-of-8-bits",
      "race-multiplies-by-noise",
      "batch-uses-first-ranking",
      "batch-ignores-stride",
      "batch-seeds-by-position-past-8",
      "ties-differ-in-a-batch",
      "ties-differ-past-8-rows",
      "ties-differ-past-64-rows",
      "ties-differ-in-odd-rows",
      "ties-differ-beside-other-top-p",
      "batch-uses-first-prompt",
      "batch-pads-history-with-token-0",
      "batch-carries-history-to-next-row",
      "ties-differ-each-call",
      "ties-differ-one-call-in-20",
      "ties-follow-last-row",
      "draw-buffer-not-refilled",
      "two-draws-a-token",
      "reads-past-last-draw",
      "row-length-from-first-step",
      "small-min-p-is-off",
      "min-p-in-wrong-base",
      "min-p-against-previous-token",
      "min-p-in-bf16",
      "min-p-keeps-at-least-two",
      "min-p-drops-last-when-all-pass",
      "min-p-not-renormalised",
      "bias-wraps-negative-ids",
      "ban-is-minus-100",
      "minus-100-is-a-ban",
      "bias-in-bf16",
      "bias-assumed-sorted",
      "bias-holds-128-entries",
      "maximum-from-before-bias",
      "bias-on-first-step-only",
      "repetition-in-f16",
      "repetition-sign-from-before-bias",
      "frequency-counts-in-8-bits",
      "frequency-as-a-share",
      "frequency-capped-at-2",
      "prompt-waits-for-output",
      "history-clamps-ids",
      "history-wraps-negative-ids",
      "history-mask-lacks-last-word",
      "window-keeps-oldest",
      "window-evicts-every-copy",
      "window-for-prompt-and-output-apart",
      "new-token-counted-twice",
      "new-token-joins-prompt",
      "new-token-counted-late",
      "window-does-not-slide",
      "top-k-before-edits",
      "batches-take-min-p-first",
      "logprob-without-log-sum",
      "logprob-of-best-token",
      "logprob-gathered-by-rank",
      "greedy-raw-logprob-is-0",
      "logprob-floored-at-1e-10",
      "logprob-a-step-late",
      "logprob-of-eos-is-0",
      "logprobs-one-short",
      "batch-reports-first-logprobs",
      "kept-set-misses-min-p",
      "light-half-short-by-0.02",
      "wide-light-half-short-by-0.02",
      "probs-left-sorted",
      "row-logprobs-right-only-where-drawn",
      "row-logprobs-keep-cut-tokens",
      "row-logprobs-lose-a-token",
      "top-logprobs-skip-the-best",
      "top-logprobs-ids-sorted",
      "uniform-of-11-bits",
      "batch-shares-refills",
      "ids-in-16-bits",
      "scan-carries-one-block",
      "long-batch-shares-temperature",
      "eos-compared-in-16-bits",
      "long-tempered-rows-keep-32",
      "long-rows-with-top-k-keep-16",
      "long-rows-at-usual-top-p-keep-128",
      "long-batched-rows-keep-256",
      "long-rows-keep-one-too-many",
      "wide-nucleus-short-by-0.5",
      "wide-nucleus-short-by-0.02",
      "wide-nucleus-over-by-0.02",
      "wide-nucleus-short-by-0.005",
      "wide-nucleus-over-by-0.005",
      "middling-nucleus-over-by-0.01",
      "widest-nucleus-short-by-0.05",
      "min-p-maximum-of-first-block",
      "min-p-keeps-at-most-1024",
      "bias-ids-in-16-bits",
      "bias-only-on-candidates",
      "many-large-biases-lose-the-cut",
      "history-ids-in-16-bits",
      "long-rows-take-min-p-first",
      "logprob-over-1024-candidates"}},
};

// Through these ops a fault shows too little to be named, so it must be "unknown".
const std::set<std::string> kUnnamed = {
    "prefilter-drops-every-token/nucleus", "batch-packs-biases/sample_seeded",
    "cut-skipped-one-call-in-50/generate_seeded", "draws-among-4096/generate_seeded",
    "long-rows-keep-16/generate_seeded"};

// Long rows take most of the time, so only a fault that needs one is sent any.
constexpr std::size_t kLongestRow = 300;

std::string fault_of(const catalogue::Entry& entry) {
  return entry.description.name.substr(0, entry.description.name.find('/'));
}

std::string pin_of(const catalogue::Entry& entry) {
  const std::string& name = entry.description.name;
  if (kUnnamed.contains(name.substr(0, name.rfind('/')))) return "unknown";
  const auto pin = std::ranges::find_if(
      kPins, [&](const auto& one) { return one.second.contains(fault_of(entry)); });
  return pin == kPins.end() ? "" : pin->first;
}

std::string title_of(const Cause& cause) {
  std::string title = cause.id;
  // Its number is the largest top_p that showed it, which depends on the op.
  if (title == "empty-nucleus") return title;
  if (const auto* number = std::get_if<double>(&cause.value))
    title += " " + rounded_text(*number, 6);
  if (const auto* word = std::get_if<std::string>(&cause.value)) title += " " + *word;
  return title;
}

// The mistakes that are named, or else "unknown". Empty if the fault did not show, which is for the
// catalogue's matrix to judge.
std::set<std::string> names_for(catalogue::Entry entry) {
  if (entry.conditions.least_row <= kLongestRow) entry.description.most_vocab = kLongestRow;
  catalogue::PlainSampler sampler(entry.description, entry.change);
  const Report report =
      certify(sampler, {entry.description, entry.level}, Effort::kQuick, 1, {.fail_fast = true});
  std::set<std::string> named;
  for (const MistakeFinding& mistake : report.mistakes) named.insert(title_of(mistake.cause));
  if (named.size() > 1) named.erase("unknown");
  return named;
}

enum class Group {
  kNamedThroughFirstOp,  // The first op of a fault is the one that shows the most.
  kOtherShortRows,
  kLongRows,
};

void expect_pins(Group wanted) {
  std::size_t shown = 0;
  std::string last;
  for (const catalogue::Entry& entry : catalogue::entries()) {
    if (!entry.faulty || entry.has_all_ops()) continue;
    const bool first_op = std::exchange(last, fault_of(entry)) != fault_of(entry);
    const Group group = entry.conditions.least_row > kLongestRow ? Group::kLongRows
                        : first_op && pin_of(entry) != "unknown" ? Group::kNamedThroughFirstOp
                                                                 : Group::kOtherShortRows;
    if (group != wanted) continue;
    const std::set<std::string> found = names_for(entry);
    if (found.empty() &&
        (group != Group::kNamedThroughFirstOp || entry.conditions.within_rounding)) {
      std::printf("did not show: %s\n", entry.description.name.c_str());
      continue;
    }
    EXPECT_EQ(found, std::set{pin_of(entry)}) << entry.description.name;
    ++shown;
  }
  std::printf("%zu diagnoses were compared with their pins\n", shown);
  EXPECT_GT(shown, 0);
}

TEST(CataloguedFaults, EachHaveAPin) {
  for (const catalogue::Entry& entry : catalogue::entries())
    EXPECT_TRUE(!entry.faulty || entry.engine || !pin_of(entry).empty()) << entry.description.name;
}

TEST(CataloguedFaults, GetTheirNames) { expect_pins(Group::kNamedThroughFirstOp); }

// tools/test-catalogue.sh runs these.
TEST(CataloguedFaults, DISABLED_KeepTheirPinsThroughEachOp) { expect_pins(Group::kOtherShortRows); }
TEST(CataloguedFaults, DISABLED_KeepTheirPinsOnLongRows) { expect_pins(Group::kLongRows); }

}  // namespace
}  // namespace nucert::harness
