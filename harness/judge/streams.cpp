#include "harness/judge/streams.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "harness/judge/frequencies.h"
#include "harness/judge/statistics.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// Fewer single tokens than this are left to the checks of each step.
constexpr std::size_t kLeastPooled = 256;
// Pairs of streams are compared among this many.
constexpr std::size_t kComparedStreams = 8;
// Beyond the counts of tokens and prefixes: under 150 lags, 1 repeat, 7 * 3 comparisons, the
// 2 estimates of seen_coincidence() and 4 * 4 pairs of the leading tokens.
constexpr std::size_t kOtherCountsPerStream = 200;
constexpr std::size_t kLeadingTokens = 4;

// Three kinds of count for each token, tested on the first stream and on them all.
constexpr std::size_t kCountsPerToken = 6;
// Where two tokens agree more often than this by chance, dependence has little room to show.
constexpr Mass kMostChanceAgreement = 0.9;
// An error d in one probability moves the chance of agreement by up to 2 d. Errors over 0.05 are
// caught by the test of frequencies, which comes first.
constexpr double kAgreementFromBias = 0.1;
// Every lag up to this is tested, and then the powers of two.
constexpr std::size_t kDenseLags = 128;

struct Stream {
  const Exchange* exchange;
  const Case* request;
  std::span<const Id> tokens;
  bool pooled = false;  // Each token is from a request of its own, and the exchange is one of them.
};

bool same_question(const Case& a, const Case& b) {
  return a.op == b.op && a.settings == b.settings && a.dtype == b.dtype &&
         a.rows.front() == b.rows.front();
}

bool same_randomness(const Case& a, const Case& b) {
  return a.seeded() ? a.seed == b.seed : a.draws.front() == b.draws.front();
}

std::string names_of_both(const Stream& first, const Stream& second) {
  if (first.exchange->batch_row && second.exchange->batch_row &&
      std::min(first.request->seed, second.request->seed) < 0)
    return "rows " + std::to_string(*first.exchange->batch_row) + " and " +
           std::to_string(*second.exchange->batch_row);
  if (first.exchange->in_scenario == nullptr)
    return "seeds " + std::to_string(first.request->seed) + " and " +
           std::to_string(second.request->seed);
  return request_name(first.exchange->in_scenario->request) + " and " +
         request_name(second.exchange->in_scenario->request);
}

// Requests for one token, which differ only in their seeds, make a stream together.
std::optional<Stream> pooled_stream(std::span<const Exchange> answered, std::vector<Id>& tokens) {
  if (answered.size() < kLeastPooled) return std::nullopt;
  std::set<std::int64_t> seeds;
  const Exchange* last = &answered.back();
  if (last->request->rows.empty()) return std::nullopt;
  for (const Exchange& exchange : answered) {
    const Case& request = *exchange.request;
    if (!request.seeded() || exchange.reply->tokens.size() != 1 ||
        !same_question(request, *last->request) || !seeds.insert(request.seed).second)
      continue;
    tokens.push_back(exchange.reply->tokens.front());
    if (!last->excused) last = &exchange;
  }
  if (tokens.size() < kLeastPooled) return std::nullopt;
  return Stream{last, last->request, tokens, true};
}

// The streams of one trial that ask the same question.
class StreamGroup {
 public:
  StreamGroup(const std::vector<const Stream*>& streams, const CountTest& test, TrialRecord& record)
      : request_(*streams.front()->request),
        judge_(request_.rows.front(), request_.settings, request_.dtype, record.terms),
        test_(test),
        record_(record) {
    // Streams with the same seed are not independent, so only the first of them is counted.
    for (const Stream* stream : streams) {
      const auto is_twin = [&](const Stream* other) {
        return same_randomness(*other->request, *stream->request);
      };
      if (std::none_of(streams_.begin(), streams_.end(), is_twin)) streams_.push_back(stream);
    }
  }

  // Dependence also skews counts, so it is looked for before the streams are counted together. It
  // is measured against the true probabilities if a single stream is seen to have those.
  void check() {
    if (judge_.readings().front().cut_tolerance() >= kUselessTolerance) return;
    const bool in_nucleus = std::ranges::none_of(
        streams_, [](const Stream* stream) { return stream->exchange->excused; });
    const bool as_due = in_nucleus && check_frequencies(std::span(streams_).first(1));
    if (!in_nucleus) record_.pass(Check::kFrequencies, draws_in(streams_));
    if (stands_) return;
    const bool independent = !request_.seeded() || check_independence(as_due);
    if (streams_.size() == 1 || !in_nucleus || stands_) return;
    if (independent) {
      if (check_frequencies(streams_) && streams_.front()->exchange->in_scenario != nullptr)
        check_followers();
    } else {
      record_.pass(Check::kFrequencies, draws_in(streams_));
    }
  }

