#include "harness/judge/streams.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

#include "harness/judge/frequencies.h"
#include "harness/judge/statistics.h"
#include "harness/judge/step_properties.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// Pairs of streams are compared among this many.
constexpr std::size_t kComparedStreams = 8;
// Beyond the counts of tokens and prefixes: under 150 lags, 1 repeat and 7 * 3 comparisons.
constexpr std::size_t kOtherCountsPerStream = 200;

bool same_question(const Case& a, const Case& b) {
  return a.op == b.op && a.settings == b.settings && a.dtype == b.dtype &&
         a.rows.front() == b.rows.front();
}

bool same_randomness(const Case& a, const Case& b) {
  return a.seeded() ? a.seed == b.seed : a.draws.front() == b.draws.front();
}

// The streams of one trial that ask the same question.
class StreamGroup {
 public:
  StreamGroup(std::vector<const Stream*> streams, const CountTest& test, const Terms& terms,
              Assessment& assessment)
      : streams_(std::move(streams)),
        request_(*streams_.front()->request),
        judge_(request_.rows.front(), request_.settings, request_.dtype, terms),
        test_(test),
        assessment_(assessment) {}

  void check() {
    // Streams with the same seed are not independent, so only the first of them is counted.
    std::vector<const Stream*> distinct;
    for (const Stream* stream : streams_) {
      const auto twin = std::find_if(distinct.begin(), distinct.end(), [&](const Stream* other) {
        return same_randomness(*other->request, *stream->request);
      });
      if (twin == distinct.end()) {
        distinct.push_back(stream);
      } else if (!check_twins(**twin, *stream)) {
        return;
      }
    }
    streams_ = std::move(distinct);
    if (judge_.readings().front().cut_tolerance() >= 0.5) return;
    // Dependence also skews counts, so it is looked for first. But both tests use the true
    // probabilities, which a single stream must first be seen to have.
    if (!check_frequencies(std::span(streams_).first(1))) return;
    if (request_.seeded() && !(check_successive() && check_across_seeds())) return;
    if (streams_.size() > 1) check_frequencies(streams_);
  }

 private:
  bool fail(Properties suspects, const Stream& at, bool across_cases, Mismatch mismatch) {
    suspects.add_if(Property::kBatchInvariance, at.in_batch);
    assessment_.failures.push_back({suspects, Reply::Kind::kAnswer, at.case_index, across_cases,
                                    std::move(mismatch.allowed), std::move(mismatch.got)});
    return false;
  }

  void credit(Property property, std::size_t draws) {
    assessment_.reached.add(property);
    assessment_.draws[static_cast<std::size_t>(property)] += draws;
  }

  bool check_twins(const Stream& first, const Stream& second) {
    if (*first.request != *second.request) return true;
    const auto differing = static_cast<std::size_t>(
        std::inner_product(first.tokens.begin(), first.tokens.end(), second.tokens.begin(), 0,
                           std::plus<>(), std::not_equal_to<>()));
    const Mismatch mismatch{"the same tokens as before, " + list_text(first.tokens),
                            "tokens " + list_text(second.tokens)};
    if (!first.in_batch && !second.in_batch) {
      return differing == 0 || !request_.seeded() ||
             fail({Property::kSeeding}, second, true, mismatch);
    }
    // A batch may round differently, which moves a token now and then; and ties may be shuffled.
    const Reading& reading = judge_.readings().front();
    if (judge_.readings().size() > 1 || reading.support_end() != reading.sizes().least ||
        has_near_ties() ||
        reading.draw_tolerance() * static_cast<Mass>(reading.support_end()) > 1e-3) {
      return true;
    }
    return differing < 8 || differing * 10 < first.tokens.size() ||
           fail({Property::kBatchInvariance}, second, true, mismatch);
  }

  bool has_near_ties() const {
    const std::vector<Mass>& logits = judge_.row().logits;
    const auto end =
        logits.begin() + static_cast<std::ptrdiff_t>(judge_.readings().front().support_end());
    return std::adjacent_find(logits.begin(), end, [](Mass a, Mass b) {
             return a - b < 1e-3 * (1 + std::abs(a));
           }) != end;
  }

  bool check_frequencies(std::span<const Stream* const> streams) {
    std::vector<std::uint64_t> hits(judge_.row().size());
    std::uint64_t draws = 0;
    std::size_t drawn_size = 0;
    for (const Stream* stream : streams) {
      for (const Id token : stream->tokens) {
        const std::size_t place = judge_.row().place_of(token).value_or(0);
        ++hits[place];
        drawn_size = std::max(drawn_size, place + 1);
      }
      draws += stream->tokens.size();
    }
    const Reading& reading = judge_.readings().front();
    if (const std::optional<Mismatch> mismatch =
            misfit_of_every_nucleus(judge_, test_, hits, draws)) {
      Properties suspects = circumstances(request_.rows.front(), request_.settings) |
                            Properties{Property::kFrequencies};
      suspects.add_if(
          Property::kNucleusMinimality,
          !misfit(judge_.row(), test_, reading.shares({drawn_size, drawn_size}), hits, draws));
      suspects.add_if(Property::kTokenIndependence,
                      request_.seeded() && drawn_size > 1 &&
                          *std::max_element(hits.begin(), hits.end()) == draws);
      return fail(suspects, *streams.back(), streams.size() > 1, *mismatch);
    }
    if (streams.size() == streams_.size() && reading.sizes().least > 1) {
      credit(Property::kFrequencies, draws);
      if (judge_.readings().size() == 1 && reading.support_end() == reading.sizes().least) {
        const double bias =
            test_.smallest_bias(draws) + 2 * static_cast<double>(reading.draw_tolerance());
        assessment_.smallest_bias = std::min(assessment_.smallest_bias, bias);
      }
    }
    return true;
  }

