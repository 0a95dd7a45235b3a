// Samplers that differ in arithmetic and method, and are all correct.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/catalogue/catalogue.h"

namespace nucert::harness::catalogue {
namespace {

Values weights_of(const Work& work) {
  Values weights = work.row;
  const double top = work.top();
  for (double& value : weights) {
    if (work.settings.input == Input::kLogits)
      value = work.exp(work.rounded(work.rounded(value - top) / work.temperature()));
  }
  return weights;
}

using Summation = std::function<double(const Work&, std::span<const double>)>;

Change summing_with(const Summation& sum) {
  return [sum](Parts& parts) {
    parts.softmax = [sum](Work& work) {
      work.probs = weights_of(work);
      const double reciprocal = work.rounded(1 / sum(work, work.probs));
      for (double& value : work.probs) value = work.rounded(value * reciprocal);
    };
  };
}

double pairwise_sum(const Work& work, std::span<const double> terms) {
  if (terms.size() == 1) return terms[0];
  return work.rounded(pairwise_sum(work, terms.first(terms.size() / 2)) +
                      pairwise_sum(work, terms.subspan(terms.size() / 2)));
}

struct KahanSum {
  double add(const Work& work, double term) {
    const double corrected = work.rounded(term - excess);
    const double next = work.rounded(sum + corrected);
    excess = work.rounded(work.rounded(next - sum) - corrected);
    return sum = next;
  }
  double sum = 0;
  double excess = 0;
};

void use_kahan_sums(Parts& parts) {
  summing_with([](const Work& work, std::span<const double> terms) {
    KahanSum sum;
    for (const double term : terms) sum.add(work, term);
    return sum.sum;
  })(parts);
  parts.cut = [](Work& work) {
    KahanSum sum;
    std::size_t size = 1;
    while (size < work.ranking.size() &&
           sum.add(work, work.probs[work.ranking[size - 1]]) < work.settings.top_p)
      ++size;
    work.ranking.resize(size);
  };
}

void cut_from_tail(Work& work) {
  const double dropped = work.rounded(1 - work.settings.top_p);
  for (double sum = 0; work.ranking.size() > 1; work.ranking.pop_back()) {
    sum = work.rounded(sum + work.probs[work.ranking.back()]);
    if (sum > dropped) break;
  }
}

// Never divides: the threshold and the draw are scaled instead.
void use_raw_weights(Parts& parts) {
  parts.softmax = [](Work& work) { work.probs = weights_of(work); };
  parts.cut = [](Work& work) {
    work.ranking.resize(
        work.reaching(work.rounded(work.settings.top_p * work.sum_of(work.ranking))));
  };
  parts.accumulate = [](Work& work) {
    double sum = 0;
    for (const Id id : work.scan)
      work.cumulative.push_back(sum = work.rounded(sum + work.probs[id]));
  };
  parts.pick = [](Work& work, double draw) {
    if (reference::refusal(draw)) throw std::invalid_argument("bad draw");
    const auto above = std::upper_bound(work.cumulative.begin(), work.cumulative.end() - 1,
                                        work.rounded(draw * work.cumulative.back()));
    return work.scan[above - work.cumulative.begin()];
  };
}

void divide_first(Work& work) {
  for (double& logit : work.row) logit = work.rounded(logit / work.temperature());
  if (!work.settings.greedy()) work.settings.temperature = 1;
}

void softmax_by_logsumexp(Work& work) {
  divide_first(work);
  double sum = 0;
  for (const double weight : weights_of(work)) sum = work.rounded(sum + weight);
  const double logsumexp = work.rounded(work.top() + work.log(sum));
  for (const double logit : work.row)
    work.probs.push_back(work.exp(work.rounded(logit - logsumexp)));
}

// One pass, rescaling the sum whenever the maximum rises.
void softmax_online(Work& work) {
  double top = -INFINITY;
  double sum = 0;
  const auto weight = [&](double logit, double from) {
    return work.exp(work.rounded(work.rounded(logit - from) / work.temperature()));
  };
  for (const double logit : work.row) {
    if (logit == -INFINITY) continue;
    sum = logit > top ? work.rounded(work.rounded(sum * weight(top, logit)) + 1)
                      : work.rounded(sum + weight(logit, top));
    top = std::max(top, logit);
  }
  for (const double logit : work.row) work.probs.push_back(work.rounded(weight(logit, top) / sum));
}

void rank_by_heap(Work& work) {
  const auto after_in_rank = [&](Id a, Id b) {
    return work.row[a] < work.row[b] || (work.row[a] == work.row[b] && a > b);
  };
  std::vector<Id> heap;
  for (Id id = 0; id < static_cast<Id>(work.row.size()); ++id) {
    if (work.row[id] != -INFINITY) heap.push_back(id);
  }
  std::make_heap(heap.begin(), heap.end(), after_in_rank);
  for (; !heap.empty(); heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), after_in_rank);
    work.ranking.push_back(heap.back());
  }
}

