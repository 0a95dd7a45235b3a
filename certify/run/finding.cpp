#include "certify/run/finding.h"

#include <algorithm>
#include <tuple>

#include "harness/shrink/believable.h"

namespace nucert::harness {

// Failures that stand hide those that are excused.
void add_finding(std::vector<Finding>& findings, const Finding& more) {
  const auto same = std::ranges::find(findings, more.property, &Finding::property);
  if (same == findings.end()) return findings.push_back(more);
  const std::uint64_t failing_cases = same->failing_cases + more.failing_cases;
  const bool alike = same->excused == more.excused;
  if (std::pair(more.excused, value_count(more.counterexample)) <
      std::pair(same->excused, value_count(same->counterexample)))
    *same = more;
  if (alike) same->failing_cases = failing_cases;
}

// Unknown mistakes are told apart by the property that they break.
void add_mistake(std::vector<MistakeFinding>& mistakes, const MistakeFinding& more) {
  const auto same = std::ranges::find_if(mistakes, [&](const MistakeFinding& known) {
    return known.cause.id == more.cause.id && known.cause.value == more.cause.value &&
           known.waived == more.waived &&
           (foretells_answers(more.cause) || known.example.property == more.example.property);
  });
  if (same == mistakes.end()) return mistakes.push_back(more);
  const auto awkwardness = [](const MistakeFinding& one) {
    return std::pair(extremity(one.example.counterexample),
                     value_count(one.example.counterexample));
  };
  MistakeFinding both = awkwardness(more) < awkwardness(*same) ? more : *same;
  both.example.failing_cases = same->example.failing_cases + more.example.failing_cases;
  both.properties = same->properties | more.properties;
  both.waivers = same->waivers;
  std::ranges::copy_if(more.waivers, std::back_inserter(both.waivers), [&](const std::string& one) {
    return std::ranges::count(same->waivers, one) == 0;
  });
  *same = std::move(both);
}

void sort_by_importance(std::vector<MistakeFinding>& mistakes) {
  // A mistake in seeding, loops or batches ranks with one that moves this much of every row's mass.
  constexpr double kWeightOfAnyRow = 0.01;
  std::ranges::stable_sort(mistakes, std::greater<>(), [](const MistakeFinding& mistake) {
    const Impact& impact = mistake.impact;
    const std::string& id = mistake.cause.id;
    // Tied tokens are equally good, and a sampler that overwrites its input still draws rightly.
    const bool harmless = id == "tie-order" || id == "input-overwritten";
    const double moved = impact.any_row
                             ? kWeightOfAnyRow
                             : impact.mean_moved * static_cast<double>(impact.showing) /
                                   static_cast<double>(std::max<std::uint64_t>(impact.rows, 1));
    const Trial& example = mistake.example.counterexample;
    return std::tuple(!mistake.waived, harmless ? 0 : moved, !harmless,
                      unusual_input(example).empty(), mistake.example.failing_cases);
  });
}

std::string diagnosis_of(const Finding& finding, const std::vector<MistakeFinding>& mistakes) {
  std::string text;
  for (const MistakeFinding& mistake : mistakes) {
    if (mistake.waived != finding.excused) continue;
    if (mistake.example.counterexample == finding.counterexample) return sentence_of(mistake.cause);
    if (text.empty() && mistake.properties.has(finding.property)) text = sentence_of(mistake.cause);
  }
  return text.empty() ? "It was not diagnosed." : text;
}

}  // namespace nucert::harness
