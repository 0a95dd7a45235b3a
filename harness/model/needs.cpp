#include "harness/model/needs.h"

#include "harness/links/links.h"

namespace nucert::harness {

Needs& Needs::that(bool met, std::string_view otherwise) {
  if (!met && !unmet_) unmet_ = otherwise;
  return *this;
}

Needs& Needs::op(EnumSet<Op> ops, std::string_view names) {
  return that(terms.subject.ops_in_effect().has_any(ops), "needs the op " + std::string(names));
}

Needs& Needs::feature(Feature feature) {
  return that(terms.has(feature), "needs the feature " + std::string(name_of(feature)));
}

Needs& Needs::link(Link link) {
  if (const std::optional<Feature> wanted = traits_of(link).feature) feature(*wanted);
  if (reference::is_edit(link) || link == Link::kTemperature) logits();
  return that(terms.subject.offers(link), "needs " + std::string(name_of(link)) +
                                              " in the chain, with a range that lets it be on")
      .tokens(2);
}

Needs& Needs::no(Departure departure) {
  return that(!terms.departures().has(departure),
              "ruled out by the departure " + std::string(name_of(departure)));
}

Needs& Needs::tokens(std::size_t least) {
  return that(terms.subject.length_near(least) >= least,
              "needs a vocab that reaches " + std::to_string(least));
}

Needs& Needs::logits() {
  return that(terms.subject.inputs.has(Input::kLogits), "needs logits as input");
}

Needs& Needs::steps() {
  return that(terms.level != Level::kDistribution, "needs the level faithful or exact");
}

Needs& Needs::unrounded_rows() {
  const Description& subject = terms.subject;
  const bool can_pad = terms.has(Feature::kMasks) ||
                       (subject.inputs.has(Input::kLogits) && subject.max_logit >= 1024);
  return steps()
      .tokens(2)
      .that(terms.least_tolerance == 0, "ruled out by --tolerance")
      .that(subject.range(Link::kTopP).has(0.5) || subject.range(Link::kTopP).has(1),
            "needs a range of top_p that holds 0.5 or 1")
      .that(subject.length_near(2) == 2 || subject.length_near(4) == 4 || can_pad ||
                terms.level == Level::kExact,
            "needs a vocab that takes 2 or 4 tokens, the feature masks, or a max_logit of 1024");
}

Needs& Needs::many_tokens(Op single, Op in_loop) {
  const EnumSet<Op> ops = terms.subject.ops_in_effect();
  return tokens(2).that(
      ops.has(single) || (ops.has(in_loop) && terms.subject.length_near(1) <= kLongestStreamInLoop),
      "needs the op " + std::string(name_of(single)) + ", or " + std::string(name_of(in_loop)) +
          " on rows of " + std::to_string(kLongestStreamInLoop) + " tokens or fewer");
}

}  // namespace nucert::harness
