#include "harness/model/scenario_rules.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace nucert::harness {
namespace {

using Flaw = std::optional<std::string>;

Flaw flaw_of_table(const std::vector<Values>& table, const std::string& name, std::size_t length) {
  if (table.size() * length > kMostTokens) return name + " holds more than 2^24 values";
  for (std::size_t index = 0; index < table.size(); ++index) {
    const std::string row = "row " + std::to_string(index) + " of " + name;
    if (table[index].size() != length)
      return row + " has " + std::to_string(table[index].size()) +
             " logits, but the first of rows has " + std::to_string(length);
    if (const Flaw why = reference::refusal(table[index], Input::kLogits)) return row + ": " + *why;
  }
  return std::nullopt;
}

Flaw flaw_of_tokens(const ScenarioRequest& request, Id length) {
  const Constraints& constraints = request.constraints;
  std::vector<Id> eos;
  if (constraints.eos_token_id != -1) eos.push_back(constraints.eos_token_id);
  std::vector<Id> biased;
  for (const Bias& entry : request.settings.logit_bias) biased.push_back(entry.token);
  using Lists = std::span<const std::vector<Id>>;
  for (const auto& [name, lists] :
       {std::pair{"prompt_tokens", Lists(&request.settings.prompt_tokens, 1)},
        {"eos_token_id", Lists(&eos, 1)},
        {"stop_token_ids", Lists(&constraints.stop_token_ids, 1)},
        {"logit_bias", Lists(&biased, 1)},
        {"bad_words", Lists(constraints.bad_words)},
        {"grammar", Lists(constraints.grammar)}}) {
    for (const std::vector<Id>& list : lists) {
      const auto outside =
          std::ranges::find_if(list, [&](Id id) { return id < 0 || id >= length; });
      if (outside != list.end())
        return std::string(name) + " names token " + std::to_string(*outside) +
               ", but a row has only " + std::to_string(length);
    }
  }
  return std::nullopt;
}

// Follows each token that could come. A mask that depends on more than the last token is taken to
// be off where that lets a token come, and on where that leaves none.
Flaw flaw_of_masks(const Case& scenario, const ScenarioRequest& request) {
  const Constraints& constraints = request.constraints;
  std::set<Id> banned;
  for (const Bias& entry : request.settings.logit_bias) {
    if (std::isinf(entry.bias)) banned.insert(entry.token);
  }
  if (!constraints.has_masks() && banned.empty()) return std::nullopt;
  std::map<Id, std::set<Id>> bad_after;
  std::set<Id> always_bad;
  for (const std::vector<Id>& word : constraints.bad_words)
    (word.size() == 1 ? always_bad : bad_after[word[word.size() - 2]]).insert(word.back());
  std::vector<Id> to_visit = {request.last_token({})};
  std::vector<bool> queued(scenario.rows.front().size());
  std::set<std::tuple<const void*, const void*, std::set<Id>>> visited;
  while (!to_visit.empty()) {
    const Id last = to_visit.back();
    to_visit.pop_back();
    const std::set<Id> bad = bad_after.contains(last) ? bad_after.at(last) : std::set<Id>();
    const Values& row = reference::entry_after(scenario.rows, last);
    const void* const listed =
        constraints.grammar.empty() ? nullptr : &reference::entry_after(constraints.grammar, last);
    if (!visited.emplace(&row, listed, bad).second) continue;
    const Values left = reference::masked(row, {.grammar = constraints.grammar}, last, {});
    bool any = false;
    for (Id token = 0; token < std::ssize(left); ++token) {
      if (std::isinf(left[token]) || banned.contains(token)) continue;
      const bool stops = constraints.stops_at(token);
      any = any || !(bad.contains(token) || always_bad.contains(token) ||
                     (stops && constraints.min_tokens > 0));
      if (!stops && !queued[token]) to_visit.push_back(token);
      queued[token] = true;
    }
    if (!any) return "its masks may leave no token after token " + std::to_string(last);
  }
  return std::nullopt;
}

Flaw flaw_of_request(const Case& scenario, const ScenarioRequest& request) {
  if (Flaw why = reference::refusal(request.settings)) return why;
  if (request.settings.prompt_tokens.empty()) return "prompt_tokens must not be empty";
  if (!request.settings.output_tokens.empty()) return "it cannot start with output_tokens";
  if (request.seed.value_or(0) < 0 || request.seed > INT32_MAX)
    return "seed must be from 0 to 2^31 - 1";
  if (request.max_new_tokens < 1 || request.max_new_tokens > kMostScenarioTokens)
    return "max_new_tokens must be from 1 to " + std::to_string(kMostScenarioTokens);
  if (request.constraints.min_tokens < 0) return "min_tokens must not be negative";
  if (std::ranges::any_of(request.constraints.bad_words, &std::vector<Id>::empty))
    return "each of bad_words must have a token";
  if (Flaw why = flaw_of_tokens(request, std::ssize(scenario.rows.front()))) return why;
  return flaw_of_masks(scenario, request);
}

Flaw flaw_of_script(const Scenario& scenario) {
  if (scenario.script.size() > kMostEvents)
    return "the script has more than " + std::to_string(kMostEvents) + " events";
  std::vector<bool> added(scenario.requests.size());
  for (const Event event : scenario.script) {
    const auto flaw = [&](const std::string& why) {
      return "the script has " + std::string(name_of(event.kind)) + " " +
             std::to_string(event.number) + why;
    };
    if (event.kind == Event::Kind::kStep) {
      if (event.number <= kMostScenarioTokens) continue;
      return flaw(", but the limit is " + std::to_string(kMostScenarioTokens));
    }
    if (event.number >= added.size()) return flaw(", but there is no such request");
    if (added[event.number] == (event.kind == Event::Kind::kAdd))
      return flaw(added[event.number] ? " twice" : " before it adds that request");
    added[event.number] = true;
  }
  const auto missing = std::ranges::find(added, false);
  if (missing == added.end()) return std::nullopt;
  return "the script never adds request " + std::to_string(missing - added.begin());
}

}  // namespace

