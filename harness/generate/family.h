// A family of trials that aims at one thing. Each property lists its own.
#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

#include "harness/generate/recipe.h"
#include "harness/model/property.h"

namespace nucert::harness {

// One trial of a family. Its recipe starts as a random one, and the family's focus narrows it.
struct Slot {
  Recipe& recipe;
  std::uint64_t ordinal;
  Effort effort;
  const Terms& terms;

  // Takes the choices in turn, so that a few trials are sure to cover them all.
  template <class T>
  T in_turn(std::initializer_list<T> choices) const {
    return *(choices.begin() + ordinal % choices.size());
  }
};

// Whether the subject's tokens are all that can be judged, with no draws or kept sets.
bool sees_only_tokens(const Terms& terms);

// How many trials a family has at each Effort.
using TrialCounts = std::array<std::uint64_t, 4>;
inline constexpr TrialCounts kUsualCounts = {12, 240, 1000, 10000};

struct Family {
  enum class Size {
    kShortRows,  // Cheap, so an exact subject gets several times as many.
    kFixed,
    kPerCell,    // The counts are for each cell of the coverage grid.
    kScenarios,  // Fixed. These run on any subject that takes scenarios, and on no other.
  };

  std::string_view name;  // It is part of what a seed means.
  TrialCounts counts;
  Size size;
  void (*focus)(const Slot&);
  // By default a family runs unless the terms rule its property out.
  bool (*runs)(const Terms&) = nullptr;
};

inline bool always(const Terms& /*terms*/) { return true; }

// One less than, at and past a width, for every power of two and three times one.
std::uint32_t length_around_width(std::uint64_t ordinal, int least_power, int powers);

// For long rows, which are costly and few: a few heavy tokens, where the tolerance stays narrow, or
// a nucleus that takes in much of the row.
void focus_on_long_row(const Slot& slot);

// A short row whose nucleus holds several tokens, for this many random draws.
void focus_on_spread(Recipe& recipe, Structure structure, std::uint32_t draws);

// A scenario with this aim, on a table of a few tokens.
void focus_on_scenario(const Slot& slot, ScenarioRecipe scenario);
// One whose tokens are counted.
void focus_on_counted_scenario(const Slot& slot);

// A row on which a link that is on is likely to change the answer.
void focus_on_link(const Slot& slot, Link link);

}  // namespace nucert::harness
