#include "harness/model/subject.h"

#include <cmath>

#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

std::size_t nearest_listed(const std::vector<std::size_t>& sizes, std::size_t wanted) {
  return sizes.empty() ? wanted : *std::lower_bound(sizes.begin(), sizes.end() - 1, wanted);
}

std::optional<std::string> flaw_of_range(const Description& subject, Link link) {
  const Range& range = subject.range(link);
  if (range == Range()) return std::nullopt;
  const std::string name(name_of(link));
  if (link == Link::kLogitBias) return "logit_bias cannot have a range";
  if (!(range.least <= range.most)) return "the range of " + name + " must be [least, most]";
  // The off value is valid, so an invalid nearest value means that the whole range is.
  Settings settings;
  const reference::LinkRule& rule = reference::rule_of(link);
  rule.set(settings, std::clamp(std::clamp(rule.off, range.least, range.most), -1e18, 1e18));
  if (reference::refusal(settings)) return "the range of " + name + " holds no valid value";
  if (!range.has(rule.off) && !subject.offers(link))
    return "the range of " + name +
           " keeps it on, so it must be among the features and in the chain";
  if (!range.has(rule.off) && reference::is_edit(link) && subject.inputs.has(Input::kProbs))
    return "the range of " + name + " keeps it on, so the input must be logits";
  return std::nullopt;
}

}  // namespace

bool Description::offers(Link link) const {
  const std::optional<Feature> feature = traits_of(link).feature;
  const double off = reference::rule_of(link).off;
  const bool needs_logits = reference::is_edit(link) || link == Link::kTemperature;
  return (!feature || features.has(*feature)) && (!chain || chain->has(link)) &&
         range(link) != Range{off, off} && (!needs_logits || inputs.has(Input::kLogits));
}

bool Description::forces(Link link) const { return !range(link).has(reference::rule_of(link).off); }

bool Description::may_be_greedy() const {
  return chain.value_or(Chain()).has(Link::kTemperature) &&
         (features.has(Feature::kGreedy) ||
          (greedy_optional && offers(Link::kTemperature) && range(Link::kTemperature).has(0)));
}

std::size_t Description::length_near(std::size_t wanted) const {
  return nearest_listed(lengths, std::clamp(wanted, least_vocab, most_vocab));
}

std::size_t Description::batch_size_near(std::size_t wanted) const {
  return nearest_listed(batch_sizes, wanted);
}

EnumSet<Op> Description::row_ops() const {
  return ops & (inputs.has(Input::kLogits) ? kOneRowOps | kLoopOps : kOneRowOps);
}

EnumSet<Op> Description::ops_in_effect() const {
  return row_ops() | (takes_scenarios() ? kSeededOps : EnumSet<Op>());
}

EnumSet<Op> Description::batch_ops() const {
  // Nothing says which row of a batch a watched draw is for.
  const EnumSet<Op> offered = ops & (watched ? kOneRowOps - EnumSet{Op::kNucleus} : kOneRowOps);
  return ops.has(Op::kBatch) ? offered : EnumSet<Op>();
}

std::optional<std::string> Description::flaw() const {
  if (least_vocab < 1 || most_vocab < least_vocab || most_vocab > kMostTokens)
    return "vocab must be [smallest, largest], from 1 to 2^24";
  if (!(max_logit > 0)) return "max_logit must be above 0";
  if (!lengths.empty() && (lengths.front() < least_vocab || lengths.back() > most_vocab))
    return "lengths must be within vocab";
  if (auto why = reference::refusal(chain.value_or(Chain()), logprobs)) return why;
  if (history.window < 0) return "the history's window must be at least 0";
  for (const Link link : Chain()) {
    if (auto why = flaw_of_range(*this, link)) return why;
  }
  if (watched && !(ops.has(Op::kNucleus) && ops.has(Op::kSampleSeeded)))
    return "a watched subject needs the ops nucleus and sample_seeded";
  if (!takes_scenarios()) {
    const EnumSet<Feature> untestable =
        (features & kScenarioFeatures) - EnumSet{Feature::kUnseeded};
    if (!untestable.empty()) return "only the op scenario can test " + names_text(untestable);
    if (features.has(Feature::kUnseeded) && !batch_ops().has(Op::kSampleSeeded))
      return "unseeded needs the op scenario, or batches in which each row has its own seed";
  }
  if (takes_scenarios() && !inputs.has(Input::kLogits))
    return "a scenario takes only logits as input";
  if (!ops_in_effect().empty()) return std::nullopt;
  return ops.has_any(kLoopOps)
             ? "generation takes only logits as input"
             : "ops must hold nucleus, sample, generate, a seeded form or scenario";
}

Terms Terms::unwatched() const {
  Terms terms = *this;
  if (subject.watched) terms.subject.ops = subject.ops - EnumSet{Op::kNucleus};
  terms.subject.watched = false;
  return terms;
}

Description whole_contract(std::string name) {
  return {.name = std::move(name),
          .ops = kSamplerOps,
          .inputs = EnumSet<Input>::all(),
          .dtypes = EnumSet<Dtype>::all(),
          .scans = EnumSet<Scan>::all(),
          .arithmetic = Dtype::kF64,
          .features = EnumSet<Feature>::all() - kScenarioFeatures,
          .most_vocab = kMostTokens};
}

std::vector<Reply> ask(Subject& subject, const Trial& trial) {
  std::vector<Reply> replies;
  for (const Case& request : trial) {
    replies.push_back(subject.answer(request));
    // The rest would go to a new process, and a second hang would only double the wait.
    if (replies.back().needs_restart()) break;
  }
  return replies;
}

}  // namespace nucert::harness
