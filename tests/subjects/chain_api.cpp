// The production sampler behind every op and member of the second plugin ABI. With LONG_WINDOW in
// its environment, its penalties read one token too many.
#include <algorithm>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>

#include "nucert/plugin.h"
#include "nucert/sampler.h"

namespace {

using namespace nucert;

Link link_named(std::string_view name) {
  return *std::ranges::find(kDefaultLinks, name, link_name);
}

Reads reads(std::int32_t reads_prompt) { return reads_prompt != 0 ? Reads::kAll : Reads::kOutput; }

struct Call {
  explicit Call(const nucert_request_v2& request)
      : type(static_cast<RowView::Type>(request.dtype)), row(request.row, request.length, type) {
    static const bool long_window = std::getenv("LONG_WINDOW") != nullptr;
    const nucert_settings_v2& with = *request.settings;
    for (std::size_t i = 0; i < with.chain_length; ++i) links.push_back(link_named(with.chain[i]));
    for (std::size_t i = 0; i < with.bias_count; ++i)
      biases.push_back({with.bias_tokens[i], with.bias_values[i]});
    chain = {.links = links,
             .top_p = with.top_p,
             .temperature = with.temperature,
             .top_k = with.top_k,
             .min_p = with.min_p,
             .logit_bias = biases,
             .repetition_penalty = with.repetition_penalty,
             .presence_penalty = with.presence_penalty,
             .frequency_penalty = with.frequency_penalty,
             .history = {reads(with.repetition_reads_prompt), reads(with.presence_reads_prompt),
                         reads(with.frequency_reads_prompt),
                         long_window && with.window > 0 ? with.window + 1 : with.window},
             .prompt_tokens = {with.prompt_tokens, with.prompt_count},
             .output_tokens = {with.output_tokens, with.output_count},
             .input = static_cast<Input>(request.input),
             .scan = static_cast<Scan>(request.scan)};
    const std::string_view name = with.logprobs == nullptr ? "final" : with.logprobs;
    point = name == "raw"     ? LogProbabilityPoint::raw()
            : name == "final" ? LogProbabilityPoint::final_()
                              : LogProbabilityPoint::after(link_named(name));
  }

  RowView::Type type;
  RowView row;
  std::vector<Link> links;
  std::vector<Bias> biases;
  Chain chain;
  LogProbabilityPoint point;
};

std::vector<double> draws_of(const nucert_request_v2& request, bool seeded, std::size_t wanted) {
  if (!seeded) return {request.draws, request.draws + request.count};
  std::mt19937_64 generator(request.seed);
  std::vector<double> draws(wanted);
  for (double& draw : draws) draw = uniform_draw(generator);
  return draws;
}

void write(const std::vector<Token>& tokens, const std::vector<double>& logprobs,
           nucert_reply_v2& reply) {
  std::ranges::copy(tokens, reply.tokens);
  reply.token_count = tokens.size();
  if (reply.logprobs != nullptr) std::ranges::copy(logprobs, reply.logprobs);
}

void nucleus(Sampler& sampler, const nucert_request_v2& request, nucert_reply_v2& reply) {
  const Call call(request);
  for (const Token token : sampler.nucleus_chain(call.row, call.chain)) reply.kept[token] = 1;
}

template <bool kSeeded>
void sample(Sampler& sampler, const nucert_request_v2& request, nucert_reply_v2& reply) {
  const Call call(request);
  std::vector<Token> tokens(request.count);
  std::vector<double> logprobs(request.count);
  sampler.sample_chain(call.row, call.chain, draws_of(request, kSeeded, request.count), tokens,
                       call.point, logprobs);
  write(tokens, logprobs, reply);
  nucleus(sampler, request, reply);
}

template <bool kSeeded>
void generate(Sampler& sampler, const nucert_request_v2& request, nucert_reply_v2& reply) {
  const Call call(request);
  std::vector<RowView> rows;
  rows.reserve(request.steps);
  for (std::size_t step = 0; step < request.steps; ++step)
    rows.emplace_back(request.step_rows[step], request.step_lengths[step], call.type);
  std::vector<double> logprobs;
  const std::vector<Token> tokens =
      sampler.generate_chain(rows, draws_of(request, kSeeded, request.steps), call.chain,
                             request.eos_token_id, request.max_new_tokens, call.point, logprobs);
  write(tokens, logprobs, reply);
}

template <auto kAnswer>
void each(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
          std::size_t count) {
  static Sampler sampler;
  static std::vector<std::string> reasons;
  reasons.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    try {
      kAnswer(sampler, *requests[i], *replies[i]);
    } catch (const InvalidInput& error) {
      replies[i]->status = NUCERT_REFUSED;
      replies[i]->reason = reasons[i].assign(error.what()).c_str();
    }
  }
}

}  // namespace

const nucert_ops_v2* nucert_plugin_v2() {
  static constexpr nucert_ops_v2 kOps = {
      .size = sizeof(nucert_ops_v2),
      .description = R"({"name": "nucert's chains", "input": ["logits", "probs"],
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
