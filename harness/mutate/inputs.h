// What a fuzzer's bytes mean for one subject, and how a child is made of them.
#pragma once

#include "harness/generate/recipe.h"
#include "harness/mutate/mutator.h"

namespace nucert::harness::fuzz {

// Recipes are in decoder.h, and raw inputs in raw_input.h. With both, an input's start tells which.
enum class InputKinds { kRecipes, kRaw, kBoth };

struct InputMix {
  // A subject that takes scenarios gets those too, in half of its recipes or in all.
  std::vector<Structure> structures = {
      Structure::kStep,      Structure::kStep,     Structure::kStep,    Structure::kStep,
      Structure::kUnrounded, Structure::kFallback, Structure::kLoop,    Structure::kHistory,
      Structure::kBatch,     Structure::kInvalid,  Structure::kSeeding, Structure::kBatchNoise};
  std::optional<Input> input;
  InputKinds kinds = InputKinds::kBoth;
};

// The terms must outlive this.
class Inputs {
 public:
  Inputs(const Terms& terms, InputMix mix);

  // Empty if the subject has not declared that it takes this input.
  Trial trial_of(std::span<const std::uint8_t> bytes) const;
  // Header::vector_target plus 256 times Header::float_mode.
  unsigned variant_of(std::span<const std::uint8_t> bytes) const;
  Bytes child_of(std::span<const std::uint8_t> parent, const MutationTools& tools);

 private:
  bool is_raw(std::span<const std::uint8_t> bytes) const;

  const Terms& terms_;
  InputMix mix_;
  RecipeMutator recipe_mutator_;
  RawMutator raw_mutator_;
  // The latest parent of each kind.
  Bytes recipe_parent_;
  Bytes raw_parent_;
};

}  // namespace nucert::harness::fuzz

template <>
inline std::span<const std::string_view> nucert::names_of<nucert::harness::fuzz::InputKinds>() {
  static constexpr std::string_view kNames[] = {"recipes", "raw", "both"};
  return kNames;
}
