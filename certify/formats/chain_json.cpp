#include "certify/formats/chain_json.h"

#include "harness/links/links.h"

namespace nucert::harness {
namespace {

constexpr std::pair<const char*, Reads HistoryRules::*> kHistoryKeys[] = {
    {"repetition_penalty", &HistoryRules::repetition_penalty},
    {"presence_penalty", &HistoryRules::presence_penalty},
    {"frequency_penalty", &HistoryRules::frequency_penalty}};

Json from_setting(Link link, const Settings& settings) {
  if (link == Link::kTopK) return settings.top_k;
  if (link != Link::kLogitBias) return from_number(reference::rule_of(link).value(settings));
  Json pairs = Json::array();
  for (const Bias& entry : settings.logit_bias)
    pairs.push_back(Json::array({entry.token, from_number(entry.bias)}));
  return pairs;
}

void read_setting(Link link, const Json& value, Settings& settings) {
  if (link == Link::kTopK) {
    // A double does not hold every integer.
    settings.top_k = to_integer(value, name_of(link));
  } else if (link != Link::kLogitBias) {
    reference::rule_of(link).set(settings, to_number(value, name_of(link)));
  } else {
    for (const Json& pair : to_list(value, "logit_bias")) {
      if (!pair.is_array() || pair.size() != 2)
        throw InputError("each entry of logit_bias must be [id, bias]");
      settings.logit_bias.push_back(
          {to_integer(pair[0], "an ID in logit_bias"), to_number(pair[1], "a bias in logit_bias")});
    }
  }
}

}  // namespace

void write_links(const Settings& settings, Json& request) {
  request["top_p"] = from_number(settings.top_p);
  for (const Link link : Chain()) {
    const reference::LinkRule& rule = reference::rule_of(link);
    if (rule.value(settings) != rule.off)
      request[std::string(rule.name)] = from_setting(link, settings);
  }
  if (!settings.prompt_tokens.empty()) request["prompt_tokens"] = settings.prompt_tokens;
  if (!settings.output_tokens.empty()) request["output_tokens"] = settings.output_tokens;
  if (settings.chain != Chain()) request["chain"] = from_chain(settings.chain);
  if (settings.history != HistoryRules()) request["history"] = from_history(settings.history);
  if (settings.logprobs) request["logprobs"] = name_of(*settings.logprobs);
}

void read_links(const Json& request, Settings& settings) {
  if (const Json* value = optional_key(request, "chain")) settings.chain = to_chain(*value);
  if (settings.chain.has(Link::kTopP)) required_key(request, "top_p");
  for (const Link link : Chain()) {
    if (const Json* value = optional_key(request, std::string(name_of(link)).c_str()))
      read_setting(link, *value, settings);
  }
  if (const Json* value = optional_key(request, "prompt_tokens"))
    settings.prompt_tokens = to_ids(*value, "prompt_tokens");
  if (const Json* value = optional_key(request, "output_tokens"))
    settings.output_tokens = to_ids(*value, "output_tokens");
  if (const Json* value = optional_key(request, "history")) settings.history = to_history(*value);
  if (const Json* value = optional_key(request, "logprobs"))
    settings.logprobs = to_enum<Point>(*value, "logprobs");
}

Json from_chain(const Chain& chain) {
  Json names = Json::array();
  for (const Link link : chain) names.push_back(name_of(link));
  return names;
}

Chain to_chain(const Json& names) {
  if (to_list(names, "chain").size() > kLinkCount)
    throw InputError("chain may name each link only once");
  Chain chain = Chain::none();
  for (const Json& name : names) chain.add(to_enum<Link>(name, "a link of chain"));
  return chain;
}

Json from_history(const HistoryRules& rules) {
  Json object;
  for (const auto& [key, member] : kHistoryKeys) object[key] = name_of(rules.*member);
  object["window"] = rules.window;
  return object;
}

HistoryRules to_history(const Json& object) {
  if (!object.is_object()) throw InputError("history must be an object");
  HistoryRules rules;
  const Json known = from_history(rules);
  for (const auto& item : object.items()) {
    if (!known.contains(item.key()))
      throw InputError("history has no key \"" + item.key() +
                       "\"; it has the penalties and window");
  }
  for (const auto& [key, member] : kHistoryKeys) {
    if (const Json* value = optional_key(object, key))
      rules.*member = to_enum<Reads>(*value, std::string("the history of ") + key);
  }
  if (const Json* value = optional_key(object, "window"))
    rules.window = to_integer(*value, "the history's window");
  return rules;
}

std::vector<Id> to_ids(const Json& list, std::string_view what) {
  const std::string element = "a token of " + std::string(what);
  std::vector<Id> ids;
  ids.reserve(to_list(list, what).size());
  for (const Json& id : list) ids.push_back(to_integer(id, element));
  return ids;
}

}  // namespace nucert::harness
