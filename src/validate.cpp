#include "src/validate.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "src/float_environment.h"

namespace nucert::detail {
namespace {

constexpr double kSumSlack = 0.02;

std::string text(double value) {
  if (std::isnan(value)) return "NaN";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string row_name(Input input, Index step) {
  const std::string name = input == Input::kLogits ? "logits" : "probs";
  return step ? "step_" + name + " at step " + std::to_string(*step) : name;
}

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

}  // namespace

void validate_settings(const Settings& settings) {
  if (!(settings.top_p > 0 && settings.top_p <= 1)) {
    throw InvalidInput("top_p must be above 0 and at most 1, but is " + text(settings.top_p));
  }
  if (!(settings.temperature >= 0 && std::isfinite(settings.temperature))) {
    throw InvalidInput("temperature must be finite and at least 0, but is " +
                       text(settings.temperature));
  }
  if (settings.top_k < 0) {
    throw InvalidInput("top_k must be at least 0, but is " + std::to_string(settings.top_k));
  }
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
    if (row.top != row.mask()) return;
    throw InvalidInput(row_name(row.input, step) + ": every token is masked (-inf)");
  }
  const Portion valid = kernels<T>().portion_above(row.keys, -std::numeric_limits<T>::denorm_min(),
                                                   {Weighing<T>::Kind::kIdentity});
  if (valid.count < row.keys.size()) refuse_first_bad_token(row, step);
  if (std::abs(valid.mass - 1) > kSumSlack) {
    throw InvalidInput(row_name(row.input, step) + " must sum to 1 within 2%, but sum to " +
                       text(valid.mass) +
                       (row.top > 1 + kSumSlack ? " (these look like logits)" : ""));
  }
}

template void validate_values(const Candidates<float>&, bool, Index);
template void validate_values(const Candidates<double>&, bool, Index);

}  // namespace nucert::detail
