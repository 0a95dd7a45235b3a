#include "harness/judge/frequencies.h"

#include <algorithm>
#include <cmath>

#include "harness/model/text.h"

namespace nucert::harness {

// Sizes of the nucleus are tested singly up to this many.
constexpr std::size_t kSingleSizes = 4;

// Near 1, the digits that matter are those of the distance from it.
static std::string probability_text(Mass probability) {
  const auto value = static_cast<double>(probability);
  const double nines = value < 1 ? std::floor(-std::log10(1 - value)) : 0;
  return rounded_text(value, 3 + static_cast<int>(std::clamp(nines - 1, 0.0, 9.0)));
}

std::string share_text(Interval share) {
  const std::string low = probability_text(share.low);
  const std::string high = probability_text(share.high);
  return low == high ? low : low + " to " + high;
}

std::optional<Mismatch> misfit(const RankedRow& row, const CountTest& test, const Shares& shares,
                               const std::vector<std::uint64_t>& hits, std::uint64_t draws) {
  const auto mismatch = [&](const std::string& what, std::uint64_t count, Interval share) {
    return Mismatch{
        what + " with probability " + share_text(share),
        what + " " + std::to_string(count) + " times in " + std::to_string(draws) + " (" +
            probability_text(static_cast<Mass>(count) / static_cast<Mass>(draws)) + ")"};
  };
  const auto share_of = [&](std::size_t place) {
    return place < shares.of_place.size() ? shares.of_place[place] : Interval{0, 0};
  };
  std::uint64_t count = 0;
  for (std::size_t place = 0; place < row.size(); ++place) {
    if (test.rejects(hits[place], draws, share_of(place)))
      return mismatch("token " + std::to_string(row.ranking[place]), hits[place], share_of(place));
    count += hits[place];
    if (place < shares.of_prefix.size() && test.rejects(count, draws, shares.of_prefix[place])) {
      return mismatch("the " + std::to_string(place + 1) + " most probable tokens", count,
                      shares.of_prefix[place]);
    }
  }
  count = 0;
  Interval sum{0, 0};
  for (Id id = 0; id < static_cast<Id>(row.values.size()); ++id) {
    const std::optional<std::size_t> place = row.place_of(id);
    if (!place) continue;
    count += hits[*place];
    sum = {sum.low + share_of(*place).low, std::min<Mass>(sum.high + share_of(*place).high, 1)};
    if (test.rejects(count, draws, sum))
      return mismatch("tokens 0 to " + std::to_string(id), count, sum);
  }
  return std::nullopt;
}

// Any of several tied tokens may stay, so their counts alone cannot show that too many did. But
// unless ties are unstable the choice is a fixed one, and no more tokens can come than are kept.
static std::optional<Mismatch> too_many_different(const StepJudge& judge,
                                                  const std::vector<std::uint64_t>& hits) {
  if (judge.terms().level == Level::kDistribution ||
      judge.terms().departures().has(Departure::kUnstableTies))
    return std::nullopt;
  std::size_t most = 0;
  for (const Reading& reading : judge.readings()) most = std::max(most, reading.sizes().most);
  const auto seen = static_cast<std::size_t>(
      std::count_if(hits.begin(), hits.end(), [](std::uint64_t count) { return count > 0; }));
  const auto is_settled = [](const Reading& reading) { return reading.is_settled(); };
  if (seen <= most || !std::all_of(judge.readings().begin(), judge.readings().end(), is_settled))
    return std::nullopt;
  return Mismatch{"tokens from one nucleus of " + std::to_string(most),
                  std::to_string(seen) + " different tokens"};
}

// A subject needs to fit just one of the nuclei, so trying them all costs no false alarms.
std::optional<Mismatch> misfit_of_every_nucleus(const StepJudge& judge, const CountTest& test,
                                                const std::vector<std::uint64_t>& hits,
                                                std::uint64_t draws) {
  std::optional<Mismatch> first = too_many_different(judge, hits);
  if (first) return first;
  for (const Reading& reading : judge.readings()) {
    const Sizes sizes = reading.sizes();
    std::vector<Sizes> choices;
    for (std::size_t size = sizes.least; size <= sizes.most; ++size) {
      if (reading.allows_size(size)) choices.push_back({size, size});
    }
    // Where rounding alone leaves the size open, it may differ from one draw to the next.
    if (choices.size() > kSingleSizes || !judge.rules().departures.has(Departure::kTopPKeepsTies))
      choices = {sizes};
    for (const Sizes choice : choices) {
      std::optional<Mismatch> mismatch =
          misfit(judge.row(), test, reading.shares(choice), hits, draws);
      if (!mismatch) return std::nullopt;
      if (!first) first = std::move(mismatch);
    }
  }
  return first;
}

}  // namespace nucert::harness