 private:
  static std::size_t draws_in(std::span<const Stream* const> streams) {
    std::size_t draws = 0;
    for (const Stream* stream : streams) draws += stream->tokens.size();
    return draws;
  }

  // Returns false, so that a check can end with it.
  bool fail(const Miss& missed, const Stream& at, bool across_cases, Mismatch mismatch) {
    Failure failure =
        record_.failure(missed, *at.exchange, std::move(mismatch.allowed), std::move(mismatch.got));
    failure.across_cases = across_cases || at.pooled;
    stands_ = stands_ || record_.add(std::move(failure)) == Excuse::Kind::kNone;
    return false;
  }

  Miss miss(Check check, const Stream& at) const { return record_.miss(check, *at.exchange); }

  bool check_frequencies(std::span<const Stream* const> streams) {
    std::vector<std::uint64_t> hits(judge_.row().size());
    const std::uint64_t draws = draws_in(streams);
    std::size_t drawn_size = 0;
    for (const Stream* stream : streams) {
      for (const Id token : stream->tokens) {
        const std::size_t place = judge_.row().place_of(token).value_or(0);
        ++hits[place];
        drawn_size = std::max(drawn_size, place + 1);
      }
    }
    const Reading& reading = judge_.readings().front();
    const bool counts = streams.size() == streams_.size() && reading.sizes().least > 1;
    if (counts) record_.pass(Check::kFrequencies, draws);
    if (const std::optional<Mismatch> mismatch =
            misfit_of_every_nucleus(judge_, test_, hits, draws)) {
      Miss missed = miss(Check::kFrequencies, *streams.back());
      missed.rows = std::span(request_.rows).first(1);
      missed.fits_other_size =
          !misfit(judge_.row(), test_, reading.shares({drawn_size, drawn_size}), hits, draws);
      missed.one_token_only =
          drawn_size > 1 && *std::max_element(hits.begin(), hits.end()) == draws;
      return fail(missed, *streams.back(), streams.size() > 1, *mismatch);
    }
    if (counts) {
      const double bias =
          test_.smallest_bias(draws) + 2 * static_cast<double>(reading.draw_tolerance());
      Assessment& result = record_.result;
      if (judge_.readings().size() == 1 && reading.support_end() == reading.sizes().least)
        result.smallest_bias = std::min(result.smallest_bias, bias);
      if (request_.seeded() && judge_.given().size() >= kLongRow)
        result.smallest_bias_on_long_rows = std::min(result.smallest_bias_on_long_rows, bias);
    }
    return true;
  }

  // The chance that two independent tokens are the same, and the largest chance of any one token.
  struct Coincidence {
    Interval equal{1, 0};
    Mass likeliest = 0;
  };

  Coincidence true_coincidence() const {
    Coincidence result;
    for (const Reading& reading : judge_.readings()) {
      Interval equal{0, 0};
      for (const Interval share : reading.shares(reading.sizes()).of_place) {
        equal = {equal.low + share.low * share.low, equal.high + share.high * share.high};
        result.likeliest = std::max(result.likeliest, share.high);
      }
      result.equal = {std::min(result.equal.low, equal.low),
                      std::min<Mass>(std::max(result.equal.high, equal.high), 1)};
    }
    return result;
  }

  // The same from the tokens themselves, for a subject whose probabilities are not the true ones.
  Coincidence seen_coincidence() const {
    std::map<Id, double> counts;
    for (const Stream* stream : streams_) {
      for (const Id token : stream->tokens) ++counts[token];
    }
    const std::size_t draws = draws_in(streams_);
    double equal = 0;
    double likeliest = 0;
    for (const auto& [token, count] : counts) {
      const double share = count / static_cast<double>(draws);
      equal += share * share;
      likeliest = std::max(likeliest, share);
    }
    const double error = test_.error_of_sum_of_squares(draws);
    return {{std::max(equal - error, 0.0), std::min(equal + error, 1.0)},
            std::min(likeliest + error, 1.0)};
  }

