// A sampler that gives no answer to one kind of valid request.
#include <algorithm>
#include <cmath>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// `put` makes an everyday probe into one of this kind.
struct RequestKind {
  std::string text;
  std::string value;
  std::string how;
  EnumSet<Link> links;
  std::function<bool(const Variant&)> holds;
  std::function<void(Probe&)> put;
  // Without them, the probe is not of this kind.
  EnumSet<Link> links_of_control = links;
};

// Each request of the kind must go unanswered, and the same request of no such kind must be right.
Deviation refusing(const RequestKind& kind) {
  constexpr std::size_t kRefusals = 3;
  return {.cause = {"valid-input-fails", kind.text + " were invalid: it gets no answer", kind.value,
                    kind.how},
          .stage = Deviation::Stage::kEdge,
          .links = kind.links,
          .change = editing([holds = kind.holds](Variant& variant) {
            if (holds(variant)) variant.outcome = Variant::Outcome::kNothing;
          }),
          .confirm = [kind](Experiment& experiment, Deviation&) {
            for (std::size_t number = 0; number < kRefusals; ++number) {
              Probe probe = everyday_probe(number, kind.links);
              kind.put(probe);
              if (experiment.run(probe) != Experiment::Result::kShows ||
                  experiment.last().reply.kind == Reply::Kind::kAnswer)
                return false;
              Probe control = everyday_probe(number, kind.links_of_control);
              for (Bias& entry : control.settings.logit_bias) entry.token = 1;
              if (experiment.run(control) != Experiment::Result::kRight) return false;
            }
            return true;
          }};
}

}  // namespace

Deviations refusal_mistakes(const Form& form) {
  std::vector<RequestKind> kinds = {
      {"a top_k above the row's length",
       "top_k",
       "above-length",
       {Link::kTopK},
       [](const Variant& variant) { return variant.settings.top_k > std::ssize(variant.row); },
       [form](Probe& probe) {
         probe.settings.top_k = static_cast<Id>(form.length_near(probe.logits.size())) + 10;
       }},
      {"a bias on token 0",
       "logit_bias",
       "token-0",
       {Link::kLogitBias},
       [](const Variant& variant) {
         return std::ranges::count(variant.settings.logit_bias, 0, &Bias::token) > 0;
       },
       [](Probe& probe) { probe.settings.logit_bias.front().token = 0; }},
      {"a temperature of 0",
       "temperature",
       "zero",
       {Link::kTemperature},
       [](const Variant& variant) { return variant.settings.greedy(); },
       [](Probe& probe) { probe.settings.temperature = 0; }},
      {"a top_p of 1",
       "top_p",
       "",
       {},
       [](const Variant& variant) { return variant.settings.top_p == 1; },
       [](Probe& probe) { probe.settings.top_p = 1; }},
      {"a row of one token",
       "one token",
       "",
       {},
       [](const Variant& variant) { return variant.row.size() == 1; },
       [](Probe& probe) { probe.logits.resize(1); }},
      {"a row with a mask",
       "mask",
       "",
       {},
       [](const Variant& variant) {
         return std::ranges::count(variant.row, reference::mask_value(variant.settings.input)) > 0;
       },
       [](Probe& probe) { probe.logits.push_back(-INFINITY); }}};
  for (const Link link : (links_offered(form.terms->subject) - EnumSet{Link::kTopP}).members()) {
    kinds.push_back({"any " + text_of(link),
                     text_of(link),
                     "",
                     {link},
                     [](const Variant&) { return true; },
                     [](Probe&) {},
                     {}});
  }
  Deviations mistakes;
  std::ranges::transform(kinds, std::back_inserter(mistakes), refusing);
  return mistakes;
}

}  // namespace nucert::harness::diagnose
