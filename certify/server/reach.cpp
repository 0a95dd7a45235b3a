#include "certify/server/reach.h"

#include <algorithm>

#include <fmt/format.h>

#include "certify/formats/protocol.h"
#include "certify/server/forcing.h"
#include "certify/server/tiny_model.h"
#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using Model = Offer::Model;

constexpr const char* kNeedsTinyModel = "needs the model that nucert-tiny-model writes";

struct ServedLink {
  Link link;
  Property property;
  Range range;  // Within what OpenAI's API, vLLM and SGLang all take as it is.
};
constexpr ServedLink kServedLinks[] = {
    {Link::kRepetitionPenalty, Property::kRepetitionPenalty, {0.5, 2}},
    {Link::kPresencePenalty, Property::kPresencePenalty, {-2, 2}},
    {Link::kFrequencyPenalty, Property::kFrequencyPenalty, {-2, 2}},
    {Link::kTemperature, Property::kTemperature, {0, 2}},
    {Link::kTopK, Property::kTopK, {0, 1000}},
    {Link::kTopP, Property::kNucleusMinimality, {0x1p-10, 1}},
    {Link::kMinP, Property::kMinP, {0, 1}}};

// If each logit is off by e, a ratio of probabilities is off by up to 2 e / T of itself, and a
// cumulative probability by less. The judge allows the tolerance for both.
double tolerance_at(double temperature, const Offer& offer) {
  return 2 * offer.logit_error / temperature;
}

// A low temperature magnifies the error, so loosely forced rows go without.
double least_temperature(const Offer& offer) {
  constexpr double kWantedTolerance = 0.005;
  for (const double temperature : {0.125, 0.25}) {
    if (tolerance_at(temperature, offer) <= kWantedTolerance) return temperature;
  }
  return 0.5;
}

Description own_description(const Offer& offer, const std::string& url, bool concurrent) {
  Description subject{.name = offer.name.empty() ? url : offer.name + " at " + url,
                      .ops = {Op::kSampleSeeded, Op::kGenerateSeeded},
                      .dtypes = {Dtype::kF32},
                      .scans = {Scan::kRank},
                      .arithmetic = Dtype::kF32,
                      .departures = {Departure::kUnstableTies},
                      .most_vocab = offer.tokens.size(),
                      .max_logit = kMostForcedLogit};
  subject.ops.add_if(Op::kBatch, concurrent);
  if (!offer.forces_rows()) {
    subject.ops = {};
    subject.most_vocab = tiny_model::tables().back().rows.front().size();
  }
  subject.ops.add_if(Op::kScenario, offer.tables);
  // A bias makes ties on a table, and most engines keep every token that ties at a cut.
  if (offer.tables && offer.engine.empty())
    subject.departures |= {Departure::kTopKKeepsTies, Departure::kTopPKeepsTies};
  subject.departures.add_if(Departure::kSharedGenerator, offer.tables && !offer.seeds);
  subject.features.add_if(Feature::kLogitBias, offer.biases);
  subject.features.add_if(Feature::kMinTokens, offer.min_tokens);
  subject.features.add_if(Feature::kDrafts, offer.drafts);
  subject.features.add_if(Feature::kUnseeded, concurrent || offer.tables);
  subject.features.add_if(Feature::kGreedy, offer.greedy);
  if (offer.raw_logprobs) subject.logprobs = Point::kRaw;
  for (const ServedLink& served : kServedLinks) {
    if (const std::optional<Feature> feature = traits_of(served.link).feature)
      subject.features.add(*feature);
    subject.ranges.at(static_cast<std::size_t>(served.link)) = served.range;
  }
  subject.ranges.at(static_cast<std::size_t>(Link::kTemperature)).least = least_temperature(offer);
  return subject;
}

std::optional<std::string> why_unreachable(Link link, const Offer& offer,
                                           const Description& subject) {
  if (!offer.accepts(link)) return fmt::format("the server refuses {}", name_of(link));
  if (offer.tables) return std::nullopt;
  if (link == Link::kRepetitionPenalty) {
    if (!sees_forced_row(subject.chain.value_or(Chain())))
      return "needs logit_bias before it in the chain, to force the row that it sees";
    // It depends on each logit's size, and log-probabilities show only their differences.
    if (offer.model != Model::kTiny) return kNeedsTinyModel;
  }
  const bool in_prompt = !offer.neutral.prompt.empty() && reads_prompt(link, subject.history);
  if (kPenalties.has(link) && !in_prompt && !offer.every_step_is_known()) return kNeedsTinyModel;
  return std::nullopt;
}

