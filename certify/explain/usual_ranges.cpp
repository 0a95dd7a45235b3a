#include "certify/explain/usual_ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// What engines' APIs accept, or people use.
struct UsualRange {
  Link link;
  Range range;
};
constexpr std::array<UsualRange, 6> kUsualRanges = {{{Link::kTopP, {0.01, 1}},
                                                     {Link::kTemperature, {0.01, 10}},
                                                     {Link::kMinP, {0, 0.9}},
                                                     {Link::kRepetitionPenalty, {0.5, 2}},
                                                     {Link::kPresencePenalty, {-2, 2}},
                                                     {Link::kFrequencyPenalty, {-2, 2}}}};
// A hundred times what models give. It has the bit after those of the ranges.
constexpr double kUsualMaxLogit = 1e4;
constexpr unsigned kMaxLogitBit = 1U << kUsualRanges.size();

// A bit for each limit that the request is beyond.
unsigned limits_passed(const Case& request) {
  unsigned bits = 0;
  for (std::size_t index = 0; index < kUsualRanges.size(); ++index) {
    const auto [link, range] = kUsualRanges.at(index);
    // A setting on a limit may have been rounded just past it.
    const double value = reference::rule_of(link).value(request.settings);
    if (value < range.least - 1e-4 || value > range.most + 1e-4) bits |= 1U << index;
  }
  for (const Values& row : request.rows) {
    for (const double logit : row)
      bits |= std::isfinite(logit) && std::abs(logit) > kUsualMaxLogit ? kMaxLogitBit : 0;
  }
  return bits;
}

std::string text_of_limits(unsigned bits, const Description& subject) {
  std::string ranges;
  for (std::size_t index = 0; index < kUsualRanges.size(); ++index) {
    const auto [link, usual] = kUsualRanges.at(index);
    const Range& own = subject.range(link);
    if ((bits >> index & 1) == 0) continue;
    ranges += (ranges.empty() ? "\"" : ", \"") + std::string(name_of(link)) + "\": [" +
              exact_text(std::max(usual.least, own.least)) + ", " +
              exact_text(std::min(usual.most, own.most)) + "]";
  }
  std::string text = ranges.empty() ? "" : "\"ranges\": {" + ranges + "}";
  if ((bits & kMaxLogitBit) != 0)
    text += (text.empty() ? "" : ", ") + ("\"max_logit\": " + exact_text(kUsualMaxLogit));
  return "{" + text + "}";
}

}  // namespace

std::string limits_that_would_cure(const Tally& tally, const Inquiry& inquiry) {
  std::set<unsigned> passed;
  for (const auto& [suspects, group] : tally.standing) {
    for (const TrialAt& at : group.trials) {
      unsigned bits = 0;
      for (const Case& request : inquiry.trial(at)) {
        for (const Case& member : request.members()) bits |= limits_passed(member);
      }
      if (bits == 0) return "";
      passed.insert(bits);
    }
  }
  unsigned fewest = 2 * kMaxLogitBit - 1;
  for (unsigned bits = 1; bits < 2 * kMaxLogitBit; ++bits) {
    const bool cures = std::ranges::all_of(passed, [&](unsigned own) { return (own & bits) != 0; });
    if (cures && std::popcount(bits) < std::popcount(fewest)) fewest = bits;
  }
  return text_of_limits(fewest, inquiry.plan.terms().subject);
}

}  // namespace nucert::harness
