#include "certify/run/tally.h"

#include <algorithm>
#include <bit>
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
         sum.skipped + more.skipped, sum.excused + more.excused};
}

}  // namespace

void CellCounts::add(const CellCounts& other) {
  const bool sharper = other.passed > 0 && (passed == 0 || other.tolerance < tolerance);
  *this = {passed + other.passed, excused + other.excused, sharper ? other.tolerance : tolerance,
           std::max(error, other.error)};
}

void Counts::add_unjudged(const std::string& name, std::string_view why) {
  if (name.empty()) return;
  ++unjudged_count;
  if (unjudged.size() < kMostNamed) unjudged.push_back(name + ", which " + std::string(why));
}

void Counts::add(Source source, const Trial& trial, const Assessment& assessment) {
  for (const Property property : assessment.reached.members()) {
    const auto index = static_cast<std::size_t>(property);
    ++cases[index];
    draws[index] += assessment.draws[index];
  }
  SourceCounts& from = sources[static_cast<std::size_t>(source)];
  ++from.sent;
  halved.add(assessment.halved);
  from.failed += assessment.failures.empty() ? 0 : 1;
  smallest_bias = std::min(smallest_bias, assessment.smallest_bias);
  smallest_bias_on_long_rows =
      std::min(smallest_bias_on_long_rows, assessment.smallest_bias_on_long_rows);
  if (assessment.failures.empty()) {
    for (const CellPassed& passed : assessment.cells)
      cells.at(passed.cell.index()).add({1, 0, passed.tolerance, passed.error});
  }

  std::uint64_t longest = 1;
  for (const Case& request : trial)
    longest = std::max<std::uint64_t>(longest, request.longest_row());
  const std::size_t power = std::min<std::size_t>(std::bit_width(longest - 1), kLengthClasses - 1);
  if (assessment.unsupported > 0) {
    ++from.unsupported;
    ++unsupported_by_length[power];
    longest_unsupported = std::max(longest_unsupported, longest);
    return;
  }
  error_by_length[power] = std::max(error_by_length[power], assessment.worst_error);
  longest_answered = std::max(longest_answered, longest);
  for (const Case& request : trial)
    largest_batch = std::max<std::uint64_t>(largest_batch, request.requests.size());
}

void Counts::add(const Counts& other) {
  for (std::size_t property = 0; property < kPropertyCount; ++property) {
    cases[property] += other.cases[property];
    draws[property] += other.draws[property];
  }
  for (std::size_t source = 0; source < kSourceCount; ++source)
    add_to(sources[source], other.sources[source]);
  for (std::size_t length = 0; length < kLengthClasses; ++length) {
    error_by_length[length] = std::max(error_by_length[length], other.error_by_length[length]);
    unsupported_by_length[length] += other.unsupported_by_length[length];
  }
  smallest_bias = std::min(smallest_bias, other.smallest_bias);
  smallest_bias_on_long_rows =
      std::min(smallest_bias_on_long_rows, other.smallest_bias_on_long_rows);
  explaining_departures &= other.explaining_departures;
  has_coverage = has_coverage && other.has_coverage;
  for (std::size_t cell = 0; cell < kCellCount; ++cell) cells[cell].add(other.cells[cell]);
  longest_answered = std::max(longest_answered, other.longest_answered);
  longest_unsupported = std::max(longest_unsupported, other.longest_unsupported);
  largest_batch = std::max(largest_batch, other.largest_batch);
  halved.add(other.halved);
  unjudged_count += other.unjudged_count;
  unjudged.insert(unjudged.end(), other.unjudged.begin(), other.unjudged.end());
  unjudged.resize(std::min(unjudged.size(), kMostNamed));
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
  known.trials.insert(known.trials.end(), group.trials.begin(), group.trials.end());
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
  if (trouble.empty()) trouble = other.trouble;
}

}  // namespace harness
}  // namespace nucert
