#include "certify/run/coverage_gaps.h"

#include <algorithm>

namespace nucert::harness {
namespace {

std::string first_few(const std::vector<std::string>& names, std::uint64_t count,
                      std::size_t most) {
  std::string text;
  const std::size_t shown = std::min(names.size(), most);
  for (std::size_t index = 0; index < shown; ++index)
    text += (index > 0 ? "; " : "") + names[index];
  return count > shown ? text + "; and " + std::to_string(count - shown) + " more" : text;
}

// A subject that declares a range of lengths must answer something in each part of it.
std::optional<std::string> unsupported_lengths(const Counts& counts) {
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    if (counts.unsupported_by_length.at(power) == 0 || counts.error_by_length.at(power) >= 0)
      continue;
    const std::size_t most = std::size_t{1} << power;
    return std::to_string(most / 2 + 1) + " to " + std::to_string(most);
  }
  if (counts.longest_unsupported <= counts.longest_answered) return std::nullopt;
  return "more than " + std::to_string(counts.longest_answered);
}

}  // namespace

bool demands_coverage(const Report& report) {
  return report.setup.effort.value_or(Effort::kSmoke) > Effort::kSmoke && report.shard.count == 1;
}

std::vector<Cell> starved_cells(const Report& report) {
  if (!report.counts.has_coverage) return {};
  std::vector<Cell> cells = cells_for(report.setup.terms);
  std::erase_if(cells, [&](Cell cell) {
    const CellCounts& seen = report.counts.cells.at(cell.index());
    return seen.passed + seen.excused > 0;
  });
  return cells;
}

std::vector<std::string> coverage_gaps(const Report& report) {
  const Counts& counts = report.counts;
  std::vector<std::string> gaps;
  if (counts.unjudged_count > 0)
    gaps.push_back("not judged: " + first_few(counts.unjudged, counts.unjudged_count, kMostNamed));
  if (!report.setup.effort || report.shard.count > 1) return gaps;
  if (const std::optional<std::string> lengths = unsupported_lengths(counts)) {
    gaps.push_back("every case with rows of " + *lengths +
                   " tokens was unsupported; declare only the lengths that the subject takes");
  }
  if (counts.halved.suggest_strict_threshold() &&
      !report.setup.waived.has(Property::kInclusiveThreshold)) {
    gaps.push_back("a top_p of 0.5 kept more than a token that has half of the mass, in " +
                   std::to_string(counts.halved.kept_more) + " of " +
                   std::to_string(counts.halved.answered) +
                   " cases. Rounding could explain that, but > in place of >= is likelier; if it "
                   "is intended, allow strict-threshold");
  }
  std::vector<std::string> cells;
  for (const Cell cell : starved_cells(report)) cells.push_back(cell.text());
  if (demands_coverage(report) && !cells.empty())
    gaps.push_back("no everyday case passed with " + first_few(cells, cells.size(), 3));
  return gaps;
}

}  // namespace nucert::harness
