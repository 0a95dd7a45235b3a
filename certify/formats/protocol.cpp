#include "certify/formats/protocol.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include <boost/beast/core/detail/base64.hpp>

#include "certify/formats/chain_json.h"
#include "certify/formats/protocol_json.h"
#include "certify/formats/report_terms.h"
#include "certify/formats/scenario_json.h"
#include "harness/model/adapter_batch.h"
#include "harness/model/native_row.h"
#include "harness/model/scenario_rules.h"
#include "harness/model/watched_draw.h"

namespace nucert::harness {
namespace {

namespace base64 = boost::beast::detail::base64;
static_assert(std::endian::native == std::endian::little, "binary rows are copied as they lie");

const char* answer_key(const Case& request) {
  return request.op == Op::kNucleus ? "ids" : "tokens";
}

// As much of a member as decides the form of its reply. A reply may have too many members, which
// the judge reports.
Case member_at(const Case& whole, std::size_t index) {
  if (whole.op == Op::kBatch) {
    const Case& member = whole.requests[std::min(index, whole.requests.size() - 1)];
    return {
        .op = member.op, .settings = {.logprobs = member.settings.logprobs}, .dtype = member.dtype};
  }
  // A request of a scenario is answered as a loop is.
  return {.op = Op::kGenerateSeeded,
          .settings = {.logprobs = whole.scenario.requests.front().settings.logprobs}};
}

bool has_members(const Case& request) {
  return request.op == Op::kBatch || request.op == Op::kScenario;
}

// A value that its dtype cannot hold is taken as a cast would take it.
Values to_row(const Json& value, const std::string& what, Dtype dtype) {
  if (!value.is_string()) {
    Values row = to_numbers(value, what);
    for (double& number : row) number = round_to(dtype, number);
    return row;
  }
  const auto& text = value.get_ref<const std::string&>();
  const std::size_t width = byte_width(dtype);
  if (text.size() > base64::encoded_size(kMostTokens * width))
    throw InputError(what + " is too long; the limit is " + std::to_string(kMostTokens));
  std::vector<std::byte> bytes(text.size());
  const auto [size, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (text.find_first_not_of('=', read) != std::string::npos || size % width != 0 ||
      base64::encoded_size(size) != text.size()) {
    throw InputError(what + " must be a list of numbers, or the base64 of a row of " +
                     std::string(name_of(dtype)));
  }
  Values row(size / width);
  for (std::size_t id = 0; id < row.size(); ++id) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[id * width], width);
    row[id] = from_bits(dtype, bits);
  }
  return row;
}

std::vector<Values> to_rows(const Json& list, const std::string& key, const char* each,
                            Dtype dtype) {
  std::vector<Values> rows;
  for (const Json& row : to_list(list, key))
    rows.push_back(to_row(row, each + std::to_string(rows.size()) + " of " + key, dtype));
  return rows;
}

Case to_scenario(const Json& object) {
  Case request{.op = Op::kScenario, .scenario = read_scenario(object)};
  if (const Json* value = optional_key(object, "dtype"))
    request.dtype = to_enum<Dtype>(*value, "dtype");
  request.rows = to_rows(required_key(object, "rows"), "rows", "row ", request.dtype);
  if (const Json* rows = optional_key(object, "draft_rows"))
    request.scenario.draft_rows = to_rows(*rows, "draft_rows", "row ", request.dtype);
  if (const auto flaw = flaw_of_scenario(request)) throw InputError(*flaw);
  return request;
}

void read_rows(const Json& object, Case& request) {
  if (const Json* value = optional_key(object, "dtype"))
    request.dtype = to_enum<Dtype>(*value, "dtype");
  if (request.generates()) {
    request.rows =
        to_rows(required_key(object, "step_logits"), "step_logits", "step ", request.dtype);
    return;
  }
  const bool probs = optional_key(object, "probs") != nullptr;
  if (probs && optional_key(object, "logits") != nullptr)
    throw InputError("give logits or probs, not both");
  const char* const key = probs ? "probs" : "logits";
  request.settings.input = probs ? Input::kProbs : Input::kLogits;
  request.rows.push_back(to_row(required_key(object, key), key, request.dtype));
}

// A row of a batch may lack a seed, and then gets `no_seed`.
Case to_single(const Json& object, Op op, std::optional<std::int64_t> no_seed) {
  const auto integer = [&](const char* key) { return to_integer(required_key(object, key), key); };
  Case request{.op = op};
  read_rows(object, request);
  read_links(object, request.settings);
  if (const Json* value = optional_key(object, "scan"))
    request.settings.scan = to_enum<Scan>(*value, "scan");
  if (kDrawOps.has(op)) {
    const char* const key = op == Op::kSample ? "draws" : "random_values";
    request.draws = to_numbers(required_key(object, key), key);
    request.uniform_draws = optional_flag(object, "uniform_draws").value_or(false);
  }
  if (request.seeded())
    request.seed = no_seed && optional_key(object, "seed") == nullptr ? *no_seed : integer("seed");
  if (const Json* value = optional_key(object, "layout"))
    request.layout = to_enum<Layout>(*value, "layout");
  if (op == Op::kSampleSeeded) request.count = integer("count");
  if (request.count < 0 || request.count > kMostSeededTokens)
    throw InputError("count must be from 0 to " + std::to_string(kMostSeededTokens));
  if (request.generates()) {
    request.eos_token_id = integer("eos_token_id");
    request.max_new_tokens = integer("max_new_tokens");
  }
  return request;
}

Case to_batch(const Json& object) {
  Case batch{.op = Op::kBatch};
  for (const Json& member : to_list(required_key(object, "requests"), "requests")) {
    const Op op = to_enum<Op>(required_key(member, "op"), "op");
    if (!kOneRowOps.has(op))
      throw InputError("a batch cannot hold the op " + std::string(name_of(op)));
    batch.requests.push_back(to_single(member, op, -1 - std::ssize(batch.requests)));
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

Json from_row(const Values& row, Dtype dtype, RowEncoding encoding) {
  if (encoding == RowEncoding::kNumbers) return from_numbers(row);
  std::vector<std::byte> bytes(row.size() * byte_width(dtype));
  write_native(row, dtype, bytes.data());
  std::string text(base64::encoded_size(bytes.size()), '=');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

Json from_rows(const std::vector<Values>& rows, Dtype dtype, RowEncoding encoding) {
  Json list = Json::array();
  for (const Values& row : rows) list.push_back(from_row(row, dtype, encoding));
  return list;
}

void write_single(const Case& request, RowEncoding encoding, Json& object) {
  const Settings& settings = request.settings;
  // The row goes in last, since an ordered object copies what it holds whenever it grows.
  write_links(settings, object);
  object["dtype"] = name_of(request.dtype);
  object["scan"] = name_of(settings.scan);
  if (request.seeded()) object["seed"] = request.seed;
  if (request.op == Op::kSampleSeeded) object["count"] = request.count;
  if (request.uniform_draws) object["uniform_draws"] = true;
  if (request.layout != Layout::kContiguous) object["layout"] = name_of(request.layout);
  if (request.op == Op::kSample) object["draws"] = from_numbers(request.draws);
  if (!request.generates()) {
    object[std::string(name_of(settings.input))] =
        from_row(request.rows.front(), request.dtype, encoding);
    return;
  }
  object["eos_token_id"] = request.eos_token_id;
  object["max_new_tokens"] = request.max_new_tokens;
  if (request.op == Op::kGenerate) object["random_values"] = from_numbers(request.draws);
  object["step_logits"] = from_rows(request.rows, request.dtype, encoding);
}

// Whatever type a reply's row came back in, float64 holds it, so that is how it is written.
std::optional<ReturnedRow> to_returned_row(const Json& object, const Case& request) {
  std::optional<ReturnedRow> returned;
  for (const ReturnedRow::Kind kind : EnumSet<ReturnedRow::Kind>::all().members()) {
    const std::string key(name_of(kind));
    const Json* const row = optional_key(object, key.c_str());
    if (row == nullptr) continue;
    if (returned) throw InputError("give only one of probs, weights and logits");
    const Json* const dtype = optional_key(object, "dtype");
    returned = {kind, dtype != nullptr ? to_enum<Dtype>(*dtype, "dtype") : request.dtype,
                to_row(*row, key, Dtype::kF64)};
  }
  return returned;
}

std::vector<ListedLogprobs> to_listed_logprobs(const Json& object) {
  std::vector<ListedLogprobs> lists;
  if (const Json* row = optional_key(object, "row_logprobs"))
    lists.push_back({.values = to_row(*row, "row_logprobs", Dtype::kF64)});
  if (const Json* pairs = optional_key(object, "top_logprobs")) {
    std::vector<Id> ids;
    Values values;
    for (const Json& pair : to_list(*pairs, "top_logprobs")) {
      if (!pair.is_array() || pair.size() != 2)
        throw InputError("top_logprobs must hold pairs of an ID and a log-probability");
      ids.push_back(to_integer(pair[0], "an ID of top_logprobs"));
      values.push_back(to_number(pair[1], "a value of top_logprobs"));
    }
    lists.push_back({std::move(ids), std::move(values)});
  }
  return lists;
}

Reply to_watched_reply(const Json& object, const Case& request) {
  if (request.op != Op::kNucleus || request.rows.empty())
    throw InputError("watched answers only the op nucleus, outside a batch");
  WatchedDraw draw{to_row(required_key(object, "weights"), "weights", Dtype::kF64),
                   to_ids(required_key(object, "tokens"), "tokens"),
                   to_number(required_key(object, "floor"), "floor")};
  const auto is_share = [](double weight) { return weight > 0 && weight <= 1; };
  if (draw.tokens.empty() || draw.tokens.size() > draw.weights.size() ||
      draw.weights.size() > request.rows.front().size() ||
      !std::ranges::all_of(draw.weights, is_share))
    throw InputError("watched needs a share for each token that may come, and some of the tokens");
  // A higher floor would hide whole tails.
  if (!(draw.floor > 0 && draw.floor <= 1e-6))
    throw InputError("the floor of watched must be above 0, and at most 1e-6");
  Reply reply = reply_from(std::move(draw), request);
  if (const Json* extremes = optional_key(object, "extremes")) {
    for (const Json& one : to_list(*extremes, "extremes")) {
      reply.extremes.push_back({to_integer(required_key(one, "token"), "token"),
                                to_text(required_key(one, "what"), "what").substr(0, 1000)});
    }
  }
  return reply;
}

void read_answer(const Json& object, const Case& request, Reply& reply) {
  if (!request.generates()) {
    reply.returned = to_returned_row(object, request);
    if (request.settings.logprobs) reply.listed = to_listed_logprobs(object);
    if (const Json* ids = optional_key(object, "ids")) {
      reply.kept = to_ids(*ids, "ids");
    } else if (reply.returned) {
      reply.kept = reply.returned->kept();
    }
  }
  if (request.op == Op::kNucleus && reply.kept) {
    reply.tokens = std::move(*reply.kept);
    reply.kept.reset();
  } else {
    reply.tokens = to_ids(required_key(object, answer_key(request)), answer_key(request));
  }
  const Json* const logprobs = optional_key(object, "logprobs");
  if (logprobs != nullptr && request.settings.logprobs)
    reply.logprobs = to_numbers(*logprobs, "logprobs");
}

void write_answer(const Reply& reply, const Case& request, Json& object) {
  object[answer_key(request)] = reply.tokens;
  if (request.op != Op::kNucleus && (request.settings.logprobs || !reply.logprobs.empty()))
    object["logprobs"] = from_numbers(reply.logprobs);
  if (reply.kept) object["ids"] = *reply.kept;
  if (reply.returned) {
    object["dtype"] = name_of(reply.returned->dtype);
    object[std::string(name_of(reply.returned->kind))] = from_numbers(reply.returned->values);
  }
  for (const auto& [best, values] : reply.listed) {
    const Json numbers = from_numbers(values);
    Json& list = object[best ? "top_logprobs" : "row_logprobs"] = best ? Json::array() : numbers;
    for (std::size_t index = 0; best && index < best->size(); ++index)
      list.push_back({(*best)[index], numbers[index]});
  }
}

// A request's strings are names and base64, which need no escapes. Looking for some in a long row
// would take as long as judging it.
void append_unescaped(const Json& value, std::string& text) {
  if (value.is_string()) {
    text.append(1, '"').append(value.get_ref<const std::string&>()).append(1, '"');
  } else if (!value.is_structured() || value.empty() ||
             (value.is_array() && value[0].is_number())) {
    text += json_text(value);
  } else {
    char separator = value.is_object() ? '{' : '[';
    for (const auto& item : value.items()) {
      text += std::exchange(separator, ',');
      if (value.is_object()) text.append(1, '"').append(item.key()).append("\":");
      append_unescaped(item.value(), text);
    }
    text += value.is_object() ? '}' : ']';
  }
}

}  // namespace

std::optional<bool> optional_flag(const Json& object, const char* key) {
  const Json* const value = optional_key(object, key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) throw InputError(std::string(key) + " must be true or false");
  return value->get<bool>();
}

std::optional<std::string> reason_in(const Json& object, const char* key) {
  const Json* const value = optional_key(object, key);
  if (value == nullptr || *value == false) return std::nullopt;
  return (value->is_string() ? value->get<std::string>() : json_text(*value)).substr(0, 1000);
}

Json from_case(const Case& request, RowEncoding encoding) {
  Json object = {{"op", name_of(request.op)}};
  switch (request.body()) {
    case Body::kRow:
    case Body::kLoop:
      write_single(request, encoding, object);
      break;
    case Body::kBatch:
      for (const Case& member : request.requests) {
        object["requests"].push_back(from_case(member, encoding));
        if (member.seed < 0) object["requests"].back().erase("seed");
      }
      break;
    case Body::kScenario:
      object["dtype"] = name_of(request.dtype);
      write_scenario(request.scenario, object);
      if (request.scenario.draft_tokens > 0)
        object["draft_rows"] = from_rows(request.scenario.draft_rows, request.dtype, encoding);
      object["rows"] = from_rows(request.rows, request.dtype, encoding);
      break;
  }
  return object;
}

Json from_trial(const Trial& trial) {
  Json cases = Json::array();
  for (const Case& request : trial) {
    cases.push_back(from_case(request));
    if (cases.size() > 1) cases.back()["with_previous"] = true;
  }
  return cases;
}

Case to_case(const Json& object) {
  return to_case(object, to_enum<Op>(required_key(object, "op"), "op"));
}

Case to_case(const Json& object, Op op) {
  switch (body_of(op)) {
    case Body::kRow:
    case Body::kLoop:
      break;
    case Body::kBatch:
      return to_batch(object);
    case Body::kScenario:
      return to_scenario(object);
  }
  return to_single(object, op, std::nullopt);
}

Json from_reply(const Reply& reply, const Case& request) {
  Json object = Json::object();
  if (reply.kind != Reply::Kind::kAnswer) {
    object[reply.kind == Reply::Kind::kUnsupported ? "unsupported" : "error"] = reply.why;
  } else if (has_members(request)) {
    object["replies"] = Json::array();
    for (const Reply& member : reply.replies)
      object["replies"].push_back(from_reply(member, member_at(request, object["replies"].size())));
  } else {
    write_answer(reply, request, object);
  }
  if (reply.input_changed) object["input_changed"] = *reply.input_changed;
  if (reply.read_past_end) object["read_past_end"] = *reply.read_past_end;
  if (reply.draws_used) object["draws_used"] = *reply.draws_used;
  return object;
}

Reply to_reply(const Json& object, const Case& request) {
  Reply reply;
  if (const auto flaw = reason_in(object, "malformed")) {
    reply = Reply::failure(Reply::Kind::kMalformed, *flaw);
  } else if (const auto why = reason_in(object, "error")) {
    reply = Reply::failure(Reply::Kind::kError, *why);
  } else if (const auto why_not = reason_in(object, "unsupported")) {
    reply = Reply::failure(Reply::Kind::kUnsupported, *why_not);
  } else if (has_members(request)) {
    for (const Json& member : to_list(required_key(object, "replies"), "replies"))
      reply.replies.push_back(to_reply(member, member_at(request, reply.replies.size())));
  } else if (const Json* watched = optional_key(object, "watched")) {
    reply = to_watched_reply(*watched, request);
  } else {
    read_answer(object, request, reply);
  }
  if (const Json* batch = optional_key(object, "batch"); batch != nullptr && batch->is_string())
    note_adapter_batch(reply, to_text(*batch, "batch").substr(0, 200));
  reply.input_changed = optional_flag(object, "input_changed");
  reply.read_past_end = optional_flag(object, "read_past_end");
  if (const Json* value = optional_key(object, "draws_used"))
    reply.draws_used = to_integer(*value, "draws_used");
  return reply;
}

std::string write_request(const Case& request, RowEncoding encoding) {
  if (encoding == RowEncoding::kNumbers) return json_text(from_case(request));
  std::string text;
  append_unescaped(from_case(request, encoding), text);
  return text;
}

std::vector<std::string> write_trial(const Trial& trial) {
  std::vector<std::string> lines;
  for (const Json& request : from_trial(trial)) lines.push_back(json_text(request));
  return lines;
}

std::optional<Case> read_request(std::string_view line) {
  Json object = parse_json(line);
  const std::unique_ptr<Json, void (*)(Json*)> guard(&object, [](Json* all) { dismantle(*all); });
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

}  // namespace nucert::harness
