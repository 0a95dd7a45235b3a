#include "harness/explain/diagnosis.h"

#include <algorithm>
#include <set>

#include "harness/deviations/table.h"
#include "harness/explain/search.h"

namespace nucert::harness::diagnose {
namespace {

// Every candidate is judged on every witness, at a cost in proportion to its row.
constexpr std::size_t kMostWitnesses = 64;
constexpr std::size_t kLongestCheapWitness = 256;
constexpr std::size_t kMostLongWitnesses = 3;
// A subject with several ops or types is searched through at most this many of its forms.
constexpr std::size_t kMostForms = 3;
// Their pairs are tried in turn on each failure.
constexpr std::ptrdiff_t kMostStepMistakes = 8;

bool same_form(const Form& a, const Form& b) {
  return std::tie(a.op, a.input, a.dtype, a.scan) == std::tie(b.op, b.input, b.dtype, b.scan);
}

}  // namespace

Diagnosis::Diagnosis(Subject& subject, const Terms& terms, const PropertyTable& properties,
                     double seconds, int crashes)
    : subject_(subject, seconds, crashes),
      terms_(terms),
      properties_(properties),
      confirmed_(terms) {}

std::size_t Diagnosis::index_of(const Cause& cause) const {
  const auto same = std::ranges::find_if(named_, [&](const Named& known) {
    return known.cause.id == cause.id && known.cause.value == cause.value;
  });
  return static_cast<std::size_t>(same - named_.begin());
}

void Diagnosis::name(const Deviation& mistake, std::vector<Trial> examples) {
  const std::size_t index = index_of(mistake.cause);
  if (index == named_.size()) named_.push_back({mistake.cause, std::move(examples)});
  named_[index].forms.push_back(mistake.cause);
  confirmed_.add(mistake);
}

Form Diagnosis::form_of(const Case& request) const {
  return {&terms_, request.op, request.settings.input, request.dtype, request.settings.scan};
}

Theory Diagnosis::theory_without(std::optional<std::size_t> index) const {
  Theory theory(terms_);
  for (const Deviation& mistake : confirmed_.members()) {
    if (index_of(mistake.cause) != index) theory.add(mistake);
  }
  return theory;
}

std::vector<std::size_t> Diagnosis::explain(const Seen& seen) const {
  std::set<std::size_t> indices;
  for (const Deviation* mistake : confirmed_.explain(seen, properties_))
    indices.insert(index_of(mistake->cause));
  return {indices.begin(), indices.end()};
}

void Diagnosis::withdraw(std::size_t index) { confirmed_ = theory_without(index); }

void Diagnosis::study_requests(Deviation::Stage stage, std::vector<Seen>& unexplained) {
  const Passes passes = confirmed_.passes(properties_);
  for (const Deviation& mistake : request_deviations(terms_, properties_)) {
    // A batch that mixes up its rows also hides an invalid one, so it cannot be the only evidence.
    const bool needs_more = stage == Deviation::Stage::kRequest && !mistake.confirm_on_bench;
    if (mistake.stage != stage || (needs_more && index_of(mistake.cause) == named_.size()))
      continue;
    const auto explains = [&](const Seen& seen) { return mistake.explains(seen, passes); };
    // Nor can a view that may have been misread.
    const auto witness = std::ranges::find_if(unexplained, [&](const Seen& seen) {
      return explains(seen) &&
             (seen.member().layout == Layout::kContiguous || seen.failure.check != Check::kRefusal);
    });
    if (witness == unexplained.end()) continue;
    Prober prober(subject_, form_of(witness->member()));
    Bench bench{subject_, prober, passes};
    if (mistake.confirm_on_bench && !mistake.confirm_on_bench(bench)) continue;
    std::vector<Seen> rest;
    std::ranges::remove_copy_if(unexplained, std::back_inserter(rest), explains);
    unexplained = std::move(rest);
    name(mistake, std::move(bench.examples));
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
      // The probes of a search look at no values.
      if (seen.failure.check == Check::kValues) continue;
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
    Deviations suspects;
    std::ranges::copy_if(confirmed_.members(), std::back_inserter(suspects),
                         &Deviation::in_one_step);
    Prober prober(subject_, *form);
    search(prober, witnesses, suspects,
           [&](const Deviation& mistake, const std::vector<Case>& examples) {
             const Deviations& known = confirmed_.members();
             if (std::ranges::count_if(known, &Deviation::in_one_step) == kMostStepMistakes ||
                 std::ranges::count(known, mistake.cause, &Deviation::cause) > 0)
               return;
             std::vector<Trial> trials;
             trials.reserve(examples.size());
             for (const Case& example : examples) trials.push_back({example});
             name(mistake, std::move(trials));
           });
    std::vector<Seen> rest;
    std::ranges::copy_if(unexplained, std::back_inserter(rest),
                         [&](const Seen& seen) { return explain(seen).empty(); });
    unexplained = std::move(rest);
  }
}

void Diagnosis::study(std::span<const FailedTrial> failed) {
  std::vector<Seen> unexplained;
  for (const FailedTrial& one : failed) {
    for (const Failure& failure : one.failures) {
      const Seen seen{one.trial, one.replies, failure};
      // The experiments send rows. culprits.h explains a scenario.
      if (seen.request().is_for_sampler() && explain(seen).empty()) unexplained.push_back(seen);
    }
  }
  try {
    study_requests(Deviation::Stage::kApart, unexplained);
    study_steps(unexplained);
    study_requests(Deviation::Stage::kRequest, unexplained);
  } catch (const OutOfBudget&) {  // NOLINT(bugprone-empty-catch): the rest stay unexplained.
  }
}

}  // namespace nucert::harness::diagnose
