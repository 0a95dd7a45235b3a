// The chain calls of the C API behind every op and member of the second plugin ABI, so that both
// can be certified and fuzzed. With LONG_WINDOW in its environment, its penalties read one token
// too many.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nucert/nucert.h"
#include "nucert/plugin.h"
#include "nucert/sampler.h"

namespace {

using Requests = std::span<const nucert_request_v2* const>;
using Replies = std::span<nucert_reply_v2* const>;

nucert_sampler* sampler() {
  static const std::unique_ptr<nucert_sampler, void (*)(nucert_sampler*)> one(nucert_sampler_new(1),
                                                                              nucert_sampler_free);
  return one.get();
}

std::int32_t link_named(std::string_view name) {
  // In the order of the NUCERT_LINK constants.
  constexpr std::array<std::string_view, 8> kNames = {"logit_bias",
                                                      "repetition_penalty",
                                                      "presence_penalty",
                                                      "frequency_penalty",
                                                      "temperature",
                                                      "top_k",
                                                      "top_p",
                                                      "min_p"};
  return static_cast<std::int32_t>(std::ranges::find(kNames, name) - kNames.begin());
}

std::int32_t reads(std::int32_t reads_prompt) {
  return reads_prompt != 0 ? NUCERT_READS_ALL : NUCERT_READS_OUTPUT;
}

struct Call {
  explicit Call(const nucert_request_v2& request)
      : row{request.row, request.length, request.dtype} {
    static const bool long_window = std::getenv("LONG_WINDOW") != nullptr;
    const nucert_settings_v2& with = *request.settings;
    links.reserve(with.chain_length + 1);  // A null pointer would mean the default order.
    for (std::size_t i = 0; i < with.chain_length; ++i) links.push_back(link_named(with.chain[i]));
    for (std::size_t i = 0; i < with.bias_count; ++i)
      biases.push_back({with.bias_tokens[i], with.bias_values[i]});
    if (nucert_chain_init(&chain, sizeof chain) != NUCERT_OK) std::abort();
    chain.links = links.data();
    chain.link_count = links.size();
    chain.top_p = with.top_p;
    chain.temperature = with.temperature;
    chain.top_k = with.top_k;
    chain.min_p = with.min_p;
    chain.logit_bias = biases.data();
    chain.logit_bias_count = biases.size();
    chain.repetition_penalty = with.repetition_penalty;
    chain.presence_penalty = with.presence_penalty;
    chain.frequency_penalty = with.frequency_penalty;
    chain.prompt_tokens = with.prompt_tokens;
    chain.prompt_token_count = with.prompt_count;
    chain.output_tokens = with.output_tokens;
    chain.output_token_count = with.output_count;
    chain.window = long_window && with.window > 0 ? with.window + 1 : with.window;
    chain.repetition_reads = reads(with.repetition_reads_prompt);
    chain.presence_reads = reads(with.presence_reads_prompt);
    chain.frequency_reads = reads(with.frequency_reads_prompt);
    chain.input = request.input;
    chain.scan = request.scan;
    const std::string_view point = with.logprobs == nullptr ? "final" : with.logprobs;
    if (point != "final") chain.logprobs = point == "raw" ? NUCERT_POINT_RAW : link_named(point);
  }

  nucert_row row;
  std::vector<std::int32_t> links;
  std::vector<nucert_token_bias> biases;
  nucert_chain chain{};
};

std::vector<double> draws_of(const nucert_request_v2& request, bool seeded, std::size_t wanted) {
  if (!seeded) return {request.draws, request.draws + request.count};
  std::mt19937_64 generator(request.seed);
  std::vector<double> draws(wanted);
  for (double& draw : draws) draw = nucert::uniform_draw(generator);
  return draws;
}

// A reason must outlast the call, and the sampler's own lasts only until its next.
std::deque<std::string> reasons;

void refuse_if(const char* error, nucert_reply_v2& reply) {
  if (*error == '\0' || reply.status != NUCERT_ANSWERED) return;
  reply.status = NUCERT_REFUSED;
  reply.reason = reasons.emplace_back(error).c_str();
}

void nucleus(Requests requests, Replies replies) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Call call(*requests[i]);
    std::vector<double> filtered(call.row.length);
    std::size_t unmasked = 0;
    nucert_filter_chain(sampler(), call.row, &call.chain, filtered.data(), &unmasked);
    const std::int32_t* ids = nullptr;
    std::size_t count = 0;
    nucert_nucleus_chain(sampler(), call.row, &call.chain, &ids, &count);
    refuse_if(nucert_error(sampler()), *replies[i]);
    if (unmasked != count) std::abort();
    for (const std::int32_t id : std::span(ids, count)) replies[i]->kept[id] = 1;
  }
}

