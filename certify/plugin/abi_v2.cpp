// Version 2 of the plugin ABI: chains, histories, log-probabilities and kept sets.
#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>

#include "certify/formats/input_error.h"
#include "certify/plugin/abi.h"
#include "certify/plugin/scenario_v2.h"
#include "harness/model/native_row.h"

namespace nucert::harness {
namespace {

// The first layout ends with this member. Later ones are added after it.
constexpr std::size_t kLeastOpsSize =
    offsetof(nucert_ops_v2, generate_seeded) + sizeof(nucert_op_v2*);
// A greater size is a pointer or garbage, and reading that far would crash.
constexpr std::size_t kMostOpsSize = 4096;
constexpr std::size_t kLongestReason = 1000;
// A NaN that no arithmetic gives, so that an unwritten log-probability differs from a wrong one.
constexpr std::uint64_t kUnwrittenBits = 0x7FF8'6E75'6365'7274;

bool is_written(double logprob) { return std::bit_cast<std::uint64_t>(logprob) != kUnwrittenBits; }

// One request as the plugin sees it, and the arrays for its reply.
class Exchange {
 public:
  Exchange(const Case& asked, std::size_t room, const nucert_ops_v2& ops, InputMemory& memory)
      : asked_(asked),
        settings_(asked.settings,
                  [&]<class T>(const std::vector<T>& list) {
                    const std::size_t bytes = list.size() * sizeof(T);
                    const auto fill = [&](std::size_t, std::byte* out) {
                      std::memcpy(out, list.data(), bytes);
                    };
                    return reinterpret_cast<const T*>(memory.place(1, bytes, fill).data);
                  }),
        tokens_(room + kSpareTokens, kUnwritten),
        logprobs_(asked.settings.logprobs && asked.op != Op::kNucleus ? tokens_.size() : 0,
                  std::bit_cast<double>(kUnwrittenBits)),
        kept_(asked.op == Op::kNucleus || (ops.reports_kept != 0 && !asked.generates())
                  ? asked.rows.front().size() + kSpareTokens
                  : 0) {
    if (ops.returns != NUCERT_RETURNS_NO_ROW && !asked.generates()) {
      returned_ = {static_cast<ReturnedRow::Kind>(ops.returns - NUCERT_RETURNS_PROBS), asked.dtype};
      returned_->values.assign(asked.rows.front().size(), returned_->mask());
    }
    if (ops.reports_row_logprobs != 0 && !logprobs_.empty() && !asked.generates())
      row_logprobs_.assign(asked.rows.front().size(), -INFINITY);
    // The ABI's constants are in the order of the enumerators.
    request = {.size = sizeof request,
               .settings = &settings_.native(),
               .dtype = static_cast<std::int32_t>(asked.dtype),
               .input = static_cast<std::int32_t>(asked.settings.input),
               .scan = static_cast<std::int32_t>(asked.settings.scan),
               .seed = static_cast<std::uint32_t>(asked.seed),
               .draws = kDrawOps.has(asked.op) ? place_draws(asked.members(), memory) : nullptr,
               .count = asked.op == Op::kSampleSeeded ? asked.tokens_due() : asked.draws.size(),
               .eos_token_id = asked.eos_token_id,
               .max_new_tokens = asked.max_new_tokens,
               .unseeded = asked.seed < 0 ? 1 : 0};
    reply = {.size = sizeof reply,
             .status = NUCERT_ANSWERED,
             .tokens = tokens_.data(),
             .logprobs = logprobs_.empty() ? nullptr : logprobs_.data(),
             .kept = kept_.empty() ? nullptr : kept_.data(),
             .values = returned_ ? returned_->values.data() : nullptr,
             .row_logprobs = row_logprobs_.empty() ? nullptr : row_logprobs_.data(),
             .values_dtype = request.dtype};
  }

  Reply result() const {
    if (reply.status != NUCERT_ANSWERED) {
      Reply refusal = reply_with(reply.status, {});
      if (reply.reason != nullptr)
        refusal.why.assign(reply.reason, strnlen(reply.reason, kLongestReason));
      return refusal;
    }
    // The spare room is read too, so that a token past the row's end is a wrong answer.
    std::vector<Id> kept;
    for (std::size_t id = 0; id < kept_.size(); ++id) {
      if (kept_[id] != 0) kept.push_back(static_cast<Id>(id));
    }
    Reply answer{.returned = returned_};
    if (answer.returned) {
      if (reply.values_dtype < NUCERT_F64 || reply.values_dtype > NUCERT_F16)
        return Reply::failure(Reply::Kind::kMalformed, "values_dtype is no dtype");
      answer.returned->dtype = static_cast<Dtype>(reply.values_dtype);
      if (kept.empty()) kept = answer.returned->kept();
    }
    if (asked_.op == Op::kNucleus) {
      answer.tokens = std::move(kept);
      return answer;
    }

    const std::size_t count =
        asked_.generates() ? std::min(reply.token_count, tokens_.size()) : asked_.tokens_due();
    answer.tokens.assign(tokens_.data(), tokens_.data() + count);
    if (std::ranges::any_of(logprobs_, is_written))
      answer.logprobs.assign(logprobs_.data(), logprobs_.data() + count);
    if (!kept_.empty() || returned_) answer.kept = std::move(kept);
    if (!row_logprobs_.empty()) answer.listed = {{.values = row_logprobs_}};
    return answer;
  }

