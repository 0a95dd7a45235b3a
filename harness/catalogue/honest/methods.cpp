// Samplers that differ in arithmetic and method, and are all correct.
#include <array>
#include <numbers>

#include "harness/catalogue/changes.h"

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

void softmax_by_exp2_in_lanes(Work& work) {
  const auto flushed = [&](double value) {
    return value < smallest_normal(work.arithmetic) ? 0 : work.rounded(value);
  };
  const double top = work.top();
  std::array<double, 16> lanes{};
  for (std::size_t id = 0; id < work.row.size(); ++id) {
    const double exponent = work.rounded(work.rounded(work.row[id] - top) / work.temperature());
    work.probs.push_back(
        flushed(std::exp2(work.rounded(exponent * work.rounded(std::numbers::log2e)))));
    double& lane = lanes[id % lanes.size()];
    lane = work.rounded(lane + work.probs[id]);
  }
  for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
    for (std::size_t lane = 0; lane < half; ++lane)
      lanes[lane] = work.rounded(lanes[lane] + lanes[lane + half]);
  }
  const double reciprocal = work.rounded(1 / lanes[0]);
  for (double& value : work.probs) value = flushed(value * reciprocal);
}

void rank_by_value(Work& work) { work.ranking = reference::rank(work.row, work.settings.input); }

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

// Sums each binade of probability in ID order, and walks only the one that holds the edge.
void cut_by_buckets(Work& work) {
  constexpr int kLastBucket = 40;
  const auto bucket_of = [&](Id id) {
    return work.probs[id] == 0 ? kLastBucket
                               : std::clamp(-std::ilogb(work.probs[id]), 0, kLastBucket);
  };
  std::array<double, kLastBucket + 1> masses{};
  for (const Id id : reference::scan_order(work.ranking, Scan::kId)) {
    masses[bucket_of(id)] = work.rounded(masses[bucket_of(id)] + work.probs[id]);
  }
  int edge = 0;
  double sum = 0;
  while (edge < kLastBucket && work.rounded(sum + masses[edge]) < work.settings.top_p)
    sum = work.rounded(sum + masses[edge++]);
  std::size_t size = 0;
  for (const Id id : work.ranking) {
    if (bucket_of(id) > edge || (bucket_of(id) == edge && sum >= work.settings.top_p)) break;
    if (bucket_of(id) == edge) sum = work.rounded(sum + work.probs[id]);
    ++size;
  }
  work.ranking.resize(size);
}

// Forms no cumulative value: top_p and the draw are used up instead.
void count_down(Parts& parts) {
  parts.cut = [](Work& work) {
    std::size_t size = 0;
    for (double left = work.settings.top_p; left > 0 && size < work.ranking.size(); ++size) {
      left = work.rounded(left - work.probs[work.ranking[size]]);
    }
    work.ranking.resize(size);
  };
  parts.accumulate = [](Work& work) {
    work.renormalise(work.scan);
    std::erase_if(work.scan, [&](Id id) { return work.probs[id] == 0; });
  };
  parts.pick = [](Work& work, double draw) {
    if (const auto why = reference::refusal(draw)) throw std::invalid_argument(*why);
    for (const Id id : work.scan) {
      draw = work.rounded(draw - work.probs[id]);
      if (draw < 0) return id;
    }
    return work.scan.back();
  };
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

// Vose's method. `cumulative` holds each column's own share, and the aliases follow the scan.
void build_alias_table(Work& work) {
  const std::size_t columns = work.scan.size();
  double total = 0;
  for (const Id id : work.scan) total += work.probs[id];
  Values& share = work.cumulative;
  std::vector<Id> aliases = work.scan;
  std::vector<std::size_t> light;
  std::vector<std::size_t> heavy;
  for (std::size_t column = 0; column < columns; ++column) {
    share.push_back(work.probs[work.scan[column]] / total * static_cast<double>(columns));
    (share[column] < 1 ? light : heavy).push_back(column);
  }
  while (!light.empty() && !heavy.empty()) {
    const std::size_t donor = heavy.back();
    aliases[light.back()] = work.scan[donor];
    share[donor] -= 1 - share[light.back()];
    light.pop_back();
    if (share[donor] >= 1) continue;
    heavy.pop_back();
    light.push_back(donor);
  }
  work.scan.insert(work.scan.end(), aliases.begin(), aliases.end());
}

Id pick_from_alias_table(PlainSampler& /*sampler*/, Work& work, Generator& generator) {
  const std::size_t columns = work.cumulative.size();
  const std::size_t column = generator() % columns;
  return work
      .scan[uniform(generator, Dtype::kF64) < work.cumulative[column] ? column : columns + column];
}

// With logits this small and no temperature, exp neither overflows nor underflows.
void declare_capped_logits(Description& description) {
  description.max_logit = 30;
  description.least_vocab = 3;
  description.most_vocab = 50257;
  description.features = {Feature::kMasks, Feature::kGreedy, Feature::kTopK};
}

// Top-k and top-p each give a least value on the whole row, and a token must pass both.
void filter_by_two_thresholds(Parts& parts) {
  parts.rank = rank_by_value;
  parts.top_k = [](Work& work) {
    if (work.settings.greedy()) work.ranking.resize(1);
    keep_with_ties(work, reference::survivors(work.ranking.size(), work.settings));
  };
  parts.cut = [](Work& work) {
    keep_with_ties(work, work.reaching(std::nextafter(work.settings.top_p, 2.0)));
  };
}

void declare_two_thresholds(Description& description) {
  using enum Departure;
  description.departures = {kTopPKeepsTies, kTopKKeepsTies, kStrictThreshold, kJointTopK};
  description.inputs = EnumSet<Input>::all();
  description.scans = EnumSet<Scan>::all();
}

Declare computing_in(Dtype dtype) {
  return [dtype](Description& description) {
    description.dtypes = {dtype};
    description.arithmetic = dtype;
  };
}

}  // namespace