// The rows of a batch ask for the same number of tokens.
template <bool kSeeded>
void sample(Requests requests, Replies replies) {
  const std::size_t rows = requests.size();
  std::deque<Call> calls;
  std::vector<nucert_chain> chains;
  std::vector<std::vector<double>> draws;
  for (const nucert_request_v2* request : requests) {
    chains.push_back(calls.emplace_back(*request).chain);
    draws.push_back(draws_of(*request, kSeeded, request->count));
  }
  std::vector<double> column(rows);
  std::vector<std::int32_t> tokens(rows);
  std::vector<double> logprobs(rows);
  double* const wanted =
      std::ranges::any_of(replies, &nucert_reply_v2::logprobs) ? logprobs.data() : nullptr;
  for (std::size_t i = 0; i < requests[0]->count; ++i) {
    for (std::size_t row = 0; row < rows; ++row) column[row] = draws[row][i];
    if (rows == 1) {
      nucert_sample_chain(sampler(), calls[0].row, chains.data(), column[0], tokens.data(), wanted);
    } else {
      nucert_sample_batch_chain(sampler(), calls[0].row, rows, requests[0]->stride, chains.data(),
                                column.data(), tokens.data(), wanted);
    }
    for (std::size_t row = 0; row < rows; ++row) {
      nucert_reply_v2& reply = *replies[row];
      refuse_if(rows == 1 ? nucert_error(sampler()) : nucert_row_error(sampler(), row), reply);
      reply.tokens[i] = tokens[row];
      if (reply.logprobs != nullptr) reply.logprobs[i] = logprobs[row];
    }
  }
  nucleus(requests, replies);
}

template <bool kSeeded>
void generate(Requests requests, Replies replies) {
  const nucert_request_v2& request = *requests[0];
  nucert_reply_v2& reply = *replies[0];
  const Call call(request);
  std::vector<nucert_row> rows(request.steps);
  for (std::size_t step = 0; step < request.steps; ++step)
    rows[step] = {request.step_rows[step], request.step_lengths[step], request.dtype};
  const std::vector<double> draws = draws_of(request, kSeeded, request.steps);
  std::vector<std::int32_t> tokens(request.steps);
  nucert_generate_chain(sampler(), rows.data(), rows.size(), draws.data(), draws.size(),
                        &call.chain, request.eos_token_id, request.max_new_tokens, tokens.data(),
                        reply.logprobs, &reply.token_count);
  refuse_if(nucert_error(sampler()), reply);
  std::copy_n(tokens.begin(), reply.token_count, reply.tokens);
}

template <auto kAnswer>
void each(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
          std::size_t count) {
  reasons.clear();
  kAnswer({requests, count}, {replies, count});
}

}  // namespace

const nucert_ops_v2* nucert_plugin_v2() {
  static constexpr nucert_ops_v2 kOps = {
      .size = sizeof(nucert_ops_v2),
      .description = R"({"name": "nucert's C API for chains", "input": ["logits", "probs"],
          "dtype": ["f64", "f32", "bf16", "f16"], "arithmetic": "f64", "scan": ["id", "rank"],
          "features": ["masks", "temperature", "greedy", "top_k", "validation", "min_p",
              "logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty",
              "any_chain"]})",
      .batches = 1,
      .reports_kept = 1,
      .nucleus = each<nucleus>,
      .sample = each<sample<false>>,
      .sample_seeded = each<sample<true>>,
      .generate = each<generate<false>>,
      .generate_seeded = each<generate<true>>};
  return &kOps;
}
