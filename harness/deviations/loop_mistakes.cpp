// Mistakes in where a loop stops, and in what each of its steps is given.
#include <algorithm>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// Each step has its own likeliest token. EOS is that of an early step, or never comes.
std::optional<Case> loop_probe(Prober& prober, std::size_t number) {
  constexpr std::size_t kSteps = 5;
  const bool drawn = prober.form().maps_draws() && number % 2 == 1;
  Case loop = prober.question({.logits = {0},
                               .settings = {.top_p = 0.9},
                               .draws = {0.25, 0.75, 0.125, 0.875, 0.375},
                               .tokens = kSteps});
  loop.op = prober.form().op;
  loop.count = 0;
  loop.rows.assign(kSteps, Values(kSteps + 1, -20));
  for (std::size_t step = 0; step < kSteps; ++step) {
    loop.rows[step][step] = 0;
    if (drawn) loop.rows[step][step + 1] = -0.5;
  }
  loop.max_new_tokens = 3 + static_cast<std::int64_t>(number % 5 % 2);
  loop.eos_token_id = std::array<Id, 3>{1, kSteps, 0}.at(number % 3);
  return prober.padded(std::move(loop));
}

Deviation in_loops(Cause cause, bool (*rewrite)(Case&, Reply&)) {
  return rewriting(
      std::move(cause),
      [rewrite](Case& loop, Reply& reply) { return loop.generates() && rewrite(loop, reply); },
      loop_probe);
}

template <class Item>
void drop_first(std::vector<Item>& items) {
  if (!items.empty()) items.erase(items.begin());
}

bool go_on_after_first_eos(Case& loop, Reply& reply) {
  if (reply.tokens.empty() || reply.tokens.front() != loop.eos_token_id) return true;
  loop.settings.output_tokens.push_back(loop.eos_token_id);
  --loop.max_new_tokens;
  drop_first(loop.rows);
  drop_first(loop.draws);
  drop_first(reply.tokens);
  drop_first(reply.logprobs);
  return true;
}

bool put_eos_back(Case& loop, Reply& reply) {
  if (std::ranges::count(reply.tokens, loop.eos_token_id) > 0) return false;
  if (reply.tokens.size() < loop.tokens_due()) reply.tokens.push_back(loop.eos_token_id);
  loop.settings.logprobs.reset();
  return true;
}

template <std::int64_t kMore>
bool move_limit(Case& loop, Reply& /*reply*/) {
  if (loop.max_new_tokens < INT64_MAX) loop.max_new_tokens += kMore;
  return true;
}

template <auto kMember>
bool repeat_first(Case& loop, Reply& /*reply*/) {
  auto& items = loop.*kMember;
  if (items.size() > 1) std::fill(items.begin() + 1, items.end(), items.front());
  loop.uniform_draws = false;
  return true;
}

// The leading token takes the lead from itself, once it is penalised.
std::optional<Case> penalised_loop(Prober& prober, std::size_t number) {
  const std::vector<Link> penalties =
      (links_offered(prober.terms().subject) & kPenalties).members();
  if (penalties.empty()) return std::nullopt;
  Probe probe = everyday_probe(number, {});
  const double top = std::ranges::max(probe.logits);
  for (double& logit : probe.logits) logit += 3 - top;
  probe.settings.top_p = 0.1;
  probe.tokens = 3;
  reference::rule_of(penalties[number % penalties.size()]).set(probe.settings, 2);
  return prober.request_for(prober.question(probe));
}

bool keep_first_history(Case& loop, Reply& /*reply*/) {
  if (!loop.generates() || !reference::reads_history(loop.settings) ||
      reference::refusal(loop.settings))
    return false;
  for (Values& row : loop.rows) row = reference::edited(row, loop.settings);
  for (const Link link : kEdits.members()) reference::turn_off(link, loop.settings);
  loop.settings.logprobs.reset();
  return true;
}

}  // namespace

Deviations loop_mistakes() {
  return {
      in_loops({"eos-ignored", "EOS did not stop the loop"},
               [](Case& loop, Reply&) {
                 loop.eos_token_id = -1;
                 return true;
               }),
      in_loops({"eos-ignored", "EOS did not stop the loop at its first token", {}, "first"},
               go_on_after_first_eos),
      in_loops({"eos-left-out", "the loop stopped before it appended EOS"}, put_eos_back),
      in_loops({"limit-off-by-one", "max_new_tokens were one more", 1.0}, move_limit<1>),
      in_loops({"limit-off-by-one", "max_new_tokens were one less", -1.0}, move_limit<-1>),
      in_loops({"first-step-reused", "every step used the first draw", "draw"},
               repeat_first<&Case::draws>),
      in_loops({"first-step-reused", "every step used the first row", "row"},
               repeat_first<&Case::rows>),
      rewriting({"wrong-history", "a loop's new tokens did not join the history", "not extended"},
                keep_first_history, penalised_loop)};
}

}  // namespace nucert::harness::diagnose
