#include "certify/run/families.h"

#include <algorithm>
#include <array>

#include <rapidcheck.h>

#include "harness/model/property.h"

namespace nucert::harness {
namespace {

namespace gen = rc::gen;

// Debian's RapidCheck shifts out of range above this size.
constexpr int kGeneratorSize = 100;

rc::Gen<Recipe> any_recipe() {
  using Length = std::uint32_t;
  const auto lengths = gen::weightedOneOf<Length>({{12, gen::inRange<Length>(2, 9)},
                                                   {6, gen::inRange<Length>(1, 25)},
                                                   {2, gen::inRange<Length>(17, 80)}});
  return gen::build<Recipe>(
      gen::set(&Recipe::length, lengths),
      gen::set(&Recipe::shape, gen::weightedElement<Shape>({{8, Shape::kGaussian},
                                                            {1, Shape::kEqual},
                                                            {3, Shape::kLevels},
                                                            {2, Shape::kNearTies},
                                                            {2, Shape::kDecay},
                                                            {2, Shape::kSparse},
                                                            {2, Shape::kPlateau},
                                                            {2, Shape::kRatios},
                                                            {1, Shape::kExtremes}})),
      gen::set(&Recipe::order, gen::weightedElement<Order>({{6, Order::kShuffled},
                                                            {1, Order::kDescending},
                                                            {1, Order::kAscending},
                                                            {2, Order::kHeavyAtEdges}})),
      gen::set(&Recipe::magnitude, gen::weightedElement<Magnitude>({{15, Magnitude::kSmall},
                                                                    {4, Magnitude::kModelLike},
                                                                    {1, Magnitude::kOverflowing}})),
      gen::set(&Recipe::masking, gen::weightedElement<Masking>({{24, Masking::kNone},
                                                                {2, Masking::kFew},
                                                                {1, Masking::kMost},
                                                                {1, Masking::kEnds}})),
      gen::set(&Recipe::temperature,
               gen::weightedElement<TemperatureKind>(
                   {{6, TemperatureKind::kNone}, {1, TemperatureKind::kTempered}})),
      gen::set(&Recipe::top_k, gen::weightedElement<bool>({{6, false}, {1, true}})),
      gen::set(&Recipe::threshold, gen::weightedElement<Threshold>({{3, Threshold::kTypical},
                                                                    {2, Threshold::kUniform},
                                                                    {3, Threshold::kMidToken},
                                                                    {4, Threshold::kOnBoundary},
                                                                    {4, Threshold::kPastTolerance},
                                                                    {1, Threshold::kInsideTie},
                                                                    {2, Threshold::kOne},
                                                                    {1, Threshold::kNearOne},
                                                                    {1, Threshold::kTiny}})),
      gen::set(&Recipe::ulps, gen::weightedElement<int>(
                                  {{4, 0}, {3, 1}, {2, -1}, {1, 2}, {1, -2}, {1, 5}, {1, -5}})),
      gen::set(&Recipe::draws, gen::weightedElement<std::uint32_t>({{15, 20}, {1, 320}})),
      gen::set(&Recipe::seed, gen::arbitrary<std::uint64_t>()));
}

Recipe draw_recipe(std::uint64_t family, std::uint64_t ordinal, std::uint64_t seed) {
  static const rc::Gen<Recipe> generator = gen::noShrink(any_recipe());
  return generator(rc::Random(rc::Random::Key{seed, family, ordinal, 0}), kGeneratorSize).value();
}

struct Slot {
  Recipe& recipe;
  std::uint64_t ordinal;
  Effort effort;

