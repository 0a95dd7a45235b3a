// Faults of the path that a kernel takes only for a real vocabulary. All are in float32.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

constexpr std::size_t kAnySize = kMostTokens;

// The rows that take the faulty path: by their length, and by the size of the right nucleus.
struct Path {
  std::size_t least_row;
  std::size_t least_kept;
  std::size_t most_kept;
  std::function<bool(const Settings&)> with = [](const Settings&) { return true; };

  bool takes(const Work& work, std::size_t kept) const {
    return work.row.size() >= least_row && kept >= least_kept && kept <= most_kept &&
           with(work.settings);
  }
};

Fault miscutting(std::string name, const Path& path,
                 const std::function<std::size_t(const Work&)>& size) {
  return {std::move(name),
          kAnyOp,
          keeping([=](Work& work) {
            const std::size_t right = honest_size(work);
            return path.takes(work, right) ? size(work) : right;
          }),
          {},
          {},
          {.least_row = path.least_row}};
}

// A nucleus that overflows the kernel's buffer is cut to fit it.
Fault truncating(std::string name, const Path& path) {
  return miscutting(std::move(name), path,
                    [buffer = path.least_kept - 1](const Work&) { return buffer; });
}

// A search for the pivot that stops early misses top_p by this much.
Fault shifting(std::string name, const Path& path, double shift) {
  return miscutting(std::move(name), path, [shift](const Work& work) {
    return work.reaching(work.settings.top_p + shift);
  });
}

// Noise of exactly 0 turns a dropped token's 0 / noise into NaN, which wins the argmax.
Fault straying(std::string name, const Path& path,
               const std::function<double(const Work&)>& share) {
  const Change change = [=](Parts& parts) {
    parts.pick_at_random = [=, pick = parts.pick_at_random](PlainSampler& sampler, Work& work,
                                                            Generator& generator) {
      if (path.takes(work, work.ranking.size()) && uniform(generator, Dtype::kF64) < share(work))
        return static_cast<Id>(generator() % work.row.size());
      return pick(sampler, work, generator);
    };
  };
  return {std::move(name), kSeededOps, change, {}, {}, {.least_row = path.least_row}};
}

// Rows that share a launch share its buffer too.
void truncate_in_batches(Parts& parts) {
  after(parts.cut, [place = watch_batches(parts)](Work& work) {
    if (place->requests.size() > 1 && work.row.size() >= 100000)
      work.ranking.resize(std::min(work.ranking.size(), kBlock));
  });
}

bool is_tempered(const Settings& settings) { return settings.temperature != 1; }
bool has_top_k(const Settings& settings) { return settings.top_k > 0; }
bool has_usual_top_p(const Settings& settings) {
  return settings.top_p >= 0.85 && settings.top_p <= 0.96;
}

}  // namespace

Faults long_row_faults() {
  return declaring(
      taking(Input::kLogits, Dtype::kF32),
      {
          truncating("long-rows-keep-16", {100000, 17, 4096}),
          truncating("long-rows-keep-256", {32000, 257, 1024}),
          truncating("long-rows-keep-8192", {100000, 8193, 32768}),
          truncating("longest-rows-keep-64", {200000, 65, 512}),
          truncating("middling-rows-keep-4", {8192, 5, 16}),
          truncating("long-tempered-rows-keep-32", {100000, 33, 1024, is_tempered}),
          truncating("long-rows-with-top-k-keep-16", {100000, 17, 256, has_top_k}),
          truncating("long-rows-at-usual-top-p-keep-128", {100000, 129, 2048, has_usual_top_p}),
          {"long-batched-rows-keep-256",
           kBatchedOps,
           truncate_in_batches,
           {},
           {},
           {.least_row = 100000}},
          miscutting("long-rows-keep-one-too-many", {100000, 17, 256},
                     [](const Work& work) {
                       return std::min(honest_size(work) + 1, work.ranking.size());
                     }),
          shifting("wide-nucleus-short-by-0.5", {100000, 1001, kAnySize}, -0.5),
          shifting("wide-nucleus-short-by-0.02", {100000, 1001, kAnySize}, -0.02),
          shifting("wide-nucleus-over-by-0.02", {100000, 1001, kAnySize}, 0.02),
          shifting("wide-nucleus-short-by-0.005", {100000, 1001, kAnySize}, -0.005),
          shifting("wide-nucleus-over-by-0.005", {100000, 1001, kAnySize}, 0.005),
          shifting("middling-nucleus-over-by-0.01", {50000, 100, 1000}, 0.01),
          shifting("widest-nucleus-short-by-0.05", {150000, 20000, kAnySize, has_usual_top_p},
                   -0.05),
          // As float16 noise does: 0.24% of the draws on 50,304 zeros with one 20, at top_p 0.5.
          straying("stray-tokens-by-length", {8192, 1, kAnySize},
                   [](const Work& work) {
                     return 0.0024 * static_cast<double>(work.row.size()) / 50304;
                   }),
          straying("stray-tokens-beside-one",
                   {50000, 1, 1, [](const Settings& settings) { return !settings.greedy(); }},
                   [](const Work&) { return 0.0024; }),
          straying("stray-tokens-beside-a-few", {120000, 2, 64}, [](const Work&) { return 0.001; }),
      });
}

}  // namespace nucert::harness::catalogue
