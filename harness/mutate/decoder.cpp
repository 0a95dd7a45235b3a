#include "harness/mutate/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace nucert::harness::fuzz {
namespace {

template <class Enum>
Enum enumerator(std::uint8_t byte) {
  return static_cast<Enum>(byte % (static_cast<int>(Enum::kMaxValue) + 1));
}

// An everyday case has no shape or order, so those bytes choose its nucleus and its batch.
void make_everyday(Recipe& recipe, const Header& header) {
  recipe.structure = Structure::kEveryday;
  recipe.length = static_cast<std::uint32_t>(header.length);
  // Evenly over the octaves from one token to a quarter of the row.
  recipe.nucleus = static_cast<std::uint32_t>(std::pow(recipe.length / 4.0, header.shape / 255.0));
  recipe.batch_size = header.order % 4 == 0 ? 2 : 0;
  if (header.threshold % 2 == 0) recipe.threshold = Threshold::kEveryday;
  recipe.draws = 400;
}

// A scenario has no shape or order either, so those bytes choose its aim and its features.
ScenarioRecipe to_scenario_recipe(const Header& header, std::span<const std::uint8_t> script) {
  using enum ScenarioRecipe::Aim;
  constexpr std::size_t kMostCommands = 64;
  // A crowd and a long request each cost as much as a hundred others.
  const ScenarioRecipe::Aim aim = header.shape == 255     ? kCrowd
                                  : header.shape == 254   ? kLong
                                  : header.shape >= 248   ? kPreempted
                                  : header.shape % 4 == 1 ? kSeeds
                                                          : kAny;
  const std::uint64_t features = std::uint64_t{header.order}
                                 << static_cast<int>(Feature::kStopTokenIds);
  ScenarioRecipe recipe{aim, EnumSet<Feature>::from_bits(features) & kScenarioFeatures,
                        header.masking % 2 == 1};
  for (; script.size() >= kCommandBytes && recipe.commands.size() < kMostCommands;
       script = script.subspan(kCommandBytes)) {
    constexpr std::array kKinds = {Event::Kind::kAdd,  Event::Kind::kStep,   Event::Kind::kAdd,
                                   Event::Kind::kStep, Event::Kind::kRemove, Event::Kind::kPreempt};
    const Event::Kind kind = kKinds.at(script[0] % kKinds.size());
    const std::size_t number = script[1];
    recipe.commands.push_back({kind, kind == Event::Kind::kAdd    ? number
                                     : kind == Event::Kind::kStep ? 1 + number % 4
                                                                  : number % 6});
  }
  return recipe;
}

}  // namespace

Header read_header(std::span<const std::uint8_t> bytes) {
  Header header{};
  if (!bytes.empty()) std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  return header;
}

std::uint32_t row_length(const Header& header) {
  return static_cast<std::uint32_t>(header.length >= 1 && header.length <= kLongestRow
                                        ? header.length
                                        : 1 + (header.length + 3) % 24);
}

bool is_everyday(const Header& header) {
  return header.length > kEverydayMark && header.length <= kEverydayMark + kLongestRow;
}

Recipe decode(std::span<const std::uint8_t> bytes, std::span<const Structure> structures) {
  constexpr std::array<int, 8> kUlps = {0, 1, -1, 0, 2, -2, 5, -5};
  const Header header = read_header(bytes);
  Recipe recipe{.structure = structures[header.structure % structures.size()],
                .length = row_length(header),
                .shape = enumerator<Shape>(header.shape),
                .order = enumerator<Order>(header.order),
                .magnitude = enumerator<Magnitude>(header.magnitude),
                .masking = enumerator<Masking>(header.masking),
                .temperature = enumerator<TemperatureKind>(header.temperature),
                .top_k = header.top_k % 2 == 1,
                .threshold = enumerator<Threshold>(header.threshold),
                .ulps = kUlps.at(header.ulps % kUlps.size()),
                .draws = 16,
                .op = header.op % 8 < 5
                          ? std::optional(header.op % 2 == 0 ? Op::kSample : Op::kNucleus)
                          : std::nullopt,
                .seed = header.seed};
  if (header.links_mark == kLinksMark)
    recipe.links = EnumSet<Link>::from_bits(header.links) & EnumSet<Link>::all();
  if (recipe.structure == Structure::kScenario) {
    recipe.scenario =
        to_scenario_recipe(header, bytes.subspan(std::min(bytes.size(), sizeof header)));
    return recipe;
  }
  if (recipe.structure == Structure::kSeeding || recipe.structure == Structure::kBatchNoise) {
    recipe.draws = 400;
    recipe.length = std::min(recipe.length, 64U);
  }
  if (is_everyday(header)) make_everyday(recipe, header);
  for (std::size_t at = sizeof header; at + kEditBytes <= bytes.size(); at += kEditBytes) {
    std::int16_t position = 0;
    double logit = 0;
    std::memcpy(&position, &bytes[at], sizeof position);
    std::memcpy(&logit, &bytes[at + sizeof position], sizeof logit);
    if (std::isfinite(logit)) recipe.edits.push_back({position, logit});
  }
  return recipe;
}

}  // namespace nucert::harness::fuzz