// Bisects on the probability, summing in ID order, then fills up with ties.
void cut_by_pivot(Work& work, bool keep_ties) {
  std::vector<Id> by_id = reference::scan_order(work.ranking, Scan::kId);
  const auto mass_from = [&](double pivot) {
    double sum = 0;
    for (const Id id : by_id)
      sum = work.probs[id] >= pivot ? work.rounded(sum + work.probs[id]) : sum;
    return sum;
  };
  const auto edge = std::partition_point(work.ranking.begin(), work.ranking.end() - 1, [&](Id id) {
    return mass_from(work.probs[id]) < work.settings.top_p;
  });
  const double pivot = work.probs[*edge];
  double sum = mass_from(std::nextafter(pivot, 2.0));
  std::erase_if(work.ranking, [&](Id id) {
    if (work.probs[id] != pivot) return work.probs[id] < pivot;
    const bool enough = sum >= work.settings.top_p;
    sum = work.rounded(sum + pivot);
    return enough && !keep_ties;
  });
}

Id gumbel_max(PlainSampler& /*sampler*/, Work& work, Generator& generator) {
  std::pair<double, Id> best{-INFINITY, work.ranking.front()};
  for (const Id id : work.scan) {
    const double noise = -work.log(-work.log(std::max(uniform(generator, work.arithmetic), 1e-30)));
    best = std::max(best, {work.rounded(work.log(work.probs[id]) + noise), id});
  }
  return best.second;
}

// Draws from the whole row, and accepts a token if those ranked above it fall short of top_p.
void use_rejection(Parts& parts) {
  parts.cut = [](Work&) {};
  parts.order = [](Work& work) { work.scan = work.ranking; };
  parts.pick_at_random = [](PlainSampler&, Work& work, Generator& generator) {
    for (double end = work.cumulative.back();;) {
      const double draw = work.rounded(uniform(generator, work.arithmetic) * end);
      const auto place =
          std::upper_bound(work.cumulative.begin(), work.cumulative.end() - 1, draw) -
          work.cumulative.begin();
      if (place == 0 || work.cumulative[place - 1] < work.settings.top_p) return work.scan[place];
      end = work.cumulative[place - 1];
    }
  };
}

void shuffle_ties(Work& work) {
  const auto scrambled = [](Id id) { return static_cast<std::uint32_t>(id + 1) * 2654435761U; };
  std::sort(work.ranking.begin(), work.ranking.end(), [&](Id a, Id b) {
    return std::pair(work.probs[a], scrambled(a)) > std::pair(work.probs[b], scrambled(b));
  });
}

void keep_top_k_ties(Work& work) {
  std::size_t size = reference::survivors(work.ranking.size(), work.settings);
  while (size < work.ranking.size() &&
         work.row[work.ranking[size]] == work.row[work.ranking[size - 1]])
    ++size;
  work.ranking.resize(size);
  work.renormalise(work.ranking);
}

void rank_by_logit(Work& work) { work.ranking = reference::rank(work.row, work.settings.input); }

void apply_temperature_last(Parts& parts) {
  const Parts::Stage softmax = parts.softmax;
  parts.softmax = [](Work& work) {
    const double top = work.top();
    work.softmax_with([&](double logit) { return work.exp(work.rounded(logit - top)); });
  };
  parts.rank = rank_by_logit;
  after(parts.cut, softmax);
}

Declare departing(Departures departures, EnumSet<Scan> scans = {Scan::kId}) {
  return [=](Description& description) {
    description.departures = departures;
    description.scans = scans;
  };
}

