#include "certify/formats/protocol.h"

#include <algorithm>

#include "certify/formats/protocol_json.h"
#include "certify/formats/report_terms.h"

namespace nucert::harness {
namespace {

const char* answer_key(const Case& request) {
  return request.op == Op::kNucleus ? "ids" : "tokens";
}

void read_rows(const Json& object, Case& request) {
  if (request.generates()) {
    for (const Json& row : to_list(required_key(object, "step_logits"), "step_logits")) {
      request.rows.push_back(
          to_numbers(row, "step " + std::to_string(request.rows.size()) + " of step_logits"));
    }
    return;
  }
  const bool probs = optional_key(object, "probs") != nullptr;
  if (probs && optional_key(object, "logits") != nullptr)
    throw InputError("give logits or probs, not both");
  const char* const key = probs ? "probs" : "logits";
  request.settings.input = probs ? Input::kProbs : Input::kLogits;
  request.rows.push_back(to_numbers(required_key(object, key), key));
}

// A value that its dtype cannot hold is taken as a cast would take it.
void round_rows(Case& request) {
  for (Values& row : request.rows) {
    for (double& value : row) value = round_to(request.dtype, value);
  }
}

Case to_batch(const Json& object) {
  Case batch{.op = Op::kBatch};
  for (const Json& member : to_list(required_key(object, "requests"), "requests")) {
    const Op op = to_enum<Op>(required_key(member, "op"), "op");
    if (!kOneRowOps.has(op))
      throw InputError("a batch cannot hold the op " + std::string(name_of(op)));
    batch.requests.push_back(to_case(member, op));
    const Case& first = batch.requests.front();
    const Case& last = batch.requests.back();
    if (last.op != first.op || last.rows[0].size() != first.rows[0].size() ||
        last.tokens_due() != first.tokens_due()) {
      throw InputError(
          "the requests of a batch must have one op, rows of one length and equally many draws");
    }
  }
  if (batch.requests.empty()) throw InputError("a batch needs at least one request");
  return batch;
}

std::optional<bool> optional_flag(const Json& object, const char* key) {
  const Json* const value = optional_key(object, key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) throw InputError(std::string(key) + " must be true or false");
  return value->get<bool>();
}

// Null and false mean that there is none.
std::optional<std::string> reason_in(const Json& object, const char* key) {
  const Json* const value = optional_key(object, key);
  if (value == nullptr || *value == false) return std::nullopt;
  return (value->is_string() ? value->get<std::string>() : json_text(*value)).substr(0, 1000);
}

template <class Enum>
void read_choices(const Json& object, const char* key, EnumSet<Enum>& choices) {
  if (const Json* value = optional_key(object, key)) choices = to_enums<Enum>(*value, key);
  if (choices.empty()) throw InputError(std::string(key) + " must not be empty");
}

void read_limits(const Json& object, Description& description) {
  if (const Json* vocab = optional_key(object, "vocab")) {
    const Json::array_t& ends = to_list(*vocab, "vocab");
    const auto end = [&](std::size_t index) {
      const std::int64_t length = ends.size() == 2 ? to_integer(ends[index], "vocab") : 0;
      return static_cast<std::size_t>(std::max<std::int64_t>(length, 0));
    };
    description.least_vocab = end(0);
    description.most_vocab = std::min(end(1), kMostTokens);
  }
  if (const Json* limit = optional_key(object, "max_logit"))
    description.max_logit = std::min(to_number(*limit, "max_logit"), description.max_logit);
}

}  // namespace

Json from_case(const Case& request) {
  Json object = {{"op", name_of(request.op)}};
  if (request.op == Op::kBatch) {
    for (const Case& member : request.requests) object["requests"].push_back(from_case(member));
    return object;
  }
  const Settings& settings = request.settings;
  // The row goes in last, since an ordered object copies what it holds whenever it grows.
  object["top_p"] = from_number(settings.top_p);
  if (settings.temperature != 1) object["temperature"] = from_number(settings.temperature);
  if (settings.top_k != 0) object["top_k"] = settings.top_k;
  object["dtype"] = name_of(request.dtype);
  object["scan"] = name_of(settings.scan);
  if (request.seeded()) object["seed"] = request.seed;
  if (request.op == Op::kSampleSeeded) object["count"] = request.count;
  if (request.uniform_draws) object["uniform_draws"] = true;
  if (request.op == Op::kSample) object["draws"] = from_numbers(request.draws);
  if (!request.generates()) {
    object[std::string(name_of(settings.input))] = from_numbers(request.rows.front());
    return object;
  }
  object["eos_token_id"] = request.eos_token_id;
  object["max_new_tokens"] = request.max_new_tokens;
  if (request.op == Op::kGenerate) object["random_values"] = from_numbers(request.draws);
  Json& rows = object["step_logits"] = Json::array();
  for (const Values& row : request.rows) rows.push_back(from_numbers(row));
  return object;
}

Case to_case(const Json& object) {
  return to_case(object, to_enum<Op>(required_key(object, "op"), "op"));
}

Case to_case(const Json& object, Op op) {
  if (op == Op::kBatch) return to_batch(object);
  const auto integer = [&](const char* key) { return to_integer(required_key(object, key), key); };
  Case request{.op = op};
  read_rows(object, request);
  request.settings.top_p = to_number(required_key(object, "top_p"), "top_p");
  if (const Json* value = optional_key(object, "temperature"))
    request.settings.temperature = to_number(*value, "temperature");
  if (const Json* value = optional_key(object, "top_k"))
    request.settings.top_k = to_integer(*value, "top_k");
  if (const Json* value = optional_key(object, "scan"))
    request.settings.scan = to_enum<Scan>(*value, "scan");
  if (const Json* value = optional_key(object, "dtype"))
    request.dtype = to_enum<Dtype>(*value, "dtype");
  round_rows(request);
  if (kDrawOps.has(op)) {
    const char* const key = op == Op::kSample ? "draws" : "random_values";
    request.draws = to_numbers(required_key(object, key), key);
    request.uniform_draws = optional_flag(object, "uniform_draws").value_or(false);
  }
  if (request.seeded()) request.seed = integer("seed");
  if (op == Op::kSampleSeeded) request.count = integer("count");
  if (request.count < 0 || request.count > kMostSeededTokens)
    throw InputError("count must be from 0 to " + std::to_string(kMostSeededTokens));
  if (request.generates()) {
    request.eos_token_id = integer("eos_token_id");
    request.max_new_tokens = integer("max_new_tokens");
  }
  return request;
}

Json from_reply(const Reply& reply, const Case& request) {
  Json object = Json::object();
  if (reply.kind != Reply::Kind::kAnswer) {
    object[reply.kind == Reply::Kind::kUnsupported ? "unsupported" : "error"] = reply.why;
  } else if (request.op == Op::kBatch) {
    object["replies"] = Json::array();
    for (const Reply& member : reply.replies)
      object["replies"].push_back(from_reply(member, request.requests.front()));
  } else {
    object[answer_key(request)] = reply.tokens;
  }
  if (reply.input_changed) object["input_changed"] = *reply.input_changed;
  if (reply.read_past_end) object["read_past_end"] = *reply.read_past_end;
  if (reply.draws_used) object["draws_used"] = *reply.draws_used;
  return object;
}

Reply to_reply(const Json& object, const Case& request) {
  Reply reply;
  if (const auto why = reason_in(object, "error")) {
    reply = Reply::failure(Reply::Kind::kError, *why);
  } else if (const auto why_not = reason_in(object, "unsupported")) {
    reply = Reply::failure(Reply::Kind::kUnsupported, *why_not);
  } else if (request.op == Op::kBatch) {
    for (const Json& member : to_list(required_key(object, "replies"), "replies"))
      reply.replies.push_back(to_reply(member, request.requests.front()));
  } else {
    const char* const key = answer_key(request);
    for (const Json& token : to_list(required_key(object, key), key))
      reply.tokens.push_back(to_integer(token, "a token"));
  }
  reply.input_changed = optional_flag(object, "input_changed");
  reply.read_past_end = optional_flag(object, "read_past_end");
  if (const Json* value = optional_key(object, "draws_used"))
    reply.draws_used = to_integer(*value, "draws_used");
  return reply;
}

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
  if (const Json* value = optional_key(object, "arithmetic")) {
    if (*value != "f64" && *value != "f32") throw InputError("arithmetic must be f64 or f32");
    description.arithmetic = to_enum<Dtype>(*value, "arithmetic");
  }
  if (const Json* value = optional_key(object, "departures"))
    description.departures = to_enums<Departure>(*value, "a departure");
  if (const Json* value = optional_key(object, "features"))
    description.features = to_enums<Feature>(*value, "a feature");
  read_limits(object, description);
  if (const auto flaw = description.flaw()) throw InputError(*flaw);
  return description;
}

std::string write_request(const Case& request) { return json_text(from_case(request)); }

std::optional<Case> read_request(std::string_view line) {
  const Json object = parse_json(line);
  if (required_key(object, "op") == "describe") return std::nullopt;
  return to_case(object);
}

std::string write_reply(const Reply& reply, const Case& request) {
  return json_text(from_reply(reply, request));
}

Reply read_reply(std::string_view line, const Case& request) {
  try {
    return to_reply(parse_json(line), request);
  } catch (const InputError& error) {
    return Reply::failure(Reply::Kind::kMalformed,
                          std::string(error.what()) + ", in " + std::string(line.substr(0, 120)));
  }
}

std::string write_terms(const Terms& terms) {
  Json object;
  write_terms(terms, object);
  return json_text(object);
}

Terms read_terms(std::string_view line) { return to_terms(parse_json(line)); }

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

}  // namespace nucert::harness
