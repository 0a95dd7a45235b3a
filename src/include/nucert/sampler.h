// Correctly rounded top-p (nucleus) sampling.
//
// Every cumulative probability is the exact real value, rounded once to the nearest double, and
// then compared with top_p or the draw. So each input has one answer, on any CPU and in any
// floating-point mode. Inputs are never written. docs/contract.md is the full definition.
//
// If another thread writes to a row during a call, the call gives any token or throws.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

#include "nucert/chain.h"
#include "nucert/row.h"

namespace nucert {

using Token = std::int32_t;
inline constexpr std::size_t kMaxVocabulary = std::size_t{1} << 24;

struct Settings {
  double top_p = 1;
  double temperature = 1;  // 0 is greedy. Has no effect on probabilities.
  std::int64_t top_k = 0;  // 0 is off.
  Input input = Input::kLogits;
  Scan scan = Scan::kId;
};

// The message names the argument and, where they apply, the step, the token and the value.
class InvalidInput : public std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A cumulative value lies within 2^-2000 of the rounding midpoint that decides it.
class PrecisionLimit : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A row needs more work than Sampler::set_work_limit allows.
class WorkLimit : public PrecisionLimit {
  using PrecisionLimit::PrecisionLimit;
};

inline constexpr std::uint64_t kNoWorkLimit = std::numeric_limits<std::uint64_t>::max();

// How many decisions (a cut or a draw) each stage has settled.
struct StageCounts {
  std::uint64_t float32 = 0;
  std::uint64_t float64 = 0;
  std::uint64_t multiprecision = 0;
  int most_bits = 0;  // The highest precision that the last stage has needed.
};

struct Step {
  RowView row;
  double draw;
};

struct DetailedSample {
  Token token;
  // The natural logarithm of its probability within the nucleus. The error is at most
  // 1e-12 + 1e-15 * |log_probability|, and unlike the token it may vary with the CPU.
  double log_probability;
  std::span<const Token> nucleus;  // As Sampler::nucleus gives it.
};

// Owns reusable scratch memory: once warm, it allocates only in the multiprecision stage. No answer
// depends on an earlier call. Use one for each thread.
class Sampler {
 public:
  Sampler();
  ~Sampler();
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(Sampler&& other) noexcept;

  // The token that a draw in [0, 1) selects.
  Token sample(RowView row, const Settings& settings, double draw);

  // One token for each draw, finding the nucleus once.
  void sample(RowView row, const Settings& settings, std::span<const double> draws,
              std::span<Token> tokens);

  // The kept tokens in increasing ID order. The view lasts until the next call.
  std::span<const Token> nucleus(RowView row, const Settings& settings);

  DetailedSample sample_in_detail(RowView row, const Settings& settings, double draw);

  // Writes the row to `out` with every token outside the nucleus masked (-infinity, or probability
  // 0), and returns how many stay. `out` has the row's type and length, and may be the row itself.
  std::size_t filter(RowView row, const Settings& settings, void* out);

  // Step t samples row t with draw t. Stops after eos_token_id (which is returned), after
  // max_new_tokens, or when rows or draws run out. Only what is consumed is validated.
  std::vector<Token> generate(std::span<const RowView> rows, std::span<const double> draws,
                              const Settings& settings, std::int64_t eos_token_id,
                              std::int64_t max_new_tokens);

  // The same, for rows that are made on demand. next_step(t) is called only if step t may run, and
  // returns nothing to end the loop. Its row must last until the next call.
  std::vector<Token> generate(const std::function<std::optional<Step>(std::size_t)>& next_step,
                              const Settings& settings, std::int64_t eos_token_id,
                              std::int64_t max_new_tokens);

  // The same calls for a whole chain. A log-probability errs as DetailedSample's does.
  Token sample_chain(RowView row, const Chain& chain, double draw);
  void sample_chain(RowView row, const Chain& chain, std::span<const double> draws,
                    std::span<Token> tokens);
  void sample_chain(RowView row, const Chain& chain, std::span<const double> draws,
                    std::span<Token> tokens, LogProbabilityPoint point,
                    std::span<double> log_probabilities);
  DetailedSample sample_chain_in_detail(RowView row, const Chain& chain, double draw,
                                        LogProbabilityPoint point = {});
  std::span<const Token> nucleus_chain(RowView row, const Chain& chain);
  // Kept tokens have the values that they had in the row, before any edit or temperature.
  std::size_t filter_chain(RowView row, const Chain& chain, void* out);
  // Each new token joins the history's output tokens for the steps after it.
  std::vector<Token> generate_chain(std::span<const RowView> rows, std::span<const double> draws,
                                    const Chain& chain, std::int64_t eos_token_id,
                                    std::int64_t max_new_tokens);
  // Also replaces the contents of log_probabilities with one value for each new token.
  std::vector<Token> generate_chain(std::span<const RowView> rows, std::span<const double> draws,
                                    const Chain& chain, std::int64_t eos_token_id,
                                    std::int64_t max_new_tokens, LogProbabilityPoint point,
                                    std::vector<double>& log_probabilities);
  std::vector<Token> generate_chain(
      const std::function<std::optional<Step>(std::size_t)>& next_step, const Chain& chain,
      std::int64_t eos_token_id, std::int64_t max_new_tokens);
  std::vector<Token> generate_chain(
      const std::function<std::optional<Step>(std::size_t)>& next_step, const Chain& chain,
      std::int64_t eos_token_id, std::int64_t max_new_tokens, LogProbabilityPoint point,
      std::vector<double>& log_probabilities);

  // Caps the big-integer work on each row, which only a row very near a rounding midpoint needs.
  // A unit is one token weighed to 126 bits, about half a microsecond. Work that would pass the
  // limit is not begun: the call throws WorkLimit instead. At first there is no limit.
  void set_work_limit(std::uint64_t limit);
  // The check is called about every 10 ms of such work, and may throw to abandon the call. It runs
  // in the default floating-point mode, and must not use this sampler.
  void set_interruption_check(std::function<void()> check);

  const StageCounts& stage_counts() const;

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

// Generation from logits, scanning each nucleus in ID order. Returns only the new tokens.
std::vector<Token> top_p_sampling(const std::vector<std::vector<double>>& step_logits,
                                  const std::vector<double>& random_values, double top_p,
                                  std::int64_t eos_token_id, std::int64_t max_new_tokens);

// A draw in [0, 1) from the top 53 bits of one output of a 64-bit generator, as NumPy makes it.
template <std::uniform_random_bit_generator Generator>
double uniform_draw(Generator& generator) {
  static_assert(
      Generator::min() == 0 && Generator::max() == std::numeric_limits<std::uint64_t>::max(),
      "the generator must give 64 bits at a call, as std::mt19937_64 does");
  return static_cast<double>(generator() >> 11) * 0x1p-53;
}

// One index into probs, scanning the nucleus in rank order. Calls the generator exactly once.
template <class Generator>
Token top_p_sample(RowView probs, double p, Generator& generator) {
  const Settings settings{.top_p = p, .input = Input::kProbabilities, .scan = Scan::kRank};
  return Sampler().sample(probs, settings, uniform_draw(generator));
}

}  // namespace nucert
