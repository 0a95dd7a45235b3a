// The reply to `describe`, and what a user may lay over it.
#include <algorithm>

#include "certify/formats/chain_json.h"
#include "certify/formats/protocol.h"
#include "certify/formats/protocol_json.h"
#include "harness/model/engine_presets.h"

namespace nucert::harness {
namespace {

// What --declare may set. How rows are written is for the subject alone to say.
constexpr std::string_view kKeys[] = {"protocol",
                                      "name",
                                      "ops",
                                      "input",
                                      "dtype",
                                      "scan",
                                      "arithmetic",
                                      "departures",
                                      "features",
                                      "vocab",
                                      "lengths",
                                      "batch_sizes",
                                      "chain",
                                      "history",
                                      "logprobs",
                                      "max_logit",
                                      "ranges",
                                      "defaults",
                                      "layouts",
                                      "greedy_optional",
                                      "logprobs_optional"};

template <class Enum>
void read_choices(const Json& object, const char* key, EnumSet<Enum>& choices) {
  if (const Json* value = optional_key(object, key)) choices = to_enums<Enum>(*value, key);
  if (choices.empty()) throw InputError(std::string(key) + " must not be empty");
}

std::vector<std::size_t> sizes_at(const Json& object, const char* key) {
  std::vector<std::size_t> sizes;
  const Json* const list = optional_key(object, key);
  if (list == nullptr) return sizes;
  for (const Json& size : to_list(*list, key)) {
    if (to_integer(size, key) < 1) throw InputError(std::string(key) + " must be 1 or more");
    sizes.push_back(static_cast<std::size_t>(to_integer(size, key)));
  }
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

void read_limits(const Json& object, Description& description) {
  description.lengths = sizes_at(object, "lengths");
  description.batch_sizes = sizes_at(object, "batch_sizes");
  if (const Json* vocab = optional_key(object, "vocab")) {
    const Json::array_t& ends = to_list(*vocab, "vocab");
    const auto end = [&](std::size_t index) {
      const std::int64_t length = ends.size() == 2 ? to_integer(ends[index], "vocab") : 0;
      return static_cast<std::size_t>(std::max<std::int64_t>(length, 0));
    };
    description.least_vocab = end(0);
    description.most_vocab = std::min(end(1), kMostTokens);
  } else if (!description.lengths.empty()) {
    description.least_vocab = description.lengths.front();
    description.most_vocab = description.lengths.back();
  }
  if (const Json* limit = optional_key(object, "max_logit"))
    description.max_logit = std::min(to_number(*limit, "max_logit"), description.max_logit);
}

void read_ranges(const Json& ranges, Description& description) {
  if (!ranges.is_object()) throw InputError(R"(ranges must be an object, as {"top_p":[0.1,1]})");
  for (const auto& item : ranges.items()) {
    const auto link = choice<Link, InputError>("a key of ranges", item.key());
    const Values ends = to_numbers(item.value(), "the range of " + item.key());
    if (ends.size() != 2) throw InputError("the range of " + item.key() + " must be [least, most]");
    description.ranges.at(static_cast<std::size_t>(link)) = {ends[0], ends[1]};
  }
}

void read_chain(const Json& object, Description& description) {
  if (const Json* value = optional_key(object, "chain")) description.chain = to_chain(*value);
  if (const Json* value = optional_key(object, "history")) description.history = to_history(*value);
  if (const Json* value = optional_key(object, "logprobs"))
    description.logprobs = to_enum<Point>(*value, "logprobs");
  description.logprobs_optional = optional_flag(object, "logprobs_optional").value_or(false);
  if (const Json* value = optional_key(object, "ranges")) read_ranges(*value, description);
}

void take_preset(const EnginePreset& engine, Description& description) {
  // A preset orders the links, and gives a sampler none that it lacks.
  Chain chain = Chain::none();
  for (const Link link : engine.chain) {
    if (link != Link::kTopP || description.has_top_p()) chain.add(link);
  }
  description.chain = chain;
  description.history = engine.history;
  description.departures |= engine.departures;
  if (!engine.logprobs) return;
  description.logprobs_optional = !description.logprobs;
  description.logprobs = engine.logprobs;
}

void take_declared(const Json& declared, Description& description) {
  if (!declared.is_object()) throw InputError("it must be a JSON object");
  Json object = from_description(description);
  if (declared.contains("logprobs")) object.erase("logprobs_optional");
  if (declared.contains("lengths")) object.erase("vocab");
  for (const auto& item : declared.items()) {
    if (std::find(std::begin(kKeys), std::end(kKeys), item.key()) == std::end(kKeys))
      throw InputError(no_such_choice("a key", item.key(), kKeys));
    object[item.key()] = item.value();
  }
  description = to_description(object);
}

}  // namespace

Json from_description(const Description& description) {
  Json object = {{"protocol", 1},
                 {"name", description.name},
                 {"ops", from_enums(description.ops)},
                 {"input", from_enums(description.inputs)},
                 {"dtype", from_enums(description.dtypes)},
                 {"scan", from_enums(description.scans)},
                 {"departures", from_enums(description.departures)},
                 {"features", from_enums(description.features)},
                 {"vocab", {description.least_vocab, description.most_vocab}}};
  if (description.arithmetic) object["arithmetic"] = name_of(*description.arithmetic);
  if (description.max_logit != Description().max_logit) object["max_logit"] = description.max_logit;
  if (description.chain) object["chain"] = from_chain(*description.chain);
  if (description.history != HistoryRules()) object["history"] = from_history(description.history);
  if (description.logprobs) object["logprobs"] = name_of(*description.logprobs);
  if (description.logprobs_optional) object["logprobs_optional"] = true;
  for (const Link link : Chain()) {
    const Range& range = description.range(link);
    if (range != Range())
      object["ranges"][std::string(name_of(link))] = from_numbers({range.least, range.most});
  }
  if (!description.lengths.empty()) object["lengths"] = description.lengths;
  if (!description.batch_sizes.empty()) object["batch_sizes"] = description.batch_sizes;
  if (!description.defaults.empty()) object["defaults"] = description.defaults;
  if (description.binary_rows) object["binary_rows"] = true;
  if (!description.layouts.empty()) object["layouts"] = from_enums(description.layouts);
  if (description.greedy_optional) object["greedy_optional"] = true;
  if (description.watched) object["watched"] = true;
  return object;
}

Description to_description(const Json& object) {
  if (const auto why = reason_in(object, "error"))
    throw InputError("it answered with an error: " + *why);
  if (to_integer(required_key(object, "protocol"), "protocol") != 1)
    throw InputError("protocol must be 1");
  Description description;
  description.ops = to_enums<Op>(required_key(object, "ops"), "ops");
  if (const Json* name = optional_key(object, "name"))
    description.name = to_text(*name, "name").substr(0, 200);
  read_choices(object, "input", description.inputs);
  read_choices(object, "dtype", description.dtypes);
  read_choices(object, "scan", description.scans);
  if (const Json* value = optional_key(object, "arithmetic"))
    description.arithmetic = to_enum<Dtype>(*value, "arithmetic");
  if (const Json* value = optional_key(object, "departures"))
    description.departures = to_enums<Departure>(*value, "a departure");
  if (const Json* value = optional_key(object, "features"))
    description.features = to_enums<Feature>(*value, "a feature");
  if (const Json* names = optional_key(object, "defaults")) {
    for (const Json& name : to_list(*names, "defaults"))
      description.defaults.push_back(to_text(name, "a name in defaults").substr(0, 200));
  }
  description.binary_rows = optional_flag(object, "binary_rows").value_or(false);
  description.greedy_optional = optional_flag(object, "greedy_optional").value_or(false);
  description.watched = optional_flag(object, "watched").value_or(false);
  if (const Json* value = optional_key(object, "layouts"))
    description.layouts = to_enums<Layout>(*value, "a layout") - EnumSet{Layout::kContiguous};
  read_limits(object, description);
  read_chain(object, description);
  if (const auto flaw = description.flaw()) throw InputError(*flaw);
  return description;
}

std::string write_description(const Description& description) {
  return json_text(from_description(description));
}

Description read_description(std::string_view line) { return to_description(parse_json(line)); }

Description read_description(std::string_view text, EnumSet<Op> ops) {
  Json object = parse_json(text);
  if (!object.is_object()) throw InputError("the description must be a JSON object");
  object["protocol"] = 1;
  object["ops"] = from_enums(ops);
  return to_description(object);
}

Description overlaid(Description description, const Overlay& overlay) {
  const Description own = description;
  if (!overlay.like.empty()) take_preset(engine_preset(overlay.like), description);
  try {
    if (!overlay.declared.empty()) take_declared(parse_json(overlay.declared), description);
  } catch (const InputError& error) {
    throw InputError(std::string("--declare: ") + error.what());
  }
  // A subject that takes any chain is then held to the one that the user named.
  if (description.chain != own.chain || description.history != own.history ||
      description.logprobs != own.logprobs)
    description.features = description.features - EnumSet{Feature::kAnyChain};
  if (const auto flaw = description.flaw())
    throw InputError("with --like " + overlay.like + ", " + *flaw);
  return description;
}

}  // namespace nucert::harness
