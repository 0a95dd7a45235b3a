// Faults in how a token is drawn from a right nucleus.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

Change falling_back_to(const std::function<Id(const Work&)>& token) {
  return [token](Parts& parts) {
    parts.pick = [token, pick = parts.pick](Work& work, double draw) {
      const Id picked = pick(work, draw);
      return work.cumulative.back() > draw ? picked : token(work);
    };
  };
}

Id first_at_least(const Work& work, double draw) {
  const auto reached = std::lower_bound(work.cumulative.begin(), work.cumulative.end(), draw);
  return work.scan[std::min<std::size_t>(reached - work.cumulative.begin(), work.scan.size() - 1)];
}

Change after_pick(const std::function<Id(Work&, double, Id)>& change) {
  return [change](Parts& parts) {
    parts.pick = [change, pick = parts.pick](Work& work, double draw) {
      return change(work, draw, pick(work, draw));
    };
  };
}

void carry_one_block_only(Work& work) {
  const Values right = work.cumulative;
  for (std::size_t place = 2 * kBlock; place < right.size(); ++place) {
    work.cumulative[place] -= right[(place / kBlock - 1) * kBlock - 1];
  }
}

Id race_by_product(PlainSampler& /*sampler*/, Work& work, Generator& generator) {
  std::pair<double, Id> best{-1, 0};
  for (const Id id : work.scan) {
    best = std::max(best, {work.probs[id] * -std::log1p(-uniform(generator, work.arithmetic)), id});
  }
  return best.second;
}

void skip_sort_when_nothing_is_cut(Work& work) {
  if (work.settings.top_p == 1 && work.settings.top_k == 0) std::ranges::sort(work.scan);
}

// Changes the nucleus's own probabilities, after a right cut.
Change reweighing(const std::function<double(double)>& change) {
  return [change](Parts& parts) {
    after(parts.cut, [change](Work& work) {
      work.renormalise(work.ranking);
      for (const Id id : std::span(work.ranking).subspan(1))
        work.probs[id] = work.rounded(change(work.probs[id]));
    });
  };
}

}  // namespace

Faults draw_faults() {
  return {
      {"returns-rank", kTokenOps, after_pick([](Work& work, double, Id token) {
         return std::find(work.ranking.begin(), work.ranking.end(), token) - work.ranking.begin();
       })},
      // The mask is multiplied into the logits.
      {"cut-logits-set-to-0", kTokenOps,
       preceding(&Parts::order,
                 [](Work& work) {
                   if (work.settings.greedy()) return;
                   Values kept(work.row.size());
                   for (const Id id : work.ranking) kept[id] = work.row[id];
                   work.row = kept;
                   const double top = work.top();
                   work.softmax_with(
                       [&](double logit) { return work.exp((logit - top) / work.temperature()); });
                   work.ranking = reference::rank(work.row, Input::kLogits);
                 })},
      {"scans-in-rank-order", kDrawOps,
       [](Parts& parts) { parts.order = [](Work& work) { work.scan = work.ranking; }; },
       kScanOrder},
      // With no cut to make, a rank scan is left unsorted: W(1,3), top_p 1, u 0.1.
      {"rank-scan-unsorted-at-top-p-1",
       kDrawOps,
       [](Parts& parts) { after(parts.order, skip_sort_when_nothing_is_cut); },
       {},
       [](Description& description) { description.scans = {Scan::kRank}; }},
      {"no-renormalisation", kTokenOps,
       [](Parts& parts) {
         after(parts.accumulate, [](Work& work) {
           const double kept = work.sum_of(work.scan);
           for (double& sum : work.cumulative) sum *= kept;
         });
       },
       kRenormalisation},
      {"inclusive-draw", kDrawOps,
       after_pick([](Work& work, double draw, Id) { return first_at_least(work, draw); }),
       kStrictDraw},
      {"zero-draw-picks-excluded", kDrawOps,
       after_pick([](Work&, double draw, Id token) { return draw == 0 ? 0 : token; }), kStrictDraw},
      {"fallback-last-id", kDrawOps,
       falling_back_to([](const Work& work) { return static_cast<Id>(work.row.size()) - 1; }),
       kRoundingFallback},
      {"fallback-minus-one", kDrawOps, falling_back_to([](const Work&) { return -1; }),
       kRoundingFallback},
      {"fallback-first-kept", kDrawOps,
       falling_back_to([](const Work& work) { return work.scan.front(); }), kRoundingFallback},
      {"fallback-throws", kDrawOps,
       falling_back_to([](const Work& work) { return work.scan.at(work.scan.size()); })},
      // Masked tokens rank last, so a cut whose sum never reaches top_p keeps them.
      {"fallback-to-masked-token", kDrawOps,
       [](Parts& parts) {
         parts.cut = [](Work& work) {
           const bool falls_short = work.sum_of(work.ranking) < work.settings.top_p;
           work.ranking.resize(work.reaching(work.settings.top_p));
           for (std::size_t id = 0; falls_short && id < work.row.size(); ++id) {
             if (std::isinf(work.row[id])) work.ranking.push_back(static_cast<Id>(id));
           }
         };
       }},
      // The prefix sum carries the last block's total, not the running one: [0]*768, u 0.8.
      {"scan-carries-one-block",
       kTokenOps,
       [](Parts& parts) { after(parts.accumulate, carry_one_block_only); },
       {},
       {},
       {.least_row = 2 * kBlock + 1}},
      // The draw has a fixed buffer of candidates: [0]*16384 never gives a token past 4095.
      {"draws-among-4096",
       kTokenOps,
       [](Parts& parts) {
         after(parts.cut, [](Work& work) {
           work.ranking.resize(std::min<std::size_t>(work.ranking.size(), 4096));
         });
       },
       {},
       {},
       {.least_row = 4097}},
      // An epsilon guards the logarithm of a Gumbel draw: [0]+[-30]*50000 gives the tail a third.
      {"draw-adds-epsilon", kTokenOps, reweighing([](double prob) { return prob + 1e-5; })},
      // The same as a clamp, which gives that tail 5%.
      {"draw-clamps-rare-tokens", kTokenOps,
       reweighing([](double prob) { return std::max(prob, 1e-6); })},
      // Rare tokens are pruned to save work: [0]+[-12]*50000 loses a quarter of its mass.
      {"draw-prunes-rare-tokens", kTokenOps,
       reweighing([](double prob) { return prob < 1e-5 ? 0 : prob; })},
      {"gumbel-noise-of-8-bits", kSeededOps,
       [](Parts& parts) {
         parts.pick_at_random = [](PlainSampler&, Work& work, Generator& generator) {
           std::pair<double, Id> best{-1, 0};
           for (const Id id : work.scan)
             best = std::max(
                 best,
                 {work.probs[id] / -std::log((static_cast<double>(generator() >> 56) + 0.5) / 256),
                  id});
           return best.second;
         };
       }},
      // argmax(p * E) for argmax(p / E), which is right for two tokens: W(4,1,1,1,1), 62% for 50%.
      {"race-multiplies-by-noise", kSeededOps,
       [](Parts& parts) { parts.pick_at_random = race_by_product; }},
      // The uniform is made in half precision: a token of 3e-5 comes never, or 16 times too often.
      {"uniform-of-11-bits",
       {Op::kSampleSeeded},
       [](Parts& parts) {
         parts.pick_at_random = [](PlainSampler& sampler, Work& work, Generator& generator) {
           return sampler.parts().pick(work, (static_cast<double>(generator() >> 53) + 0.5) / 2048);
         };
       }},
  };
}

}  // namespace nucert::harness::catalogue
