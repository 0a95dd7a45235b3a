// The RapidCheck generators of recipes, in families that each aim at some properties.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/generate/recipe.h"

namespace nucert::harness {

enum class Effort { kQuick, kStandard, kThorough };

struct FamilySize {
  std::size_t family;
  std::uint64_t count;
};

// The families that apply under these terms, and how many trials each gives.
std::vector<FamilySize> family_sizes(const Terms& terms, Effort effort);

// A pure function of its arguments, so any job or shard can make any trial.
Recipe family_recipe(std::size_t family, std::uint64_t ordinal, std::uint64_t seed, Effort effort);
Recipe recipe_for_given_row(std::uint64_t ordinal, std::uint64_t seed);

}  // namespace nucert::harness
