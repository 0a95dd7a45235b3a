// Faults of samplers that say that they refuse invalid input.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

// Accepts one kind of invalid row, and makes a valid one of it.
Change accepting(const std::function<bool(const Work&)>& invalid, bool crash) {
  return [=](Parts& parts) {
    before(parts.validate, [=](Work& work) {
      if (work.row.empty() || !invalid(work)) return;
      if (crash) throw Died{Reply::Kind::kCrash};
      work.row = {0};
    });
  };
}

bool has_nan(const Work& work) {
  return std::ranges::any_of(work.row, [](double logit) { return std::isnan(logit); });
}
bool has_infinity(const Work& work) { return work.top() == INFINITY; }
bool all_masked(const Work& work) { return work.top() == -INFINITY; }

}  // namespace

Faults validation_faults() {
  return {
      {"nan-gives-token-0", kAnyOp, accepting(has_nan, false), kValidation},
      {"infinity-gives-token-0", kAnyOp, accepting(has_infinity, false), kValidation},
      {"all-masked-gives-token-0", kAnyOp, accepting(all_masked, false), kValidation},
      {"nan-crashes", kAnyOp, accepting(has_nan, true), kValidation},
      {"infinity-crashes", kAnyOp, accepting(has_infinity, true), kValidation},
      {"all-masked-crashes", kAnyOp, accepting(all_masked, true), kValidation},
      {"min-p-above-1-accepted", kAnyOp - kLoopOps,
       preceding(&Parts::validate,
                 [](Work& work) {
                   if (work.settings.min_p > 1) work.settings.min_p = 1;
                 }),
       kValidation, like(kDefaultChain)},
      {"repetition-penalty-of-0-is-off", kAnyOp - kLoopOps,
       preceding(&Parts::validate,
                 [](Work& work) {
                   if (work.settings.repetition_penalty == 0) work.settings.repetition_penalty = 1;
                 }),
       kValidation, like(kDefaultChain)},
  };
}

}  // namespace nucert::harness::catalogue
