#include "harness/model/case.h"

#include <algorithm>

namespace nucert::harness {

std::size_t Case::tokens_due() const {
  if (op == Op::kScenario) {
    std::size_t due = 0;
    for (const ScenarioRequest& request : scenario.requests) due += request.max_new_tokens;
    return due;
  }
  const std::size_t available = seeded() ? rows.size() : draws.size();
  if (generates()) {
    return std::min({rows.size(), available,
                     static_cast<std::size_t>(std::max<std::int64_t>(max_new_tokens, 0))});
  }
  return seeded() ? static_cast<std::size_t>(count) : available;
}

std::size_t Case::longest_row() const {
  std::size_t longest = 0;
  for (const Case& member : members()) {
    for (const Values& row : member.rows) longest = std::max(longest, row.size());
  }
  return longest;
}

Settings Case::settings_after(std::span<const Id> tokens) const {
  Settings later = settings;
  later.output_tokens.insert(later.output_tokens.end(), tokens.begin(), tokens.end());
  return later;
}

std::vector<Id> ReturnedRow::kept() const {
  std::vector<Id> ids;
  for (std::size_t id = 0; id < values.size(); ++id) {
    if (values[id] != mask()) ids.push_back(static_cast<Id>(id));
  }
  return ids;
}

std::size_t value_count(const Trial& trial) {
  std::size_t values = 0;
  for (const Case& request : trial) {
    for (const Case& member : request.members()) {
      for (const Values& row : member.rows) values += row.size();
    }
    // An event takes as long to read as a short row.
    if (request.op == Op::kScenario)
      values += request.tokens_due() + 16 * request.scenario.script.size();
  }
  return values;
}

}  // namespace nucert::harness
