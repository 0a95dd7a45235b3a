#include "harness/model/story.h"

#include <algorithm>

#include "harness/model/text.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kMostTold = 12;
// Settings are held in float32 at best, and this gives back the number that was meant.
constexpr int kSettingDigits = 6;

// The first few of these, and a count of the rest.
template <class Item, class Text>
std::string told(const std::vector<Item>& items, const char* separator, const Text& text_of) {
  std::string text;
  for (std::size_t index = 0; index < std::min(items.size(), kMostTold); ++index)
    text += (index > 0 ? separator : "") + text_of(items[index]);
  if (items.size() <= kMostTold) return text;
  return text + separator + "and " + std::to_string(items.size() - kMostTold) + " more";
}

std::string settings_text(const Settings& settings) {
  std::string text = "prompt " + list_text(settings.prompt_tokens);
  for (const Link link : settings.chain) {
    if (!reference::is_on(link, settings)) continue;
    const auto entry_text = [](const Bias& entry) {
      return std::to_string(entry.token) + ": " + rounded_text(entry.bias, kSettingDigits);
    };
    const std::string value =
        link == Link::kLogitBias
            ? "{" + told(settings.logit_bias, ", ", entry_text) + "}"
            : rounded_text(reference::rule_of(link).value(settings), kSettingDigits);
    const bool greedy = link == Link::kTemperature && settings.greedy();
    text += ", " + (greedy ? "greedy" : std::string(name_of(link)) + " " + value);
  }
  return text;
}

std::string request_text(const ScenarioRequest& request) {
  const Constraints& constraints = request.constraints;
  std::string text = settings_text(request.settings);
  const auto add = [&](bool is_set, const char* name, const std::string& value) {
    if (is_set) text += std::string(", ") + name + " " + value;
  };
  const auto lists_text = [](const std::vector<std::vector<Id>>& lists) {
    return "[" + told(lists, ", ", list_text) + "]";
  };
  add(!request.seed || !request.settings.greedy(), "seed",
      request.seed ? std::to_string(*request.seed) : "none");
  add(constraints.eos_token_id >= 0, "eos_token_id", std::to_string(constraints.eos_token_id));
  add(!constraints.stop_token_ids.empty(), "stop_token_ids", list_text(constraints.stop_token_ids));
  add(constraints.min_tokens > 0, "min_tokens", std::to_string(constraints.min_tokens));
  add(!constraints.bad_words.empty(), "bad_words", lists_text(constraints.bad_words));
  add(!constraints.grammar.empty(), "grammar", lists_text(constraints.grammar));
  add(true, "max_new_tokens", std::to_string(request.max_new_tokens));
  return text;
}

std::string story_text(const Scenario& scenario) {
  return told(scenario.script, "; ", [&](Event event) {
    if (event.kind == Event::Kind::kStep)
      return event.number == 1 ? "step" : std::to_string(event.number) + " steps";
    std::string text = std::string(name_of(event.kind)) + " " + request_name(event.number);
    if (event.kind != Event::Kind::kAdd) return text;
    return text + " (" + request_text(scenario.requests[event.number]) + ")";
  });
}

std::string table_text(const std::vector<Values>& table) {
  const bool wraps = table.size() < table.front().size();
  return told(table, "; ", [&](const Values& row) {
    const std::string after = std::to_string(&row - table.data());
    return (table.size() == 1 ? "always"
            : wraps           ? "after " + after + " mod " + std::to_string(table.size())
                              : "after " + after) +
           " [" +
           told(row, ", ", [](double logit) { return rounded_text(logit, kSettingDigits); }) + "]";
  });
}

}  // namespace

std::string request_name(std::size_t request) {
  constexpr std::size_t kLetters = 26;
  return static_cast<char>('A' + request % kLetters) +
         (request < kLetters ? "" : std::to_string(request / kLetters));
}

std::vector<std::pair<std::string, std::string>> story_of(const Case& scenario,
                                                          const std::string& label) {
  std::vector<std::pair<std::string, std::string>> lines = {{label, story_text(scenario.scenario)},
                                                            {"logits", table_text(scenario.rows)}};
  const auto& [requests, script, draft_tokens, draft_rows] = scenario.scenario;
  if (draft_tokens > 0)
    lines.emplace_back("drafts",
                       std::to_string(draft_tokens) + " in a step, from " +
                           (draft_rows == scenario.rows ? "the same logits"
                                                        : "the logits " + table_text(draft_rows)));
  return lines;
}

}  // namespace nucert::harness
