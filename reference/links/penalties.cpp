// The three penalties, which edit the logits of the tokens in a history.
#include <algorithm>
#include <cstdint>

#include "reference/links/link.h"

namespace nucert::reference {
namespace {

using Kind = TokenEdit::Kind;

// One edit for each distinct token that the penalty reads. Its operand comes from their count.
template <class Operand>
std::vector<TokenEdit> penalise(const Settings& settings, Reads reads, std::size_t row_length,
                                Kind kind, const Operand& operand) {
  std::vector<Id> history = reads == Reads::kAll ? settings.prompt_tokens : std::vector<Id>();
  history.insert(history.end(), settings.output_tokens.begin(), settings.output_tokens.end());
  const auto window = static_cast<std::size_t>(settings.history.window);
  std::vector<std::uint32_t> counts(row_length);
  for (const Id token :
       std::span(history).last(window == 0 ? history.size() : std::min(window, history.size()))) {
    if (token >= 0 && token < static_cast<Id>(row_length)) ++counts[token];
  }
  std::vector<TokenEdit> edits;
  for (std::size_t token = 0; token < row_length; ++token) {
    const double count = counts[token];
    if (counts[token] > 0)
      edits.push_back({static_cast<Id>(token), kind, operand(count), false, count});
  }
  return edits;
}

template <auto kMember>
const char* unless_finite(const Settings& settings) {
  return std::isfinite(settings.*kMember) ? nullptr : "is not finite";
}

}  // namespace

// x / r if x > 0, and otherwise x * r.
const LinkRule kRepetitionPenaltyRule = {
    .name = "repetition_penalty",
    .off = 1,
    .value = member_value<&Settings::repetition_penalty>,
    .set = set_member<&Settings::repetition_penalty>,
    .refusal =
        [](const Settings& settings) {
          return settings.repetition_penalty > 0
                     ? unless_finite<&Settings::repetition_penalty>(settings)
                     : "is not above 0";
        },
    .edits =
        [](const Settings& settings, std::size_t row_length) {
          return penalise(settings, settings.history.repetition_penalty, row_length,
                          Kind::kPenalise,
                          [&](double /*count*/) { return settings.repetition_penalty; });
        }};

// x - a.
const LinkRule kPresencePenaltyRule = {
    .name = "presence_penalty",
    .off = 0,
    .value = member_value<&Settings::presence_penalty>,
    .set = set_member<&Settings::presence_penalty>,
    .refusal = unless_finite<&Settings::presence_penalty>,
    .edits = [](const Settings& settings, std::size_t row_length) {
      return penalise(settings, settings.history.presence_penalty, row_length, Kind::kAdd,
                      [&](double /*count*/) { return -settings.presence_penalty; });
    }};

// x - (f * count).
const LinkRule kFrequencyPenaltyRule = {
    .name = "frequency_penalty",
    .off = 0,
    .value = member_value<&Settings::frequency_penalty>,
    .set = set_member<&Settings::frequency_penalty>,
    .refusal = unless_finite<&Settings::frequency_penalty>,
    .edits = [](const Settings& settings, std::size_t row_length) {
      return penalise(settings, settings.history.frequency_penalty, row_length, Kind::kAdd,
                      [&](double count) { return -(settings.frequency_penalty * count); });
    }};

}  // namespace nucert::reference
