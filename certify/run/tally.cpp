#include "certify/run/tally.h"

#include <tuple>

namespace nucert::harness {

void add_group(FailureGroups& groups, const FailureGroup& group) {
  const auto [entry, is_new] = groups.try_emplace(group.first.failure.suspects.bits(), group);
  if (is_new) return;
  FailureGroup& known = entry->second;
  known.trials.insert(known.trials.end(), group.trials.begin(), group.trials.end());
  if (group.first.trial < known.first.trial) known.first = group.first;
  if (std::tie(group.smallest.trial.values, group.smallest.trial) <
      std::tie(known.smallest.trial.values, known.smallest.trial))
    known.smallest = group.smallest;
}

void Tally::add(const Occurrence& occurrence) {
  const FailureGroup group{occurrence, occurrence, {occurrence.trial}};
  const std::vector<std::string>& waivers = occurrence.failure.excuse.waivers;
  if (waivers.empty()) {
    ++ledger.failures;
    add_group(standing, group);
  }
  for (const std::string& waiver : waivers) {
    ledger.used_waivers.insert(waiver);
    add_group(excused[waiver], group);
  }
}

void Tally::add(const Tally& other) {
  ledger.add(other.ledger);
  for (const auto& [suspects, group] : other.standing) add_group(standing, group);
  for (const auto& [waiver, groups] : other.excused) {
    for (const auto& [suspects, group] : groups) add_group(excused[waiver], group);
  }
  cut_short = cut_short || other.cut_short;
  if (lost.empty()) lost = other.lost;
  if (trouble.empty()) trouble = other.trouble;
}

}  // namespace nucert::harness