  // Takes the choices in turn, so that a few trials are sure to cover them all.
  template <class T>
  T in_turn(std::initializer_list<T> choices) const {
    return *(choices.begin() + ordinal % choices.size());
  }
};

// One less than, at and past a width, for every power of two and three times one.
std::uint32_t length_around_width(std::uint64_t ordinal, int least_power, int powers) {
  const std::uint32_t width = (ordinal / 3 % 2 == 0 ? 2U : 3U)
                              << (least_power - 1 + ordinal / 6 % powers);
  return width - 1 + ordinal % 3;
}

// Long rows are costly and few, so each is one of the kinds that show most: a few heavy tokens,
// where the tolerance stays narrow, or a nucleus that takes in much of the row.
void make_informative(const Slot& slot) {
  Recipe& recipe = slot.recipe;
  recipe.shape = slot.in_turn({Shape::kSparse, Shape::kGaussian, Shape::kSparse, Shape::kEqual,
                               Shape::kPlateau, Shape::kSparse, Shape::kLevels});
  recipe.magnitude = std::min(recipe.magnitude, Magnitude::kModelLike);
  if (recipe.shape == Shape::kSparse) {
    recipe.order = Order::kHeavyAtEdges;
    recipe.threshold =
        slot.in_turn({Threshold::kNearOne, Threshold::kPastTolerance, Threshold::kInsideTie,
                      Threshold::kTypical, Threshold::kOnBoundary});
  } else if (recipe.threshold == Threshold::kTiny || slot.ordinal % 2 == 1) {
    recipe.threshold = Threshold::kTypical;
  }
  // The first of each kind is plain, and then each option gets its turn.
  const std::uint64_t round = slot.ordinal / 7;
  recipe.top_k = round % 3 == 1;
  if (round == 0) recipe.masking = Masking::kNone;
  if (round % 3 == 2) {
    recipe.temperature = slot.in_turn({TemperatureKind::kTempered, TemperatureKind::kNone,
                                       TemperatureKind::kTempered, TemperatureKind::kGreedy});
    recipe.masking = slot.in_turn({Masking::kNone, Masking::kMost, Masking::kEnds});
  }
  recipe.draws = slot.ordinal % 4 == 1 ? 96 : 8;
}

void make_spread(Recipe& recipe, Structure structure, std::uint32_t draws) {
  recipe.structure = structure;
  recipe.draws = draws;
  recipe.length = std::clamp(recipe.length, 3U, 12U);
  recipe.magnitude = std::min(recipe.magnitude, Magnitude::kModelLike);
  if (recipe.shape == Shape::kExtremes || recipe.shape == Shape::kPlateau)
    recipe.shape = Shape::kGaussian;
  recipe.threshold = recipe.threshold < Threshold::kOnBoundary  ? Threshold::kMidToken
                     : recipe.threshold < Threshold::kInsideTie ? Threshold::kTypical
                                                                : Threshold::kOne;
}

struct Family {
  Properties aims;                      // It runs if any of these applies; or always, if empty.
  std::array<std::uint64_t, 3> counts;  // For each effort.
  enum class Cost { kSmallRows, kFixed } cost;
  void (*focus)(const Slot&);
};

constexpr auto kSmallRows = Family::Cost::kSmallRows;
constexpr auto kFixed = Family::Cost::kFixed;
constexpr std::array<std::uint64_t, 3> kUsual = {240, 1000, 10000};

// The order is part of what a seed means: add new families at the end.
constexpr Family kFamilies[] = {
    // Any recipe, as it comes.
    {{}, {800, 7000, 70000}, kSmallRows, [](const Slot&) {}},
    // The edge of the nucleus inside a tie.
    {{},
     {300, 2000, 20000},
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.shape =
           slot.in_turn({Shape::kLevels, Shape::kEqual, Shape::kLevels, Shape::kNearTies,
                         Shape::kSparse, Shape::kLevels, Shape::kPlateau});
       slot.recipe.threshold = Threshold::kInsideTie;
       slot.recipe.length += slot.ordinal % 5 == 0 ? 30 : 1;
     }},
    {{Property::kInclusiveThreshold, Property::kStrictDraw},
     {600, 800, 4000},
     kSmallRows,
     [](const Slot& slot) { slot.recipe.structure = Structure::kUnrounded; }},
    {{Property::kRoundingFallback},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kFallback;
       slot.recipe.order = slot.in_turn({Order::kDescending, Order::kShuffled});
     }},
    {{Property::kStability},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.magnitude = slot.in_turn({Magnitude::kOverflowing, Magnitude::kVast});
       slot.recipe.input = Input::kLogits;
     }},
    {{Property::kMasks},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.masking = slot.in_turn(
           {Masking::kFew, Masking::kMost, Masking::kEnds, Masking::kFew, Masking::kAllButOne});
       if (slot.ordinal % 3 == 0) slot.recipe.threshold = Threshold::kOne;
       if (slot.ordinal % 7 == 0) slot.recipe.magnitude = Magnitude::kVast;
     }},
    {{Property::kTemperature},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.temperature = TemperatureKind::kTempered;
       slot.recipe.input = Input::kLogits;
     }},
    {{Property::kGreedy},
     {160, 400, 4000},
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.temperature = TemperatureKind::kGreedy;
       slot.recipe.input = Input::kLogits;
     }},
    {{Property::kTopK},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.top_k = true;
       if (slot.ordinal % 3 != 0) return;
       slot.recipe.shape = Shape::kLevels;
       slot.recipe.draws = slot.ordinal % 2 == 0 ? 320 : 20;
     }},
    {{Property::kEosStop},
     {560, 2000, 20000},
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kLoop;
       slot.recipe.length = std::min(slot.recipe.length, 12U);
     }},
    // A row after a related one.
    {{},
     {280, 600, 6000},
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kHistory;
       // A cache may look at only part of a row, so some rows must be longer than that part.
       if (slot.ordinal % 4 == 0)
         slot.recipe.length += static_cast<std::uint32_t>(slot.recipe.seed % 160);
     }},
    {{Property::kBatchInvariance},
     {160, 800, 8000},
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kBatch;
       if (slot.ordinal % 80 == 1)
         slot.recipe.length = length_around_width(slot.ordinal / 80, 8, 6);
     }},
    {{Property::kValidation},
     kUsual,
     kSmallRows,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kInvalid;
       if (slot.ordinal % 100 == 1)
         slot.recipe.length = length_around_width(slot.ordinal / 20, 7, 7);
     }},
    // Every short length, with weight at the ends of the row.
    {{},
     {130, 1040, 10400},
     kFixed,
     [](const Slot& slot) {
       slot.recipe.length = static_cast<std::uint32_t>(slot.ordinal % 260 + 1);
       slot.recipe.order = Order::kHeavyAtEdges;
       if (slot.ordinal % 3 != 0) slot.recipe.shape = Shape::kSparse;
       slot.recipe.draws = 16;
     }},
    // Lengths around the widths of blocks, from 255 to 6,145.
    {{},
     {60, 300, 3000},
     kFixed,
     [](const Slot& slot) {
       slot.recipe.length = slot.ordinal % 11 == 10
                                ? 300 + static_cast<std::uint32_t>(slot.recipe.seed % 4000)
                                : length_around_width(slot.ordinal, 8, 5);
       if (slot.ordinal < 120) make_informative(slot);
       slot.recipe.draws = slot.ordinal % 6 == 1 ? 96 : 8;
     }},
    {{Property::kLongRows},
     {4, 36, 360},
     kFixed,
     [](const Slot& slot) {
       slot.recipe.length = length_around_width(
           slot.effort == Effort::kQuick ? 5 * slot.ordinal + 2 : slot.ordinal, 13, 3);
       make_informative(slot);
       slot.recipe.draws = std::min(slot.recipe.draws, 32U);
     }},
    // Real vocabularies, and the limits of 16 and 17 bits.
    {{Property::kLongRows},
     {3, 21, 210},
     kFixed,
     [](const Slot& slot) {
       slot.recipe.length =
           slot.in_turn<std::uint32_t>({262144, 65537, 131073, 128256, 65536, 151936, 262143, 65535,
                                        100277, 131072, 50257, 200019, 131071});
       make_informative(slot);
     }},
    {{Property::kFrequencies},
     {1, 3, 12},
     kFixed,
     [](const Slot& slot) {
       make_spread(slot.recipe, Structure::kFrequencies,
                   slot.effort == Effort::kQuick      ? 40000
                   : slot.effort == Effort::kStandard ? 200000
                                                      : 800000);
       slot.recipe.shape = slot.in_turn({Shape::kGaussian, Shape::kDecay, Shape::kGaussian});
       slot.recipe.length = slot.in_turn({4, 16, 7});
       if (slot.recipe.shape == Shape::kDecay) slot.recipe.threshold = Threshold::kOne;
     }},
    {{Property::kFrequencies},
     {10, 40, 400},
     kFixed,
     [](const Slot& slot) {
       make_spread(slot.recipe, Structure::kFrequencies, 3000);
       if (slot.ordinal % 3 == 1) slot.recipe.temperature = TemperatureKind::kTempered;
     }},
    // A tail of many rare tokens, which too few random bits never reach.
    {{Property::kFrequencies},
     {2, 10, 100},
     kFixed,
     [](const Slot& slot) {
       make_spread(slot.recipe, Structure::kFrequencies, 0);
       slot.recipe.shape = Shape::kPlateau;
       slot.recipe.threshold = Threshold::kOne;
       slot.recipe.top_k = false;
       slot.recipe.length = slot.in_turn({100, 400, 40, 1500, 200});
       slot.recipe.draws = (slot.effort == Effort::kQuick ? 400000 : 1500000) / slot.recipe.length;
     }},
    {{Property::kSeeding},
     {24, 80, 800},
     kFixed,
     [](const Slot& slot) { make_spread(slot.recipe, Structure::kSeeding, 400); }},
    {{Property::kBatchIndependence},
     {10, 24, 240},
     kFixed,
     [](const Slot& slot) { make_spread(slot.recipe, Structure::kBatchNoise, 400); }},
    // The edge of top-k inside a tie, with no cut after it. Where only random tokens show, it takes
    // this many to tell that one of a few was left out.
    {{Property::kTopK},
     {16, 80, 800},
     kFixed,
     [](const Slot& slot) {
       make_spread(slot.recipe, Structure::kStep, 640);
       slot.recipe.shape = slot.in_turn({Shape::kLevels, Shape::kLevels, Shape::kEqual});
       slot.recipe.length = slot.in_turn({6, 8, 7, 12, 10});
       slot.recipe.top_k = slot.recipe.top_k_inside_tie = true;
       slot.recipe.threshold = Threshold::kOne;
     }},
    // The tail of a long row: most of its mass, next to none of it, or some.
    {{Property::kLongRows},
     {2, 5, 36},
     kFixed,
     [](const Slot& slot) {
       Recipe& recipe = slot.recipe;
       recipe.structure = Structure::kTail;
       recipe.length =
           slot.in_turn<std::uint32_t>({12289, 16385, 50257, 128256, 32000, 131073, 65537});
       recipe.shape =
           slot.in_turn({Shape::kGaussian, Shape::kSparse, Shape::kPlateau, Shape::kSparse});
       recipe.draws = recipe.length == 50257 ? 280 : 160;
       recipe.top_k = slot.ordinal % 5 == 4;
       recipe.threshold = slot.ordinal % 2 == 0 ? Threshold::kTypical : Threshold::kOne;
     }},
    // Tokens so rare that a coarse draw, or clamped noise, passes over them.
    {{Property::kFrequencies},
     {0, 1, 4},
     kFixed,
     [](const Slot& slot) {
       slot.recipe = {.structure = Structure::kTail,
                      .length = 64,
                      .shape = Shape::kDecay,
                      .threshold = Threshold::kOne,
                      .draws = 160000,
                      .seed = slot.recipe.seed};
     }},
    // Real EOS tokens have IDs beyond 15, 16 or 17 bits.
    {{Property::kEosStop},
     {2, 4, 40},
     kFixed,
     [](const Slot& slot) {
       slot.recipe.structure = Structure::kLateEos;
       slot.recipe.length = slot.in_turn<std::uint32_t>({50257, 100277, 151936});
     }},
    // Long rows often have a kernel of their own, which must heed each row's settings too.
    {{Property::kBatchInvariance},
     {4, 36, 360},
     kFixed,
     [](const Slot& slot) {
       Recipe& recipe = slot.recipe;
       recipe.structure = Structure::kBatch;
       recipe.length = slot.in_turn<std::uint32_t>({4097, 5000, 8193, 4099, 16385, 4352, 32769});
       recipe.shape = Shape::kSparse;
       recipe.magnitude = Magnitude::kSmall;
       recipe.temperature = TemperatureKind::kTempered;
       recipe.top_k = slot.ordinal % 3 == 2;
       recipe.threshold = Threshold::kMidToken;
       recipe.draws = 32;
     }},
};

