#include "harness/explain/variation.h"

#include <algorithm>
#include <cmath>

#include "harness/deviations/prober.h"
#include "harness/generate/stored.h"
#include "harness/judge/request_check.h"
#include "harness/links/links.h"
#include "harness/shrink/simpler.h"

namespace nucert::harness::diagnose {
namespace {

// A case whose row holds logits, whatever the subject takes.
struct Varying {
  Values& row() const { return request.rows.front(); }
  double top() const { return std::ranges::max(row()); }
  double& any_logit() const { return row()[random.below(row().size())]; }

  template <class Change>
  void change_depths(const Change& change) const {
    const double best = top();
    for (double& logit : row()) logit = std::isinf(logit) ? logit : best - change(best - logit);
  }

  Probe everyday(EnumSet<Link> links = {}) const {
    return everyday_probe(random.below(1000), links);
  }

  Case& request;
  const Terms& terms;
  Random& random;
};

void scale(const Varying& it) {
  const double factor = it.random.pick({0.1, 0.3, 0.6, 0.8, 1.3, 3.0});
  it.change_depths([&](double depth) { return factor * depth; });
}

void raise_the_lowest(const Varying& it) {
  const double most = it.random.log_uniform(0.5, 100);
  it.change_depths([&](double depth) { return std::min(depth, most); });
}

void jitter(const Varying& it) {
  it.change_depths([&](double depth) { return depth + it.random.uniform(-0.5, 0.5); });
}

void shift(const Varying& it) {
  const double by = it.random.pick({-it.top(), -it.top() / 2, it.top(), 10.0, -10.0});
  for (double& logit : it.row()) logit += by;
}

void shorten(const Varying& it) {
  const std::size_t length = it.row().size();
  const std::size_t count =
      std::min(it.random.pick({std::size_t{1}, length / 8, length / 2}), length - 1);
  remove_tokens(it.request, it.random.below(length - count + 1), count);
}

void lengthen_row(const Varying& it) {
  const std::size_t length = it.row().size();
  const std::size_t count = it.random.pick({std::size_t{1}, length / 2 + 1, std::size_t{24}});
  for (std::size_t added = 0; added < count; ++added)
    it.row().push_back(it.row()[it.random.below(length)] - it.random.uniform(0, 2));
}

void move_one(const Varying& it) { it.any_logit() = it.top() - it.random.log_uniform(0.1, 100); }

void mask_or_unmask(const Varying& it) {
  if (std::ranges::count(it.row(), -INFINITY) == 0) {
    it.any_logit() = -INFINITY;
  } else {
    std::ranges::replace(it.row(), -INFINITY, it.top() - it.random.log_uniform(1, 50));
  }
}

void shuffle(const Varying& it) { it.random.shuffle(it.row()); }
void take_everyday_row(const Varying& it) { it.row() = it.everyday().logits; }
void take_other_top_p(const Varying& it) {
  it.request.settings.top_p = it.random.pick({0.05, 0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0});
}

void weaken_a_link(const Varying& it) {
  Settings& settings = it.request.settings;
  const std::vector<Link> on = links_on(settings).members();
  if (on.empty()) return;
  const Link link = it.random.pick(on);
  const reference::LinkRule& rule = reference::rule_of(link);
  if (traits_of(link).type != LinkTraits::Type::kReal || it.random.one_in(2))
    return reference::turn_off(link, settings);
  rule.set(settings, std::lerp(rule.value(settings), rule.off, it.random.unit()));
}

void take_everyday_link(const Varying& it) {
  const Link link = it.random.pick(links_offered(it.terms.subject).members());
  const reference::LinkRule& rule = reference::rule_of(link);
  const Settings usual = it.everyday({link}).settings;
  Settings& settings = it.request.settings;
  rule.set(settings, rule.value(usual));
  if (link == Link::kLogitBias) settings.logit_bias = usual.logit_bias;
  if (kPenalties.has(link)) settings.output_tokens = usual.output_tokens;
}

void make_contiguous(const Varying& it) { it.request.layout = Layout::kContiguous; }

}  // namespace

std::optional<Case> varied_case(const Case& request, const Terms& terms, Random& random) {
  Case changed = request;
  const Varying it{changed, terms, random};
  if (request.settings.input == Input::kProbs) {
    for (double& value : it.row()) value = std::log(value);
  }
  for (std::size_t left = random.between(1, 2); left > 0; --left) {
    random.pick({scale, raise_the_lowest, jitter, shift, shorten, lengthen_row, move_one,
                 mask_or_unmask, shuffle, take_everyday_row, take_other_top_p, weaken_a_link,
                 take_everyday_link, make_contiguous})(it);
    if (reference::refusal(it.row(), Input::kLogits)) return std::nullopt;
  }
  const Form form{&terms, request.op, request.settings.input, request.dtype, request.settings.scan};
  // A subject that takes few lengths gets weightless tokens for the rest.
  it.row().resize(form.length_near(it.row().size()), std::ranges::min(it.row()) - 100);
  changed.settings = form.conformed(std::move(changed.settings));
  it.row() = form.row_from({it.row().begin(), it.row().end()}, changed.settings.temperature);
  if (changed == request || refusal_of(changed)) return std::nullopt;
  return fit_to_subject(changed, terms);
}

}  // namespace nucert::harness::diagnose
