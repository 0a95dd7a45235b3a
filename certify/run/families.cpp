#include "certify/run/families.h"

#include <algorithm>
#include <array>

#include <rapidcheck.h>

#include "certify/run/script_commands.h"
#include "harness/links/links.h"
#include "harness/model/hash.h"
#include "properties/properties.h"

namespace nucert::harness {
namespace {

namespace gen = rc::gen;

// Debian's RapidCheck shifts out of range above this size.
constexpr int kGeneratorSize = 100;

// One case in five turns on some links beyond temperature, top-k and top-p.
rc::Gen<EnumSet<Link>> any_further_links() {
  const auto some =
      gen::map(gen::inRange<std::uint64_t>(0, std::uint64_t{1} << kLinkCount),
               [](std::uint64_t bits) { return EnumSet<Link>::from_bits(bits) & kFurtherLinks; });
  return gen::weightedOneOf<EnumSet<Link>>({{4, gen::just(EnumSet<Link>())}, {1, some}});
}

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
      gen::set(&Recipe::links, any_further_links()),
      gen::set(&Recipe::padded, gen::weightedElement<bool>({{7, true}, {1, false}})),
      gen::set(&Recipe::seed, gen::arbitrary<std::uint64_t>()));
}

// A family is seeded by its name, so adding one changes no other.
Recipe draw_recipe(std::string_view family, std::uint64_t ordinal, std::uint64_t seed) {
  static const rc::Gen<Recipe> generator = gen::noShrink(any_recipe());
  const std::uint64_t hash = stable_hash(family);
  return generator(rc::Random(rc::Random::Key{seed, hash, ordinal, 0}), kGeneratorSize).value();
}

// An exact subject has far more ways to be wrong, each of them rare.
constexpr TrialCounts kExactFactors = {1, 2, 4, 6};

bool runs(const Family& family, Property property, const Terms& terms) {
  if (family.size == Family::Size::kScenarios)
    return terms.subject.takes_scenarios() && (family.runs == nullptr || family.runs(terms));
  if (terms.subject.takes_only_scenarios()) return false;
  return family.runs != nullptr ? family.runs(terms) : !ruled_out(property, terms);
}

// For a run that counts few tokens. A stream of 64 shows noise that is constant, or that ignores
// its seed. Each watched case says so much that a quarter of them are enough, if most are
// watched.
constexpr std::uint32_t kMostTokensIfFew = 64;
constexpr std::uint64_t kStrideOfCounts = 8;
constexpr std::uint64_t kStrideOfWatched = 4;

std::uint64_t size_of(const Family& family, Property property, const Terms& terms, Effort effort) {
  const auto level = static_cast<std::size_t>(effort);
  if (family.size == Family::Size::kScenarios) return family.counts.at(level);
  if (family.size == Family::Size::kPerCell)
    return family.counts.at(level) * cells_for(terms).size();
  // Greedy decoding has no draw to watch.
  if (counts_few_tokens(terms, effort) && effort == Effort::kQuick &&
      property != Property::kGreedy) {
    const std::uint64_t stride =
        info(property).least_draws > 0 ? kStrideOfCounts : kStrideOfWatched;
    return (family.counts.at(level) + stride - 1) / stride;
  }
  // When every row must be long, the efforts above quick each send the cases of the one below.
  if (terms.subject.length_near(1) >= kLongRow)
    return family.counts.at(effort > Effort::kQuick ? level - 1 : level);
  const bool multiplied = terms.level == Level::kExact && family.size == Family::Size::kShortRows;
  return family.counts.at(level) * (multiplied ? kExactFactors.at(level) : 1);
}

}  // namespace

bool counts_few_tokens(const Terms& terms, Effort effort) {
  return terms.subject.watched && terms.subject.length_near(1) >= kLongRow &&
         effort <= Effort::kQuick;
}

std::vector<FamilySize> family_sizes(const Terms& terms, Effort effort) {
  std::vector<FamilySize> sizes;
  for (const Property property : Properties::all().members()) {
    for (const Family& family : info(property).families) {
      if (runs(family, property, terms))
        sizes.push_back({&family, size_of(family, property, terms, effort)});
    }
  }
  return sizes;
}

Recipe family_recipe(const Family& family, std::uint64_t ordinal, std::uint64_t seed, Effort effort,
                     const Terms& terms) {
  Recipe recipe = draw_recipe(family.name, ordinal, seed);
  family.focus({recipe, ordinal, effort, terms});
  if (counts_few_tokens(terms, effort)) {
    recipe.draws = std::min(recipe.draws, kMostTokensIfFew);
    const bool free = !recipe.op && (recipe.structure == Structure::kStep ||
                                     recipe.structure == Structure::kEveryday);
    if (free && ordinal % kStrideOfWatched != 0) recipe.op = Op::kNucleus;
    if (free && recipe.given_temperature == 0) recipe.op = Op::kSampleSeeded;
  }
  if (recipe.structure == Structure::kScenario)
    recipe.scenario.commands = draw_commands(recipe.seed);
  return recipe;
}

Recipe recipe_for_given_row(std::uint64_t ordinal, std::uint64_t round, std::uint64_t seed) {
  Recipe recipe = draw_recipe("given-rows", ordinal, seed);
  if (round == 0) return {.threshold = Threshold::kEveryday, .draws = 32, .seed = recipe.seed};
  if (recipe.threshold == Threshold::kTiny || recipe.threshold == Threshold::kUniform)
    recipe.threshold = Threshold::kTypical;
  // A ban on a few hundred tokens is ordinary, and upsets kernels that estimate a row's spread.
  if (ordinal % 3 == 0) {
    recipe = {
        .threshold = Threshold::kEveryday, .seed = recipe.seed, .banned_ranges = ordinal % 2 == 0};
    recipe.links.add_if(Link::kLogitBias, ordinal % 2 == 1);
  }
  recipe.draws = 32;
  return recipe;
}

}  // namespace nucert::harness
