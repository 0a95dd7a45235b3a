#include "certify/run/plan.h"

#include <array>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "harness/generate/stored.h"
#include "harness/judge/statistics.h"

namespace nucert {

template <>
std::span<const std::string_view> names_of<harness::Effort>() {
  static constexpr std::array<std::string_view, 3> kNames = {"quick", "standard", "thorough"};
  return kNames;
}

namespace harness {
namespace {

// A quick run takes every fourth real row.
constexpr std::uint64_t kQuickRowStride = 4;
constexpr std::array<std::uint64_t, 3> kTrialsOnRealRow = {1, 1, 12};
constexpr std::array<std::uint64_t, 3> kTrialsOnUserRow = {1, 4, 16};

}  // namespace

Plan::Plan(Terms terms, Effort effort, std::uint64_t seed, Material material)
    : terms_(std::move(terms)), effort_(effort), seed_(seed), material_(std::move(material)) {
  const auto level = static_cast<std::size_t>(effort);
  for (const FamilySize family : family_sizes(terms_, effort))
    add(Source::kGenerated, family.family, family.count);
  add(Source::kStored, 0, material_.stored.size());
  add(Source::kRealRows, 0,
      material_.real_rows.count * kTrialsOnRealRow.at(level) /
          (effort == Effort::kQuick ? kQuickRowStride : 1));
  add(Source::kUserRows, 0, material_.user_rows.count * kTrialsOnUserRow.at(level));
  // Steps of the golden ratio spread every part over the whole run, so each fault shows early.
  stride_ = static_cast<std::uint64_t>(static_cast<double>(size_) / std::numbers::phi);
  while (std::gcd(stride_, size_) != 1) ++stride_;
}

Plan::Plan(Terms terms, std::vector<Trial> stored)
    : terms_(std::move(terms)), material_{std::move(stored)} {
  add(Source::kStored, 0, material_.stored.size());
}

void Plan::add(Source source, std::size_t family, std::uint64_t count) {
  parts_.push_back({source, family, count});
  size_ += count;
  if (size_ > kMostTrials) {
    throw std::invalid_argument("a run is limited to " + std::to_string(kMostTrials) +
                                " cases; give fewer rows or cases, or lower --effort");
  }
}

Planned Plan::at(std::uint64_t index) const {
  std::uint64_t ordinal = index * stride_ % size_;
  auto part = parts_.begin();
  for (; ordinal >= part->count; ++part) ordinal -= part->count;
  return {part->source, make(*part, ordinal)};
}

std::optional<Trial> Plan::make(const Part& part, std::uint64_t ordinal) const {
  if (part.source == Source::kGenerated)
    return expand(family_recipe(part.family, ordinal, seed_, effort_), terms_);
  if (part.source == Source::kStored) {
    Trial trial;
    for (const Case& stored : material_.stored[ordinal]) {
      if (std::optional<Case> fitted = fit_to_subject(stored, terms_))
        trial.push_back(std::move(*fitted));
    }
    return trial.empty() ? std::nullopt : std::optional(std::move(trial));
  }
  const GivenRows& rows =
      part.source == Source::kRealRows ? material_.real_rows : material_.user_rows;
  const std::uint64_t row = part.count < rows.count
                                ? ordinal * kQuickRowStride + seed_ % kQuickRowStride
                                : ordinal % rows.count;
  return expand_on_row(recipe_for_given_row(ordinal, seed_), rows.row(row), ordinal < rows.count,
                       terms_);
}

}  // namespace harness
}  // namespace nucert
