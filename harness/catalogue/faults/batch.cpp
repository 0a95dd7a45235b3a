// Faults by which a row's answer depends on the batch that it is in.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

void share_first_ranking(Parts& parts) {
  const auto shared = std::make_shared<std::optional<std::vector<Id>>>();
  after(parts.rank, [shared](Work& work) {
    if (!*shared) return;
    if ((*shared)->empty()) **shared = work.ranking;
    work.ranking = **shared;
  });
  parts.batch = [shared, batch = parts.batch](PlainSampler& sampler,
                                              const std::vector<Case>& requests) {
    shared->emplace();
    std::vector<Reply> replies = batch(sampler, requests);
    shared->reset();
    return replies;
  };
}

// Rows lie three elements further apart than their length, and are read as if packed.
void ignore_stride(std::vector<Case>& requests) {
  Values memory;
  for (const Case& request : requests) {
    memory.insert(memory.end(), request.rows[0].begin(), request.rows[0].end());
    memory.insert(memory.end(), 3, 0.0);
  }
  const double* next = memory.data();
  for (Case& request : requests) {
    for (double& value : request.rows[0]) value = *next++;
  }
}

void share_largest_top_k(Parts& parts) {
  parts.batch = [batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
    std::int64_t most = 0;
    for (const Case& request : requests) most = std::max(most, request.settings.top_k);
    for (Case& request : requests) {
      if (request.settings.top_k > 0) request.settings.top_k = most;
    }
    return batch(sampler, requests);
  };
}

void share_temperature_of_long_rows(Parts& parts) {
  parts.batch = [batch = parts.batch](PlainSampler& sampler, std::vector<Case> requests) {
    for (Case& request : requests) {
      if (request.longest_row() > 4096)
        request.settings.temperature = requests.front().settings.temperature;
    }
    return batch(sampler, requests);
  };
}

// Every row takes this setting from the first.
template <auto kMember>
Change sharing_first() {
  return rewriting_batch([](std::vector<Case>& requests) {
    for (Case& request : requests) request.settings.*kMember = requests.front().settings.*kMember;
  });
}

// The link runs only if every row has it on, where any row should be enough.
Change needing_every_row(Link link) {
  return rewriting_batch([link](std::vector<Case>& requests) {
    const auto is_on = [&](const Case& request) {
      return reference::is_on(link, request.settings);
    };
    if (std::ranges::all_of(requests, is_on)) return;
    for (Case& request : requests) {
      if (!reference::refusal(request.settings)) reference::turn_off(link, request.settings);
    }
  });
}

// Short histories are padded to the longest with a real token.
void pad_outputs_with_token_0(std::vector<Case>& requests) {
  std::size_t longest = 0;
  for (const Case& request : requests)
    longest = std::max(longest, request.settings.output_tokens.size());
  for (Case& request : requests) request.settings.output_tokens.resize(longest, 0);
}

// The table of counts is not cleared between rows.
void carry_outputs_to_next_row(std::vector<Case>& requests) {
  for (std::size_t row = requests.size(); row-- > 1;) {
    const std::vector<Id>& earlier = requests[row - 1].settings.output_tokens;
    std::vector<Id>& output = requests[row].settings.output_tokens;
    output.insert(output.begin(), earlier.begin(), earlier.end());
  }
}

// Biases are listed only for the rows that have one, and are then looked up by row.
void pack_biases(std::vector<Case>& requests) {
  std::size_t next = 0;
  for (Case& request : requests) {
    if (!request.settings.logit_bias.empty())
      std::swap(request.settings.logit_bias, requests[next++].settings.logit_bias);
  }
}

// Under any-tie a sampler may choose among equals, but it must always choose the same.
Change turning_ties_round(const std::function<bool(const PlaceInBatch&)>& when) {
  return [when](Parts& parts) {
    after(parts.rank, [when, place = watch_batches(parts)](Work& work) {
      if (!when(*place)) return;
      std::ranges::sort(work.ranking, std::greater(),
                        [&](Id id) { return std::pair(work.probs[id], id); });
    });
  };
}

Fault unstable_ties(std::string name, const std::function<bool(const PlaceInBatch&)>& when) {
  return {std::move(name),
          kBatchedOps,
          turning_ties_round(when),
          kBatchInvariance,
          both(departing({kAnyTie}), taking(Input::kLogits, Dtype::kF32)),
          {.permitted_by = {kUnstableTies}}};
}

bool mixes_top_p(const PlaceInBatch& place) {
  return std::ranges::any_of(place.requests, [&](const Case& request) {
    return request.settings.top_p != place.requests.front().settings.top_p;
  });
}

