#include "harness/model/property.h"

#include <algorithm>
#include <array>

namespace nucert {
namespace harness {
namespace {

// In the order of Property. Each is an ID, a specificity and a likely mistake; then, where they are
// not the defaults, its least cases, its least draws and the key that reports it.
constexpr std::array<PropertyInfo, kPropertyCount> kProperties = {{
    {"nucleus-minimality", 3,
     "The kept set is not the shortest prefix of the ranking that reaches top_p: check the sort "
     "direction, that the crossing token stays, and the ends where no prefix or every prefix "
     "qualifies. If the case has near ties, or top_p is barely past a boundary, the cause may be "
     "precision: declare the dtype and arithmetic that it really uses."},
    {"tie-break-order", 7,
     "Equal logits must rank by smaller ID: use a stable descending sort, or compare IDs when "
     "values are equal."},
    {"eos-stop", 20, "Append the token first, then stop if it equals eos_token_id."},
    {"no-input-mutation", 30, "The sampler writes to the caller's logits or draws: work on a copy.",
     100, 0, "input_changed"},
    {"rounding-fallback", 17,
     "When rounding leaves the running sum at or below the draw, return the last kept token of the "
     "scan."},
    {"reference-agreement", 4,
     "The answer is further from the exact one than the level allows: look for narrower "
     "arithmetic than is declared, an approximate exp, an epsilon in a sum or a sort, or a wrong "
     "softmax."},
    {"inclusive-threshold", 16,
     "The cut compares with > where the contract has >=: a prefix that equals top_p is enough. An "
     "epsilon in the sum or the threshold looks the same."},
    {"strict-draw", 15,
     "The scan compares with >= where the contract has >: a cumulative value that equals the draw "
     "is passed over."},
    {"renormalisation", 5,
     "The draw is compared with probabilities that were not rescaled to the nucleus."},
    {"scan-order", 6, "The nucleus is scanned in the other order than the one declared."},
    {"length-limit", 19,
     "The loop must end at max_new_tokens, or when rows or draws run out, and no sooner."},
    {"draw-per-step", 9,
     "Only later steps go wrong: step t must use row t and draw t, and nothing from earlier "
     "steps."},
    {"stability", 8,
     "Only logits of large magnitude go wrong: subtract the true maximum before exp, and use no "
     "finite value as a mask."},
    {"masks", 11,
     "Rows with masked tokens go wrong: a masked token is never ranked, kept or drawn, and must "
     "not turn into NaN."},
    {"temperature", 13, "Logits must be divided by the temperature once, before top-k and top-p."},
    {"greedy", 14, "Temperature 0 must return the first-ranked token."},
    {"top-k", 12,
     "Top-k keeps exactly the first k tokens, and top-p then works on those, renormalised."},
    {"long-rows", 10,
     "Only long rows go wrong: look for a shortlist, a fixed buffer, a narrow index or a narrow "
     "running sum.",
     20},
    {"call-independence", 30,
     "The answer depends on earlier calls: clear scratch memory and cached settings."},
    {"batch-invariance", 18,
     "A row answers differently in a batch: each row needs its own settings, order and stride."},
    {"validation", 30, "Invalid input must be answered with an error."},
    {"frequencies", 2,
     "Tokens are not drawn in proportion to their probability within the nucleus: check the "
     "weights, any epsilon or shortlist, and the number of random bits.",
     1, 20000},
    {"token-independence", 23,
     "Successive tokens are correlated: the generator is reseeded, reused or has a short period.",
     1, 10000},
    {"batch-independence", 24,
     "Rows of a batch share their randomness: each needs noise from its own seed.", 1, 2000},
    {"seeding", 25,
     "One seed must give one sequence of tokens, and different seeds unrelated ones.", 1, 2000},
    {"one-draw-per-token", 30, "Each token must take exactly one draw from the generator.", 100, 0,
     "draws_used"},
    {"reads-in-bounds", 30, "The sampler reads past the end of a row: mask or pad the last vector.",
     100, 0, "read_past_end"},
    {"valid-reply", 1, "A valid request got an error, or a reply that is not an answer to it."},
    {"no-crash", 1, "The sampler died on a valid request."},
    {"no-hang", 30,
     "The sampler did not answer in time: look for a search that stops narrowing, or output that "
     "is not flushed."},
    {"repeatability", 30,
     "The subject is flaky: the same request passes and fails. Look for a race, uninitialised "
     "memory, a global generator or something kept from an earlier call."},
}};

// Collects the first unmet need.
class Needs {
 public:
  explicit Needs(const Terms& terms) : terms_(terms) {}

  Needs& that(bool met, std::string_view otherwise) {
    if (!met && !unmet_) unmet_ = otherwise;
    return *this;
  }
  Needs& op(EnumSet<Op> ops, std::string_view names) {
    return that(terms_.subject.row_ops().has_any(ops), "needs the op " + std::string(names));
  }
  Needs& feature(Feature feature) {
    return that(terms_.has(feature), "needs the feature " + std::string(name_of(feature)));
  }
  Needs& no(Departure departure) {
    return that(!terms_.departures().has(departure),
                "ruled out by the departure " + std::string(name_of(departure)));
  }
  Needs& tokens(std::size_t least) {
    return that(terms_.subject.most_vocab >= least,
                "needs a vocab that reaches " + std::to_string(least));
  }
  Needs& logits() {
    return that(terms_.subject.inputs.has(Input::kLogits), "needs logits as input");
  }
  Needs& steps() {
    return that(terms_.level != Level::kDistribution, "needs the level faithful or exact");
  }
  Needs& mapped_draws() { return op(kDrawOps, "sample or generate").steps().tokens(2); }

