#include "harness/explain/impact.h"

#include <algorithm>
#include <cmath>

#include "harness/explain/diagnosis.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// Less than this is the rounding of the distributions that are compared.
constexpr double kLeastMoved = 1e-9;
// Float32 sums over a real row err by about sqrt(50,000) roundings, which is a seventh of this.
constexpr double kUsualRounding = 1e-4;
constexpr std::size_t kTokensOnRealRow = 64;
// A vocabulary starts with about this many special and single-byte tokens.
constexpr std::size_t kBannedTokens = 300;

// The rows take these settings in turn. A link that the mistake needs gets its usual value.
Settings everyday_settings(std::size_t number, const Values& row, EnumSet<Link> links) {
  constexpr std::array<std::pair<double, double>, 4> kTopPAndTemperature = {
      {{0.9, 1}, {0.95, 0.8}, {0.9, 0.7}, {1, 1}}};
  const auto [top_p, temperature] = kTopPAndTemperature.at(number % kTopPAndTemperature.size());
  Settings settings{.top_p = top_p,
                    .temperature = links.has(Link::kTemperature) ? 0.7 : temperature};
  if (links.has(Link::kTopK)) settings.top_k = 40;
  if (links.has(Link::kMinP)) settings.min_p = 0.05;
  if (!links.has_any(kEdits)) return settings;
  // Text repeats itself, so some of the likeliest tokens have come before.
  const std::vector<Id> ranking = reference::rank(row, Input::kLogits);
  const auto ranked = [&](std::size_t place) { return ranking[place % ranking.size()]; };
  settings.prompt_tokens = {ranked(0), ranked(4)};
  settings.output_tokens = {ranked(1), ranked(3), ranked(1)};
  if (links.has(Link::kLogitBias)) settings.logit_bias = {{ranked(1), 2}};
  // The other usual bias is a ban.
  if (links.has(Link::kLogitBias) && number % 4 == 1) {
    settings.logit_bias.resize(std::min(kBannedTokens, row.size() / 2));
    for (Id token = 0; Bias & entry : settings.logit_bias) entry = {token++, -100};
  }
  if (links.has(Link::kRepetitionPenalty)) settings.repetition_penalty = 1.1;
  if (links.has(Link::kPresencePenalty)) settings.presence_penalty = 0.5;
  if (links.has(Link::kFrequencyPenalty)) settings.frequency_penalty = 0.5;
  return settings;
}

double total_variation(const Values& a, const Values& b) {
  double sum = 0;
  for (std::size_t id = 0; id < a.size(); ++id) sum += std::abs(a[id] - b[id]);
  return sum / 2;
}

double moved_by(const Variant& wrong, const Variant& right) {
  if (wrong.outcome != Variant::Outcome::kTokens || !wrong.is_valid()) return 1;
  return total_variation(distribution(wrong, right.row.size()),
                         distribution(right, right.row.size()));
}

// For an answer that was seen. Tokens give only a lower bound: the share that is outside the
// nucleus.
double moved_in(const Answer& answer, const Variant& right) {
  const std::vector<Id> ids = answer.reply.kept.value_or(answer.reply.tokens);
  const auto outside = [&](Id id) { return id < 0 || id >= static_cast<Id>(right.row.size()); };
  if (ids.empty() || std::ranges::any_of(ids, outside)) return 1;
  if (answer.request.op != Op::kNucleus && !answer.reply.kept) {
    const Values shares = distribution(right, right.row.size());
    return static_cast<double>(std::ranges::count_if(ids, [&](Id id) { return shares[id] == 0; })) /
           static_cast<double>(ids.size());
  }
  Variant kept = right;
  kept.settings = {.temperature = right.settings.final_temperature(),
                   .input = right.settings.input};
  std::ranges::fill(kept.row, reference::mask_value(right.settings.input));
  for (const Id id : ids) kept.row[id] = right.row[id];
  return total_variation(distribution(kept, right.row.size()),
                         distribution(right, right.row.size()));
}

void count(Impact& impact, bool shows, double moved) {
  ++impact.rows;
  if (!shows) return;
  impact.mean_moved += (moved - impact.mean_moved) / static_cast<double>(++impact.showing);
  impact.most_moved = std::max(impact.most_moved, moved);
}

}  // namespace

Impact Diagnosis::impact(std::optional<std::size_t> index, const Case& example, Check check,
                         std::span<const Values> rows) {
  const Deviations& known = confirmed_.members();
  const auto found = std::ranges::find_if(
      known, [&](const Deviation& one) { return index_of(one.cause) == index; });
  const Deviation* const mistake = found == known.end() ? nullptr : &*found;
  if (mistake != nullptr && !mistake->in_one_step())
    return {.any_row = mistake->cause.id != "invalid-input-accepted" &&
                       mistake->cause.id != "ordinary-rounding"};
  if (mistake != nullptr && mistake->in_logprobs) return {.any_row = true};
  const Form form = form_of(example);
  // The worst case of rounding on a long row would hide narrow arithmetic, so that is held closer.
  Terms close = terms_;
  close.subject.arithmetic = Dtype::kF64;
  const bool closely = mistake != nullptr && mistake->cause.id == "narrow-arithmetic";
  Theory others(closely ? close : terms_);
  for (const Theory rest = theory_without(index); const Deviation& other : rest.members())
    others.add(other);

  Prober prober(subject_, form);
  Impact impact;
  // Only whole kept sets, from cases like the one that failed, can show that nothing is wrong.
  bool sees_all = check == Check::kStep && example.layout == Layout::kContiguous;
  try {
    for (std::size_t number = 0; number < rows.size(); ++number) {
      // A mistake without a name may lie in any link that its example has on, or need a ban.
      EnumSet<Link> links = mistake != nullptr ? mistake->links : links_on(example.settings);
      links.add_if(Link::kLogitBias, mistake == nullptr && number % 4 == 1 &&
                                         form.input == Input::kLogits &&
                                         terms_.subject.offers(Link::kLogitBias));
      const std::optional<Probed> probed =
          prober.ask({.logits = rows[number],
                      .settings = everyday_settings(number, rows[number], links),
                      .tokens = kTokensOnRealRow,
                      .slack = closely ? kUsualRounding : 0,
                      .logprobs = check == Check::kLogProbability});
      if (!probed) continue;
      const Answer& answer = probed->answer;
      const bool has_set = answer.request.op == Op::kNucleus || answer.reply.kept;
      sees_all = sees_all && has_set;
      const Variant right = as_asked(answer, terms_);
      // The answer shows all the mistakes at once, so this one's part in it is worked out.
      if (known.size() > 1 && mistake != nullptr && !mistake->confirm &&
          confirmed_.allows(answer)) {
        const double own = moved_by(Theory(terms_).with(*mistake).variants(answer).front(), right);
        count(impact, own > kLeastMoved, own);
        continue;
      }
      const Variants variants = confirmed_.variants(answer);
      const auto fitting = std::ranges::find_if(
          variants, [&](const Variant& variant) { return allows(variant, answer); });
      const double foretold = fitting != variants.end() ? moved_by(*fitting, right) : 0;
      // A few tokens, or a kept set without its weights, may fit both the mistake and the truth.
      const bool shows = !others.allows(answer) ||
                         (mistake != nullptr && !mistake->confirm && foretold > kLeastMoved);
      count(impact, shows, std::max(moved_in(answer, right), foretold));
    }
  } catch (const OutOfBudget&) {  // NOLINT(bugprone-empty-catch): the rows so far are reported.
  }
  return impact.showing > 0 || sees_all ? impact : Impact();
}

}  // namespace nucert::harness::diagnose
