#include "certify/plugin/scenario_v2.h"

namespace nucert::harness {

ScenarioV2::ScenarioV2(Case scenario) : case_(std::move(scenario)) {
  std::vector<const nucert_scenario_request_v2*> requests;
  for (const ScenarioRequest& request : case_.scenario.requests) {
    const Constraints& constraints = request.constraints;
    settings_.emplace_back(request.settings, [this](const auto& list) { return kept(list); });
    requests_.push_back(
        {.size = sizeof(nucert_scenario_request_v2),
         .settings = &settings_.back().native(),
         .seed = request.seed.value_or(-1),
         .max_new_tokens = request.max_new_tokens,
         .eos_token_id = constraints.eos_token_id,
         .min_tokens = constraints.min_tokens,
         .stop_token_ids = {constraints.stop_token_ids.data(), constraints.stop_token_ids.size()},
         .bad_words = native_lists(constraints.bad_words),
         .bad_word_count = constraints.bad_words.size(),
         .grammar = native_lists(constraints.grammar),
         .grammar_count = constraints.grammar.size()});
    requests.push_back(&requests_.back());
  }
  // The ABI's constants are in the order of the enumerators.
  std::vector<nucert_event> script;
  for (const Event event : case_.scenario.script)
    script.push_back({static_cast<std::int32_t>(event.kind), event.number});
  native_ = {.size = sizeof native_,
             .rows = native_table(case_.rows),
             .row_count = case_.rows.size(),
             .length = case_.longest_row(),
             .dtype = static_cast<std::int32_t>(case_.dtype),
             .draft_tokens = static_cast<std::size_t>(case_.scenario.draft_tokens),
             .draft_rows = native_table(case_.scenario.draft_rows),
             .draft_row_count = case_.scenario.draft_rows.size(),
             .requests = kept(requests),
             .request_count = requests.size(),
             .script = kept(script),
             .event_count = script.size()};
}

const nucert_tokens* ScenarioV2::native_lists(const std::vector<std::vector<Id>>& lists) {
  std::vector<nucert_tokens> native;
  native.reserve(lists.size());
  for (const std::vector<Id>& list : lists) native.push_back({list.data(), list.size()});
  return kept(std::move(native));
}

const double* const* ScenarioV2::native_table(const std::vector<Values>& table) {
  std::vector<const double*> rows;
  rows.reserve(table.size());
  for (const Values& row : table) rows.push_back(row.data());
  return kept(std::move(rows));
}

}  // namespace nucert::harness