  // Returns whether no dependence was seen.
  bool check_independence(bool as_due) {
    const Coincidence due = true_coincidence();
    if (due.equal.high > kMostChanceAgreement) return true;
    const Coincidence chance = as_due ? due : seen_coincidence();
    bool independent = true;
    for (const Stream* stream : streams_) {
      if (stream->tokens.size() < 16 * kLeastDraws) continue;
      record_.pass(Check::kSuccessiveTokens, stream->tokens.size());
      independent = independent && check_successive(*stream, chance);
    }
    // Tokens that depend on each other are no fair sample of how often two streams agree.
    return check_across_seeds(independent ? chance.equal : Interval{0, 1}) && independent;
  }

  bool fail_coincidence(Check check, const Stream& at, bool across_cases, const std::string& what,
                        std::uint64_t equal, std::uint64_t pairs, Interval share) {
    const double seen = static_cast<double>(equal) / static_cast<double>(pairs);
    Miss missed = miss(check, at);
    missed.near_true_rate =
        seen > share.low - kAgreementFromBias && seen < share.high + kAgreementFromBias;
    return fail(missed, at, across_cases,
                {what + " equal with probability " + share_text(share),
                 "equal " + std::to_string(equal) + " times in " + std::to_string(pairs)});
  }

  bool check_successive(const Stream& stream, const Coincidence& chance) {
    const std::span<const Id> tokens = stream.tokens;
    for (std::size_t lag = 1; 2 * lag <= tokens.size();
         lag = lag < kDenseLags ? lag + 1 : 2 * lag) {
      // Pairs share no token, so that they are independent of each other.
      std::uint64_t pairs = 0;
      std::uint64_t equal = 0;
      for (std::size_t start = 0; start + 2 * lag <= tokens.size();
           start += 2 * lag, pairs += lag) {
        for (std::size_t i = start; i < start + lag; ++i)
          equal += tokens[i] == tokens[i + lag] ? 1 : 0;
      }
      if (test_.rejects(equal, pairs, chance.equal)) {
        return fail_coincidence(Check::kSuccessiveTokens, stream, false,
                                "tokens " + std::to_string(lag) + " apart", equal, pairs,
                                chance.equal);
      }
    }
    return check_no_period(stream, chance.likeliest);
  }

  // One request of a scenario is too short to show a weak dependence. So the tokens that follow
  // each leading token are counted over them all. Their number is random, as the length of a pool
  // is.
  void check_followers() {
    const std::vector<Id>& ranking = judge_.row().ranking;
    const auto leading = std::span(ranking).first(std::min(ranking.size(), kLeadingTokens));
    for (std::size_t place = 0; place < leading.size(); ++place) {
      const Id token = leading[place];
      std::uint64_t times = 0;
      std::map<Id, std::array<std::uint64_t, 2>> after;  // How often it did not follow, and did.
      for (const Stream* stream : streams_) {
        times += std::ranges::count(stream->tokens, token);
        for (std::size_t at = 1; at < stream->tokens.size(); ++at)
          ++after[stream->tokens[at - 1]][stream->tokens[at] == token ? 1 : 0];
      }
      // Its own frequency is allowed too, so that a small bias is not taken for dependence.
      const Mass seen = static_cast<Mass>(times) / static_cast<Mass>(draws_in(streams_));
      Interval share{seen, seen};
      for (const Reading& reading : judge_.readings()) {
        const std::vector<Interval> shares = reading.shares(reading.sizes()).of_place;
        const Interval due = place < shares.size() ? shares[place] : Interval{0, 0};
        share = {std::min(share.low, due.low), std::max(share.high, due.high)};
      }
      for (const Id before : leading) {
        const auto [others, hits] = after[before];
        if (!test_.rejects(hits, hits + others, share)) continue;
        const std::string what =
            "token " + std::to_string(token) + " after " + std::to_string(before);
        fail(miss(Check::kSuccessiveTokens, *streams_.back()), *streams_.back(), true,
             {what + " with probability " + share_text(share),
              what + " " + std::to_string(hits) + " times in " + std::to_string(hits + others)});
        return;
      }
    }
  }

