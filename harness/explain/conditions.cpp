#include "harness/explain/conditions.h"

#include <algorithm>
#include <cmath>

#include "harness/deviations/prober.h"
#include "harness/explain/variation.h"
#include "harness/links/links.h"
#include "harness/model/text.h"
#include "reference/plain.h"

namespace nucert::harness::diagnose {
namespace {

// Every third experiment is held back to try the rule on, since one that is chosen among thousands
// always fits the experiments that chose it.
constexpr std::size_t kExperiments = 300;
constexpr std::size_t kHeldBackStride = 3;
// Row values times tokens, over all the experiments.
constexpr std::size_t kMostExperimentWork = 20'000'000;
constexpr std::size_t kMostBounds = 3;
// A further bound must raise the correlation between the rule and the failures by this much.
constexpr double kLeastGain = 0.06;
// Over n cases an unrelated rule has a correlation of about 1 / sqrt(n). This is four times that.
constexpr double kLeastDeviations = 4;
// A rule is said to hold "whenever" if nine in ten of the cases within it fail.
constexpr double kNearlyAll = 0.9;

// A number that describes a case, and the words for a lower and an upper bound on it, at "#".
struct Trait {
  double value;
  std::string at_least;
  std::string at_most;
};

Trait yes_or_no(bool value, std::string yes, std::string no) {
  return {value ? 1.0 : 0.0, std::move(yes), std::move(no)};
}

// Of two that fit equally well, the earlier is chosen.
std::vector<Trait> traits_of_case(const Case& request) {
  const Settings& settings = request.settings;
  Values logits = reference::edited(request.rows.front(), settings);
  const std::vector<Id> ranking = reference::rank(logits, settings.input);
  if (settings.input == Input::kProbs) {
    for (double& value : logits) value = std::log(value);
  }
  const std::vector<Id> nucleus =
      reference::PlainStep<double>(request.rows.front(), settings).nucleus();
  const bool cuts = nucleus.size() < ranking.size();
  const auto number = [](auto count) { return static_cast<double>(count); };
  std::vector<Trait> traits = {
      yes_or_no(request.layout != Layout::kContiguous, "the row is a view",
                "the row is contiguous"),
      yes_or_no(ranking.size() < logits.size(), "a token is masked", "no token is masked"),
      yes_or_no(cuts, "some token should be cut", "every token should stay"),
      yes_or_no(cuts && logits[ranking[nucleus.size()]] == logits[ranking[nucleus.size() - 1]],
                "the cut falls inside a tie", "the cut falls inside no tie")};
  for (const Link link : Chain()) {
    const std::string name(name_of(link));
    traits.push_back(
        yes_or_no(reference::is_on(link, settings), name + " is on", name + " is off"));
  }
  traits.insert(
      traits.end(),
      {{number(logits.size()), "the row has # tokens or more", "the row has # tokens or fewer"},
       {logits[ranking.front()] - logits[ranking.back()], "some logit is # or more below the best",
        "every logit is within # of the best"},
       {logits[ranking.front()], "the best logit is # or more", "the best logit is # or less"},
       {number(nucleus.size()), "# tokens or more should stay", "# tokens or fewer should stay"},
       {number(nucleus.back()), "a token that should stay has an ID of # or more",
        "no token that should stay has an ID above #"},
       {number(settings.prompt_tokens.size() + settings.output_tokens.size()),
        "the history has # tokens or more", "the history has # tokens or fewer"}});
  for (const Link link : Chain()) {
    const std::string name(name_of(link));
    if (link != Link::kLogitBias)
      traits.push_back({reference::rule_of(link).value(settings), name + " is # or more",
                        name + " is # or less"});
  }
  return traits;
}

struct Specimen {
  std::vector<Trait> traits;
  bool fails;
};
using Specimens = std::vector<Specimen>;

struct Bound {
  bool holds(const Specimen& one) const {
    const double value = one.traits[trait].value;
    return lower ? value >= limit : value <= limit;
  }

  std::size_t trait;
  bool lower;
  double limit;
};
using Rule = std::vector<Bound>;

// How many specimens fail and pass, within a rule and outside it.
struct Table {
  Table(const Rule& rule, const Specimens& specimens) {
    for (const Specimen& one : specimens) {
      const bool within =
          std::ranges::all_of(rule, [&](const Bound& bound) { return bound.holds(one); });
      ++(within ? (one.fails ? fail_in : pass_in) : (one.fails ? fail_out : pass_out));
    }
  }

  // Matthews' coefficient.
  double correlation() const {
    const double spread =
        (fail_in + pass_in) * (fail_out + pass_out) * (fail_in + fail_out) * (pass_in + pass_out);
    return spread == 0 ? 0 : (fail_in * pass_out - pass_in * fail_out) / std::sqrt(spread);
  }

