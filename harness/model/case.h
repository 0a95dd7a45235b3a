// A request to a sampler under test, and its reply. docs/protocol.md gives their written form.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/model/dtype.h"
#include "harness/model/ops.h"
#include "harness/model/scenario.h"
#include "reference/links/link.h"

namespace nucert::harness {

using reference::Bias;
using reference::Chain;
using reference::HistoryRules;
using reference::Id;
using reference::Input;
using reference::kLinkCount;
using reference::kMostTokens;
using reference::Link;
using reference::Point;
using reference::Reads;
using reference::Scan;
using reference::Settings;
using Values = std::vector<double>;

// How a row lies in memory. Whatever lies around it is large, so that reading it shows.
enum class Layout {
  kContiguous,
  kOffset,   // It starts inside a larger buffer.
  kPadded,   // Each row of a batch is followed by padding.
  kStrided,  // Its values are not next to each other.
};

struct Case {
  Op op = Op::kNucleus;
  Settings settings;
  Dtype dtype = Dtype::kF64;
  std::vector<Values> rows;  // One, one for each step of a generation, or a scenario's table.
  Values draws;
  bool uniform_draws = false;  // The draws are independent and uniform, so frequencies count.
  std::int64_t seed = 0;   // A negative one is not sent, and only tells the request from others.
  std::int64_t count = 0;  // Of kSampleSeeded.
  Id eos_token_id = -1;
  std::int64_t max_new_tokens = 0;
  std::vector<Case> requests;  // Of kBatch.
  Scenario scenario;           // Of kScenario.
  Layout layout = Layout::kContiguous;

  Body body() const { return body_of(op); }
  bool is_for_sampler() const { return kSamplerOps.has(op); }
  bool is_single() const { return body() == Body::kRow || body() == Body::kLoop; }
  bool generates() const { return kLoopOps.has(op); }
  bool seeded() const { return kSeededOps.has(op); }
  // How many tokens are due, if EOS does not come first.
  std::size_t tokens_due() const;
  std::size_t longest_row() const;
  // The settings of a loop's step, once these tokens have come.
  Settings settings_after(std::span<const Id> tokens) const;
  // The requests of a batch; otherwise this case alone.
  std::span<const Case> members() const {
    return op == Op::kBatch ? std::span(requests) : std::span(this, 1);
  }
  std::span<Case> members() { return op == Op::kBatch ? std::span(requests) : std::span(this, 1); }

  bool operator==(const Case&) const = default;
};

// Cases that are sent in order and judged together. Most trials hold one.
using Trial = std::vector<Case>;

// The size of a trial: its row values, and for a scenario its tokens and its script too.
std::size_t value_count(const Trial& trial);

// The row that a filter leaves. Each kind stands for the final distribution.
struct ReturnedRow {
  enum class Kind {
    kProbs,    // It is that distribution.
    kWeights,  // It is that times a positive factor.
    kLogits,   // Its softmax is that.
  };

  double mask() const { return kind == Kind::kLogits ? -INFINITY : 0; }
  // The tokens that are not masked.
  std::vector<Id> kept() const;

  Kind kind;
  Dtype dtype;  // The type in which it came back.
  Values values;
  // If it is the row of a watched draw: a token whose share is under this may have been lost.
  double floor = 0;
};

// The log-probabilities of every token, or of the best few.
struct ListedLogprobs {
  std::optional<std::vector<Id>> best;  // Their IDs, unless it is the whole row.
  Values values;
};

// The token that came when one random number was steered to an end of its range.
struct ExtremeNoise {
  Id token;  // Negative if there was none.
  std::string what;
};

struct Reply {
  enum class Kind { kAnswer, kError, kUnsupported, kMalformed, kCrash, kHang };

  static Reply answer(std::vector<Id> tokens) { return {.tokens = std::move(tokens)}; }
  static Reply failure(Kind kind, std::string why) { return {.kind = kind, .why = std::move(why)}; }

  bool needs_restart() const { return out_of_step || kind == Kind::kCrash || kind == Kind::kHang; }

  Kind kind = Kind::kAnswer;
  std::vector<Id> tokens;      // The kept IDs, or the tokens drawn.
  std::vector<Reply> replies;  // To a batch or a scenario.
  std::string why;
  std::string error_output;  // The tail of the subject's standard error.
  bool out_of_step = false;  // Its replies can no longer be matched with requests.
  // What an adapter saw, if it looked.
  std::optional<bool> input_changed;
  std::optional<bool> read_past_end;
  std::optional<std::int64_t> draws_used;
  Values logprobs;                      // One for each token, if the request asks for them.
  std::optional<std::vector<Id>> kept;  // The set that the tokens were drawn from, if it says.
  // These come only with one row, and not from a loop.
  std::optional<ReturnedRow> returned;
  std::vector<ListedLogprobs> listed;
  // These come from a watched draw.
  bool ties_unseen = false;  // Which of some tied tokens stay was inferred.
  std::vector<ExtremeNoise> extremes;
};

}  // namespace nucert::harness
