#include "harness/deviations/theory.h"

#include <algorithm>
#include <utility>

#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// A wrong step does not account for a wrong stop, for two answers that differ, or for two streams
// that agree far too often.
bool lies_in_a_step(const Failure& failure, Stakes stakes) {
  constexpr EnumSet<Check> kOfSteps = kNumberChecks | EnumSet{Check::kReply, Check::kStep};
  // One token that comes every time is likelier the work of the generator, so it gets that name.
  if (stakes == Stakes::kName && failure.suspects.has(Property::kTokenIndependence)) return false;
  return failure.symptom != Reply::Kind::kHang &&
         (kOfSteps.has(failure.check) || failure.suspects.has(Property::kFrequencies));
}

}  // namespace

std::vector<Answer> wrong_steps(const Seen& seen, const Terms& terms, Stakes stakes) {
  const Failure& failure = seen.failure;
  if (!lies_in_a_step(failure, stakes)) return {};
  std::vector<Answer> answers = answers_behind(seen.trial, seen.replies, failure);
  std::erase_if(answers, [&](const Answer& answer) { return Theory(terms).allows(answer); });
  return answers;
}

Theory Theory::with(Deviation deviation) const {
  Theory more = *this;
  more.add(std::move(deviation));
  return more;
}

// In the order of their stages.
Theory::Some Theory::in_steps() const {
  Some some;
  for (const Deviation& member : members_) {
    if (member.in_one_step()) some.push_back(&member);
  }
  std::ranges::stable_sort(some, {}, &Deviation::stage);
  return some;
}

Variants Theory::variants_under(const Some& some, const Answer& answer) const {
  Variants variants = {as_asked(answer, *terms_)};
  if (terms_->may_take_for_greedy(answer.request.settings))
    variants.emplace_back(Variant(variants.front())).settings.temperature = 0;
  for (const Deviation* deviation : some) {
    for (Variant& variant : std::exchange(variants, {})) {
      const bool applies =
          variant.outcome == Variant::Outcome::kTokens && variant.labels.empty() &&
          (deviation->links.empty() || links_on(variant.settings).has_any(deviation->links)) &&
          variant.is_valid();
      if (!applies) {
        variants.push_back(std::move(variant));
        continue;
      }
      for (Variant& changed : deviation->change(std::move(variant)))
        variants.push_back(std::move(changed));
    }
  }
  return variants;
}

bool Theory::allows_under(const Some& some, const Answer& answer) const {
  const Variants variants = variants_under(some, answer);
  if (std::ranges::any_of(variants, [&](const Variant& variant) {
        return diagnose::allows(variant, answer, stakes_);
      }))
    return true;
  // A deviation that lists its tokens follows one ranking, and the subject may rightly have taken
  // another. A waiver must not fail on that. Nearly every long row has such tokens, so there it
  // would hide every other fault, and is not done.
  return stakes_ == Stakes::kVerdict && answer.reply.kind == Reply::Kind::kAnswer &&
         answer.row().size() < kLongRow && !variants.front().labels.empty() &&
         Ranking(as_asked(answer, *terms_)).open_order;
}

// Each is tried alone, then each pair, and then all together.
Theory::Some Theory::explain_steps(const Seen& seen) const {
  const Some all = in_steps();
  if (all.empty()) return {};
  const std::vector<Answer> answers = wrong_steps(seen, *terms_, stakes_);
  if (answers.empty()) return {};
  std::vector<Some> choices;
  for (const Deviation* one : all) choices.push_back({one});
  for (std::size_t second = 1; second < all.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first)
      choices.push_back({all[first], all[second]});
  }
  if (all.size() > 2) choices.push_back(all);
  const auto found = std::ranges::find_if(choices, [&](const Some& some) {
    return std::ranges::all_of(answers,
                               [&](const Answer& answer) { return allows_under(some, answer); });
  });
  return found == choices.end() ? Some() : *found;
}

Theory::Some Theory::explain_by_stage(Deviation::Stage stage, const Seen& seen,
                                      const Passes& passes) const {
  for (const Deviation& member : members_) {
    if (member.stage == stage && member.explains(seen, passes)) return {&member};
  }
  return {};
}

Passes Theory::passes(const PropertyTable& properties) const {
  return [this, &properties](const Case& request, const Reply& reply) {
    const Excuser excuser = [&](const Seen& seen) {
      const bool explained =
          seen.failure.suspects.has_any(waived_) ||
          !explain_by_stage(Deviation::Stage::kApart, seen, passes(properties)).empty() ||
          !explain_steps(seen).empty();
      return Excuse{explained ? Excuse::Kind::kMistake : Excuse::Kind::kNone};
    };
    return assess({request}, {&reply, 1}, *terms_, properties, excuser).failures.empty();
  };
}

Theory::Some Theory::explain(const Seen& seen, const PropertyTable& properties) const {
  // The other mistakes are those of a sampler's own ops.
  if (!seen.request().is_for_sampler()) return explain_steps(seen);
  Some some = explain_by_stage(Deviation::Stage::kApart, seen, passes(properties));
  if (some.empty()) some = explain_steps(seen);
  if (some.empty()) some = explain_by_stage(Deviation::Stage::kRequest, seen, passes(properties));
  return some;
}

}  // namespace nucert::harness::diagnose
