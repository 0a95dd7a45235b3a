#include "harness/catalogue/known_misses.h"

namespace nucert::harness::catalogue {

std::vector<KnownMiss> known_misses() {
  using enum Shortfall;
  constexpr Effort kAlways = Effort::kThorough;
  std::vector<KnownMiss> misses = {
      {"uniform-of-11-bits/"},
      {"top-k-ties-left-out-of-sum/"},
      {"draw-clamps-rare-tokens/sample_seeded/"},
      {"draw-clamps-rare-tokens/generate_seeded/"},
      {"stray-tokens-beside-a-few/", kNotRejected, Effort::kStandard},
      {"widest-nucleus-short-by-0.05/sample_seeded/", kNotRejected, kAlways},
      {"long-rows-take-min-p-first/sample_seeded/"},
      {.name = "batch-seeds-by-position-past-8/all/f64", .under = {Departure::kUnstableTies}},
      {.name = "history-ids-in-16-bits/generate_seeded/", .up_to = kAlways, .seed = 2},
      // It is charged to call-independence.
      {"cut-skipped-one-call-in-50/", kMisnamed, kAlways},
      // On a few tokens its bias is too small to see.
      {"gumbel-noise-of-8-bits/", kLarge, kAlways},
  };
  // A loop is sent its row again for each token, so on the longest rows it shows only a few.
  for (const std::string_view name :
       {"long-rows-keep-256/generate_seeded/", "long-rows-keep-8192/generate_seeded/",
        "longest-rows-keep-64/generate_seeded/", "middling-rows-keep-4/generate_seeded/",
        "long-rows-with-top-k-keep-16/generate_seeded/",
        "long-rows-at-usual-top-p-keep-128/generate_seeded/",
        "long-rows-keep-one-too-many/generate_seeded/",
        "wide-nucleus-short-by-0.5/generate_seeded/", "wide-nucleus-short-by-0.02/generate_seeded/",
        "wide-nucleus-over-by-0.02/generate_seeded/",
        "wide-nucleus-short-by-0.005/generate_seeded/",
        "wide-nucleus-over-by-0.005/generate_seeded/",
        "widest-nucleus-short-by-0.05/generate_seeded/", "stray-tokens-beside-one/generate_seeded/",
        "stray-tokens-beside-a-few/generate_seeded/", "min-p-keeps-at-most-1024/generate_seeded/",
        "long-rows-take-min-p-first/generate_seeded/"})
    misses.push_back({name, kNotRejected, kAlways});
  return misses;
}

}  // namespace nucert::harness::catalogue
