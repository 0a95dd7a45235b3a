// Correct samplers that follow real engines: their order of links, their arithmetic and their
// departures. A "like-" sampler has only temperature, top-k and top-p, and a "-chain" has every
// link.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;

// At temperature 0 these engines take an argmax, and do not go through top-k.
void keep_top_k_ties(Work& work) {
  if (work.settings.greedy()) work.ranking.resize(1);
  keep_with_ties(work, work.survivors());
  work.renormalise(work.ranking);
}

// Min-p as a least probability, which needs no division.
void min_p_by_product(Work& work) {
  const double least = work.rounded(work.settings.min_p * work.probs[work.ranking.front()]);
  work.keep(std::ranges::count_if(work.ranking, [&](Id id) { return work.probs[id] >= least; }));
}

void rank_by_logit(Work& work) { work.ranking = reference::rank(work.row, work.settings.input); }

// Min-p as a least logit, which needs no softmax. The ranking must be by logit, and the temperature
// still to come.
void min_p_by_logit(Work& work) {
  if (work.settings.min_p == 0) return;
  const double least = work.rounded(work.top() + work.log(work.settings.min_p));
  work.keep(std::ranges::count_if(work.ranking, [&](Id id) { return work.row[id] >= least; }));
}

void sort_unstably(Work& work) {
  std::sort(work.ranking.begin(), work.ranking.end(),
            [&](Id a, Id b) { return work.row[a] > work.row[b]; });
}

void scramble_callers_rows(Parts& parts) {
  parts.request = [request = parts.request](PlainSampler& sampler, Case& buffers) {
    std::vector<Id> tokens = request(sampler, buffers);
    for (Values& row : buffers.rows) std::reverse(row.begin(), row.end());
    return tokens;
  };
}

void as_transformers(Parts& parts) {
  before(parts.softmax, divide_first);
  after(parts.rank, [](Work& work) { shuffle_ties(work, 1); });
  parts.top_k = keep_top_k_ties;
  parts.cut = cut_from_tail;
  parts.min_p = min_p_by_product;
}

// It declares no chain, and takes the temperature last as a departure.
void as_llama_cpp_without_chain(Parts& parts) {
  const Parts::Stage softmax = parts.softmax;
  parts.softmax = [](Work& work) {
    const double top = work.top();
    work.softmax_with([&](double logit) { return work.exp(work.rounded(logit - top)); });
  };
  parts.rank = rank_by_logit;
  after(parts.rank, sort_unstably);
  after(parts.cut, softmax);
  scramble_callers_rows(parts);
}

// The presence and frequency penalties are added together, and subtracted once.
void subtract_both_penalties(Work& work) {
  const double presence = work.rounded(work.settings.presence_penalty);
  const double frequency = work.rounded(work.settings.frequency_penalty);
  work.penalise([&](double logit, double count) {
    return logit - work.rounded(work.rounded(count * frequency) + presence);
  });
  work.settings.frequency_penalty = 0;
}

void as_llama_cpp(Parts& parts) {
  parts.presence_penalty = subtract_both_penalties;
  after(parts.rank, sort_unstably);
  parts.min_p = min_p_by_logit;
  scramble_callers_rows(parts);
}

// The token with the largest probability divided by exponential noise.
Id race(PlainSampler& /*sampler*/, Work& work, Generator& generator) {
  std::pair<double, Id> best{-1, 0};
  for (const Id id : work.scan) {
    const double noise = -std::log1p(-uniform(generator, Dtype::kF64)) + 1e-30;
    best = std::max(best, {work.rounded(work.probs[id] / noise), id});
  }
  return best.second;
}

void as_vllm(Parts& parts) {
  as_transformers(parts);
  parts.repetition_penalty = [](Work& work) {
    const double penalty = work.rounded(work.settings.repetition_penalty);
    work.penalise([&](double logit, double) {
      return logit * (logit > 0 ? work.rounded(1 / penalty) : penalty);
    });
  };
}

void as_vllm_with_its_draw(Parts& parts) {
  as_vllm(parts);
  parts.pick_at_random = race;
}

void as_sglang(Parts& parts) {
  parts.top_k = top_k_without_renormalising;
  keeping(strict_size)(parts);
  parts.min_p = min_p_by_product;
}

// With top-p first in the chain, top-k needs no departure to leave the mass alone.
void as_sglang_in_its_order(Parts& parts) {
  keeping(strict_size)(parts);
  parts.min_p = min_p_by_product;
}

void as_mlx_lm(Parts& parts) {
  parts.rank = rank_by_logit;
  parts.cut = [](Work& work) {
    if (work.settings.top_p < 1) cut_from_tail(work);
  };
  parts.min_p = min_p_by_logit;
}

void strict_min_p(Work& work) {
  if (work.settings.min_p == 0) return;
  const double least = work.rounded(work.settings.min_p * work.probs[work.ranking.front()]);
  const auto above =
      std::ranges::count_if(work.ranking, [&](Id id) { return work.probs[id] > least; });
  work.keep(std::max<std::size_t>(above, 1));
}

