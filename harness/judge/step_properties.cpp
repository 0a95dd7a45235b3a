#include "harness/judge/step_properties.h"

#include <algorithm>
#include <cmath>

#include "reference/plain.h"

namespace nucert::harness {
namespace {

using Kind = Observation::Kind;

// An answer that a shift this small explains looks like imprecision, not like a wrong step.
constexpr Mass kImprecision = 1e-3;
// Explanations are tried on this many draws, so that a long request does not make failing slow.
constexpr std::size_t kDrawsTried = 24;

bool plain_sum_falls_short(const StepJudge& judge, double draw) {
  if (!is_near_one(judge, draw)) return false;
  const reference::Row row = judge.row().values;
  return judge.arithmetic() == Dtype::kF32
             ? reference::PlainStep<float>(row, judge.settings()).falls_back(draw)
             : reference::PlainStep<double>(row, judge.settings()).falls_back(draw);
}

bool threshold_is_on_boundary(StepJudge& judge) {
  const double top_p = judge.settings().top_p;
  if (top_p == 1) return false;
  if (judge.terms().level == Level::kExact)
    return judge.exact().rank_cumulative(judge.exact().scan().size() - 1) == top_p;
  const Reading& reading = judge.readings().front();
  return reading.cut_tolerance() == 0 && reading.cumulative(reading.sizes().least) == top_p;
}

bool draw_is_on_boundary(StepJudge& judge, double draw) {
  if (draw == 0) return false;
  if (judge.terms().level == Level::kExact)
    return judge.exact().sample(draw) != judge.exact().sample(std::nextafter(draw, 0.0));
  const Reading& reading = judge.readings().front();
  const std::size_t size = reading.sizes().least;
  const double boundary = draw * static_cast<double>(size);
  return reading.draw_tolerance(size, draw) == 0 && boundary == std::floor(boundary);
}

Properties reached_by_draws(StepJudge& judge, const Observation& seen, std::size_t size) {
  const std::vector<Id>& ranking = judge.row().ranking;
  const auto draws = seen.draws.first(std::min(seen.draws.size(), kDrawsTried));
  Properties reached;
  reached.add_if(Property::kRoundingFallback,
                 !draws.empty() &&
                     plain_sum_falls_short(judge, *std::max_element(draws.begin(), draws.end())));
  if (seen.kind != Kind::kDraws) return reached;
  reached.add_if(Property::kStrictDraw, std::any_of(draws.begin(), draws.end(), [&](double draw) {
                   return draw_is_on_boundary(judge, draw);
                 }));
  reached.add_if(Property::kRenormalisation,
                 size > 1 && judge.readings().front().cumulative(size) < 0.99);
  reached.add_if(Property::kScanOrder, !std::is_sorted(ranking.data(), ranking.data() + size));
  return reached;
}

// The failing draws come first, so that they are among those tried.
struct Evidence {
  Values draws;
  std::vector<Id> tokens;
  std::size_t failing = 0;
};

Evidence evidence_of(StepJudge& judge, const Observation& seen) {
  Evidence evidence;
  for (std::size_t i = 0;
       i < seen.draws.size() && i < 20 * kDrawsTried && evidence.failing < kDrawsTried / 2; ++i) {
    const bool fails =
        !judge.fit({seen.kind, seen.tokens.subspan(i, 1), seen.draws.subspan(i, 1)}).allowed;
    if (!fails && evidence.draws.size() - evidence.failing >= kDrawsTried / 2) continue;
    evidence.draws.insert(fails ? evidence.draws.begin() : evidence.draws.end(), seen.draws[i]);
    evidence.tokens.insert(fails ? evidence.tokens.begin() : evidence.tokens.end(), seen.tokens[i]);
    evidence.failing += fails ? 1 : 0;
  }
  return evidence;
}

bool fits_without_renormalising(const StepJudge& judge, const Evidence& evidence) {
  const Reading& reading = judge.readings().front();
  const Weighed& weighed = *reading.basis().for_draw;
  const Mass kept = weighed.sums[reading.sizes().least] / weighed.sums.back();
  Evidence scaled;
  for (std::size_t i = 0; i < evidence.draws.size(); ++i) {
    if (evidence.draws[i] >= kept) continue;
    scaled.draws.push_back(static_cast<double>(evidence.draws[i] / kept));
    scaled.tokens.push_back(evidence.tokens[i]);
  }
  return kept < 1 && reading.fit_draws(scaled.draws, scaled.tokens).allowed;
}

Properties suspects_of_wrong_draws(StepJudge& judge, const Evidence& evidence) {
  const Observation seen{Kind::kDraws, evidence.tokens, evidence.draws};
  Rules inclusive = judge.rules();
  inclusive.inclusive_draw = true;
  Rules other_scan = judge.rules();
  other_scan.scan = other_scan.scan == Scan::kId ? Scan::kRank : Scan::kId;
  const auto failing = std::span(evidence.draws).first(evidence.failing);
  Properties suspects;
  suspects.add_if(Property::kStrictDraw, judge.fit_under(inclusive, seen).allowed ||
                                             std::all_of(failing.begin(), failing.end(),
                                                         [](double draw) { return draw == 0; }));
  suspects.add_if(Property::kScanOrder, judge.fit_under(other_scan, seen).allowed);
  suspects.add_if(Property::kRenormalisation, fits_without_renormalising(judge, evidence));
  suspects.add_if(Property::kNucleusMinimality,
                  judge.readings().front().some_size_fits(seen.draws, seen.tokens));
  return suspects;
}

// No shift of top_p explains near ties that are ranked the wrong way, but imprecision does.
bool fits_if_coarser(const StepJudge& judge, const Observation& seen) {
  Rules coarse = judge.rules();
  coarse.least_tolerance = coarse.most_tolerance = static_cast<double>(kImprecision);
  return judge.fit_under(coarse, seen).allowed;
}

// At the exact level, an answer that is within rounding may still be a wrong comparison.
Properties suspects_within_rounding(StepJudge& judge, const Observation& seen) {
  Properties suspects = {Property::kReferenceAgreement};
  suspects.add_if(Property::kInclusiveThreshold, threshold_is_on_boundary(judge));
  if (seen.kind == Kind::kDraws) {
    suspects.add_if(Property::kStrictDraw,
                    std::any_of(seen.draws.begin(), seen.draws.end(),
                                [&](double draw) { return draw_is_on_boundary(judge, draw); }));
  }
  return suspects;
}

}  // namespace

bool is_near_one(const StepJudge& judge, double draw) {
  const auto tokens = static_cast<double>(judge.row().size());
  return 1 - draw <= std::min((tokens + 8) * roundoff(judge.arithmetic()), 1e-3);
}

Properties circumstances(reference::Row row, const Settings& settings) {
  const bool logits = settings.input == Input::kLogits;
  Properties found;
  found.add_if(Property::kMasks, std::find(row.begin(), row.end(),
                                           reference::mask_value(settings.input)) != row.end());
  found.add_if(
      Property::kStability,
      logits && !row.empty() && std::abs(*std::max_element(row.begin(), row.end())) >= kHugeLogit);
  found.add_if(Property::kGreedy, settings.greedy());
  found.add_if(Property::kTemperature, logits && settings.temperature != 1 && !settings.greedy());
  found.add_if(Property::kTopK, settings.top_k > 0);
  found.add_if(Property::kLongRows, row.size() >= kLongRow);
  return found;
}

Properties properties_reached(StepJudge& judge, const Observation& seen) {
  const RankedRow& row = judge.row();
  const Reading& reading = judge.readings().front();
  const bool exact = judge.terms().level == Level::kExact;
  const Sizes sizes =
      exact ? Sizes{judge.exact().scan().size(), judge.exact().scan().size()} : reading.sizes();
  const bool excludes_some = (exact ? sizes.most : reading.support_end()) < row.values.size();
  if (!exact && reading.cut_tolerance() >= 0.5) return {};
  if (seen.kind != Kind::kKept && seen.tokens.empty()) return {};
  if (seen.kind == Kind::kSupport && !excludes_some && row.values.size() > 1) return {};

  Properties reached = circumstances(row.values, judge.settings());
  if (static_cast<std::size_t>(judge.settings().top_k) >= row.size())
    reached = reached - Properties{Property::kTopK};
  reached.add(Property::kReferenceAgreement);
  const bool one_size = sizes.least == sizes.most;
  const std::size_t heavy = reading.basis().for_cut->first_underflow;
  reached.add_if(Property::kNucleusMinimality,
                 sizes.most < std::min(heavy, reading.basis().survivors));
  reached.add_if(Property::kTieBreakOrder,
                 (one_size || sizes.most < row.tie_end(sizes.least - 1)) && sizes.most < heavy &&
                     row.value(sizes.most - 1) == row.value(sizes.most));
  reached.add_if(Property::kInclusiveThreshold, threshold_is_on_boundary(judge));
  return reached | reached_by_draws(judge, seen, sizes.least);
}

Properties suspects_of_wrong_answer(StepJudge& judge, const Observation& seen, Fit fit) {
  const Properties setting = circumstances(judge.row().values, judge.settings());
  Properties suspects;
  Evidence evidence;
  if (!seen.draws.empty()) {
    evidence = evidence_of(judge, seen);
    const auto failing = std::span(evidence.draws).first(evidence.failing);
    suspects.add_if(
        Property::kRoundingFallback,
        !failing.empty() && std::all_of(failing.begin(), failing.end(),
                                        [&](double draw) { return is_near_one(judge, draw); }));
  }
  if (judge.terms().level == Level::kExact && judge.fit_under(judge.rules(), seen).allowed) {
    return suspects_within_rounding(judge, seen) | setting;
  }

  const auto fits_with = [&](Departure departure) {
    Rules rules = judge.rules();
    rules.departures.add(departure);
    return judge.fit_under(rules, seen).allowed;
  };
  suspects.add_if(Property::kTieBreakOrder, fits_with(Departure::kAnyTie));
  suspects.add_if(Property::kInclusiveThreshold, fits_with(Departure::kStrictThreshold));
  if (seen.kind == Kind::kDraws) {
    if (evidence.failing > 0) suspects |= suspects_of_wrong_draws(judge, evidence);
  } else if (seen.kind == Kind::kSupport || !suspects.has(Property::kTieBreakOrder)) {
    suspects.add(Property::kNucleusMinimality);
  }
  const bool imprecise =
      fit.shift < kImprecision ? fit.shift > reference::kMassError : fits_if_coarser(judge, seen);
  const bool unexplained = (suspects - Properties{Property::kRoundingFallback}).empty();
  suspects.add_if(Property::kReferenceAgreement, imprecise || unexplained);
  return suspects | setting;
}

}  // namespace nucert::harness
