// Mistakes in how random numbers follow from a seed. Each is shown by streams that are exactly
// alike where they should be unrelated, or unlike where they should be the same.
#include <algorithm>
#include <set>

#include "harness/deviations/table.h"
#include "harness/judge/streams.h"

namespace nucert::harness::diagnose {
namespace {

using Tokens = std::vector<Id>;

// Two unrelated streams of so many tokens, from four that are about as likely, agree with a chance
// below 1e-25.
constexpr std::size_t kStreamTokens = 48;

std::optional<Case> stream(Bench& bench, std::int64_t seed) {
  std::optional<Case> request = bench.prober.request_for(bench.prober.question(
      {.logits = slope(4, 0.5), .settings = {.top_p = 0.95}, .tokens = kStreamTokens}));
  if (request) request->seed = seed;
  return request;
}

// Empty if the subject did not give the whole stream.
Tokens tokens_for(Bench& bench, std::int64_t seed) {
  const std::optional<Case> request = stream(bench, seed);
  Tokens tokens = request ? bench.subject.answer(*request).tokens : Tokens();
  return tokens.size() == kStreamTokens ? tokens : Tokens();
}

// The tokens of each row of a batch whose seeds are far apart.
std::vector<Tokens> batch_tokens(Bench& bench, std::int64_t first_seed) {
  Case batch{.op = Op::kBatch};
  for (std::size_t row = 0; row < bench.prober.terms().subject.batch_size_near(2); ++row) {
    std::optional<Case> member = stream(bench, first_seed + 1000 * static_cast<std::int64_t>(row));
    if (!member) return {};
    batch.requests.push_back(std::move(*member));
  }
  std::vector<Tokens> rows;
  for (const Reply& reply : bench.subject.answer(batch).replies) {
    if (reply.tokens.size() == kStreamTokens && !is_constant(reply.tokens))
      rows.push_back(reply.tokens);
  }
  return rows.size() == batch.requests.size() && rows.size() > 1 ? rows : std::vector<Tokens>();
}

// An experiment is made with two seeds, and must come out the same with both.
std::function<bool(Bench&)> twice(bool (*shows)(Bench&, std::int64_t seed)) {
  return [shows](Bench& bench) { return shows(bench, 11) && shows(bench, 4242); };
}

bool ignores_seed_for_its_own(Bench& bench, std::int64_t seed) {
  const Tokens tokens = tokens_for(bench, seed);
  return !is_constant(tokens) && tokens == tokens_for(bench, 7 * seed);
}

bool varies_with_one_seed(Bench& bench, std::int64_t seed) {
  const Tokens tokens = tokens_for(bench, seed);
  const Tokens again = tokens_for(bench, seed);
  // Unrelated streams differ in about three places in four. A flaky step changes far fewer.
  std::size_t differing = 0;
  for (std::size_t i = 0; i < std::min(tokens.size(), again.size()); ++i)
    differing += tokens[i] != again[i] ? 1 : 0;
  return differing > kStreamTokens / 3;
}

bool repeats_its_first_token(Bench& bench) {
  std::set<Tokens> streams;
  for (std::int64_t seed = 1; seed <= 12 && streams.size() < 2; ++seed) {
    const Tokens tokens = tokens_for(bench, 1000 * seed);
    if (tokens.empty() || !is_constant(tokens)) return false;
    streams.insert(tokens);
  }
  return streams.size() == 2;
}

bool adds_step_to_seed(Bench& bench, std::int64_t seed) {
  const Tokens tokens = tokens_for(bench, seed);
  const Tokens next = tokens_for(bench, seed + 1);
  return !is_constant(tokens) && !next.empty() &&
         std::equal(tokens.begin() + 1, tokens.end(), next.begin());
}

bool shares_a_seed(Bench& bench, std::int64_t seed) {
  const std::vector<Tokens> rows = batch_tokens(bench, seed);
  return !rows.empty() && rows[0] == rows[1];
}

bool adds_slot_to_seed(Bench& bench, std::int64_t seed) {
  const std::vector<Tokens> rows = batch_tokens(bench, seed);
  return !rows.empty() && rows[1] == tokens_for(bench, seed + 1001);
}

bool differs_in_a_batch(Bench& bench, std::int64_t seed) {
  const std::vector<Tokens> rows = batch_tokens(bench, seed);
  const Tokens alone = tokens_for(bench, seed + 1000);
  return !rows.empty() && !alone.empty() && rows[1] != alone &&
         alone == tokens_for(bench, seed + 1000);
}

// These say whether a mistake would give a failure. A waiver rests on them alone, so each looks for
// the mistake's own mark in the tokens.

std::span<const Id> tokens_at(const Seen& seen, std::size_t index, std::size_t row) {
  const Reply& reply = seen.replies[index];
  if (seen.trial[index].op != Op::kBatch) return reply.tokens;
  return row < reply.replies.size() ? reply.replies[row].tokens : std::span<const Id>();
}

std::span<const Id> failing_tokens(const Seen& seen) {
  return tokens_at(seen, seen.failure.case_index, seen.failure.row_index);
}

bool fails_a_count(const Seen& seen) {
  constexpr EnumSet<Check> kCounts = {Check::kFrequencies, Check::kSuccessiveTokens,
                                      Check::kAcrossSeeds, Check::kAcrossRows};
  return seen.member().seeded() && kCounts.has(seen.failure.check);
}

// Whether the stream of another seed is the failing one again, or with `shifted`, is that one moved
// on by the difference between their seeds.
bool is_replayed(const Seen& seen, bool shifted) {
  if (!fails_a_count(seen) ||
      !(seen.failure.across_cases || seen.failure.check == Check::kAcrossRows))
    return false;
  for (std::size_t index = 0; index < seen.replies.size(); ++index) {
    for (std::size_t row = 0; row < seen.trial[index].members().size(); ++row) {
      const std::int64_t ahead = seen.trial[index].members()[row].seed - seen.member().seed;
      std::span<const Id> earlier = failing_tokens(seen);
      std::span<const Id> later = tokens_at(seen, index, row);
      if (ahead < 0) std::swap(earlier, later);
      const auto shift = static_cast<std::size_t>(shifted ? std::abs(ahead) : 0);
      if (ahead == 0 || shift + kLeastDraws > earlier.size() || later.size() < kLeastDraws)
        continue;
      const auto [one, other] = std::ranges::mismatch(earlier.subspan(shift), later);
      if (one == earlier.end() || other == later.end()) return true;
    }
  }
  return false;
}

bool has_one_token(const Seen& seen, const Passes& /*passes*/) {
  return fails_a_count(seen) && failing_tokens(seen).size() > 1 &&
         is_constant(failing_tokens(seen));
}

bool has_equal_streams(const Seen& seen, const Passes& /*passes*/) {
  return is_replayed(seen, false);
}

bool has_shifted_streams(const Seen& seen, const Passes& /*passes*/) {
  return is_replayed(seen, true);
}

bool has_two_answers(const Seen& seen, const Passes& /*passes*/) {
  return seen.member().seeded() && kComparisons.has(seen.failure.check);
}

bool differs_from_alone(const Seen& seen, const Passes& /*passes*/) {
  return seen.member().seeded() && seen.failure.check == Check::kSameInBatch;
}

bool has_equal_rows(const Seen& seen, const Passes& passes) {
  return differs_from_alone(seen, passes) ||
         (seen.request().op == Op::kBatch && has_equal_streams(seen, passes));
}

// A server's stream joins many requests, each with its own seed. If those are ignored it repeats
// itself, which skews its frequencies too. A sampler that never draws repeats itself as well.
bool repeats_itself(const Seen& seen, const Passes& /*passes*/) {
  const std::span<const Id> tokens = failing_tokens(seen);
  if (!fails_a_count(seen) || is_constant(tokens)) return false;
  for (std::size_t period = 2; period + kLeastDraws / 2 <= tokens.size(); ++period) {
    if (std::ranges::equal(tokens.subspan(period), tokens.first(tokens.size() - period)))
      return true;
  }
  return false;
}

bool ignores_seed_and_repeats(Bench& bench, std::int64_t seed) {
  // At least the second half of this many tokens is a repeat, if one request gives up to 256.
  constexpr std::int64_t kTokens = 640;
  std::optional<Case> request = stream(bench, seed);
  if (!request || request->op != Op::kSampleSeeded || !ignores_seed_for_its_own(bench, seed))
    return false;
  request->count = kTokens;
  const Tokens tokens = bench.subject.answer(*request).tokens;
  if (tokens.size() != kTokens) return false;
  const auto last = tokens.end() - kStreamTokens;
  return std::search(tokens.begin(), last, last, tokens.end()) != last;
}

}  // namespace

Deviations seed_mistakes() {
  constexpr auto kApart = Deviation::Stage::kApart;
  const Cause constant = {
      "seed-ignored", "the seed were ignored: every seed gives the same tokens", {}, "constant"};
  return {beyond_steps(
              kApart,
              {"generator-not-advanced", "every token of a request took the same random number"},
              has_one_token, repeats_its_first_token),
          beyond_steps(kApart, constant, has_equal_streams, twice(ignores_seed_for_its_own)),
          beyond_steps(kApart, constant, repeats_itself, twice(ignores_seed_and_repeats)),
          beyond_steps(kApart,
                       {"seed-ignored",
                        "the seed were ignored: one seed gives other tokens each time",
                        {},
                        "varying"},
                       has_two_answers, twice(varies_with_one_seed)),
          beyond_steps(kApart,
                       {"seed-plus-step",
                        "step t were seeded with seed + t, so that the next seed replays this one"},
                       has_shifted_streams, twice(adds_step_to_seed)),
          beyond_steps(
              kApart,
              {"batch-shares-setting", "every row of a batch took the same random numbers", "seed"},
              has_equal_rows, twice(shares_a_seed)),
          // Seeds that fall as the places rise come out equal.
          beyond_steps(kApart,
                       {"seed-depends-on-batch",
                        "a row's place in the batch were added to its seed",
                        {},
                        "place"},
                       has_equal_rows, twice(adds_slot_to_seed)),
          beyond_steps(kApart,
                       {"seed-depends-on-batch",
                        "a row's random numbers depended on its batch, and not on its seed alone"},
                       differs_from_alone, twice(differs_in_a_batch))};
}

}  // namespace nucert::harness::diagnose
