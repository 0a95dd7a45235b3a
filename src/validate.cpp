#include "src/validate.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "src/float_environment.h"
#include "src/links/link.h"

namespace nucert::detail {
namespace {

constexpr double kSumSlack = 0.02;

template <class T>
void refuse_first_bad_token(const Candidates<T>& row, Index step) {
  const bool logits = row.input == Input::kLogits;
  for (std::size_t token = 0; token < row.keys.size(); ++token) {
    const T key = row.keys[token];
    if (key >= row.mask() && key < std::numeric_limits<T>::infinity()) continue;
    throw InvalidInput(row_name(row.input, step) + ": token " + std::to_string(token) + " is " +
                       text(key) +
                       (logits ? "; a logit must be finite or -inf"
                               : "; a probability must be finite and at least 0") +
                       (key < 0 ? " (these look like logits)" : ""));
  }
}

template <class T>
void validate_probabilities(const Candidates<T>& row, Index step) {
  const Portion valid = kernels<T>().portion_above(row.keys, -std::numeric_limits<T>::denorm_min(),
                                                   {Weighing<T>::Kind::kIdentity});
  if (valid.count < row.keys.size()) refuse_first_bad_token(row, step);
  if (std::abs(valid.mass - 1) > kSumSlack) {
    throw InvalidInput(row_name(row.input, step) + " must sum to 1 within 2%, but sum to " +
                       text(valid.mass) +
                       (row.top > 1 + kSumSlack ? " (these look like logits)" : ""));
  }
}

}  // namespace

std::string text(double value) {
  if (std::isnan(value)) return "NaN";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string row_name(Input input, Index step) {
  const std::string name = input == Input::kLogits ? "logits" : "probs";
  return step ? "step_" + name + " at step " + std::to_string(*step) : name;
}

void refuse(const std::string& argument, const char* rule, double value) {
  throw InvalidInput(argument + " must be " + rule + ", but is " + text(value));
}

void validate_chain(const Chain& chain) {
  // If several settings are wrong, the message names top_p first, and then temperature.
  for (const Link link : {Link::kTopP, Link::kTemperature}) definition_of(link).validate(chain);
  for (const Link link : kDefaultLinks) definition_of(link).validate(chain);
  if (chain.history.window < 0) {
    throw InvalidInput("the history's window must be at least 0, but is " +
                       std::to_string(chain.history.window));
  }
  std::array<bool, kDefaultLinks.size()> seen{};
  const char* first_after_edits = nullptr;
  for (const Link link : chain.links) {
    if (static_cast<std::size_t>(link) >= seen.size())
      throw InvalidInput("chain has an unknown link, " + std::to_string(static_cast<int>(link)));
    const LinkDefinition& definition = definition_of(link);
    if (std::exchange(seen[static_cast<std::size_t>(link)], true))
      throw InvalidInput(std::string("chain names ") + definition.name + " twice");
    if (definition.edit == nullptr) {
      if (first_after_edits == nullptr) first_after_edits = definition.name;
    } else if (first_after_edits != nullptr) {
      throw InvalidInput(std::string("chain has ") + definition.name + " after " +
                         first_after_edits + ", but edits must come first");
    } else if (chain.input == Input::kProbabilities && definition.is_on(chain)) {
      throw InvalidInput(std::string(definition.name) + " applies to logits, not to probs");
    }
  }
}

std::size_t links_before(LogProbabilityPoint point, const Chain& chain) {
  if (point.kind == LogProbabilityPoint::Kind::kRaw) return 0;
  if (point.kind == LogProbabilityPoint::Kind::kFinal) return chain.links.size();
  const auto place = std::ranges::find(chain.links, point.link);
  if (place == chain.links.end()) {
    throw InvalidInput(std::string("logprobs are asked for after ") + link_name(point.link) +
                       ", which is not in the chain");
  }
  return static_cast<std::size_t>(place - chain.links.begin()) + 1;
}

void validate_draw(double draw, const char* argument, Index index) {
  if (draw >= 0 && draw < 1) return;
  throw InvalidInput(argument + (index ? " " + std::to_string(*index) : "") +
                     " must be at least 0 and below 1, but is " + text(draw));
}

void validate_length(std::size_t length, Input input, Index step) {
  if (length == 0) throw InvalidInput(row_name(input, step) + ": the row is empty");
  if (length > kMaxVocabulary) {
    throw InvalidInput(row_name(input, step) + ": the row has " + std::to_string(length) +
                       " tokens; the limit is " + std::to_string(kMaxVocabulary));
  }
}

template <class T>
void validate_values(const Candidates<T>& row, bool may_hold_nan, Index step) {
  if (may_hold_nan || row.top == std::numeric_limits<T>::infinity())
    refuse_first_bad_token(row, step);
  if (row.input == Input::kLogits) {
    if (row.top == row.mask())
      throw InvalidInput(row_name(row.input, step) + ": every token is masked (-inf)");
  } else {
    validate_probabilities(row, step);
  }
  require_unchanged(row.top > row.mask() && std::isfinite(row.top));
}

template void validate_values(const Candidates<float>&, bool, Index);
template void validate_values(const Candidates<double>&, bool, Index);

}  // namespace nucert::detail