void rule_out_links(const Offer& offer, Reach& reach) {
  Description& subject = reach.description;
  for (const ServedLink& served : kServedLinks) {
    const std::optional<std::string> why = why_unreachable(served.link, offer, subject);
    if (!why || !subject.offers(served.link)) continue;
    reach.unreachable[served.property] = *why;
    reach.unjudged.add_if(served.link, offer.accepts(served.link));
    const double off = reference::rule_of(served.link).off;
    subject.ranges.at(static_cast<std::size_t>(served.link)) = {off, off};
    if (const std::optional<Feature> feature = traits_of(served.link).feature)
      subject.features = subject.features - EnumSet{*feature};
  }
}

void rule_out_others(const Offer& offer, bool concurrent, Reach& reach) {
  using enum Property;
  const auto rule_out = [&](Properties properties, const std::string& why) {
    for (const Property property : properties.members()) reach.unreachable.emplace(property, why);
  };
  rule_out({kTieBreakOrder, kInclusiveThreshold},
           "needs exact logits, which a server cannot be given");
  rule_out({kRoundingFallback, kStrictDraw, kRenormalisation, kScanOrder, kOneDrawPerToken},
           "needs the draws, which a server keeps to itself");
  rule_out({kNoInputMutation, kReadsInBounds, kViews, kExtremeNoise},
           "needs an adapter inside the process");
  rule_out({kStability, kMasks, kLongRows}, "needs rows that logit_bias cannot force");
  rule_out({kValidation}, "a server is sent only valid settings");
  if (!offer.biases) rule_out({kLogitBias}, "the server refuses logit_bias");
  if (!offer.logprobs) rule_out({kLogProbability}, "the server gives no log-probabilities");
  if (!offer.greedy) rule_out({kGreedy}, "the server refuses a temperature of 0");
  if (!offer.eos)
    rule_out({kEosStop}, std::string("no EOS token was found, so it ") + kNeedsTinyModel);
  if (!offer.every_step_is_known()) rule_out({kDrawPerStep}, kNeedsTinyModel);
  if (!links_offered(reach.description).has_any(kPenalties))
    rule_out({kDrawPerStep}, "needs a penalty, to make the steps differ");
  if (!offer.seeds)
    rule_out({kSeeding, kRepeatability, kCallIndependence, kBatchInvariance},
             "the server refuses seed");
  if (!concurrent) {
    rule_out({kBatchInvariance, kBatchIndependence, kRequestIndependence},
             "needs --jobs 2 or more");
  }
  if (!offer.tables) rule_out({kRequestIndependence, kLosslessSpeculation}, kNeedsTinyModel);
}

std::vector<std::string> scope_of(const Offer& offer) {
  std::vector<std::string> scope;
  if (offer.forces_rows()) {
    scope.push_back(fmt::format(
        "Rows were forced with logit_bias on up to {} tokens, {}, and the tolerance allows "
        "for an error of {:.2g} in each logit.",
        offer.tokens.size(),
        offer.model == Model::kTiny          ? "at every step of nucert's tiny model"
        : offer.model == Model::kContextFree ? "at every step of a model that ignores its context"
                                             : "for the first token of each completion",
        offer.logit_error));
  }
  if (offer.tables) {
    scope.push_back(fmt::format(
        "Scenarios ran on the tiny model's tables, at the server's own pace. They stopped at "
        "EOS{}, "
        "and {}.",
        offer.stop_strings ? " or at a string" : " only, since the server refuses stop",
        offer.streams ? "removed requests by closing their streams" : "could remove no request"));
  }
  scope.emplace_back(
      "An endpoint cannot show exact ties, exact boundaries or sums over long rows.");
  scope.push_back(offer.most_choices > 1
                      ? fmt::format("Requests had n of up to {}.", offer.most_choices)
                      : "Requests had one choice each.");
  if (!offer.every_step_is_known())
    scope.push_back(fmt::format(
        "Later tokens, and so speculative decoding, were not judged: that {}.", kNeedsTinyModel));
  return scope;
}

}  // namespace

Reach reach_of(const Offer& offer, const std::string& url, const Overlay& overlay,
               bool concurrent) {
  Reach reach{.description = overlaid(own_description(offer, url, concurrent), overlay),
              .scope = scope_of(offer)};
  if (offer.tables) reach.description.tables = &tiny_model::tables();
  if (!offer.logprobs) reach.description.logprobs.reset();
  const double coldest = std::clamp(reach.description.range(Link::kTemperature).least, 1e-3, 1.0);
  // It is rounded up to two digits, for the verdict.
  reach.tolerance = std::stod(rounded_text(1.05 * tolerance_at(coldest, offer), 2));
  // Most cases do not ask for them. One that does, and gets none, fails all the same.
  reach.description.logprobs_optional = true;
  rule_out_links(offer, reach);
  rule_out_others(offer, concurrent, reach);
  return reach;
}

}  // namespace nucert::harness
