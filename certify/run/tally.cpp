#include "certify/run/tally.h"

#include <algorithm>
#include <tuple>

namespace nucert {

template <>
std::span<const std::string_view> names_of<harness::Source>() {
  static constexpr std::array<std::string_view, harness::kSourceCount> kNames = {
      "generated", "stored", "real-logits", "user-logits"};
  return kNames;
}

namespace harness {
namespace {

void add_to(SourceCounts& sum, const SourceCounts& more) {
  sum = {sum.sent + more.sent, sum.failed + more.failed, sum.unsupported + more.unsupported,
         sum.skipped + more.skipped};
}

}  // namespace

void Counts::add(const Counts& other) {
  for (std::size_t property = 0; property < kPropertyCount; ++property) {
    cases[property] += other.cases[property];
    draws[property] += other.draws[property];
  }
  for (std::size_t source = 0; source < kSourceCount; ++source)
    add_to(sources[source], other.sources[source]);
  for (std::size_t length = 0; length < kLengthClasses; ++length)
    error_by_length[length] = std::max(error_by_length[length], other.error_by_length[length]);
  smallest_bias = std::min(smallest_bias, other.smallest_bias);
  excusing &= other.excusing;
}

double Counts::worst_error() const {
  return std::max(*std::max_element(error_by_length.begin(), error_by_length.end()), 0.0);
}

SourceCounts Counts::total() const {
  SourceCounts sum;
  for (const SourceCounts& source : sources) add_to(sum, source);
  return sum;
}

void Tally::add(const FailureGroup& group) {
  const auto [entry, is_new] = groups.try_emplace(group.first.failure.suspects.bits(), group);
  if (is_new) return;
  FailureGroup& known = entry->second;
  known.count += group.count;
  if (group.first.index < known.first.index) known.first = group.first;
  if (std::tie(group.smallest.values, group.smallest.index) <
      std::tie(known.smallest.values, known.smallest.index))
    known.smallest = group.smallest;
}

void Tally::add(const Tally& other) {
  counts.add(other.counts);
  for (const auto& [suspects, group] : other.groups) add(group);
  cut_short = cut_short || other.cut_short;
  if (lost.empty()) lost = other.lost;
}

}  // namespace harness
}  // namespace nucert
