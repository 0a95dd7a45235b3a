// The production sampler against the reference. The program's name says which of its sides.
#include <map>

#include "certify/subjects/production_subject.h"
#include "fuzz/sampler_target.h"
#include "fuzz/target_name.h"
#include "src/vector_targets.h"

namespace nucert::harness::fuzz {

SamplerTarget make_sampler_target(const std::vector<std::string>& /*arguments*/) {
  const Structure step = Structure::kStep;
  const Structure unrounded = Structure::kUnrounded;
  const Structure fallback = Structure::kFallback;
  std::vector<Structure> steps(59, step);
  steps.insert(steps.end(), {unrounded, unrounded, unrounded, fallback, fallback});
  const std::map<std::string_view, std::vector<Structure>> structures = {
      {"step", steps},
      // Such a row needs up to 2,110 bits and costs as much as a hundred others.
      {"midpoint", {Structure::kNearMidpoint}},
      {"probs", {step, step, step, step, unrounded, fallback, Structure::kHistory}},
      {"loop", {Structure::kLoop}},
      {"batch", {Structure::kBatch}},
      {"invalid", {Structure::kInvalid}},
      {"raw", steps},  // For --inputs=recipes.
  };
  const auto& [name, its_structures] = entry_of_this_target(structures);
  auto subject = std::make_unique<ProductionSubject>();
  const auto use_variant = [&production = *subject,
                            targets = detail::vector_targets()](unsigned variant) {
    detail::use_vector_target(targets[variant % 256 % targets.size()]);
    production.call_in(static_cast<FloatMode>(variant / 256 % kFloatModes));
  };
  const std::optional<Input> input = name == "step" || name == "midpoint" ? Input::kLogits
                                     : name == "probs" ? std::optional(Input::kProbs)
                                                       : std::nullopt;
  return {.subject = std::move(subject),
          .level = Level::kExact,
          .mix = {its_structures, input, name == "raw" ? InputKinds::kRaw : InputKinds::kRecipes},
          .use_variant = use_variant};
}

}  // namespace nucert::harness::fuzz

// ASan's usual quarantine of 256 MB makes every allocation a cache miss, and this much still
// outlasts hundreds of ordinary inputs. Recording deep stacks is slow too.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ASan's name.
extern "C" const char* __asan_default_options() {
  return "quarantine_size_mb=16:malloc_context_size=6";
}