  nucert_request_v2 request;
  nucert_reply_v2 reply;

 private:
  const Case& asked_;
  SettingsV2 settings_;
  std::vector<Id> tokens_;
  Values logprobs_;
  std::vector<std::uint8_t> kept_;
  std::optional<ReturnedRow> returned_;
  Values row_logprobs_;
};

class AbiV2 : public PluginAbi {
 public:
  explicit AbiV2(const nucert_ops_v2& ops) : ops_(ops) {}

  Description describe() const override { return description_of(ops_); }

  std::vector<Reply> answer_rows(std::span<const Case> requests,
                                 InputMemory& memory) const override {
    const Case& first = requests.front();
    const InputMemory::Rows rows = place_rows(requests, memory);
    std::deque<Exchange> exchanges;
    for (std::size_t row = 0; row < requests.size(); ++row) {
      nucert_request_v2& request =
          exchanges.emplace_back(requests[row], requests[row].tokens_due(), ops_, memory).request;
      request.row = rows.data + row * rows.stride;
      request.length = first.rows.front().size();
      request.stride = rows.stride / byte_width(first.dtype);
    }
    return call(first.op == Op::kNucleus  ? ops_.nucleus
                : first.op == Op::kSample ? ops_.sample
                                          : ops_.sample_seeded,
                exchanges);
  }

  Reply answer_steps(const Case& loop, InputMemory& memory) const override {
    const PlacedSteps steps = place_steps(loop, memory);
    std::deque<Exchange> exchanges;
    nucert_request_v2& request =
        exchanges.emplace_back(loop, loop.rows.size(), ops_, memory).request;
    request.step_rows = steps.rows.data();
    request.step_lengths = steps.lengths.data();
    request.steps = steps.rows.size();
    return call(loop.seeded() ? ops_.generate_seeded : ops_.generate, exchanges).front();
  }

  Reply answer_scenario(const Case& scenario, InputMemory& memory) const override {
    // Each request is answered as a loop is.
    const Case loop{.op = Op::kGenerateSeeded,
                    .settings = {.logprobs = scenario.scenario.requests.front().settings.logprobs}};
    std::deque<Exchange> exchanges;
    std::vector<nucert_reply_v2*> replies;
    for (const ScenarioRequest& request : scenario.scenario.requests)
      replies.push_back(&exchanges.emplace_back(loop, request.max_new_tokens, ops_, memory).reply);
    ops_.scenario(&ScenarioV2(scenario).native(), replies.data());
    Reply whole;
    for (const Exchange& exchange : exchanges) whole.replies.push_back(exchange.result());
    return whole;
  }

 private:
  static std::vector<Reply> call(nucert_op_v2* op, std::deque<Exchange>& exchanges) {
    std::vector<const nucert_request_v2*> requests;
    std::vector<nucert_reply_v2*> replies;
    for (Exchange& exchange : exchanges) {
      requests.push_back(&exchange.request);
      replies.push_back(&exchange.reply);
    }
    op(requests.data(), replies.data(), exchanges.size());
    std::vector<Reply> results;
    results.reserve(exchanges.size());
    for (const Exchange& exchange : exchanges) results.push_back(exchange.result());
    return results;
  }

  nucert_ops_v2 ops_;
};

}  // namespace

std::unique_ptr<PluginAbi> plugin_abi(const nucert_ops_v2* plugin) {
  if (plugin == nullptr) throw InputError("nucert_plugin_v2 returned NULL");
  if (plugin->size < kLeastOpsSize || plugin->size > kMostOpsSize) {
    throw InputError("the plugin's nucert_ops_v2 has the size " + std::to_string(plugin->size) +
                     "; set it to sizeof(nucert_ops_v2)");
  }
  // Members that this nucert does not know would go unchecked, so they must be unused.
  const std::span bytes(reinterpret_cast<const char*>(plugin), plugin->size);
  const std::size_t known = std::min(bytes.size(), sizeof *plugin);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    throw InputError("the plugin uses members of nucert_ops_v2 that need a later nucert");
  nucert_ops_v2 ops{};
  std::memcpy(&ops, plugin, known);
  if (ops.returns < NUCERT_RETURNS_NO_ROW || ops.returns > NUCERT_RETURNS_LOGITS)
    throw InputError("the plugin's returns is " + std::to_string(ops.returns) +
                     ", which is no kind of row");
  return std::make_unique<AbiV2>(ops);
}

}  // namespace nucert::harness