// Only an exact subject can be asked about these.
constexpr Family kNearMidpoints = {{}, {36, 360, 3600}, kFixed, [](const Slot& slot) {
                                     slot.recipe.structure = Structure::kNearMidpoint;
                                     slot.recipe.length =
                                         static_cast<std::uint32_t>(slot.ordinal % 36 + 1);
                                   }};
constexpr std::size_t kNearMidpointFamily = 1000;
constexpr std::size_t kGivenRowFamily = 1001;

// An exact subject has far more ways to be wrong, each of them rare.
constexpr std::array<std::uint64_t, 3> kExactFactors = {2, 6, 6};

}  // namespace

std::vector<FamilySize> family_sizes(const Terms& terms, Effort effort) {
  const auto level = static_cast<std::size_t>(effort);
  const bool exact = terms.level == Level::kExact;
  // When every row must be long, each effort does the counts of the one below.
  const std::size_t small_level = terms.subject.least_vocab > 1000 && level > 0 ? level - 1 : level;
  std::vector<FamilySize> sizes;
  for (std::size_t index = 0; index < std::size(kFamilies); ++index) {
    const Family& family = kFamilies[index];
    const std::vector<Property> aims = family.aims.members();
    if (!aims.empty() &&
        std::all_of(aims.begin(), aims.end(), [&](Property aim) { return ruled_out(aim, terms); }))
      continue;
    const bool multiplied = exact && family.cost == kSmallRows && terms.subject.least_vocab <= 1000;
    sizes.push_back(
        {index, family.counts.at(small_level) * (multiplied ? kExactFactors.at(level) : 1)});
  }
  if (exact) sizes.push_back({kNearMidpointFamily, kNearMidpoints.counts.at(level)});
  return sizes;
}

Recipe family_recipe(std::size_t family, std::uint64_t ordinal, std::uint64_t seed, Effort effort) {
  Recipe recipe = draw_recipe(family, ordinal, seed);
  (family == kNearMidpointFamily ? kNearMidpoints : kFamilies[family])
      .focus({recipe, ordinal, effort});
  return recipe;
}

Recipe recipe_for_given_row(std::uint64_t ordinal, std::uint64_t seed) {
  Recipe recipe = draw_recipe(kGivenRowFamily, ordinal, seed);
  if (recipe.threshold == Threshold::kTiny || recipe.threshold == Threshold::kUniform)
    recipe.threshold = Threshold::kTypical;
  return recipe;
}

}  // namespace nucert::harness
