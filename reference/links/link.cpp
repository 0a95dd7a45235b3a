#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule& rule_of(Link link) {
#define NUCERT_RULE(enumerator, name) &enumerator##Rule,
  static constexpr std::array kRules = {NUCERT_LINKS(NUCERT_RULE)};
#undef NUCERT_RULE
  return *kRules.at(static_cast<std::size_t>(link));
}

bool is_on(Link link, const Settings& settings) {
  return rule_of(link).value(settings) != rule_of(link).off && settings.chain.has(link);
}

void turn_off(Link link, Settings& settings) { rule_of(link).set(settings, rule_of(link).off); }

Settings in_effect(Settings settings) {
  for (const Link link : Chain()) {
    if (!settings.chain.has(link)) turn_off(link, settings);
  }
  return settings;
}

bool has_edits(const Settings& settings) {
  return is_on(Link::kLogitBias, settings) || reads_history(settings);
}

bool reads_history(const Settings& settings) {
  return std::any_of(settings.chain.begin(), settings.chain.end(), [&](Link link) {
    return is_edit(link) && link != Link::kLogitBias && is_on(link, settings);
  });
}

std::vector<TokenEdit> edits_of(const Settings& settings, std::size_t row_length) {
  std::vector<TokenEdit> all;
  for (const Link link : settings.chain) {
    if (!is_edit(link) || !is_on(link, settings)) continue;
    const std::vector<TokenEdit> some = rule_of(link).edits(settings, row_length);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace nucert::reference
