// One plain sampler, made of replaceable parts. Each faulty or honest sampler of the catalogue is a
// small change to it.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <vector>

#include "harness/model/subject.h"

namespace nucert::harness::catalogue {

// One row on its way through the parts.
struct Work {
  Values row;
  Settings settings;
  Dtype arithmetic;

  Link link = Link::kLogitBias;  // The one that is running.
  std::vector<Id> history;       // What that link reads, if it is a penalty.
  bool tempered = true;          // False while the chain's temperature is still to come.
  Values logprobs;  // By ID, once the chain has passed the point at which they are asked for.
  Values probs;     // By ID, after `softmax`.
  std::vector<Id> ranking;  // Unmasked tokens after `rank`; each cut shortens it.
  std::vector<Id> scan;     // After `order`.
  Values cumulative;        // Along the scan, after `accumulate`.

  // Rounds to the declared arithmetic. Apply it to the result of every operation.
  double rounded(double value) const {
    if (arithmetic == Dtype::kF32) return static_cast<float>(value);
    return arithmetic == Dtype::kF64 ? value : round_to(arithmetic, value);
  }
  double exp(double value) const;
  double log(double value) const;
  double top() const;
  // 1 for probabilities, for greedy decoding, and until the temperature applies.
  double temperature() const;
  bool has_token(Id id) const { return id >= 0 && id < std::ssize(row); }
  // How often each token of the row is in `history`.
  std::map<Id, double> counts() const;
  // Replaces the logit of each of those tokens, unless it is masked, by change(logit, count).
  void penalise(const std::function<double(double logit, double count)>& change);
  // How many ranked tokens greedy decoding and top-k leave.
  std::size_t survivors() const;
  // Shortens the ranking, and renormalises if that drops any.
  void keep(std::size_t size);
  double sum_of(const std::vector<Id>& tokens) const;
  // Divides these tokens' probabilities by their sum.
  void renormalise(const std::vector<Id>& tokens);
  // Sets probs to weight(logit) divided by the sum; probabilities are only divided.
  void softmax_with(const std::function<double(double)>& weight);
  // The length of the shortest prefix of the ranking that reaches the threshold, or all of it.
  std::size_t reaching(double threshold) const;
};

using Generator = std::mt19937_64;
// Uniform in [0, 1), and exact in the arithmetic.
double uniform(Generator& generator, Dtype arithmetic);

// Thrown by a part in place of really crashing or hanging. `nucert-catalogue serve` does the real
// thing. Any std::exception becomes an error reply.
struct Died {
  Reply::Kind kind;
};

class PlainSampler;

struct Parts {
  using Stage = std::function<void(Work&)>;
  Stage validate;  // Throws std::invalid_argument.
  // The edits run in the order of work.settings.chain, each only if its setting is on.
  Stage logit_bias;
  Stage read_history;  // Before each penalty.
  Stage repetition_penalty;
  Stage presence_penalty;
  Stage frequency_penalty;
  Stage softmax;  // Runs again at a temperature that follows a cut.
  Stage rank;
  // The cuts run in the order of the chain too, whether or not their settings are on.
  Stage top_k;  // Also greedy decoding. Renormalises if it drops any.
  Stage cut;    // Top-p.
  Stage min_p;  // Renormalises if it drops any.
  // At the point that work.settings.logprobs names. Before `rank`, the ranking is empty.
  Stage log_softmax;
  Stage order;
  Stage accumulate;  // Renormalises as it goes.
  std::function<Id(Work&, double draw)> pick;
  // For the seeded ops. By default: pick(work, uniform(generator)).
  std::function<Id(PlainSampler&, Work&, Generator&)> pick_at_random;
  std::function<void(Generator&, std::int64_t seed)> seed;
  // What the reply says of a token that was drawn. By default: work.logprobs[token].
  std::function<double(const Work&, Id token)> log_probability;
  // Adds a loop's new token to the settings of its next step.
  std::function<void(Settings&, Id token)> remember;
  // The loop of both generate ops. token_at(row, draw) runs a step; seeded ops ignore `draw`.
  using TokenAt = std::function<Id(std::size_t row, std::size_t draw)>;
  std::function<std::vector<Id>(const Case&, const TokenAt& token_at)> loop;
  // One request that is not a batch. It is the caller's buffer: a change to it is a mutation.
  std::function<std::vector<Id>(PlainSampler&, Case&)> request;
  // The last word on the answer to one such request. By default it changes nothing.
  std::function<void(const Case&, Reply&)> finish;
  // A batch, as a copy. By default it answers each row with PlainSampler::answer.
  std::function<std::vector<Reply>(PlainSampler&, std::vector<Case>)> batch;
};

// Runs `more` just before, or just after, a stage.
void before(Parts::Stage& stage, Parts::Stage more);
void after(Parts::Stage& stage, Parts::Stage more);

// Applied afresh on each restart, so state that its lambdas capture starts anew.
using Change = std::function<void(Parts&)>;

class PlainSampler : public Subject {
 public:
  PlainSampler(Description description, Change change);

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override;

  // Runs the stages from `validate` to `accumulate`.
  Work prepare(const Values& row, const Settings& settings, Dtype dtype) const;
  // The default of Parts::request.
  std::vector<Id> run(const Case& request);
  Parts& parts() { return parts_; }

 private:
  Description description_;
  Change change_;
  Parts parts_;
  Values logprobs_;  // Of the tokens drawn so far for this request.
};

}  // namespace nucert::harness::catalogue