  // Any period at all shows as the last tokens having come before.
  bool check_no_period(const Stream& stream, Mass likeliest) {
    const std::span<const Id> tokens = stream.tokens;
    std::size_t length = kLeastDraws;
    // Halving the length pays for trying every start: there are fewer starts than 1 / alpha.
    while (length < tokens.size() && !test_.rejects(length / 2, length / 2, {0, likeliest}))
      length *= 2;
    if (2 * length > tokens.size()) return true;
    const std::span<const Id> last = tokens.last(length);
    const std::span<const Id> earlier = tokens.first(tokens.size() - length);
    const auto found = std::search(earlier.begin(), earlier.end(), last.begin(), last.end());
    return found == earlier.end() ||
           fail(miss(Check::kSuccessiveTokens, stream), stream, false,
                {"independent tokens", "the last " + std::to_string(length) +
                                           " tokens repeat those from position " +
                                           std::to_string(found - earlier.begin())});
  }

  bool check_across_seeds(Interval chance) {
    bool independent = true;
    for (std::size_t later = 1; later < streams_.size(); ++later) {
      const Stream& second = *streams_[later];
      for (std::size_t earlier = later - std::min(later, kComparedStreams - 1); earlier < later;
           ++earlier) {
        const Stream& first = *streams_[earlier];
        const bool one_batch =
            second.exchange->batch_row && first.exchange->case_index == second.exchange->case_index;
        const Check check = one_batch ? Check::kAcrossRows : Check::kAcrossSeeds;
        const std::size_t pairs = std::min(first.tokens.size(), second.tokens.size()) - 1;
        // The shifts catch a generator that is seeded with seed + step.
        for (const auto& [first_shift, second_shift] : {std::pair{0, 0}, {0, 1}, {1, 0}}) {
          const Id* const start = first.tokens.data() + first_shift;
          const auto equal =
              std::inner_product(start, start + pairs, second.tokens.data() + second_shift,
                                 std::uint64_t{0}, std::plus<>(), std::equal_to<>());
          if (!stands_ && test_.rejects(equal, pairs, chance)) {
            independent = fail_coincidence(check, second, !one_batch,
                                           "the tokens of " + names_of_both(first, second), equal,
                                           pairs, chance);
          }
        }
        if (earlier + 1 == later) record_.pass(check, pairs);
      }
    }
    return independent;
  }

  std::vector<const Stream*> streams_;
  const Case& request_;
  StepJudge judge_;
  const CountTest& test_;
  TrialRecord& record_;
  bool stands_ = false;  // A failure has, so no more need be looked for.
};

}  // namespace

bool asks_for_stream(const Case& request) {
  return request.tokens_due() >= kLeastDraws && draws_from_one_distribution(request);
}

bool draws_from_one_distribution(const Case& request) {
  if (!(request.seeded() || request.uniform_draws) || request.tokens_due() == 0) return false;
  if (!request.generates()) return true;
  // Each token changes the next step's probabilities.
  if (reference::reads_history(request.settings)) return false;
  const Values& row = request.rows.front();
  const bool may_stop =
      request.eos_token_id >= 0 && request.eos_token_id < static_cast<Id>(row.size());
  return !may_stop && std::all_of(request.rows.begin(), request.rows.end(),
                                  [&](const Values& other) { return other == row; });
}

bool is_constant(std::span<const Id> tokens) {
  return std::ranges::adjacent_find(tokens, std::not_equal_to<>()) == tokens.end();
}

CountTest test_for_one_stream(std::size_t row_length) {
  return CountTest(kSharesOfBudget * (kOtherCountsPerStream + kCountsPerToken * row_length));
}

void check_streams(std::span<const Exchange> answered, TrialRecord& record, std::size_t shares) {
  std::vector<Stream> streams;
  for (const Exchange& exchange : answered) {
    if (asks_for_stream(*exchange.request) && exchange.reply->tokens.size() >= kLeastDraws)
      streams.push_back({&exchange, exchange.request, exchange.reply->tokens});
  }
  std::vector<Id> pool;
  if (const std::optional<Stream> pooled = pooled_stream(answered, pool))
    streams.push_back(*pooled);
  std::size_t counts = 0;

  std::vector<std::vector<const Stream*>> groups;
  for (const Stream& stream : streams) {
    counts += kOtherCountsPerStream;
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& members) {
      return same_question(*members.front()->request, *stream.request);
    });
    if (group != groups.end()) {
      group->push_back(&stream);
    } else {
      groups.push_back({&stream});
      counts += kCountsPerToken * stream.request->rows.front().size();
    }
  }
  const CountTest test(kSharesOfBudget * shares * std::max<std::size_t>(counts, 1));
  for (const std::vector<const Stream*>& group : groups) StreamGroup(group, test, record).check();
}

}  // namespace nucert::harness
