// Faults that only production's shapes set off: real lengths, views, large and mixed batches, the
// ends of the temperature's range, and the ends of the noise.
#include "harness/catalogue/changes.h"
#include "harness/model/watched_draw.h"

namespace nucert::harness::catalogue {
namespace {

// A kernel that is tuned for one length loses its last token.
Fault losing_last_token_at(std::size_t length) {
  return {"last-token-lost-at-" + std::to_string(length),
          kOneRowOps,
          reading_input([length](Work& work) {
            if (work.row.size() == length) work.row.back() = -largest(Dtype::kF32) / 2;
          }),
          {},
          taking(Input::kLogits, Dtype::kF32),
          {.least_row = length}};
}

// It takes a strided row for a packed one, and so reads what lies between its values.
void read_as_packed(Parts& parts) {
  parts.request = [](PlainSampler& sampler, Case request) {
    const Values row = request.rows.front();
    for (std::size_t id = 0; request.layout == Layout::kStrided && id < row.size(); ++id)
      request.rows.front()[id] = id % 2 == 0 ? row[id / 2] : 1000;
    return sampler.run(request);
  };
}

// The largest logit is taken over the whole batch, so one NaN leaves every row with NaN.
void spread_nan(Parts& parts) {
  parts.batch = [batch = parts.batch](PlainSampler& sampler, const std::vector<Case>& requests) {
    std::vector<Reply> replies = batch(sampler, requests);
    const auto is_nan = [](const Case& one) { return std::isnan(one.rows.front().front()); };
    for (Reply& reply : replies) {
      if (std::ranges::any_of(requests, is_nan)) std::ranges::fill(reply.tokens, 0);
    }
    return replies;
  };
}

// Seeds are honoured only if every row has one.
void drop_seeds_beside_unseeded(Parts& parts) {
  const auto shared = std::make_shared<Generator>();
  rewriting_batch([shared](std::vector<Case>& requests) {
    if (std::ranges::all_of(requests, [](const Case& one) { return one.seed >= 0; })) return;
    for (Case& request : requests) request.seed = static_cast<std::int64_t>((*shared)() >> 33);
  })(parts);
}

// The row is divided before its maximum is taken, and NaN gives token 0.
void overflow_to_token_0(Parts& parts) {
  after(parts.cut, [](Work& work) {
    if (work.top() / work.temperature() > largest(work.arithmetic)) work.ranking = {0};
  });
}

// The sampler shows only tokens. Its adapter watches the draw, and steers it to the first and the
// last of the tokens that stay, and to an end of its noise.
Change watched(const Change& fault, bool noise_is_infinite = false) {
  return [=](Parts& parts) {
    fault(parts);
    const auto last = std::make_shared<Work>();
    after(parts.accumulate, [last](const Work& work) { *last = work; });
    parts.finish = [=](const Case& request, Reply& reply) {
      if (request.op != Op::kNucleus) return;
      std::vector<Id> kept = last->ranking;
      last->renormalise(kept);
      WatchedDraw draw{.floor = 0x1p-30};
      std::erase_if(kept, [&](Id id) { return !(last->probs[id] > draw.floor); });
      if (kept.size() > 2) std::swap(kept[1], kept.back());
      for (const Id id : kept) draw.weights.push_back(last->probs[id]);
      draw.tokens.assign(kept.data(),
                         kept.data() + std::min<std::size_t>(kept.size(), kept.size() > 4 ? 2 : 4));
      const Id came = noise_is_infinite ? std::ssize(last->row) - 1 : kept.front();
      reply = reply_from(std::move(draw), request);
      reply.extremes = {{came, "token " + std::to_string(came) + ", when the last noise was 0"}};
    };
  };
}

const Declare kWatched = both(taking(Input::kLogits, Dtype::kF32), [](Description& description) {
  description.ops = {Op::kNucleus, Op::kSampleSeeded};
  description.watched = true;
});

// Each moves about 1% of the mass of a real row, and does nothing on a short one.
Fault watched_on_long_rows(std::string name, Hook hook, const Parts::Stage& more) {
  constexpr std::size_t kLeastRow = 30001;
  const Change fault = preceding(hook, [more](Work& work) {
    if (work.row.size() >= kLeastRow) more(work);
  });
  return {std::move(name), {Op::kNucleus}, watched(fault), {}, kWatched, {.least_row = kLeastRow}};
}

}  // namespace

Faults shape_faults() {
  using enum Property;
  const Declare without_validation = [](Description& description) {
    description.features = description.features - EnumSet{Feature::kValidation};
  };
  return {
      losing_last_token_at(32064),
      losing_last_token_at(129280),
      losing_last_token_at(16385),
      {"strided-row-read-as-packed", kOneRowOps, read_as_packed, kViews,
       [](Description& description) {
         description.layouts = {Layout::kPadded, Layout::kStrided};
       }},
      {"nan-row-spoils-its-batch", kBatchedOps, spread_nan, kBatchInvariance, without_validation},
      {"batches-of-256-ignore-top-p", kBatchedOps, rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests)
           request.settings.top_p = requests.size() < 256 ? request.settings.top_p : 1;
       }),
       kBatchInvariance},
      {"unseeded-row-unseeds-its-batch",
       {Op::kSampleSeeded, Op::kBatch},
       drop_seeds_beside_unseeded,
       kBatchInvariance,
       [](Description& description) { description.features.add(Feature::kUnseeded); }},
      {"undeclared-temperature-0-samples", kOneRowOps, reading_input([](Work& work) {
         if (work.settings.greedy()) work.settings.temperature = 1;
       }),
       kGreedy,
       [](Description& description) {
         description.features = {Feature::kMasks, Feature::kTemperature};
         description.greedy_optional = true;
       }},
      {"cold-rows-overflow-f16",
       kOneRowOps,
       overflow_to_token_0,
       {},
       both(taking(Input::kLogits, Dtype::kF16),
            [](Description& description) {
              description.arithmetic = Dtype::kF16;
              description.ranges.at(static_cast<std::size_t>(Link::kTemperature)) = {1e-5, 2};
            })},
      {"watched-infinite-noise",
       {Op::kNucleus},
       watched([](Parts&) {}, true),
       kExtremeNoise,
       kWatched},
      watched_on_long_rows("watched-top-p-short-by-0.01", &Parts::cut,
                           [](Work& work) { work.settings.top_p *= 0.99; }),
      watched_on_long_rows("watched-shortlist-of-20000", &Parts::cut,
                           [](Work& work) { work.keep(20000); }),
      watched_on_long_rows("watched-tail-under-1e-6-lost", &Parts::order,
                           [](Work& work) {
                             work.keep(
                                 std::ranges::count_if(
                                     work.ranking, [&](Id id) { return work.probs[id] >= 1e-6; }) +
                                 1);
                           }),
      watched_on_long_rows("watched-temperature-over-by-0.01", &Parts::softmax,
                           [](Work& work) { work.settings.temperature *= 1.01; }),
  };
}

Honest watched_sampler() {
  return {"watched", {Op::kNucleus}, watched([](Parts&) {}), Level::kFaithful, kWatched};
}

}  // namespace nucert::harness::catalogue
