#include "harness/catalogue/plain_sampler.h"

#include <algorithm>
#include <cmath>

namespace nucert::harness::catalogue {

double Work::exp(double value) const {
  return arithmetic == Dtype::kF32 ? std::exp(static_cast<float>(value)) : std::exp(value);
}
double Work::log(double value) const {
  return arithmetic == Dtype::kF32 ? std::log(static_cast<float>(value)) : std::log(value);
}
double Work::top() const { return row.empty() ? 0 : *std::max_element(row.begin(), row.end()); }
double Work::temperature() const {
  return settings.input == Input::kProbs || settings.greedy() ? 1 : settings.temperature;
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

void rank_by_probability(Work& work) {
  const double mask = reference::mask_value(work.settings.input);
  for (std::size_t id = 0; id < work.row.size(); ++id) {
    if (work.row[id] != mask) work.ranking.push_back(static_cast<Id>(id));
  }
  // A faulty softmax may give NaN, which must not break the sort's ordering.
  const auto key = [&](Id id) { return std::isnan(work.probs[id]) ? -1 : work.probs[id]; };
  std::stable_sort(work.ranking.begin(), work.ranking.end(),
                   [&](Id a, Id b) { return key(a) > key(b); });
}

void keep_top_k(Work& work) {
  const std::size_t survivors = reference::survivors(work.ranking.size(), work.settings);
  if (survivors >= work.ranking.size()) return;
  work.ranking.resize(survivors);
  work.renormalise(work.ranking);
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

std::vector<Id> run_request(PlainSampler& sampler, const Case& request) {
  const Parts& parts = sampler.parts();
  Generator generator;
  if (request.seeded()) parts.seed(generator, request.seed);
  const auto choose = [&](Work& work, std::size_t draw) {
    return request.seeded() ? parts.pick_at_random(sampler, work, generator)
                            : parts.pick(work, request.draws.at(draw));
  };
  if (request.generates()) {
    reference::require_valid(reference::refusal(request.settings));
    return parts.loop(request, [&](std::size_t row, std::size_t draw) {
      Work work = sampler.prepare(request, row);
      return choose(work, draw);
    });
  }
  Work work = sampler.prepare(request, 0);
  if (request.op == Op::kNucleus) return work.ranking;
  std::vector<Id> tokens;
  for (std::size_t draw = 0; draw < request.tokens_due(); ++draw)
    tokens.push_back(choose(work, draw));
  return tokens;
}

Parts honest_parts() {
  return {
      .validate =
          [](Work& work) {
            reference::require_valid(reference::refusal(work.settings));
            reference::require_valid(reference::refusal(work.row, work.settings.input));
          },
      .softmax =
          [](Work& work) {
            const double top = work.rounded(work.top());
            work.softmax_with([&](double logit) {
              return work.exp(work.rounded(work.rounded(logit - top) / work.temperature()));
            });
          },
      .rank = rank_by_probability,
      .top_k = keep_top_k,
      .cut = [](Work& work) { work.ranking.resize(work.reaching(work.settings.top_p)); },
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
      .loop = run_loop,
      .request = run_request,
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

Work PlainSampler::prepare(const Case& request, std::size_t row) {
  Work work{request.rows.at(row), request.settings, description_.arithmetic_for(request.dtype)};
  for (const Parts::Stage* stage : {&parts_.validate, &parts_.softmax, &parts_.rank, &parts_.top_k,
                                    &parts_.cut, &parts_.order, &parts_.accumulate}) {
    (*stage)(work);
  }
  return work;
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