std::optional<std::string> flaw_of_scenario(const Case& scenario) {
  const auto& [requests, script, draft_tokens, draft_rows] = scenario.scenario;
  if (scenario.rows.empty()) return "rows must not be empty";
  const std::size_t length = scenario.rows.front().size();
  if (Flaw why = flaw_of_table(scenario.rows, "rows", length)) return why;
  if (Flaw why = flaw_of_table(draft_rows, "draft_rows", length)) return why;
  if (draft_tokens < 0 || draft_tokens > kMostDraftTokens)
    return "draft_tokens must be from 0 to " + std::to_string(kMostDraftTokens);
  if ((draft_tokens == 0) != draft_rows.empty())
    return "give both draft_tokens and draft_rows, or neither";
  if (requests.empty() || requests.size() > kMostScenarioRequests)
    return "a scenario must have from 1 to " + std::to_string(kMostScenarioRequests) + " requests";
  for (std::size_t index = 0; index < requests.size(); ++index) {
    if (const Flaw why = flaw_of_request(scenario, requests[index]))
      return "request " + std::to_string(index) + ": " + *why;
  }
  if (scenario.tokens_due() > kMostScenarioTokens)
    return "the requests ask for more than " + std::to_string(kMostScenarioTokens) +
           " tokens in all";
  return flaw_of_script(scenario.scenario);
}

EnumSet<Feature> features_in(const Scenario& scenario) {
  EnumSet<Feature> features;
  for (const ScenarioRequest& request : scenario.requests) {
    features.add_if(Feature::kStopTokenIds, !request.constraints.stop_token_ids.empty());
    features.add_if(Feature::kMinTokens, request.constraints.min_tokens > 0);
    features.add_if(Feature::kBadWords, !request.constraints.bad_words.empty());
    features.add_if(Feature::kGrammar, !request.constraints.grammar.empty());
    features.add_if(Feature::kUnseeded, !request.seed);
  }
  features.add_if(Feature::kPreemption, scenario.has(Event::Kind::kPreempt));
  features.add_if(Feature::kDrafts, scenario.draft_tokens > 0);
  return features;
}

bool has_company(const Scenario& scenario) {
  return scenario.requests.size() > 1 || scenario.has(Event::Kind::kPreempt);
}

Values masked_row(const Case& scenario, const ScenarioRequest& request,
                  std::span<const Id> output) {
  const Id last = request.last_token(output);
  return reference::masked(reference::entry_after(scenario.rows, last), request.constraints, last,
                           output);
}

}  // namespace nucert::harness
