// What the contract says of each link. Every link has its own file in this folder.
#pragma once

#include <cmath>
#include <string_view>

#include "reference/step.h"

namespace nucert::reference {

// One IEEE operation on one logit.
struct TokenEdit {
  enum class Kind {
    kAdd,
    kPenalise,  // Divides a positive logit by the operand, and multiplies any other.
  };
  Id token;
  Kind kind;
  double operand;
  bool masks = false;  // The logit is meant to become -infinity.
  double count = 1;    // How often the token is in the history.

  double applied_to(double logit) const {
    if (std::isinf(logit)) return logit;
    return kind == Kind::kAdd ? logit + operand : logit > 0 ? logit / operand : logit * operand;
  }
};

// The tokens that are still kept when a link is reached, in rank order. Values are rounded once.
class Kept {
 public:
  virtual ~Kept() = default;
  virtual std::size_t size() const = 0;
  // The share of their mass that the tokens up to and including this one hold.
  virtual double cumulative(std::size_t position) = 0;
  // This token's probability divided by the largest.
  virtual double ratio(std::size_t position) = 0;
};

struct LinkRule {
  std::string_view name;
  // The link's setting as a number. For a list that is its length, and setting it shortens it.
  double off;
  double (*value)(const Settings&);
  void (*set)(Settings&, double);
  // What is wrong with the setting, to follow the link's name; or null.
  const char* (*refusal)(const Settings&);
  // An edit has the first of these. Any other link has the second: how many tokens it keeps.
  std::vector<TokenEdit> (*edits)(const Settings&, std::size_t row_length) = nullptr;
  std::size_t (*keep)(const Settings&, Kept&) = nullptr;
};

#define NUCERT_DECLARATION(enumerator, name) extern const LinkRule enumerator##Rule;
NUCERT_LINKS(NUCERT_DECLARATION)
#undef NUCERT_DECLARATION

const LinkRule& rule_of(Link link);
inline bool is_edit(Link link) { return rule_of(link).edits != nullptr; }
// Whether the chain has the link, with a setting that is not its off value.
bool is_on(Link link, const Settings& settings);
void turn_off(Link link, Settings& settings);
// The same settings, with every link that the chain leaves out turned off.
Settings in_effect(Settings settings);

bool has_edits(const Settings& settings);
// Whether a penalty is on, so that each new token changes the next step.
bool reads_history(const Settings& settings);
// Every operation of the chain's edits, in order.
std::vector<TokenEdit> edits_of(const Settings& settings, std::size_t row_length);

// LinkRule::value and LinkRule::set, for a setting that is one member.
template <auto kMember>
double member_value(const Settings& settings) {
  return static_cast<double>(settings.*kMember);
}
template <auto kMember>
void set_member(Settings& settings, double value) {
  settings.*kMember = static_cast<std::remove_reference_t<decltype(settings.*kMember)>>(value);
}

// The first position below `last` that passes a test that stays true once true; otherwise `last`.
template <class Test>
std::size_t first_passing(std::size_t last, const Test& passes) {
  std::size_t first = 0;
  while (first < last) {
    const std::size_t middle = first + (last - first) / 2;
    if (passes(middle)) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

}  // namespace nucert::reference