std::vector<Honest> departing_samplers() {
  using enum Departure;
  constexpr Level kFaithful = Level::kFaithful;
  const Change as_transformers = [](Parts& parts) {
    before(parts.softmax, divide_first);
    after(parts.rank, shuffle_ties);
    parts.top_k = keep_top_k_ties;
    parts.cut = cut_from_tail;
  };
  return {
      {"like-transformers", kEveryOp, as_transformers, kFaithful,
       departing({kAnyTie, kTopKKeepsTies})},
      // It shows the least of any subject, so it is the first that a property is starved on.
      {"like-transformers-generate",
       {Op::kGenerateSeeded},
       as_transformers,
       kFaithful,
       departing({kAnyTie, kTopKKeepsTies})},
      {"like-llama-cpp", kEveryOp,
       [](Parts& parts) {
         apply_temperature_last(parts);
         after(parts.rank, [](Work& work) {
           std::sort(work.ranking.begin(), work.ranking.end(),
                     [&](Id a, Id b) { return work.row[a] > work.row[b]; });
         });
         parts.request = [request = parts.request](PlainSampler& sampler, Case& buffers) {
           std::vector<Id> tokens = request(sampler, buffers);
           for (Values& row : buffers.rows) std::reverse(row.begin(), row.end());
           return tokens;
         };
       },
       kFaithful, departing({kAnyTie, kTemperatureLast, kInPlace}, {Scan::kRank})},
      {"like-flashinfer", kEveryOp,
       [](Parts& parts) { parts.cut = [](Work& work) { cut_by_pivot(work, true); }; }, kFaithful,
       departing({kTopPKeepsTies})},
      {"like-sglang", kEveryOp,
       [](Parts& parts) {
         parts.top_k = [](Work& work) {
           work.ranking.resize(reference::survivors(work.ranking.size(), work.settings));
         };
         parts.cut = [](Work& work) {
           work.ranking.resize(work.reaching(std::nextafter(work.settings.top_p, 2.0)));
         };
       },
       kFaithful, departing({kStrictThreshold, kJointTopK}, {Scan::kRank})},
  };
}

}  // namespace

std::vector<Honest> honest_samplers() {
  std::vector<Honest> all = {
      {"plain", kEveryOp, [](Parts&) {}, Level::kFaithful,
       [](Description& description) {
         description.inputs = EnumSet<Input>::all();
         description.scans = EnumSet<Scan>::all();
       }},
      {"half-precision-rows", kEveryOp, [](Parts&) {}, Level::kFaithful,
       [](Description& description) {
         description.inputs = EnumSet<Input>::all();
         description.dtypes = {Dtype::kBf16, Dtype::kF16};
       }},
      {"narrows-its-rows", kAnyOp, [](Parts&) {}, Level::kFaithful,
       [](Description& description) {
         description.dtypes = {Dtype::kF64};
         description.arithmetic = Dtype::kF32;
       }},
      {"pairwise-sum", kAnyOp, summing_with(pairwise_sum)},
      {"kahan-sums", kAnyOp, use_kahan_sums},
      {"sums-from-tail", kAnyOp, [](Parts& parts) { parts.cut = cut_from_tail; }},
      {"scales-the-draw", kAnyOp, use_raw_weights},
      {"logsumexp", kAnyOp, [](Parts& parts) { parts.softmax = softmax_by_logsumexp; }},
      {"divides-first", kAnyOp, [](Parts& parts) { before(parts.softmax, divide_first); }},
      {"online-softmax", kAnyOp, [](Parts& parts) { parts.softmax = softmax_online; }},
      {"trusts-its-probs", kBatchedOps,
       [](Parts& parts) { parts.softmax = [](Work& work) { work.probs = work.row; }; },
       Level::kFaithful,
       [](Description& description) {
         description.inputs = {Input::kProbs};
         description.scans = {Scan::kRank};
         if (description.dtypes.has(Dtype::kF32)) description.dtypes |= {Dtype::kBf16, Dtype::kF16};
       }},
      {"heap", kAnyOp, [](Parts& parts) { parts.rank = rank_by_heap; }},
      {"pivot-search", kAnyOp,
       [](Parts& parts) { parts.cut = [](Work& work) { cut_by_pivot(work, false); }; }},
      {"gumbel-max", kSeededOps | EnumSet{Op::kBatch},
       [](Parts& parts) { parts.pick_at_random = gumbel_max; }},
      {"rejection-sampling", kSeededOps, use_rejection, Level::kDistribution},
      {"own-draw-mapping", kDrawOps | EnumSet{Op::kBatch},
       [](Parts& parts) {
         after(parts.rank, shuffle_ties);
         parts.order = [](Work& work) {
           work.scan.assign(work.ranking.rbegin(), work.ranking.rend());
         };
       },
       Level::kDistribution},
  };
  for (Honest& honest : departing_samplers()) all.push_back(std::move(honest));
  return all;
}

}  // namespace nucert::harness::catalogue
