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

#include "harness/mutate/inputs.h"

namespace nucert::harness::fuzz {

struct SamplerTarget {
  std::unique_ptr<Subject> subject;
  Level level = Level::kFaithful;
  Departures allowed;
  InputMix mix;
  // Prepares for an input of this variant. See Inputs::variant_of.
  std::function<void(unsigned)> use_variant;
};

SamplerTarget make_sampler_target(const std::vector<std::string>& arguments);

// What follows "NAME=" in the argument that starts so.
std::optional<std::string> flag_value(const std::vector<std::string>& arguments,
                                      const std::string& name);

}  // namespace nucert::harness::fuzz
