// Faults in the order of the tokens, and in top-k and greedy decoding, which read only that order.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

constexpr Departures kFreeTies = {kAnyTie, kUnstableTies};

Change reranking(const Parts::Stage& change) { return following(&Parts::rank, change); }

// Sorts again by a key, highest first and equals in ID order.
template <class Key>
Change ranking_by(Key key) {
  return [key](Parts& parts) {
    after(parts.rank, [key](Work& work) {
      std::ranges::sort(work.ranking, std::greater(),
                        [&](Id id) { return std::pair(key(work, id), -id); });
    });
  };
}

void break_greedy_ties_by_lane(Work& work) {
  if (!work.settings.greedy()) return;
  const auto key = [&](Id id) { return std::tuple(work.row[id], -(id % 8), -id); };
  std::iter_swap(work.ranking.begin(), std::ranges::max_element(work.ranking, {}, key));
}

void limit_candidates_by_block(Work& work) {
  if (work.settings.top_k == 0 || work.row.size() <= kBlock) return;
  std::map<std::size_t, std::size_t> offered;
  std::vector<Id> candidates;
  for (const Id id : work.ranking) {
    if (++offered[static_cast<std::size_t>(id) / kBlock] <= kWarp) candidates.push_back(id);
  }
  if (candidates.size() == work.ranking.size()) return;
  work.ranking = candidates;
  work.renormalise(work.ranking);
}

void renormalise_before_adding_ties(Work& work) {
  std::size_t size = reference::survivors(work.ranking.size(), work.settings);
  if (size >= work.ranking.size()) return;
  const std::vector<Id> ranking = work.ranking;
  work.ranking.resize(size);
  const double sum = work.sum_of(work.ranking);
  while (!work.settings.greedy() && size < ranking.size() &&
         work.row[ranking[size]] == work.row[ranking[size - 1]]) {
    work.ranking.push_back(ranking[size++]);
  }
  for (const Id id : work.ranking) work.probs[id] = work.rounded(work.probs[id] / sum);
}

// A default that applies whenever the request sets no top-k.
Change hidden_top_k(std::int64_t top_k) {
  return reading_input([top_k](Work& work) {
    if (work.settings.top_k == 0) work.settings.top_k = top_k;
  });
}

}  // namespace

Faults ranking_faults() {
  return {
      {"sorted-ascending", kAnyOp,
       reranking([](Work& work) { std::reverse(work.ranking.begin(), work.ranking.end()); })},
      {"not-sorted", kAnyOp,
       reranking([](Work& work) { std::sort(work.ranking.begin(), work.ranking.end()); })},
      {"ties-to-larger-id",
       kAnyOp,
       reranking([](Work& work) {
         std::sort(work.ranking.begin(), work.ranking.end(), [&](Id a, Id b) {
           return std::pair(work.probs[a], a) > std::pair(work.probs[b], b);
         });
       }),
       kTieBreakOrder,
       {},
       {.permitted_by = kFreeTies}},
      {"unstable-sort",
       kAnyOp,
       reranking([](Work& work) {
         std::sort(work.ranking.begin(), work.ranking.end());
         std::sort(work.ranking.begin(), work.ranking.end(),
                   [&](Id a, Id b) { return work.probs[a] > work.probs[b]; });
       }),
       kTieBreakOrder,
       {},
       {.least_row = 17, .permitted_by = kFreeTies}},
      // Radix keys tell the two zeros apart: [-0.0,0.0], top_p 0.4.
      {"negative-zero-ranks-lower",
       kAnyOp,
       ranking_by([](const Work& work, Id id) {
         return std::pair(work.row[id], !std::signbit(work.row[id]));
       }),
       {},
       {},
       {.permitted_by = kFreeTies}},
      // The lowest byte of the float32 key is never sorted: [0,5e-6,0], top_p 0.25.
      {"last-radix-pass-skipped", kAnyOp, ranking_by([](const Work& work, Id id) {
         return std::bit_cast<std::uint32_t>(static_cast<float>(work.probs[id])) >> 8;
       })},
      {"shortlist-of-1024",
       kAnyOp,
       reranking([](Work& work) {
         work.ranking.resize(std::min<std::size_t>(work.ranking.size(), 1024));
       }),
       kLongRows,
       {},
       {.least_row = 1025}},
      {"ids-in-16-bits",
       kAnyOp,
       reranking([](Work& work) {
         for (Id& id : work.ranking) id &= 0xFFFF;
       }),
       kLongRows,
       {},
       {.least_row = 65537}},
      // A vector argmax prefers the lowest lane to the lowest ID: equal maxima at 1 and 8, T 0.
      {"greedy-tie-to-lowest-lane",
       kAnyOp,
       [](Parts& parts) { after(parts.rank, break_greedy_ties_by_lane); },
       {},
       {},
       {.least_row = 9, .permitted_by = kFreeTies}},
      // A guard against dividing by zero puts 1 in place of a temperature of 0.
      {"greedy-samples", kAnyOp, reading_input([](Work& work) {
         if (work.settings.greedy()) work.settings.temperature = 1;
       }),
       kGreedy},
      // Each block offers top-k one warp of candidates, whatever k is: [0]*512, top_k 40.
      {"top-k-starved-by-block",
       kAnyOp,
       [](Parts& parts) { before(parts.top_k, limit_candidates_by_block); },
       {},
       {},
       {.least_row = kBlock + 1}},
      // The packed settings give k too few bits: [0,0], top_k 65537.
      {"top-k-in-16-bits", kAnyOp,
       reading_input([](Work& work) { work.settings.top_k &= 0xFFFF; })},
      // The ties stay, as declared, but outside the sum: W(2,1,1,1), top_k 2, top_p 0.5.
      {"top-k-ties-left-out-of-sum",
       kAnyOp,
       [](Parts& parts) { parts.top_k = renormalise_before_adding_ties; },
       {},
       [](Description& description) { description.departures = {Departure::kTopKKeepsTies}; }},
      {"hidden-top-k-of-5", kAnyOp, hidden_top_k(5)},
      {"hidden-top-k-of-50", kAnyOp, hidden_top_k(50), {}, {}, {.least_row = 51}},
      {"hidden-top-k-of-2000", kAnyOp, hidden_top_k(2000), {}, {}, {.least_row = 2001}},
  };
}

}  // namespace nucert::harness::catalogue
