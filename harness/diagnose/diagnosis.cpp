#include "harness/diagnose/diagnosis.h"

#include <algorithm>
#include <bit>

#include "harness/diagnose/search.h"

namespace nucert::harness::diagnose {
namespace {

// Every candidate is judged on every witness, at a cost in proportion to its row.
constexpr std::size_t kMostWitnesses = 64;
constexpr std::size_t kLongestCheapWitness = 256;
constexpr std::size_t kMostLongWitnesses = 3;
// A subject with several ops or types is searched through at most this many of its forms.
constexpr std::size_t kMostForms = 3;
// Their subsets are tried in turn on each failure.
constexpr std::size_t kMostStepMistakes = 8;

bool same_form(const Form& a, const Form& b) {
  return std::tie(a.op, a.input, a.dtype, a.scan) == std::tie(b.op, b.input, b.dtype, b.scan);
}

bool stops_rightly(const Case& request, const Reply& reply) {
  if (!request.generates() || reply.kind != Reply::Kind::kAnswer) return true;
  const auto eos = std::ranges::find(reply.tokens, request.eos_token_id);
  return eos == reply.tokens.end()
             ? reply.tokens.size() == request.tokens_due()
             : eos + 1 == reply.tokens.end() && reply.tokens.size() <= request.tokens_due();
}

// The answers behind a failure that are wrong in themselves. There are none if it lies elsewhere.
std::vector<Answer> wrong_steps(const Seen& seen, const Terms& terms) {
  constexpr Properties kElsewhere = {Property::kNoInputMutation, Property::kReadsInBounds,
                                     Property::kOneDrawPerToken, Property::kTokenIndependence};
  if (seen.failure.suspects.has_any(kElsewhere) || seen.failure.symptom == Reply::Kind::kHang ||
      !stops_rightly(seen.request(), seen.reply()))
    return {};
  std::vector<Answer> answers = answers_behind(seen.trial, seen.replies, seen.failure);
  std::erase_if(answers, [&](const Answer& answer) { return Theory(terms).allows(answer); });
  return answers;
}

}  // namespace

Diagnosis::Diagnosis(Subject& subject, const Terms& terms, const PropertyTable& properties,
                     double seconds, int crashes)
    : subject_(subject, seconds, crashes), terms_(terms), properties_(properties) {
  passes_ = [this](const Case& request, const Reply& reply) {
    const Trial trial = {request};
    const std::span replies(&reply, 1);
    return std::ranges::all_of(
        assess(trial, replies, terms_, properties_).failures, [&](const Failure& failure) {
          const Seen seen{trial, replies, failure};
          const auto explains = [&](const auto& known) {
            return known.mistake.explains(seen, passes_);
          };
          return std::ranges::any_of(before_steps_, explains) || !explain_steps(seen).empty();
        });
  };
}

std::size_t Diagnosis::name(const Cause& cause, std::vector<Trial> examples, bool in_one_step) {
  const auto same = std::ranges::find_if(named_, [&](const Named& known) {
    return known.cause.id == cause.id && known.cause.value == cause.value;
  });
  if (same != named_.end()) return static_cast<std::size_t>(same - named_.begin());
  named_.push_back({cause, std::move(examples), in_one_step});
  return named_.size() - 1;
}

Form Diagnosis::form_of(const Case& request) const {
  return {&terms_, request.op, request.settings.input, request.dtype, request.settings.scan};
}

Theory Diagnosis::theory_of(std::uint64_t members) const {
  Theory theory(terms_);
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if ((members >> i & 1) != 0) theory = theory.with(steps_[i].mistake);
  }
  return theory;
}

std::vector<std::size_t> Diagnosis::explain_steps(const Seen& seen) const {
  if (steps_.empty()) return {};
  const std::vector<Answer> answers = wrong_steps(seen, terms_);
  if (answers.empty()) return {};
  // Larger sets than this are tried only as the whole.
  constexpr int kLargestSubset = 2;
  const std::uint64_t all = (std::uint64_t{1} << steps_.size()) - 1;
  for (int size = 1; size <= kLargestSubset + 1; ++size) {
    for (std::uint64_t members = 1; members <= all; ++members) {
      if (size <= kLargestSubset ? std::popcount(members) != size
                                 : members != all || std::popcount(all) < size)
        continue;
      const Theory theory = theory_of(members);
      if (!std::ranges::all_of(answers,
                               [&](const Answer& answer) { return theory.allows(answer); }))
        continue;
      std::vector<std::size_t> indices;
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        if ((members >> i & 1) != 0 && std::ranges::count(indices, steps_[i].index) == 0)
          indices.push_back(steps_[i].index);
      }
      return indices;
    }
  }
  return {};
}

std::vector<std::size_t> Diagnosis::explain(const Seen& seen) const {
  const auto explains = [&](const auto& known) { return known.mistake.explains(seen, passes_); };
  if (const auto found = std::ranges::find_if(before_steps_, explains);
      found != before_steps_.end())
    return {found->index};
  if (std::vector<std::size_t> indices = explain_steps(seen); !indices.empty()) return indices;
  if (const auto found = std::ranges::find_if(after_steps_, explains); found != after_steps_.end())
    return {found->index};
  return {};
}

