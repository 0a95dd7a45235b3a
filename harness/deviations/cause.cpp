#include "harness/deviations/cause.h"

#include <algorithm>

#include "harness/model/text.h"

namespace nucert::harness {

bool foretells_answers(const Cause& cause) {
  return cause.id != kUnknownCause && cause.id != kStaleStateCause &&
         cause.id != kBatchStateCause && cause.id != kDraftsCause;
}

std::string sentence_of(const Cause& cause) {
  return cause.id == kUnknownCause ? cause.text : "It behaves as if " + cause.text + ".";
}

// It has no comma, which parts the waivers of a list, and nothing that a shell would read.
std::string waiver_of(const Cause& cause) {
  std::string value;
  if (const auto* number = std::get_if<double>(&cause.value)) value = rounded_text(*number, 12);
  if (const auto* word = std::get_if<std::string>(&cause.value)) value = *word;
  if (const auto* links = std::get_if<std::vector<std::string>>(&cause.value)) {
    for (const std::string& link : *links) value += (value.empty() ? "" : "+") + link;
  }
  std::ranges::replace(value, ' ', '-');
  return cause.id + (value.empty() ? "" : "=" + value) + (cause.how.empty() ? "" : ":" + cause.how);
}

}  // namespace nucert::harness
