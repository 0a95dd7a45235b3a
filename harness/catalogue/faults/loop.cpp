// Faults in the loop that generates a sequence.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

// A fault that runs the honest loop on an altered request, or with altered steps.
Change looping(const std::function<std::vector<Id>(Case, const Parts::TokenAt&,
                                                   const decltype(Parts::loop)&)>& run) {
  return [run](Parts& parts) {
    parts.loop = [run, honest = parts.loop](const Case& request, const Parts::TokenAt& token_at) {
      return run(request, token_at, honest);
    };
  };
}

void skip_eos_check_on_first_token(Parts& parts) {
  parts.loop = [loop = parts.loop](const Case& request, const Parts::TokenAt& token_at) {
    Id first = 0;
    std::vector<Id> tokens = loop(request, [&](std::size_t row, std::size_t draw) {
      const Id token = token_at(row, draw);
      if (row > 0) return token;
      first = token;
      return ~request.eos_token_id;  // Anything but EOS.
    });
    if (!tokens.empty()) tokens.front() = first;
    return tokens;
  };
}

void compare_eos_in_16_bits(Parts& parts) {
  parts.loop = [loop = parts.loop](Case request, const Parts::TokenAt& token_at) {
    if (request.eos_token_id > INT16_MAX) request.eos_token_id = -1;
    return loop(request, token_at);
  };
}

void read_rows_to_first_length(Parts& parts) {
  parts.request = [request = parts.request](PlainSampler& sampler, Case buffers) {
    for (Values& row : buffers.rows) row.resize(std::min(row.size(), buffers.rows.front().size()));
    return request(sampler, buffers);
  };
}

// Step t is seeded with seed + t, so seed 2 replays seed 1 a step later.
void reseed_each_step(Parts& parts) {
  const auto next = std::make_shared<std::uint64_t>();
  parts.seed = [next](Generator&, std::int64_t seed) { *next = static_cast<std::uint64_t>(seed); };
  parts.pick_at_random = [next, pick = parts.pick_at_random](PlainSampler& sampler, Work& work,
                                                             Generator& generator) {
    generator.seed((*next)++);
    return pick(sampler, work, generator);
  };
}

}  // namespace

Faults loop_faults() {
  return {
      {"first-draw-reused",
       {Op::kGenerate},
       looping([](const Case& request, const auto& token_at, const auto& loop) {
         return loop(request, [&](std::size_t row, std::size_t) { return token_at(row, 0); });
       })},
      {"one-past-the-limit", kLoopOps,
       looping([](Case request, const auto& token_at, const auto& loop) {
         ++request.max_new_tokens;
         return loop(request, token_at);
       }),
       kLengthLimit},
      {"eos-left-out", kLoopOps,
       looping([](const Case& request, const auto& token_at, const auto& loop) {
         std::vector<Id> tokens = loop(request, token_at);
         std::erase(tokens, request.eos_token_id);
         return tokens;
       }),
       kEosStop},
      {"no-stop-at-eos", kLoopOps,
       looping([](Case request, const auto& token_at, const auto& loop) {
         request.eos_token_id = -1;
         return loop(request, token_at);
       }),
       kEosStop},
      {"reads-past-last-draw",
       {Op::kGenerate},
       looping([](Case request, const auto& token_at, const auto& loop) {
         request.draws.resize(request.rows.size());
         return loop(request, token_at);
       }),
       kLengthLimit},
      // The first token comes from prefill, outside the loop: two steps of [0], EOS 0.
      {"first-token-skips-eos-check", kLoopOps, skip_eos_check_on_first_token},
      // The stop is tested on a 16-bit copy of the token, so EOS 50256 is never seen.
      {"eos-compared-in-16-bits", kLoopOps, compare_eos_in_16_bits, {}, {}, {.least_row = 32769}},
      // The vocabulary size is read once: steps [0] and [0,9].
      {"row-length-from-first-step", kLoopOps, read_rows_to_first_length},
      {"seed-plus-step", {Op::kGenerateSeeded}, reseed_each_step, kSeeding},
  };
}

}  // namespace nucert::harness::catalogue