  // The chance that two independent tokens are the same, and the largest chance of any one token.
  struct Coincidence {
    Interval equal{1, 0};
    Mass likeliest = 0;
  };

  Coincidence coincidence() const {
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

  // Slightly wrong probabilities also change how often tokens coincide, hence the second suspect.
  bool fail_coincidence(Property property, const Stream& at, bool across_cases,
                        const std::string& what, std::uint64_t equal, std::uint64_t pairs,
                        Interval share) {
    const double seen = static_cast<double>(equal) / static_cast<double>(pairs);
    Properties suspects = {property};
    suspects.add_if(Property::kFrequencies, seen > share.low - 0.1 && seen < share.high + 0.1);
    return fail(suspects, at, across_cases,
                {what + " equal with probability " + share_text(share),
                 "equal " + std::to_string(equal) + " times in " + std::to_string(pairs)});
  }

  bool check_successive() {
    const Coincidence chance = coincidence();
    if (chance.equal.high > 0.9) return true;
    for (const Stream* stream : streams_) {
      const std::span<const Id> tokens = stream->tokens;
      if (tokens.size() < 16 * kLeastDraws) continue;
      for (std::size_t lag = 1; 2 * lag <= tokens.size(); lag = lag < 128 ? lag + 1 : 2 * lag) {
        // Pairs share no token, so that they are independent of each other.
        std::uint64_t pairs = 0;
        std::uint64_t equal = 0;
        for (std::size_t start = 0; start + 2 * lag <= tokens.size();
             start += 2 * lag, pairs += lag) {
          for (std::size_t i = start; i < start + lag; ++i)
            equal += tokens[i] == tokens[i + lag] ? 1 : 0;
        }
        if (test_.rejects(equal, pairs, chance.equal)) {
          return fail_coincidence(Property::kTokenIndependence, *stream, false,
                                  "tokens " + std::to_string(lag) + " apart", equal, pairs,
                                  chance.equal);
        }
      }
      if (!check_no_period(*stream, chance.likeliest)) return false;
      credit(Property::kTokenIndependence, tokens.size());
    }
    return true;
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
           fail({Property::kTokenIndependence}, stream, false,
                {"independent tokens", "the last " + std::to_string(length) +
                                           " tokens repeat those from position " +
                                           std::to_string(found - earlier.begin())});
  }

  bool check_across_seeds() {
    const Interval chance = coincidence().equal;
    if (chance.high > 0.9) return true;
    for (std::size_t later = 1; later < streams_.size(); ++later) {
      const Stream& second = *streams_[later];
      for (std::size_t earlier = later - std::min(later, kComparedStreams - 1); earlier < later;
           ++earlier) {
        const Stream& first = *streams_[earlier];
        const bool one_batch = second.in_batch && first.case_index == second.case_index;
        const Property property = one_batch ? Property::kBatchIndependence : Property::kSeeding;
        const std::size_t pairs = std::min(first.tokens.size(), second.tokens.size()) - 1;
        // The shifts catch a generator that is seeded with seed + step.
        for (const auto& [first_shift, second_shift] : {std::pair{0, 0}, {0, 1}, {1, 0}}) {
          const Id* const start = first.tokens.data() + first_shift;
          const auto equal =
              std::inner_product(start, start + pairs, second.tokens.data() + second_shift,
                                 std::uint64_t{0}, std::plus<>(), std::equal_to<>());
          if (test_.rejects(equal, pairs, chance)) {
            return fail_coincidence(property, second, !one_batch,
                                    "the tokens of seeds " + std::to_string(first.request->seed) +
                                        " and " + std::to_string(second.request->seed),
                                    equal, pairs, chance);
          }
        }
        if (earlier + 1 == later) credit(property, pairs);
      }
    }
    return true;
  }

  std::vector<const Stream*> streams_;
  const Case& request_;
  StepJudge judge_;
  const CountTest& test_;
  Assessment& assessment_;
};

}  // namespace

bool asks_for_stream(const Case& request) {
  if (!(request.seeded() || request.uniform_draws) || request.tokens_due() < kLeastDraws)
    return false;
  if (!request.generates()) return true;
  const Values& row = request.rows.front();
  const bool may_stop =
      request.eos_token_id >= 0 && request.eos_token_id < static_cast<Id>(row.size());
  return !may_stop && std::all_of(request.rows.begin(), request.rows.end(),
                                  [&](const Values& other) { return other == row; });
}

void check_streams(std::span<const Stream> streams, const Terms& terms, Assessment& assessment) {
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
      counts += 6 * stream.request->rows.front().size();  // Three kinds of count, tested twice.
    }
  }
  const CountTest test(std::max<std::size_t>(counts, 1));
  for (std::vector<const Stream*>& group : groups)
    StreamGroup(std::move(group), test, terms, assessment).check();
}

}  // namespace nucert::harness