void Diagnosis::withdraw(std::size_t index) {
  const auto is_it = [&](const auto& known) { return known.index == index; };
  std::erase_if(before_steps_, is_it);
  std::erase_if(steps_, is_it);
  std::erase_if(after_steps_, is_it);
}

void Diagnosis::study_requests(RequestMistakes candidates,
                               std::vector<Confirmed<RequestMistake>>& confirmed,
                               std::vector<Seen>& unexplained) {
  for (RequestMistake& mistake : candidates) {
    const auto explains = [&](const Seen& seen) { return mistake.explains(seen, passes_); };
    const auto witness = std::ranges::find_if(unexplained, explains);
    if (witness == unexplained.end()) continue;
    Prober prober(subject_, form_of(witness->member()));
    Bench bench{subject_, prober, passes_};
    if (mistake.confirm && !mistake.confirm(bench)) continue;
    std::vector<Seen> rest;
    std::ranges::remove_copy_if(unexplained, std::back_inserter(rest), explains);
    unexplained = std::move(rest);
    const std::size_t index = name(mistake.cause, std::move(bench.examples), false);
    confirmed.push_back({std::move(mistake), index});
  }
}

void Diagnosis::study_steps(std::vector<Seen>& unexplained) {
  std::vector<Form> searched;
  while (searched.size() < kMostForms) {
    // A new op comes first. Ops are in the order of how much one answer shows, and logits allow the
    // most links.
    std::optional<Form> form;
    std::vector<std::pair<const Seen*, Answer>> wrong;
    for (const Seen& seen : unexplained) {
      std::vector<Answer> answers = wrong_steps(seen, terms_);
      if (answers.empty()) continue;
      wrong.emplace_back(&seen, std::move(answers.front()));
      const Form own = form_of(seen.member());
      const auto cost = [&](const Form& one) {
        return std::tuple(std::ranges::count(searched, one.op, &Form::op), one.input, one.op,
                          one.dtype);
      };
      if (std::ranges::none_of(searched, [&](const Form& done) { return same_form(done, own); }) &&
          (!form || cost(own) < cost(*form)))
        form = own;
    }
    if (!form) return;
    searched.push_back(*form);

    // Short rows come first, and among the long ones the shortest.
    std::ranges::stable_sort(wrong, {}, [](const auto& one) {
      return std::max(one.second.row().size(), kLongestCheapWitness);
    });
    std::vector<Answer> witnesses;
    std::size_t long_ones = 0;
    for (auto& [seen, answer] : wrong) {
      const bool is_long = answer.row().size() > kLongestCheapWitness;
      if (is_long ? long_ones++ < kMostLongWitnesses : witnesses.size() < kMostWitnesses)
        witnesses.push_back(std::move(answer));
    }
    StepMistakes suspects;
    for (const auto& known : steps_) suspects.push_back(known.mistake);
    Prober prober(subject_, *form);
    search(prober, witnesses, suspects,
           [&](const StepMistake& mistake, const std::vector<Case>& examples) {
             if (steps_.size() == kMostStepMistakes ||
                 std::ranges::any_of(steps_, [&](const auto& known) {
                   return known.mistake.cause == mistake.cause;
                 }))
               return;
             std::vector<Trial> trials;
             trials.reserve(examples.size());
             for (const Case& example : examples) trials.push_back({example});
             steps_.push_back({mistake, name(mistake.cause, std::move(trials), true)});
           });
    std::vector<Seen> rest;
    std::ranges::copy_if(unexplained, std::back_inserter(rest),
                         [&](const Seen& seen) { return explain_steps(seen).empty(); });
    unexplained = std::move(rest);
  }
}

void Diagnosis::study(std::span<const FailedTrial> failed) {
  std::vector<Seen> unexplained;
  for (const FailedTrial& one : failed) {
    for (const Failure& failure : one.failures) {
      const Seen seen{one.trial, one.replies, failure};
      if (explain(seen).empty()) unexplained.push_back(seen);
    }
  }
  try {
    study_requests(observed_mistakes(terms_, properties_), before_steps_, unexplained);
    study_requests(seed_mistakes(), before_steps_, unexplained);
    study_steps(unexplained);
    study_requests(loop_mistakes(), after_steps_, unexplained);
    study_requests(batch_mistakes(terms_), after_steps_, unexplained);
    // A batch that mixes up its rows also hides an invalid one, so it cannot be the only evidence.
    if (std::ranges::any_of(named_, [](const Named& known) {
          return known.cause.id == Mistake::kInvalidInputAccepted;
        }))
      study_requests({accepting_invalid_input(true, true), accepting_invalid_input(true, false)},
                     after_steps_, unexplained);
  } catch (const OutOfBudget&) {  // NOLINT(bugprone-empty-catch): the rest stay unexplained.
  }
}

}  // namespace nucert::harness::diagnose
