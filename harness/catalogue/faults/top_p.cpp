// Faults in where top-p cuts the ranking.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

bool never_reaches(const Work& work) { return work.sum_of(work.ranking) < work.settings.top_p; }

std::size_t count_at_least(const Work& work, double least) {
  return static_cast<std::size_t>(std::count_if(work.ranking.begin(), work.ranking.end(),
                                                [&](Id id) { return work.probs[id] >= least; }));
}

void prefilter_light_tokens(Work& work) {
  if (work.ranking.size() < 2) return;
  const double cutoff = (1 - work.settings.top_p) / static_cast<double>(work.ranking.size() - 1);
  if (work.probs[work.ranking.front()] < cutoff) work.ranking = {std::ranges::min(work.ranking)};
}

Change summing_in(Dtype dtype) {
  return keeping([dtype](Work& work) {
    std::size_t size = 0;
    for (double sum = 0; size < work.ranking.size() && sum < work.settings.top_p;)
      sum = round_to(dtype, sum + work.probs[work.ranking[size++]]);
    return size;
  });
}

// As the first index of an empty search does.
std::size_t size_or_throw(const Work& work) {
  if (never_reaches(work)) throw std::out_of_range("no cumulative value reaches top_p");
  return honest_size(work);
}

}  // namespace

Faults top_p_faults() {
  return {
      {"drops-crossing-token", kAnyOp,
       keeping([](Work& work) { return std::max<std::size_t>(honest_size(work) - 1, 1); }),
       kNucleusMinimality},
      {"keeps-one-too-many", kAnyOp,
       keeping([](Work& work) { return std::min(honest_size(work) + 1, work.ranking.size()); }),
       kNucleusMinimality},
      {"strict-threshold",
       kAnyOp,
       keeping(strict_size),
       kInclusiveThreshold,
       {},
       {.permitted_by = {kStrictThreshold}}},
      // Only equal logits give sums that do not round, and there the tie is kept either way.
      {"strict-threshold-keeping-ties",
       kAnyOp,
       replacing(&Parts::cut, [](Work& work) { keep_with_ties(work, strict_size(work)); }),
       kInclusiveThreshold,
       both(departing({kTopPKeepsTies}), taking(Input::kLogits, Dtype::kF32)),
       {.permitted_by = {kStrictThreshold}, .within_rounding = true}},
      {"empty-at-tiny-p", kAnyOp, keeping([](Work& work) {
         return work.rounded(1 - work.settings.top_p) == 1 ? 0 : honest_size(work);
       }),
       kNucleusMinimality},
      // The same in bfloat16, where 1 - top_p is already 1 at a top_p of 0.001.
      {"empty-at-small-p", kAnyOp, keeping([](Work& work) {
         return round_to(Dtype::kBf16, 1 - work.settings.top_p) == 1 ? 0 : honest_size(work);
       })},
      {"no-keep-one-rule", kAnyOp, keeping([](Work& work) {
         return work.probs[work.ranking[0]] > work.settings.top_p ? 0 : honest_size(work);
       })},
      {"not-found-keeps-first", kAnyOp,
       keeping([](Work& work) { return never_reaches(work) ? 1 : honest_size(work); }),
       kNucleusMinimality},
      {"not-found-runs-past-end", kAnyOp, keeping([](Work& work) {
         return never_reaches(work) ? throw Died{Reply::Kind::kCrash} : honest_size(work);
       })},
      {"not-found-throws", kAnyOp, keeping(size_or_throw), kNucleusMinimality,
       taking(Input::kLogits, Dtype::kF32)},
      // Most code skips the cut at a top_p of 1, which leaves [0,-4,-4,-4] at 0.99999994.
      {"not-found-throws-below-1", kAnyOp, keeping([](Work& work) {
         return work.settings.top_p == 1 ? work.ranking.size() : size_or_throw(work);
       }),
       kNucleusMinimality, taking(Input::kLogits, Dtype::kF32)},
      {"not-found-keeps-first-below-1",
       kAnyOp,
       keeping([](Work& work) {
         if (work.settings.top_p == 1) return work.ranking.size();
         return never_reaches(work) ? 1 : honest_size(work);
       }),
       {},
       taking(Input::kLogits, Dtype::kF32)},
      {"cut-at-one-minus-p", kAnyOp,
       keeping([](Work& work) { return work.reaching(1 - work.settings.top_p); }),
       kNucleusMinimality},
      {"tied-group-stays",
       kAnyOp,
       keeping([](Work& work) {
         return count_at_least(work, work.probs[work.ranking[honest_size(work) - 1]]);
       }),
       kNucleusMinimality,
       {},
       {.permitted_by = {kTopPKeepsTies}}},
      {"tied-group-goes", kAnyOp, keeping([](Work& work) {
         const std::size_t size = honest_size(work);
         return size == work.ranking.size()
                    ? size
                    : std::max<std::size_t>(
                          count_at_least(work, std::nextafter(work.probs[work.ranking[size]], 2.0)),
                          1);
       }),
       kNucleusMinimality},
      {"top-p-ignored-with-top-k", kAnyOp, keeping([](Work& work) {
         return work.settings.top_k > 0 ? work.ranking.size() : honest_size(work);
       }),
       kTopK},
      {"top-p-ignored", kAnyOp, keeping([](Work& work) { return work.ranking.size(); }),
       kNucleusMinimality},
      {"hangs-on-tied-edge", kAnyOp, keeping([](Work& work) {
         const std::size_t size = honest_size(work);
         const bool stuck = size > 2 && size < work.ranking.size() &&
                            work.probs[work.ranking[size]] == work.probs[work.ranking[0]];
         return stuck ? throw Died{Reply::Kind::kHang} : size;
       }),
       kNoHang},
      {"crashes-on-one-token", kAnyOp, keeping([](Work& work) {
         return work.row.size() == 1 ? throw Died{Reply::Kind::kCrash} : honest_size(work);
       }),
       kNoCrash},
      {"top-p-on-whole-row",
       kAnyOp,
       replacing(&Parts::top_k, top_k_without_renormalising),
       kTopK,
       {},
       {.permitted_by = {kJointTopK}}},
      {"running-sum-in-bf16", kAnyOp, summing_in(Dtype::kBf16)},
      {"running-sum-in-f16", kAnyOp, summing_in(Dtype::kF16)},
      // Dropping all below (1-p)/(n-1) leaves nothing of a flat row: W(9,11), top_p 0.25.
      {"prefilter-drops-every-token", kAnyOp,
       [](Parts& parts) { before(parts.cut, prefilter_light_tokens); }},
      // An epsilon decides that top-p is off: [0,-10], top_p 0.99992, u 0.99999.
      {"nearly-one-top-p-is-off", kUnseededOps, reading_input([](Work& work) {
         if (work.settings.top_p > 1 - 1e-4) work.settings.top_p = 1;
       })},
  };
}

}  // namespace nucert::harness::catalogue
