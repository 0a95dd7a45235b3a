// What a fuzz target for a sampler defines. sampler_target.cpp makes a libFuzzer program of it.
//
// Besides libFuzzer's own flags, such a program takes:
//   --known=P,Q     Pass over failures that these properties explain.
//   --inputs=KIND   Read and make inputs of this kind: recipes, raw or both.
//   --decode=INPUT  Print the --variant of an input, the terms, and its cases.
//   --serve         Be a subject on the line protocol, so that findings can be shrunk and replayed.
//   --variant=N     With --serve: run as for an input of this variant.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/generate/recipe.h"

namespace nucert::harness::fuzz {

// Recipes are in decoder.h, and raw inputs in raw_input.h. With both, an input's start tells which.
enum class InputKinds { kRecipes, kRaw, kBoth };

struct SamplerTarget {
  std::unique_ptr<Subject> subject;
  Level level = Level::kFaithful;
  Departures allowed;
  std::vector<Structure> structures = {
      Structure::kStep,      Structure::kStep,     Structure::kStep,    Structure::kStep,
      Structure::kUnrounded, Structure::kFallback, Structure::kLoop,    Structure::kHistory,
      Structure::kBatch,     Structure::kInvalid,  Structure::kSeeding, Structure::kBatchNoise};
  std::optional<Input> input;
  // Prepares for an input of this variant: Header::vector_target plus 256 times Header::float_mode.
  std::function<void(unsigned)> use_variant;
  InputKinds inputs = InputKinds::kBoth;
};

SamplerTarget make_sampler_target(const std::vector<std::string>& arguments);

// What follows "NAME=" in the argument that starts so.
std::optional<std::string> flag_value(const std::vector<std::string>& arguments,
                                      const std::string& name);

}  // namespace nucert::harness::fuzz

template <>
inline std::span<const std::string_view> nucert::names_of<nucert::harness::fuzz::InputKinds>() {
  static constexpr std::string_view kNames[] = {"recipes", "raw", "both"};
  return kNames;
}
