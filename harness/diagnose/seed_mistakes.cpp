// Mistakes in how random numbers follow from a seed. Each is shown by streams that are exactly
// alike where they should be unrelated, or unlike where they should be the same.
#include <algorithm>
#include <set>

#include "harness/diagnose/request_mistake.h"

namespace nucert::harness::diagnose {
namespace {

using enum Mistake;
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

bool is_constant(const Tokens& tokens) {
  return std::ranges::adjacent_find(tokens, std::not_equal_to<>()) == tokens.end();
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

// A failure in how seeded answers relate, each of which is right by itself.
bool between_streams(const Seen& seen, const Passes& /*passes*/) {
  return seen.member().seeded() &&
         (seen.failure.across_cases || seen.failure.suspects.has(Property::kBatchIndependence));
}

bool between_rows(const Seen& seen, const Passes& passes) {
  return between_streams(seen, passes) &&
         seen.failure.suspects.has_any({Property::kBatchIndependence, Property::kBatchInvariance});
}

bool within_a_stream(const Seen& seen, const Passes& /*passes*/) {
  const std::vector<Answer> answers = answers_behind(seen.trial, seen.replies, seen.failure);
  return seen.member().seeded() &&
         seen.failure.suspects.has_any(
             {Property::kFrequencies, Property::kTokenIndependence, Property::kSeeding}) &&
         (seen.failure.across_cases ||
          (answers.size() == 1 && is_constant(answers[0].reply.tokens)));
}

// A server's stream joins many requests, each with its own seed. If those are ignored it repeats
// itself, which skews its frequencies too.
bool in_a_joined_stream(const Seen& seen, const Passes& /*passes*/) {
  return seen.member().seeded() &&
         seen.failure.suspects.has_any({Property::kFrequencies, Property::kTokenIndependence});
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

RequestMistakes seed_mistakes() {
  return {
      {{kGeneratorNotAdvanced, "every token of a request took the same random number"},
       within_a_stream,
       repeats_its_first_token},
      {{kSeedIgnored, "the seed were ignored: every seed gives the same tokens"},
       between_streams,
       twice(ignores_seed_for_its_own)},
      {{kSeedIgnored, "the seed were ignored: every seed gives the same tokens"},
       in_a_joined_stream,
       twice(ignores_seed_and_repeats)},
      {{kSeedIgnored, "the seed were ignored: one seed gives other tokens each time"},
       between_streams,
       twice(varies_with_one_seed)},
      {{kSeedPlusStep, "step t were seeded with seed + t, so that the next seed replays this one"},
       between_streams,
       twice(adds_step_to_seed)},
      {{kBatchSharesSetting, "every row of a batch took the same random numbers", "seed"},
       between_rows,
       twice(shares_a_seed)},
      {{kSeedDependsOnBatch, "a row's place in the batch were added to its seed"},
       between_rows,
       twice(adds_slot_to_seed)},
      {{kSeedDependsOnBatch,
        "a row's random numbers depended on its batch, and not on its seed alone"},
       between_rows,
       twice(differs_in_a_batch)}};
}

}  // namespace nucert::harness::diagnose