  // Telling > from >= takes a row on which nothing rounds (docs/tolerance.md).
  Needs& unrounded_rows() {
    const Description& subject = terms_.subject;
    const bool can_pad = terms_.has(Feature::kMasks) ||
                         (subject.inputs.has(Input::kLogits) && subject.max_logit >= 1024);
    return steps()
        .tokens(2)
        .that(terms_.least_tolerance == 0, "ruled out by --tolerance")
        .that(subject.least_vocab <= 2 || (subject.least_vocab <= 4 && subject.most_vocab >= 4) ||
                  can_pad || terms_.level == Level::kExact,
              "needs a vocab that takes 2 or 4 tokens, the feature masks, or a max_logit of 1024");
  }

  // A loop is sent one row for each token, which rules out many tokens from long rows.
  Needs& many_tokens(Op single, Op loop) {
    const EnumSet<Op> ops = terms_.subject.row_ops();
    return tokens(2).that(ops.has(single) || (ops.has(loop) && terms_.subject.least_vocab <= 256),
                          "needs the op " + std::string(name_of(single)) + ", or " +
                              std::string(name_of(loop)) + " on rows of 256 tokens or fewer");
  }

  std::optional<std::string> unmet() const { return unmet_; }

 private:
  const Terms& terms_;
  std::optional<std::string> unmet_;
};

}  // namespace

const PropertyInfo& info(Property property) {
  return kProperties[static_cast<std::size_t>(property)];
}

std::optional<std::string> ruled_out(Property property, const Terms& terms) {
  const Description& subject = terms.subject;
  Needs needs(terms);
  const auto own_generator = [&]() -> Needs& {
    return needs.op(kSeededOps, "sample_seeded or generate_seeded")
        .many_tokens(Op::kSampleSeeded, Op::kGenerateSeeded);
  };
  switch (property) {
    case Property::kNucleusMinimality:
      return needs.tokens(2).unmet();
    case Property::kTieBreakOrder:
      return needs.steps().no(Departure::kAnyTie).no(Departure::kTopPKeepsTies).tokens(2).unmet();
    case Property::kEosStop:
    case Property::kLengthLimit:
    case Property::kDrawPerStep:
      return needs.op(kLoopOps, "generate or generate_seeded, on logits").unmet();
    case Property::kNoInputMutation:
      return needs.no(Departure::kInPlace).unmet();
    case Property::kRoundingFallback:
      return needs.op(kDrawOps, "sample or generate")
          .tokens(terms.level == Level::kDistribution ? 5 : 3)
          .unmet();
    case Property::kInclusiveThreshold:
      return needs.no(Departure::kStrictThreshold).unrounded_rows().unmet();
    case Property::kStrictDraw:
      return needs.mapped_draws().unrounded_rows().unmet();
    case Property::kRenormalisation:
      return needs.mapped_draws().tokens(3).unmet();
    case Property::kScanOrder:
      return needs.mapped_draws().unmet();
    case Property::kStability:
      return needs.logits()
          .that(subject.max_logit >= kHugeLogit, "needs a max_logit of 64")
          .unmet();
    case Property::kMasks:
      return needs.feature(Feature::kMasks).tokens(2).unmet();
    case Property::kTemperature:
      return needs.feature(Feature::kTemperature).logits().tokens(2).unmet();
    case Property::kGreedy:
      return needs.feature(Feature::kGreedy).logits().unmet();
    case Property::kTopK:
      return needs.feature(Feature::kTopK).tokens(2).unmet();
    case Property::kLongRows:
      return needs.tokens(kLongRow).unmet();
    case Property::kBatchInvariance:
      return needs.that(!subject.batch_ops().empty(), "needs the op batch").unmet();
    case Property::kValidation:
      return needs.feature(Feature::kValidation).unmet();
    case Property::kFrequencies:
      if (!Needs(terms).many_tokens(Op::kSample, Op::kGenerate).unmet()) return std::nullopt;
      return needs.op(kDrawOps | kSeededOps, "sample, generate or one of their seeded forms")
          .many_tokens(Op::kSampleSeeded, Op::kGenerateSeeded)
          .unmet();
    case Property::kTokenIndependence:
    case Property::kSeeding:
      return own_generator().unmet();
    case Property::kBatchIndependence:
      return needs
          .that(subject.batch_ops().has(Op::kSampleSeeded), "needs the ops batch and sample_seeded")
          .tokens(2)
          .unmet();
    case Property::kOneDrawPerToken:
      return needs.op(kSeededOps, "sample_seeded or generate_seeded").unmet();
    default:
      return std::nullopt;
  }
}

}  // namespace harness

template <>
std::span<const std::string_view> names_of<harness::Property>() {
  static constexpr auto kNames = [] {
    std::array<std::string_view, harness::kPropertyCount> names;
    std::transform(harness::kProperties.begin(), harness::kProperties.end(), names.begin(),
                   [](const harness::PropertyInfo& property) { return property.id; });
    return names;
  }();
  return kNames;
}

}  // namespace nucert