// As a trainer wants it: the kept set, and the logarithm of the probability that was drawn from.
void report_for_training(Parts& parts) {
  const auto kept = std::make_shared<std::vector<Id>>();
  after(parts.order, [kept](Work& work) { *kept = work.scan; });
  parts.log_softmax = [](Work& work) {
    const double sum = work.sum_of(work.ranking);
    work.logprobs.resize(work.row.size());
    for (const Id id : work.ranking)
      work.logprobs[id] = work.log(work.rounded(work.probs[id] / sum));
  };
  parts.finish = [kept](const Case& request, Reply& reply) {
    reply.kept = *kept;
    if (request.seeded()) reply.draws_used = std::ssize(reply.tokens);
  };
}

// llama.cpp's default, with no way to change it.
void fix_min_p(Description& description) {
  description.features.add(Feature::kMinP);
  description.ranges.at(static_cast<std::size_t>(Link::kMinP)) = {0.05, 0.05};
}

void offer_any_chain(Description& description) {
  description.features = whole_contract("").features;
  description.inputs = EnumSet<Input>::all();
}

void change_nothing(Parts& /*parts*/) {}

}  // namespace

std::vector<Honest> honest_engines() {
  constexpr Level kFaithful = Level::kFaithful;
  const Declare torch_ties = departing({kAnyTie, kTopKKeepsTies});
  const Declare joint = departing({kStrictThreshold, kJointTopK}, {Scan::kRank});
  const Declare sorted_in_place = departing({kAnyTie, kInPlace}, {Scan::kRank});
  return {
      {"like-transformers", kEveryOp, as_transformers, kFaithful, torch_ties},
      // It shows the least of any subject, so it is the first that a property is starved on.
      {"like-transformers-generate", {Op::kGenerateSeeded}, as_transformers, kFaithful, torch_ties},
      {"like-llama-cpp", kEveryOp, as_llama_cpp_without_chain, kFaithful,
       departing({kAnyTie, kTemperatureLast, kInPlace}, {Scan::kRank})},
      {"like-sglang", kEveryOp, as_sglang, kFaithful, joint},
      {"llama-cpp-chain", kEveryOp, as_llama_cpp, kFaithful,
       both(like(engine_preset("llama.cpp"), Point::kRaw), sorted_in_place)},
      {"llama-cpp-chain-final-logprobs", kDrawOps, as_llama_cpp, kFaithful,
       both(like(engine_preset("llama.cpp"), Point::kFinal), sorted_in_place)},
      {"vllm-chain", kEveryOp, as_vllm, kFaithful,
       both(like(engine_preset("vllm"), Point::kRaw), torch_ties)},
      {"vllm-chain-seeded",
       {Op::kSampleSeeded, Op::kBatch},
       as_vllm_with_its_draw,
       kFaithful,
       both(like(engine_preset("vllm"), Point::kFinal), torch_ties)},
      {"sglang-chain", kEveryOp, as_sglang_in_its_order, kFaithful,
       both(like(engine_preset("sglang"), reference::point_after(Link::kTemperature)),
            departing({kStrictThreshold}, {Scan::kRank}))},
      {"transformers-chain", kEveryOp, as_transformers, kFaithful,
       both(like(engine_preset("transformers")), torch_ties)},
      {"transformers-chain-generate",
       {Op::kGenerateSeeded},
       as_transformers,
       kFaithful,
       both(like(engine_preset("transformers")), torch_ties)},
      {"mlx-lm-chain", kEveryOp, as_mlx_lm, kFaithful,
       like(engine_preset("mlx-lm"), reference::point_after(Link::kFrequencyPenalty))},
      {"any-chain", kEveryOp, change_nothing, kFaithful, offer_any_chain},
      {"half-precision-chain", kBatchedOps, change_nothing, kFaithful,
       both(like(kDefaultChain, Point::kRaw), taking(Input::kLogits, Dtype::kBf16))},
      {"declared-strict-min-p", kOneRowOps, replacing(&Parts::min_p, strict_min_p), kFaithful,
       both(like(kDefaultChain), departing({kStrictMinP}))},
      {"fixed-min-p", kOneRowOps, reading_input([](Work& work) { work.settings.min_p = 0.05; }),
       kFaithful, fix_min_p},
      {"reports-kept-set",
       {Op::kSample, Op::kSampleSeeded},
       report_for_training,
       kFaithful,
       like(kDefaultChain, Point::kFinal)},
      {"returns-probs",
       {Op::kNucleus, Op::kSample, Op::kBatch},
       returning_row(ReturnedRow::Kind::kProbs),
       kFaithful,
       like(kDefaultChain)},
      {"returns-weights",
       {Op::kNucleus},
       returning_row(ReturnedRow::Kind::kWeights),
       kFaithful,
       taking(Input::kProbs, Dtype::kF32)},
      {"returns-logits",
       {Op::kNucleus},
       returning_row(ReturnedRow::Kind::kLogits),
       kFaithful,
       like(engine_preset("llama.cpp"))},
      {"lists-every-logprob", {Op::kSample}, listing_logprobs(0), kFaithful, offer_any_chain},
      {"lists-best-logprobs", {Op::kSample}, listing_logprobs(5), kFaithful, offer_any_chain},
  };
}

}  // namespace nucert::harness::catalogue