  double fail_in = 0;
  double pass_in = 0;
  double fail_out = 0;
  double pass_out = 0;
};

// A round limit between each two neighbouring values. Nothing is known of the gap, which may span
// decades, so the limit stays close to the value that is within it.
std::vector<Bound> bounds_on(std::size_t trait, const Specimens& specimens) {
  Values values;
  for (const Specimen& one : specimens) values.push_back(one.traits[trait].value);
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  std::vector<Bound> bounds;
  for (std::size_t index = 1; index < values.size(); ++index) {
    const double low = values[index - 1];
    const double high = values[index];
    // A count has no value between two neighbouring ones.
    const double room = high - low == 1 && low == std::floor(low) ? 0 : (high - low) / 2;
    bounds.push_back({trait, true, roundest({high - std::min(room, std::abs(high) / 2), high})});
    bounds.push_back({trait, false, roundest({low, low + std::min(room, std::abs(low))})});
  }
  return bounds;
}

// A later bound may leave an earlier one free to move. It then takes the roundest limit that it
// can.
void round_off(Rule& rule, const Specimens& specimens) {
  for (Bound& bound : rule) {
    const Bound fitted = bound;
    const double reached = Table(rule, specimens).correlation();
    const auto fits = [&] {
      return bound.holds(specimens.front()) && Table(rule, specimens).correlation() >= reached;
    };
    double least = fitted.limit;
    double most = fitted.limit;
    for (const Bound& other : bounds_on(fitted.trait, specimens)) {
      bound = other;
      if (other.lower != fitted.lower || !fits()) continue;
      least = std::min(least, other.limit);
      most = std::max(most, other.limit);
    }
    bound = {fitted.trait, fitted.lower, least < most ? roundest({least, most}) : least};
    if (!fits()) bound = fitted;
  }
}

// Each bound holds for the first specimen, which is the finding's own case.
Rule best_rule(const Specimens& specimens) {
  Rule rule;
  for (double reached = 0; rule.size() < kMostBounds;) {
    std::optional<Bound> best;
    double to_beat = reached + kLeastGain;
    for (std::size_t trait = 0; trait < specimens.front().traits.size(); ++trait) {
      for (const Bound& bound : bounds_on(trait, specimens)) {
        Rule longer = rule;
        longer.push_back(bound);
        const double correlation = Table(longer, specimens).correlation();
        if (correlation <= to_beat || !bound.holds(specimens.front())) continue;
        best = bound;
        reached = to_beat = correlation;
      }
    }
    if (!best) break;
    rule.push_back(*best);
  }
  round_off(rule, specimens);
  return rule;
}

std::string text_of_rule(const Rule& rule, const Specimen& any, const Table& tried) {
  const double within = tried.fail_in + tried.pass_in;
  std::string text = tried.fail_in >= kNearlyAll * within ? "whenever " : "often when ";
  for (const Bound& bound : rule) {
    const Trait& trait = any.traits[bound.trait];
    std::string words = bound.lower ? trait.at_least : trait.at_most;
    if (const std::size_t at = words.find('#'); at != std::string::npos)
      words.replace(at, 1, rounded_text(bound.limit, 7));
    text += (&bound == &rule.front() ? "" : " and ") + words;
  }
  return text + ": in " + exact_text(tried.fail_in) + " of " + exact_text(within) +
         " such cases, and in " + exact_text(tried.fail_out) + " of " +
         exact_text(tried.fail_out + tried.pass_out) + " others";
}

}  // namespace

std::optional<std::string> conditions_of(const Case& failing, const Terms& terms,
                                         const Fails& fails) {
  std::vector<Case> parents = {failing};
  Specimens learnt = {{traits_of_case(failing), true}};
  Specimens held_back;
  Random random(1);
  try {
    for (std::size_t number = 0, work = 0; number < kExperiments && work < kMostExperimentWork;
         ++number) {
      // Later failures have drifted further, so they find the edges of the failing region sooner.
      const std::size_t parent =
          std::max(random.below(parents.size()), random.below(parents.size()));
      std::optional<Case> request = varied_case(parents[parent], terms, random);
      if (!request) continue;
      work += request->longest_row() * std::max<std::size_t>(request->tokens_due(), 1);
      const std::optional<bool> failed = fails(*request);
      if (!failed) continue;
      (number % kHeldBackStride == 0 ? held_back : learnt)
          .push_back({traits_of_case(*request), *failed});
      if (*failed) parents.push_back(std::move(*request));
    }
  } catch (const OutOfBudget&) {  // NOLINT(bugprone-empty-catch): those so far may be enough.
  }
  const Rule rule = best_rule(learnt);
  const Table tried(rule, held_back);
  if (tried.correlation() * std::sqrt(static_cast<double>(held_back.size())) < kLeastDeviations)
    return std::nullopt;
  return text_of_rule(rule, learnt.front(), tried);
}

}  // namespace nucert::harness::diagnose
