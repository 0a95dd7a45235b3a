// More correct samplers. They measure the judge, so they were written without sight of it.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "harness/catalogue/catalogue.h"

namespace nucert::harness::catalogue {
namespace {

void rank_by_value(Work& work) { work.ranking = reference::rank(work.row, work.settings.input); }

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

// With logits this small and no temperature, exp neither overflows nor underflows.
void declare_capped_logits(Description& description) {
  description.max_logit = 30;
  description.least_vocab = 3;
  description.most_vocab = 50257;
  description.features = {Feature::kMasks, Feature::kGreedy, Feature::kTopK};
}

void keep_with_ties(Work& work, std::size_t size) {
  while (size < work.ranking.size() &&
         work.row[work.ranking[size]] == work.row[work.ranking[size - 1]])
    ++size;
  work.ranking.resize(size);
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

}  // namespace

std::vector<Honest> unseen_honest_samplers() {
  return {
      {"exp2-in-lanes-flushing-to-zero", kEveryOp,
       [](Parts& parts) { parts.softmax = softmax_by_exp2_in_lanes; }},
      {"counts-down", kEveryOp, count_down, Level::kFaithful,
       [](Description& description) {
         description.inputs = EnumSet<Input>::all();
         description.scans = EnumSet<Scan>::all();
       }},
      {"alias-method", kSeededOps | EnumSet{Op::kBatch},
       [](Parts& parts) {
         parts.accumulate = build_alias_table;
         parts.pick_at_random = pick_from_alias_table;
       }},
      {"bucket-selection", kEveryOp, [](Parts& parts) { parts.cut = cut_by_buckets; }},
      {"capped-logits-without-maximum", kEveryOp,
       [](Parts& parts) {
         parts.softmax = [](Work& work) {
           work.softmax_with([&](double logit) { return work.exp(logit); });
         };
         parts.rank = rank_by_value;
       },
       Level::kFaithful, declare_capped_logits},
      {"two-joint-thresholds", kEveryOp, filter_by_two_thresholds, Level::kFaithful,
       declare_two_thresholds},
  };
}

}  // namespace nucert::harness::catalogue
