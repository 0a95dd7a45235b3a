#include "harness/deviations/table.h"

#include <algorithm>
#include <set>

namespace nucert::harness::diagnose {
namespace {

Deviations joined(std::initializer_list<Deviations> parts) {
  Deviations all;
  for (const Deviations& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

Deviations step_deviations(const Form& form) {
  return joined({cut_mistakes(), draw_mistakes(form), link_mistakes(form),
                 arithmetic_mistakes(form), edge_mistakes(form), refusal_mistakes(form)});
}

Deviations request_deviations(const Terms& terms, const PropertyTable& properties) {
  return joined({observed_mistakes(terms, properties),
                 value_mistakes(terms),
                 seed_mistakes(),
                 loop_mistakes(),
                 batch_mistakes(terms),
                 {accepting_invalid_input(true, true), accepting_invalid_input(true, false)}});
}

Deviations all_deviations(const Terms& terms, const PropertyTable& properties,
                          std::span<const double> values) {
  Deviations all = request_deviations(terms, properties);
  std::set<std::string> known;
  const auto add_new = [&](Deviations more) {
    for (Deviation& one : more) {
      if (known.insert(waiver_of(one.cause)).second) all.push_back(std::move(one));
    }
  };
  const Description& subject = terms.subject;
  for (const Op op : subject.row_ops().members()) {
    for (const Input input : subject.inputs.members()) {
      for (const Dtype dtype : subject.dtypes.members()) {
        for (const Scan scan : subject.scans.members()) {
          const Form form{&terms, op, input, dtype, scan};
          add_new(step_deviations(form));
          for (const double value : values) add_new(fitted_deviations(value, form));
        }
      }
    }
  }
  return all;
}

Deviation rewriting(Cause cause, const std::function<bool(Case&, Reply&)>& rewrite,
                    const std::function<std::optional<Case>(Prober&, std::size_t)>& probe) {
  constexpr std::size_t kProbes = 12;
  constexpr std::size_t kLeastExamples = 2;
  const auto reproduces = [rewrite](Case request, Reply reply, const Passes& passes) {
    return reply.kind == Reply::Kind::kAnswer && rewrite(request, reply) && passes(request, reply);
  };
  return beyond_steps(
      Deviation::Stage::kRequest, std::move(cause),
      [reproduces](const Seen& seen, const Passes& passes) {
        return reproduces(seen.request(), seen.reply(), passes) &&
               !passes(seen.request(), seen.reply());
      },
      [reproduces, probe](Bench& bench) {
        for (std::size_t number = 0; number < kProbes; ++number) {
          const std::optional<Case> request = probe(bench.prober, number);
          if (!request) continue;
          const Reply reply = bench.subject.answer(*request);
          if (!reproduces(*request, reply, bench.passes)) return false;
          if (!bench.passes(*request, reply)) bench.examples.push_back({*request});
        }
        return bench.examples.size() >= kLeastExamples;
      });
}

}  // namespace nucert::harness::diagnose