std::vector<Honest> honest_methods() {
  using enum Departure;
  constexpr Level kFaithful = Level::kFaithful;
  return {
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
      // Its subnormal probabilities are not flushed, and together they can weigh much.
      {"computes-in-f16", kAnyOp, summing_with(pairwise_sum), kFaithful, computing_in(Dtype::kF16)},
      {"computes-in-bf16", kAnyOp, summing_with(pairwise_sum), kFaithful,
       computing_in(Dtype::kBf16)},
      {"pairwise-sum", kAnyOp, summing_with(pairwise_sum)},
      {"kahan-sums", kAnyOp, use_kahan_sums},
      {"sums-from-tail", kAnyOp, [](Parts& parts) { parts.cut = cut_from_tail; }},
      {"scales-the-draw", kAnyOp, use_raw_weights},
      {"logsumexp", kAnyOp, [](Parts& parts) { parts.softmax = softmax_by_logsumexp; }},
      {"divides-first", kAnyOp, [](Parts& parts) { before(parts.softmax, divide_first); }},
      {"online-softmax", kAnyOp, [](Parts& parts) { parts.softmax = softmax_online; }},
      {"exp2-in-lanes-flushing-to-zero", kEveryOp,
       [](Parts& parts) { parts.softmax = softmax_by_exp2_in_lanes; }},
      {"capped-logits-without-maximum", kEveryOp,
       [](Parts& parts) {
         parts.softmax = [](Work& work) {
           work.softmax_with([&](double logit) { return work.exp(logit); });
         };
         parts.rank = rank_by_value;
       },
       Level::kFaithful, declare_capped_logits},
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
      {"like-flashinfer", kEveryOp,
       [](Parts& parts) { parts.cut = [](Work& work) { cut_by_pivot(work, true); }; }, kFaithful,
       departing({kTopPKeepsTies})},
      {"bucket-selection", kEveryOp, [](Parts& parts) { parts.cut = cut_by_buckets; }},
      {"two-joint-thresholds", kEveryOp, filter_by_two_thresholds, Level::kFaithful,
       declare_two_thresholds},
      {"counts-down", kEveryOp, count_down, Level::kFaithful,
       [](Description& description) {
         description.inputs = EnumSet<Input>::all();
         description.scans = EnumSet<Scan>::all();
       }},
      {"gumbel-max", kSeededOps | EnumSet{Op::kBatch},
       [](Parts& parts) { parts.pick_at_random = gumbel_max; }},
      {"rejection-sampling", kSeededOps, use_rejection, Level::kDistribution},
      {"alias-method", kSeededOps | EnumSet{Op::kBatch},
       [](Parts& parts) {
         parts.accumulate = build_alias_table;
         parts.pick_at_random = pick_from_alias_table;
       }},
      {"own-draw-mapping", kDrawOps | EnumSet{Op::kBatch},
       [](Parts& parts) {
         after(parts.rank, [](Work& work) { shuffle_ties(work, 1); });
         parts.order = [](Work& work) {
           work.scan.assign(work.ranking.rbegin(), work.ranking.rend());
         };
       },
       Level::kDistribution},
      {"unstable-ties", kEveryOp,
       following(&Parts::rank, [calls = 0U](Work& work) mutable { shuffle_ties(work, ++calls); }),
       kFaithful, departing({kUnstableTies})},
  };
}

}  // namespace nucert::harness::catalogue
