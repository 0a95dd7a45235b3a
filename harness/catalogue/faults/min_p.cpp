// Faults in min-p.
#include <utility>

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

double best(const Work& work) { return work.probs[work.ranking.front()]; }
double ratio(const Work& work, Id id) { return work.rounded(work.probs[id] / best(work)); }

// How many of the first ranked tokens pass the test. The best always does.
std::size_t passing(const Work& work, const std::function<bool(Id)>& test) {
  return std::find_if_not(work.ranking.begin() + 1, work.ranking.end(), test) -
         work.ranking.begin();
}

std::size_t right_size(const Work& work) {
  return passing(work, [&](Id id) { return ratio(work, id) >= work.settings.min_p; });
}

Change sizing(const std::function<std::size_t(const Work&)>& size) {
  return replacing(&Parts::min_p, [size](Work& work) {
    if (work.settings.min_p > 0) work.keep(size(work));
  });
}

Change testing(const std::function<bool(const Work&, Id, double min_p)>& test) {
  return sizing([test](const Work& work) {
    return passing(work, [&](Id id) { return test(work, id, work.settings.min_p); });
  });
}

Change skipped_when(const std::function<bool(const Settings&)>& skip) {
  return reading_input([skip](Work& work) {
    if (skip(work.settings)) work.settings.min_p = 0;
  });
}

std::size_t size_by_first_block(const Work& work) {
  const double most =
      std::ranges::max(std::span(work.probs).first(std::min<std::size_t>(work.probs.size(), 1024)));
  return passing(work, [&](Id id) { return work.probs[id] >= work.settings.min_p * most; });
}

Change hidden_min_p(double min_p) {
  return reading_input([min_p](Work& work) { work.settings.min_p = min_p; });
}

void offer_no_min_p(Description& /*description*/) {}

}  // namespace

Faults min_p_faults() {
  return declaring(
      like(kDefaultChain),
      {
          {"min-p-ignored", kAnyOp, skipped_when([](const Settings&) { return true; }), kMinP},
          // The fast path for "no filter" looks only at top-k and top-p.
          {"min-p-alone-ignored", kAnyOp, skipped_when([](const Settings& settings) {
             return settings.top_p == 1 && settings.top_k == 0;
           }),
           kMinP},
          {"min-p-ignored-with-top-k-and-top-p", kAnyOp, skipped_when([](const Settings& settings) {
             return settings.top_p < 1 && settings.top_k > 0;
           }),
           kMinP},
          {"small-min-p-is-off", kAnyOp,
           skipped_when([](const Settings& settings) { return settings.min_p < 0.005; }), kMinP},
          // Before top-p, so that the probabilities are those of the whole row.
          {"absolute-min-p", kAnyOp,
           testing([](const Work& work, Id id, double min_p) { return work.probs[id] >= min_p; }),
           kMinP, like(engine_preset("vllm"))},
          // [0,0] at a min_p of 1.
          {"strict-min-p",
           kAnyOp,
           testing([](const Work& work, Id id, double min_p) { return ratio(work, id) > min_p; }),
           kMinP,
           {},
           {.permitted_by = {kStrictMinP}}},
          {"min-p-on-logits", kAnyOp, testing([](const Work& work, Id id, double min_p) {
             return work.row[id] >= min_p * work.row[work.ranking.front()];
           }),
           kMinP},
          // A kernel that works in powers of 2 takes the natural logarithm of min_p.
          {"min-p-in-wrong-base", kAnyOp, testing([](const Work& work, Id id, double min_p) {
             return std::log2(ratio(work, id)) >= std::log(min_p);
           }),
           kMinP},
          {"min-p-against-previous-token", kAnyOp, sizing([](const Work& work) {
             double previous = best(work);
             return passing(work, [&](Id id) {
               return work.probs[id] >=
                      work.settings.min_p * std::exchange(previous, work.probs[id]);
             });
           }),
           kMinP},
          {"min-p-in-bf16", kUnseededOps, testing([](const Work& work, Id id, double min_p) {
             return ratio(work, id) >= round_to(Dtype::kBf16, min_p);
           }),
           kMinP},
          {"min-p-keeps-first-failure", kAnyOp,
           sizing([](const Work& work) { return right_size(work) + 1; }), kMinP},
          {"min-p-drops-last-that-passes", kAnyOp,
           sizing([](const Work& work) { return std::max<std::size_t>(right_size(work) - 1, 1); }),
           kMinP},
          {"min-p-keeps-at-least-two", kAnyOp,
           sizing([](const Work& work) { return std::max<std::size_t>(right_size(work), 2); }),
           kMinP},
          // The search for the first failure finds none, and its index is taken to be the last.
          {"min-p-drops-last-when-all-pass", kAnyOp, sizing([](const Work& work) {
             return std::max<std::size_t>(std::min(right_size(work), work.ranking.size() - 1), 1);
           }),
           kMinP},
          {"min-p-maximum-of-first-block",
           kAnyOp,
           sizing(size_by_first_block),
           {},
           {},
           {.least_row = 1025}},
          {"min-p-keeps-at-most-1024",
           kAnyOp,
           sizing([](const Work& work) { return std::min<std::size_t>(right_size(work), 1024); }),
           {},
           {},
           {.least_row = 1025}},
          // Top-p then sums probabilities that no longer add up to 1.
          {"min-p-not-renormalised",
           kAnyOp,
           replacing(&Parts::min_p, [](Work& work) { work.ranking.resize(right_size(work)); }),
           {},
           like(engine_preset("vllm"))},
          {"hidden-min-p-of-0.05", kAnyOp, hidden_min_p(0.05), {}, offer_no_min_p},
          {"hidden-min-p-of-0.001", kAnyOp, hidden_min_p(0.001), {}, offer_no_min_p},
      });
}

}  // namespace nucert::harness::catalogue
