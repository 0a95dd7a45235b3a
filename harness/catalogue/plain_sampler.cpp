#include "harness/catalogue/plain_sampler.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nucert::harness::catalogue {

double Work::exp(double value) const {
  return arithmetic == Dtype::kF32 ? std::exp(static_cast<float>(value)) : rounded(std::exp(value));
}
double Work::log(double value) const {
  return arithmetic == Dtype::kF32 ? std::log(static_cast<float>(value)) : rounded(std::log(value));
}
double Work::top() const { return row.empty() ? 0 : *std::max_element(row.begin(), row.end()); }
double Work::temperature() const {
  return !tempered || settings.input == Input::kProbs || settings.greedy() ? 1
                                                                           : settings.temperature;
}

std::map<Id, double> Work::counts() const {
  std::map<Id, double> seen;
  for (const Id id : history) {
    if (has_token(id)) ++seen[id];
  }
  return seen;
}

void Work::penalise(const std::function<double(double, double)>& change) {
  for (const auto& [id, count] : counts()) {
    if (row[id] != -INFINITY) row[id] = rounded(change(rounded(row[id]), count));
  }
}

std::size_t Work::survivors() const {
  return reference::survivors(ranking.size(),
                              tempered ? settings : Settings{.top_k = settings.top_k});
}

void Work::keep(std::size_t size) {
  if (size >= ranking.size()) return;
  ranking.resize(size);
  renormalise(ranking);
}

double Work::sum_of(const std::vector<Id>& tokens) const {
  double sum = 0;
  for (const Id id : tokens) sum = rounded(sum + probs[id]);
  return sum;
}

void Work::renormalise(const std::vector<Id>& tokens) {
  const double sum = sum_of(tokens);
  for (const Id id : tokens) probs[id] = rounded(probs[id] / sum);
}

void Work::softmax_with(const std::function<double(double)>& weight) {
  probs = row;
  double sum = 0;
  for (double& value : probs) {
    value = settings.input == Input::kLogits ? weight(rounded(value)) : rounded(value);
    sum = rounded(sum + value);
  }
  for (double& value : probs) value = rounded(value / sum);
}

std::size_t Work::reaching(double threshold) const {
  double sum = 0;
  for (std::size_t size = 1; size < ranking.size(); ++size) {
    sum = rounded(sum + probs[ranking[size - 1]]);
    if (sum >= threshold) return size;
  }
  return ranking.size();
}

double uniform(Generator& generator, Dtype arithmetic) {
  return arithmetic == Dtype::kF32 ? static_cast<double>(generator() >> 40) * 0x1p-24
                                   : static_cast<double>(generator() >> 11) * 0x1p-53;
}

void before(Parts::Stage& stage, Parts::Stage more) {
  stage = [first = std::move(more), second = std::move(stage)](Work& work) {
    first(work);
    second(work);
  };
}

void after(Parts::Stage& stage, Parts::Stage more) {
  before(more, std::move(stage));
  stage = std::move(more);
}

