// The trials that the properties ask for. RapidCheck draws a recipe, and a family narrows it.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/generate/family.h"

namespace nucert::harness {

// Whether tokens are counted only as a check on the watching. That is so where each would cost a
// pass over a long row. The statistical properties are then not demanded.
bool counts_few_tokens(const Terms& terms, Effort effort);

struct FamilySize {
  const Family* family;
  std::uint64_t count;
};

// The families that apply under these terms, and how many trials each gives.
std::vector<FamilySize> family_sizes(const Terms& terms, Effort effort);

// A pure function of its arguments, so any job or shard can make any trial.
Recipe family_recipe(const Family& family, std::uint64_t ordinal, std::uint64_t seed, Effort effort,
                     const Terms& terms);

// For a real row, or one of the user's. The first round over the rows has everyday settings.
Recipe recipe_for_given_row(std::uint64_t ordinal, std::uint64_t round, std::uint64_t seed);

}  // namespace nucert::harness
