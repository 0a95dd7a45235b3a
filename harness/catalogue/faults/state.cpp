// Faults in what lasts beyond one call: scratch memory, the caller's buffers and the generator.
#include <utility>

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

Change after_request(const std::function<void(Case&)>& change) {
  return [change](Parts& parts) {
    parts.request = [change, request = parts.request](PlainSampler& sampler, Case& buffers) {
      std::vector<Id> tokens = request(sampler, buffers);
      change(buffers);
      return tokens;
    };
  };
}

void cache_softmax_by_ends(Parts& parts) {
  parts.softmax = [softmax = parts.softmax, last_key = Values(),
                   last_probs = Values()](Work& work) mutable {
    const auto hashed = static_cast<std::ptrdiff_t>(std::min<std::size_t>(work.row.size(), 8));
    Values key = {static_cast<double>(work.row.size()), work.temperature()};
    key.insert(key.end(), work.row.begin(), work.row.begin() + hashed);
    key.insert(key.end(), work.row.end() - hashed, work.row.end());
    if (key != last_key) {
      softmax(work);
      last_key = key;
      last_probs = work.probs;
    }
    work.probs = last_probs;
  };
}

void cycle_through_one_block_of_draws(Parts& parts) {
  const auto used = std::make_shared<Values>();
  parts.seed = [used, seed = parts.seed](Generator& generator, std::int64_t value) {
    used->clear();
    seed(generator, value);
  };
  parts.pick_at_random = [used](PlainSampler& sampler, Work& work, Generator& generator) {
    const double draw = used->size() < kBlock ? uniform(generator, work.arithmetic)
                                              : (*used)[used->size() - kBlock];
    used->push_back(draw);
    return sampler.parts().pick(work, draw);
  };
}

// A request that leaves the setting off inherits the last one that was given.
template <auto kMember>
Change remembering() {
  return reading_input([last = Settings().*kMember](Work& work) mutable {
    if (work.settings.*kMember == Settings().*kMember) work.settings.*kMember = last;
    last = work.settings.*kMember;
  });
}

// The choice among equals changes once in so many rows, as with a race between threads.
Change reshuffling_ties_every(std::uint32_t rows) {
  return following(&Parts::rank, [rows, calls = 0U](Work& work) mutable {
    shuffle_ties(work, ++calls % rows == 0 ? calls : 0);
  });
}

Fault unstable_ties(std::string name, Change change) {
  return {std::move(name),
          kAnyOp,
          std::move(change),
          {},
          both(departing({kAnyTie}), taking(Input::kLogits, Dtype::kF32)),
          {.permitted_by = {kUnstableTies}}};
}

// Each stream of tokens is right, but the caller's generator ends in the wrong state.
void take_two_draws_a_token(Parts& parts) {
  parts.pick_at_random = [pick = parts.pick_at_random](PlainSampler& sampler, Work& work,
                                                       Generator& generator) {
    generator.discard(1);
    return pick(sampler, work, generator);
  };
  parts.finish = [](const Case&, Reply& reply) { reply.draws_used = 2 * std::ssize(reply.tokens); };
}

}  // namespace

Faults state_faults() {
  return {
      {"stale-scratch", kAnyOp,
       [](Parts& parts) {
         after(parts.validate, [scratch = Values()](Work& work) mutable {
           scratch.resize(std::min<std::size_t>(std::max(scratch.size(), work.row.size()),
                                                work.row.size() + 16));
           std::copy(work.row.begin(), work.row.end(), scratch.begin());
           work.row = scratch;
         });
       },
       kCallIndependence},
      {"first-settings-stick", kAnyOp,
       [](Parts& parts) {
         after(parts.validate, [first = std::optional<double>()](Work& work) mutable {
           work.settings.top_p = first.value_or(work.settings.top_p);
           first = work.settings.top_p;
         });
       },
       kCallIndependence},
      // A cache hashes only the ends of a row: [0]*17, then the same with 9 in the middle.
      {"cache-keyed-on-row-ends", kAnyOp, cache_softmax_by_ends, {}, {}, {.least_row = 17}},
      {"min-p-sticks", kAnyOp, remembering<&Settings::min_p>(), kCallIndependence,
       like(kDefaultChain)},
      {"bias-sticks", kAnyOp, remembering<&Settings::logit_bias>(), kCallIndependence,
       like(kDefaultChain)},
      {"history-sticks", kAnyOp, remembering<&Settings::output_tokens>(), kCallIndependence,
       like(kDefaultChain)},
      unstable_ties("ties-differ-each-call", reshuffling_ties_every(1)),
      unstable_ties("ties-differ-one-call-in-20", reshuffling_ties_every(20)),
      // The sort starts from whatever order the last row left in its buffer.
      unstable_ties("ties-follow-last-row",
                    following(&Parts::rank,
                              [last = 0U](Work& work) mutable {
                                shuffle_ties(work, std::exchange(last, static_cast<std::uint32_t>(
                                                                           work.row.size())));
                              })),
      // A race loses the cut now and then, whatever the input.
      {"cut-skipped-one-call-in-50", kAnyOp, keeping([calls = 0U](Work& work) mutable {
         return ++calls % 50 == 0 ? work.ranking.size() : honest_size(work);
       }),
       kRepeatability},
      {"overwrites-logits",
       kAnyOp,
       after_request([](Case& buffers) {
         for (Values& row : buffers.rows) {
           const double top = row.empty() ? 0 : *std::max_element(row.begin(), row.end());
           for (double& logit : row) logit -= top;
         }
       }),
       kNoInputMutation,
       {},
       {.permitted_by = {kInPlace}}},
      {"overwrites-draws",
       kDrawOps,
       after_request([](Case& buffers) {
         std::sort(buffers.draws.begin(), buffers.draws.end(),
                   [](double a, double b) { return std::isless(a, b); });
       }),
       kNoInputMutation,
       {},
       {.permitted_by = {kInPlace}}},
      {"edits-in-place",
       kAnyOp,
       after_request([](Case& buffers) {
         for (Values& row : buffers.rows) row = reference::edited(row, buffers.settings);
       }),
       kNoInputMutation,
       like(kDefaultChain),
       {.permitted_by = {kInPlace}}},
      // It loads whole vectors and masks the extra lanes. Only a guard page behind the row sees it.
      {"loads-past-end", kAnyOp - kLoopOps, finishing([](const Case& request, Reply& reply) {
         reply.read_past_end = request.longest_row() % 8 != 0;
       }),
       kReadsInBounds},
      {"generator-does-not-advance", kSeededOps,
       [](Parts& parts) {
         parts.pick_at_random = [pick = parts.pick_at_random](PlainSampler& sampler, Work& work,
                                                              Generator generator) {
           return pick(sampler, work, generator);
         };
       }},
      {"seed-ignored", kSeededOps,
       [](Parts& parts) {
         parts.seed = [](Generator& generator, std::int64_t) { generator.seed(42); };
       },
       kSeeding},
      {"seeded-from-a-counter", kSeededOps,
       [](Parts& parts) {
         parts.seed = [calls = 0U](Generator& generator, std::int64_t) mutable {
           generator.seed(++calls);
         };
       },
       kSeeding},
      // The buffer of uniforms wraps and is not refilled: [0]*1000 gives at most 256 tokens.
      {"draw-buffer-not-refilled", {Op::kSampleSeeded}, cycle_through_one_block_of_draws},
      {"two-draws-a-token", kSeededOps, take_two_draws_a_token, kOneDrawPerToken},
  };
}

}  // namespace nucert::harness::catalogue