// Each row's tokens have the right distribution, but they are not those of its seed alone.
Change offsetting_seeds_above(std::size_t rows) {
  return rewriting_batch([rows](std::vector<Case>& requests) {
    for (std::size_t row = rows; row < requests.size(); ++row)
      requests[row].seed += static_cast<std::int64_t>(row) << 32;
  });
}

// Each row's first block of draws is its own, but one generator refills the buffers of all rows.
void share_refills(Parts& parts) {
  const auto used = std::make_shared<std::size_t>();
  parts.seed = [used, seed = parts.seed](Generator& generator, std::int64_t value) {
    *used = 0;
    seed(generator, value);
  };
  parts.pick_at_random = [used, place = watch_batches(parts), pick = parts.pick_at_random](
                             PlainSampler& sampler, Work& work, Generator& generator) {
    if ((*used)++ == kBlock && place->row > 0) {
      generator.seed(static_cast<std::uint64_t>(place->requests.front().seed));
      generator.discard(kBlock);
    }
    return pick(sampler, work, generator);
  };
}

}  // namespace

Faults batch_faults() {
  return {
      {"batch-uses-first-top-p", kBatchedOps, rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests) request.settings.top_p = requests[0].settings.top_p;
       }),
       kBatchInvariance},
      {"batch-uses-first-ranking", kBatchedOps, share_first_ranking, kBatchInvariance},
      {"batch-ignores-stride", kBatchedOps, rewriting_batch(ignore_stride), kBatchInvariance},
      {"batch-shares-first-seed",
       {Op::kSampleSeeded, Op::kBatch},
       rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests) request.seed = requests[0].seed;
       })},
      // One selection serves the batch, and no row trims it: two rows [0]*3, top_k 1 and 2.
      {"batch-uses-largest-top-k", kBatchedOps, share_largest_top_k},
      // The kernel for rows of over 4,096 tokens takes one temperature for the whole batch.
      {"long-batch-shares-temperature",
       kBatchedOps,
       share_temperature_of_long_rows,
       {},
       {},
       {.least_row = 4097}},
      {"batch-top-k-needs-every-row", kBatchedOps, needing_every_row(Link::kTopK),
       kBatchInvariance},
      {"batch-shares-refills",
       {Op::kSampleSeeded, Op::kBatch},
       share_refills,
       kBatchIndependence,
       {},
       {.needs_whole_run = true}},
      {"batch-seeds-by-position",
       {Op::kSampleSeeded, Op::kBatch},
       offsetting_seeds_above(1),
       kBatchInvariance},
      {"batch-seeds-by-position-past-8",
       {Op::kSampleSeeded, Op::kBatch},
       offsetting_seeds_above(8),
       kBatchInvariance},
      unstable_ties("ties-differ-in-a-batch",
                    [](const PlaceInBatch& place) { return place.requests.size() > 1; }),
      unstable_ties("ties-differ-past-8-rows",
                    [](const PlaceInBatch& place) { return place.requests.size() > 8; }),
      unstable_ties("ties-differ-past-64-rows",
                    [](const PlaceInBatch& place) { return place.requests.size() > 64; }),
      unstable_ties("ties-differ-in-odd-rows",
                    [](const PlaceInBatch& place) { return place.row % 2 == 1; }),
      unstable_ties("ties-differ-beside-other-top-p", mixes_top_p),
      {"batch-uses-first-min-p", kBatchedOps, sharing_first<&Settings::min_p>(), kBatchInvariance,
       like(kDefaultChain)},
      {"batch-uses-first-bias", kBatchedOps, sharing_first<&Settings::logit_bias>(),
       kBatchInvariance, like(kDefaultChain)},
      {"batch-uses-first-frequency-penalty", kBatchedOps,
       sharing_first<&Settings::frequency_penalty>(), kBatchInvariance, like(kDefaultChain)},
      {"batch-uses-first-prompt", kBatchedOps, sharing_first<&Settings::prompt_tokens>(),
       kBatchInvariance, like(kDefaultChain)},
      {"batch-min-p-needs-every-row", kBatchedOps, needing_every_row(Link::kMinP), kBatchInvariance,
       like(engine_preset("vllm"))},
      {"batch-repetition-needs-every-row", kBatchedOps, needing_every_row(Link::kRepetitionPenalty),
       kBatchInvariance, like(engine_preset("vllm"))},
      {"batch-pads-history-with-token-0", kBatchedOps, rewriting_batch(pad_outputs_with_token_0),
       kBatchInvariance, like(engine_preset("vllm"))},
      {"batch-carries-history-to-next-row", kBatchedOps, rewriting_batch(carry_outputs_to_next_row),
       kBatchInvariance, like(engine_preset("sglang"))},
      {"batch-packs-biases", kBatchedOps, rewriting_batch(pack_biases), kBatchInvariance,
       like(engine_preset("vllm"))},
  };
}

}  // namespace nucert::harness::catalogue
