#include "certify/run/plan.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "harness/generate/stored.h"
#include "harness/judge/statistics.h"

namespace nucert::harness {
namespace {

// At each effort. A smoke test and a quick run take only some of the real rows.
constexpr TrialCounts kRealRowStrides = {8, 4, 1, 1};
constexpr TrialCounts kTrialsOnRealRow = {2, 2, 2, 12};
constexpr TrialCounts kTrialsOnUserRow = {1, 2, 4, 16};
constexpr std::uint64_t kStoredStrideInSmokeTest = 8;

}  // namespace

Plan::Plan(Terms terms, Effort effort, std::uint64_t seed, Material material)
    : terms_(std::move(terms)), effort_(effort), seed_(seed), material_(std::move(material)) {
  const auto level = static_cast<std::size_t>(effort);
  for (const FamilySize size : family_sizes(terms_, effort))
    add(Source::kGenerated, size.family, size.family->counts.front(), size.count);
  add(Source::kStored, nullptr, 0,
      material_.stored.size() / (effort == Effort::kSmoke ? kStoredStrideInSmokeTest : 1));
  const std::uint64_t real_rows = material_.real_rows.count / kRealRowStrides.at(level);
  add(Source::kRealRows, nullptr, 2, real_rows * kTrialsOnRealRow.at(level));
  add(Source::kUserRows, nullptr, 8, material_.user_rows.count * kTrialsOnUserRow.at(level));
  // Steps of the golden ratio spread every part over its whole phase, so each fault shows early.
  for (Phase& phase : phases_) {
    phase.stride = static_cast<std::uint64_t>(static_cast<double>(phase.size) / std::numbers::phi);
    while (std::gcd(phase.stride, phase.size) != 1) ++phase.stride;
  }
}

Plan::Plan(Terms terms, std::vector<Trial> stored, std::vector<std::string> names)
    : terms_(std::move(terms)),
      material_{.stored = std::move(stored), .stored_names = std::move(names)} {
  add(Source::kStored, nullptr, 0, material_.stored.size());
}

Plan Plan::of_generated(Terms terms, std::vector<Trial> trials) {
  Plan plan(std::move(terms), std::move(trials));
  plan.stored_are_generated_ = true;
  return plan;
}

void Plan::add(Source source, const Family* family, std::uint64_t early, std::uint64_t count) {
  early = std::min(early, count);
  phases_[0].parts.push_back({source, family, 0, early});
  phases_[0].size += early;
  phases_[1].parts.push_back({source, family, early, count - early});
  phases_[1].size += count - early;
  size_ += count;
  if (size_ > kMostTrials) {
    throw std::invalid_argument("a run is limited to " + std::to_string(kMostTrials) +
                                " cases; give fewer rows or cases, or lower --effort");
  }
}

Planned Plan::at(std::uint64_t index, bool unwatched) const {
  const Terms terms = unwatched ? terms_.unwatched() : terms_;
  const bool early = index < phases_[0].size;
  const Phase& phase = phases_[early ? 0 : 1];
  std::uint64_t ordinal = (early ? index : index - phases_[0].size) * phase.stride % phase.size;
  auto part = phase.parts.begin();
  for (; ordinal >= part->count; ++part) ordinal -= part->count;
  ordinal += part->first;
  if (part->source == Source::kStored) return stored(ordinal, terms);
  if (part->source != Source::kGenerated) return on_given_row(part->source, ordinal, terms);
  return {part->source,
          expand(family_recipe(*part->family, ordinal, seed_, effort_, terms), terms)};
}

std::vector<Values> Plan::some_rows(std::size_t most) const {
  const GivenRows& given =
      material_.user_rows.count > 0 ? material_.user_rows : material_.real_rows;
  const std::size_t count = std::min(most, given.count);
  std::vector<Values> rows;
  rows.reserve(count);
  // From the middle of each stretch, since the real rows go from peaked to flat.
  for (std::size_t i = 0; i < count; ++i)
    rows.push_back(given.row((2 * i + 1) * given.count / (2 * count)));
  return rows;
}

Planned Plan::stored(std::uint64_t ordinal, const Terms& terms) const {
  if (stored_are_generated_ && terms.subject.watched == terms_.subject.watched)
    return {Source::kGenerated, material_.stored[ordinal]};
  if (effort_ == Effort::kSmoke)
    ordinal = ordinal * kStoredStrideInSmokeTest + seed_ % kStoredStrideInSmokeTest;
  Planned planned{stored_are_generated_ ? Source::kGenerated : Source::kStored};
  if (ordinal < material_.stored_names.size()) planned.name = material_.stored_names[ordinal];
  Trial trial;
  for (const Case& stored : material_.stored[ordinal]) {
    if (std::optional<Case> fitted = fit_to_subject(stored, terms))
      trial.push_back(std::move(*fitted));
  }
  planned.partial = trial.size() < material_.stored[ordinal].size();
  if (!trial.empty()) planned.trial = std::move(trial);
  return planned;
}

Planned Plan::on_given_row(Source source, std::uint64_t ordinal, const Terms& terms) const {
  const bool real = source == Source::kRealRows;
  const GivenRows& rows = real ? material_.real_rows : material_.user_rows;
  const std::uint64_t stride = real ? kRealRowStrides.at(static_cast<std::size_t>(effort_)) : 1;
  const std::uint64_t round = ordinal / (rows.count / stride);
  const std::uint64_t row = ordinal % (rows.count / stride) * stride + seed_ % stride;
  Values logits = rows.row(row);
  // A real row is cut, or gets more tokens that are far below its least. A user's stays as it is.
  if (real) logits.resize(terms.subject.length_near(logits.size()), std::ranges::min(logits) - 8);
  return {source,
          expand_on_row(recipe_for_given_row(ordinal, round, seed_), logits, round == 0, terms),
          real || round > 0 ? "" : "row " + std::to_string(row) + " of --logits"};
}

}  // namespace nucert::harness
