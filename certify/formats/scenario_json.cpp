#include "certify/formats/scenario_json.h"

#include "certify/formats/chain_json.h"
#include "harness/model/scenario_rules.h"

namespace nucert::harness {
namespace {

// The scenario carries these once, for all its requests.
constexpr const char* kSharedKeys[] = {"chain", "history", "logprobs"};

constexpr std::pair<const char*, std::vector<std::vector<Id>> Constraints::*> kListsOfTokens[] = {
    {"bad_words", &Constraints::bad_words}, {"grammar", &Constraints::grammar}};

Json from_scenario_request(const ScenarioRequest& request) {
  const Constraints& constraints = request.constraints;
  Json object;
  write_links(request.settings, object);
  if (request.seed) object["seed"] = *request.seed;
  object["max_new_tokens"] = request.max_new_tokens;
  if (constraints.eos_token_id >= 0) object["eos_token_id"] = constraints.eos_token_id;
  if (!constraints.stop_token_ids.empty()) object["stop_token_ids"] = constraints.stop_token_ids;
  if (constraints.min_tokens > 0) object["min_tokens"] = constraints.min_tokens;
  for (const auto& [key, member] : kListsOfTokens) {
    if (!(constraints.*member).empty()) object[key] = constraints.*member;
  }
  return object;
}

ScenarioRequest to_scenario_request(Json object, const Json& scenario) {
  ScenarioRequest request{.max_new_tokens =
                              to_integer(required_key(object, "max_new_tokens"), "max_new_tokens")};
  for (const char* key : kSharedKeys) {
    if (optional_key(object, key) != nullptr)
      throw InputError(std::string(key) + " belongs to the scenario, and not to one request");
    if (const Json* value = optional_key(scenario, key)) object[key] = *value;
  }
  read_links(object, request.settings);
  Constraints& constraints = request.constraints;
  if (const Json* value = optional_key(object, "seed")) request.seed = to_integer(*value, "seed");
  if (const Json* value = optional_key(object, "eos_token_id"))
    constraints.eos_token_id = to_integer(*value, "eos_token_id");
  if (const Json* value = optional_key(object, "stop_token_ids"))
    constraints.stop_token_ids = to_ids(*value, "stop_token_ids");
  if (const Json* value = optional_key(object, "min_tokens"))
    constraints.min_tokens = to_integer(*value, "min_tokens");
  for (const auto& [key, member] : kListsOfTokens) {
    const Json* const lists = optional_key(object, key);
    if (lists == nullptr) continue;
    for (const Json& list : to_list(*lists, key))
      (constraints.*member).push_back(to_ids(list, std::string("each entry of ") + key));
  }
  return request;
}

Event to_event(const Json& object) {
  if (!object.is_object() || object.size() != 1)
    throw InputError(R"(each event of the script must have one key, as in {"add": 0})");
  const std::int64_t number = to_integer(object.front(), object.begin().key());
  if (number < 0) throw InputError("the script has a negative " + object.begin().key());
  return {choice<Event::Kind, InputError>("an event", object.begin().key()),
          static_cast<std::size_t>(number)};
}

}  // namespace

void write_scenario(const Scenario& scenario, Json& object) {
  Json requests = Json::array();
  for (const ScenarioRequest& request : scenario.requests) {
    Json own = from_scenario_request(request);
    for (const char* key : kSharedKeys) {
      if (own.contains(key)) object[key] = own[key];
      own.erase(key);
    }
    requests.push_back(std::move(own));
  }
  object["requests"] = std::move(requests);
  Json& script = object["script"] = Json::array();
  for (const Event event : scenario.script)
    script.push_back(Json::object({{name_of(event.kind), event.number}}));
  if (scenario.draft_tokens > 0) object["draft_tokens"] = scenario.draft_tokens;
}

Scenario read_scenario(const Json& object) {
  Scenario scenario;
  for (const Json& request : to_list(required_key(object, "requests"), "requests")) {
    // One more than the limit is enough for it to be refused.
    if (scenario.requests.size() > kMostScenarioRequests) break;
    try {
      scenario.requests.push_back(to_scenario_request(request, object));
    } catch (const InputError& error) {
      throw InputError("request " + std::to_string(scenario.requests.size()) + ": " + error.what());
    }
  }
  for (const Json& event : to_list(required_key(object, "script"), "script"))
    scenario.script.push_back(to_event(event));
  if (const Json* value = optional_key(object, "draft_tokens"))
    scenario.draft_tokens = to_integer(*value, "draft_tokens");
  return scenario;
}

}  // namespace nucert::harness