namespace {

void add_bias(Work& work) {
  for (const auto& [id, bias] : work.settings.logit_bias) {
    if (work.has_token(id))
      work.row[id] = work.rounded(work.rounded(work.row[id]) + work.rounded(bias));
  }
}

void read_history(Work& work) {
  const HistoryRules& rules = work.settings.history;
  const Reads reads = work.link == Link::kRepetitionPenalty ? rules.repetition_penalty
                      : work.link == Link::kPresencePenalty ? rules.presence_penalty
                                                            : rules.frequency_penalty;
  const std::vector<Id>& output = work.settings.output_tokens;
  work.history = reads == Reads::kAll ? work.settings.prompt_tokens : std::vector<Id>();
  work.history.insert(work.history.end(), output.begin(), output.end());
  if (rules.window > 0 && rules.window < std::ssize(work.history))
    work.history.erase(work.history.begin(), work.history.end() - rules.window);
}

void penalise_repetition(Work& work) {
  const double penalty = work.rounded(work.settings.repetition_penalty);
  work.penalise(
      [&](double logit, double) { return logit > 0 ? logit / penalty : logit * penalty; });
}

void penalise_presence(Work& work) {
  const double penalty = work.rounded(work.settings.presence_penalty);
  work.penalise([&](double logit, double) { return logit - penalty; });
}

void penalise_frequency(Work& work) {
  const double penalty = work.rounded(work.settings.frequency_penalty);
  work.penalise([&](double logit, double count) { return logit - work.rounded(penalty * count); });
}

void rank_by_probability(Work& work) {
  // Probabilities that underflow now may matter once the temperature applies.
  if (!work.tempered) {
    work.ranking = reference::rank(work.row, work.settings.input);
    return;
  }
  const double mask = reference::mask_value(work.settings.input);
  Values keys = work.probs;
  keys.resize(work.row.size());
  for (std::size_t id = 0; id < keys.size(); ++id) {
    // A faulty softmax may give NaN, which must not break the sort's ordering.
    if (!(keys[id] >= 0)) keys[id] = -1;
    if (work.row[id] == mask) keys[id] = -INFINITY;
  }
  work.ranking = reference::rank(keys, Input::kLogits);
}

void keep_top_p(Work& work) {
  // A rounded sum may reach 1 early, and a later temperature would magnify what that drops.
  if (work.tempered || work.settings.top_p < 1)
    work.ranking.resize(work.reaching(work.settings.top_p));
}

void keep_min_p(Work& work) {
  if (work.settings.min_p == 0 || work.ranking.empty()) return;
  const double best = work.probs[work.ranking.front()];
  const auto light = std::ranges::find_if(work.ranking, [&](Id id) {
    return work.rounded(work.probs[id] / best) < work.settings.min_p;
  });
  work.keep(light - work.ranking.begin());
}

// From the row and not from `probs`, in which a token that a later link favours may underflow.
void log_softmax(Work& work) {
  const double top = work.rounded(work.top());
  work.logprobs = work.row;
  for (double& value : work.logprobs) {
    value = work.settings.input == Input::kProbs
                ? work.log(value)
                : work.rounded(work.rounded(work.rounded(value) - top) / work.temperature());
  }
  double sum = 0;
  if (work.ranking.empty()) {
    for (const double value : work.logprobs) sum = work.rounded(sum + work.exp(value));
  }
  for (const Id id : work.ranking) sum = work.rounded(sum + work.exp(work.logprobs[id]));
  const double log_sum = work.log(sum);
  for (double& value : work.logprobs) value = work.rounded(value - log_sum);
}

void accumulate(Work& work) {
  const double total = work.sum_of(work.scan);
  double sum = 0;
  for (const Id id : work.scan)
    work.cumulative.push_back(sum = work.rounded(sum + work.rounded(work.probs[id] / total)));
}

Id pick(const Work& work, double draw) {
  reference::require_valid(reference::refusal(draw));
  const auto above = std::find_if(work.cumulative.begin(), work.cumulative.end(),
                                  [&](double sum) { return sum > draw; });
  return work.scan.at(above == work.cumulative.end() ? work.scan.size() - 1
                                                     : above - work.cumulative.begin());
}

std::vector<Id> run_loop(const Case& request, const Parts::TokenAt& token_at) {
  return reference::generate(request.rows.size(),
                             request.seeded() ? request.rows.size() : request.draws.size(),
                             request.eos_token_id, request.max_new_tokens,
                             [&](std::size_t step) { return token_at(step, step); });
}

void run_edit(const Parts& parts, Work& work) {
  if (!reference::is_on(work.link, work.settings)) return;
  if (work.link == Link::kLogitBias) {
    parts.logit_bias(work);
    return;
  }
  parts.read_history(work);
  (work.link == Link::kRepetitionPenalty ? parts.repetition_penalty
   : work.link == Link::kPresencePenalty ? parts.presence_penalty
                                         : parts.frequency_penalty)(work);
}

void run_temperature(const Parts& parts, Work& work) {
  if (!std::exchange(work.tempered, true)) {
    work.probs.clear();
    parts.softmax(work);
    work.renormalise(work.ranking);
  }
  if (work.settings.greedy()) parts.top_k(work);
}

void run_chain(const Parts& parts, Work& work) {
  const auto pass = [&](Point point) {
    if (work.settings.logprobs == point) parts.log_softmax(work);
  };
  const Chain chain = work.settings.chain;
  const Link* next = chain.begin();
  work.tempered = false;
  pass(Point::kRaw);
  for (; next != chain.end() && reference::is_edit(*next); ++next) {
    work.link = *next;
    run_edit(parts, work);
    pass(reference::point_after(*next));
  }
  // One softmax serves the whole chain, unless a cut comes before a temperature that is on.
  work.tempered = !reference::is_on(Link::kTemperature, work.settings) ||
                  work.settings.input == Input::kProbs || *next == Link::kTemperature;
  parts.softmax(work);
  parts.rank(work);
  for (; next != chain.end(); ++next) {
    work.link = *next;
    if (*next == Link::kTemperature) run_temperature(parts, work);
    if (*next == Link::kTopK) parts.top_k(work);
    if (*next == Link::kTopP) parts.cut(work);
    if (*next == Link::kMinP) parts.min_p(work);
    pass(reference::point_after(*next));
  }
  pass(Point::kFinal);
}

Parts honest_parts() {
  return {
      .validate =
          [](Work& work) {
            reference::require_valid(reference::refusal(work.settings));
            reference::require_valid(reference::refusal(work.row, work.settings));
          },
      .logit_bias = add_bias,
      .read_history = read_history,
      .repetition_penalty = penalise_repetition,
      .presence_penalty = penalise_presence,
      .frequency_penalty = penalise_frequency,
      .softmax =
          [](Work& work) {
            const double top = work.rounded(work.top());
            work.softmax_with([&](double logit) {
              return work.exp(work.rounded(work.rounded(logit - top) / work.temperature()));
            });
          },
      .rank = rank_by_probability,
      .top_k = [](Work& work) { work.keep(work.survivors()); },
      .cut = keep_top_p,
      .min_p = keep_min_p,
      .log_softmax = log_softmax,
      .order =
          [](Work& work) { work.scan = reference::scan_order(work.ranking, work.settings.scan); },
      .accumulate = accumulate,
      .pick = pick,
      .pick_at_random =
          [](PlainSampler& sampler, Work& work, Generator& generator) {
            return sampler.parts().pick(work, uniform(generator, work.arithmetic));
          },
      .seed = [](Generator& generator,
                 std::int64_t seed) { generator.seed(static_cast<std::uint64_t>(seed)); },
      .log_probability = [](const Work& work, Id token) { return work.logprobs.at(token); },
      .remember = [](Settings& settings, Id token) { settings.output_tokens.push_back(token); },
      .loop = run_loop,
      .request = &PlainSampler::run,
      .finish = [](const Case&, Reply&) {},
      .batch =
          [](PlainSampler& sampler, const std::vector<Case>& requests) {
            std::vector<Reply> replies;
            replies.reserve(requests.size());
            for (const Case& request : requests) replies.push_back(sampler.answer(request));
            return replies;
          },
  };
}

bool same_bits(const Values& a, const Values& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

}  // namespace

PlainSampler::PlainSampler(Description description, Change change)
    : description_(std::move(description)), change_(std::move(change)), parts_(honest_parts()) {
  change_(parts_);
}

bool PlainSampler::restart() {
  parts_ = honest_parts();
  change_(parts_);
  return true;
}

Work PlainSampler::prepare(const Values& row, const Settings& settings, Dtype dtype) const {
  Work work{row, settings, description_.arithmetic_for(dtype)};
  parts_.validate(work);
  work.settings = reference::in_effect(std::move(work.settings));
  run_chain(parts_, work);
  parts_.order(work);
  parts_.accumulate(work);
  return work;
}

std::vector<Id> PlainSampler::run(const Case& request) {
  logprobs_.clear();
  Generator generator;
  if (request.seeded()) parts_.seed(generator, request.seed);
  const auto choose = [&](Work& work, std::size_t draw) {
    const Id token = request.seeded() ? parts_.pick_at_random(*this, work, generator)
                                      : parts_.pick(work, request.draws.at(draw));
    if (request.settings.logprobs) logprobs_.push_back(parts_.log_probability(work, token));
    return token;
  };
  if (request.generates()) {
    reference::require_valid(reference::refusal(request.settings));
    Settings settings = request.settings;
    return parts_.loop(request, [&](std::size_t row, std::size_t draw) {
      Work work = prepare(request.rows.at(row), settings, request.dtype);
      const Id token = choose(work, draw);
      parts_.remember(settings, token);
      return token;
    });
  }
  Work work = prepare(request.rows.at(0), request.settings, request.dtype);
  if (request.op == Op::kNucleus) return work.ranking;
  std::vector<Id> tokens;
  tokens.reserve(request.tokens_due());
  for (std::size_t draw = 0; draw < request.tokens_due(); ++draw)
    tokens.push_back(choose(work, draw));
  return tokens;
}

Reply PlainSampler::answer(const Case& request) {
  Reply reply;
  if (request.op == Op::kBatch) {
    reply.replies = parts_.batch(*this, request.requests);
    const auto dead = std::find_if(reply.replies.begin(), reply.replies.end(),
                                   [](const Reply& row) { return row.needs_restart(); });
    return dead == reply.replies.end() ? reply : *dead;
  }
  Case buffers = request;
  try {
    reply.tokens = parts_.request(*this, buffers);
    reply.logprobs = std::exchange(logprobs_, {});
    parts_.finish(request, reply);
  } catch (const Died& died) {
    return Reply::failure(died.kind, "simulated");
  } catch (const std::exception& error) {
    reply = Reply::failure(Reply::Kind::kError, error.what());
  }
  reply.input_changed = !same_bits(buffers.draws, request.draws) ||
                        !std::ranges::equal(buffers.rows, request.rows, same_bits);
  return reply;
}

}  // namespace nucert::harness::catalogue
