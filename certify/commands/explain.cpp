// "Why this token?", from the oracle's rounded cumulative values.
#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "certify/commands/step_input.h"
#include "certify/formats/input_error.h"
#include "certify/reports/wording.h"
#include "harness/model/text.h"
#include "reference/exact.h"
#include "reference/masses.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kMostStepsShown = 4;
constexpr std::size_t kMostDrawsShown = 6;
constexpr std::size_t kMostEditsShown = 3;

std::string count_of(std::size_t count, const std::string& noun) {
  return grouped(count) + " " + noun + (count == 1 ? "" : "s");
}

class StepExplainer {
 public:
  StepExplainer(const Values& row, const Settings& settings)
      : given_(row),
        settings_(reference::in_effect(settings)),
        exact_(row, settings),
        row_(exact_.row()),
        kept_(exact_.scan().size()) {}

  void explain(std::span<const double> draws) {
    draws = draws.first(std::min(draws.size(), kMostDrawsShown));
    print_links();
    print_ranking(draws);
    print_cut();
    for (const double draw : draws) print_draw(draw);
    print_plain<double>("float64", draws);
    print_plain<float>("float32", draws);
  }

 private:
  bool is_on(Link link) const { return reference::is_on(link, settings_); }

  bool cuts_after_top_p() const {
    return std::ranges::any_of(settings_.chain, [&](Link link) {
      return settings_.chain.precedes(Link::kTopP, link) && is_on(link) &&
             (link != Link::kTemperature || settings_.greedy());
    });
  }

  void print_links() {
    const bool tempered = settings_.input == Input::kLogits && settings_.temperature != 1;
    const bool only_top_k_first = settings_.chain == Chain() && !reference::has_edits(settings_);
    fmt::print("{} tokens, {} left after masks and {}; top_p {}{}\n\n", grouped(row_.size()),
               grouped(exact_.ranking().size()), only_top_k_first ? "top-k" : "earlier links",
               exact_text(settings_.top_p),
               tempered ? ", temperature " + exact_text(settings_.temperature) : "");
    const std::vector<Id> ranking = reference::rank(row_, settings_.input);
    std::size_t kept = ranking.size();
    std::string lines;
    for (const Link link : settings_.chain) {
      if (!is_on(link)) continue;
      const bool edits = reference::is_edit(link);
      lines += fmt::format(
          "{}{} {}.\n", name_of(link),
          link == Link::kLogitBias ? ""
                                   : " " + exact_text(reference::rule_of(link).value(settings_)),
          edits ? effect_of_edit(link) : effect_of_cut(link, std::span(ranking).first(kept)));
      if (!edits) kept = exact_.kept_after(link);
    }
    if (!lines.empty()) fmt::print("{}\n", lines);
  }

  std::string effect_of_edit(Link link) const {
    Settings beginning = settings_;
    beginning.chain = settings_.chain.first(settings_.chain.position(link));
    const Values before = reference::edited(given_, beginning);
    beginning.chain.add(link);
    const Values after = reference::edited(given_, beginning);
    std::vector<Id> changed;
    std::vector<Id> masked;
    for (std::size_t token = 0; token < before.size(); ++token) {
      if (after[token] != before[token])
        (std::isinf(after[token]) ? masked : changed).push_back(static_cast<Id>(token));
    }
    // The likeliest tokens matter most.
    std::ranges::stable_sort(changed, std::greater<>(),
                             [&](Id token) { return std::max(before[token], after[token]); });
    std::string text = "changes " + count_of(changed.size(), "logit");
    for (std::size_t i = 0; i < std::min(changed.size(), kMostEditsShown); ++i) {
      text += fmt::format("{} token {} from {:.6g} to {:.6g}", i == 0 ? ":" : ",", changed[i],
                          before[changed[i]], after[changed[i]]);
    }
    if (changed.size() > kMostEditsShown) text += ", ...";
    if (!masked.empty())
      text += "; it removes " + count_of(masked.size(), "token") + ": " + list_text(masked);
    return text;
  }

  // `ranked` holds the tokens that reach the link.
  std::string effect_of_cut(Link link, std::span<const Id> ranked) const {
    if (link == Link::kTemperature && !settings_.greedy())
      return settings_.input == Input::kLogits ? "applies to the later links and the draw"
                                               : "has no effect on probabilities";
    const std::size_t kept = exact_.kept_after(link);
    if (kept == ranked.size()) return "removes nothing";
    const std::vector<reference::Mass> sums = reference::running_sums(
        reference::weights(row_, ranked, settings_.input, settings_.temperature_at(link)));
    return fmt::format(
        "keeps {} and removes {} ({:.3g}% of the probability), best first: {}",
        count_of(kept, "token"), grouped(ranked.size() - kept),
        static_cast<double>(100 * (1 - sums[kept] / sums.back())),
        list_text(std::vector(ranked.begin() + static_cast<std::ptrdiff_t>(kept), ranked.end())));
  }

  // The head, the edge of the nucleus, and the tokens drawn.
  void print_ranking(std::span<const double> draws) {
    const std::vector<Id>& ranking = exact_.ranking();
    const bool logits = settings_.input == Input::kLogits;
    std::set<std::size_t> places = {0, 1, 2};
    for (std::size_t place = kept_ - std::min<std::size_t>(kept_, 3); place < kept_ + 3; ++place)
      places.insert(place);
    for (const double draw : draws)
      places.insert(static_cast<std::size_t>(
          std::find(ranking.begin(), ranking.end(), exact_.sample(draw)) - ranking.begin()));
    const std::vector<reference::Mass> weights =
        reference::weights(row_, ranking, settings_.input, settings_.temperature_at(Link::kTopP));
    const reference::Mass total = reference::running_sums(weights).back();

    fmt::print("{:>8} {:>8}  {:<24} {:<12} {}\n", "rank", "token", logits ? "logit" : "given",
               "probability", "cumulative");
    std::size_t next = 0;
    for (const std::size_t place : places) {
      if (place >= ranking.size()) break;
      if (place > next) fmt::print("{:>8}\n", "...");
      fmt::print("{:>8} {:>8}  {:<24} {:<12.6g} {}{}\n", place + 1, ranking[place],
                 exact_text(row_[ranking[place]]), static_cast<double>(weights[place] / total),
                 exact_text(exact_.rank_cumulative(place)),
                 place + 1 == kept_ ? "  <- the cut" : "");
      next = place + 1;
    }
    fmt::print("{}\n", next < ranking.size() ? "     ...\n" : "");
  }

  void print_cut() {
    const double top_p = settings_.top_p;
    const std::vector<Id>& ranking = exact_.ranking();
    fmt::print("The nucleus has {}: {}.\n", count_of(kept_, "token"), list_text(exact_.nucleus()));
    if (kept_ < ranking.size() && row_[ranking[kept_]] == row_[ranking[kept_ - 1]]) {
      fmt::print("Tokens {} and {} are tied at the cut, and the smaller ID stays.\n",
                 ranking[kept_ - 1], ranking[kept_]);
    }
    if (!settings_.chain.has(Link::kTopP)) return;
    if (kept_ > 1) {
      const double below = std::min(exact_.rank_cumulative(kept_ - 2), std::nextafter(1.0, 0.0));
      fmt::print("It shrinks if top_p falls by {:.3g}, to {}.\n", top_p - below, exact_text(below));
    }
    // A later cut may remove what a larger top_p would add.
    if (kept_ < ranking.size() && !cuts_after_top_p()) {
      const double above = std::nextafter(exact_.rank_cumulative(kept_ - 1), 1.0);
      fmt::print("It grows if top_p rises by {:.3g}, to {}.\n", above - top_p, exact_text(above));
    }
  }

  void print_draw(double draw) {
    const std::vector<Id>& scan = exact_.scan();
    const Id token = exact_.sample(draw);
    const auto position =
        static_cast<std::size_t>(std::find(scan.begin(), scan.end(), token) - scan.begin());
    const double low = position == 0 ? 0 : exact_.scan_cumulative(position - 1);
    const double high = exact_.scan_cumulative(position);
    fmt::print("\nDraw {} gives token {}, which owns [{}, {}) of the scan in {} order.\n",
               exact_text(draw), token, exact_text(low), exact_text(high),
               settings_.scan == Scan::kId ? "ID" : "rank");
    if (settings_.logprobs) {
      fmt::print("Its log-probability ({}) is {:.12g}.\n", name_of(*settings_.logprobs),
                 exact_.log_probability(token));
    }
    if (low > 0)
      fmt::print("A draw {:.3g} lower gives token {}.\n", draw - std::nextafter(low, 0.0),
                 exact_.sample(std::nextafter(low, 0.0)));
    if (high < 1)
      fmt::print("A draw {:.3g} higher gives token {}.\n", high - draw, exact_.sample(high));
  }

  template <class Real>
  void print_plain(std::string_view name, std::span<const double> draws) {
    fmt::print("{}Plain {} ", sizeof(Real) == sizeof(double) ? "\n" : "", name);
    const Dtype dtype = sizeof(Real) == sizeof(double) ? Dtype::kF64 : Dtype::kF32;
    const double top = std::max(std::ranges::max(given_), std::ranges::max(row_));
    Settings settings = settings_;
    settings.top_p = std::max(round_to(dtype, settings.top_p), smallest_positive(dtype));
    const double temperature = round_to(dtype, settings.temperature);
    if (std::isinf(round_to(dtype, top)) || std::isinf(round_to(dtype, std::ranges::max(row_))) ||
        std::isinf(temperature) || (temperature == 0 && settings.temperature != 0)) {
      fmt::print("cannot hold these numbers.\n");
      return;
    }
    const reference::PlainStep<Real> plain(given_, settings);
    std::string differences;
    if (plain.nucleus() != exact_.nucleus())
      differences += fmt::format("; it keeps {} tokens", grouped(plain.nucleus().size()));
    for (const double draw : draws) {
      const Id token = plain.sample(round_to(dtype, draw));
      if (token != exact_.sample(draw))
        differences += fmt::format("; draw {} gives token {}", exact_text(draw), token);
    }
    fmt::print("{}.\n",
               differences.empty() ? "gives the same answer" : "differs:" + differences.substr(1));
  }

  const Values& given_;
  Settings settings_;
  reference::ExactStep exact_;
  reference::Row row_;  // After the edits.
  std::size_t kept_;
};

Values checked_row(const StepInput& input, std::size_t index, const Settings& settings,
                   std::span<const double> draws, const std::string& file) {
  Values row = input.rows.row(index);
  const std::string where = file + ": row " + std::to_string(index) + ": ";
  if (const auto why = reference::refusal(row, settings)) throw InputError(where + *why);
  for (const double draw : draws) {
    if (const auto why = reference::refusal(draw))
      throw InputError(where + *why + ": " + exact_text(draw));
  }
  return row;
}

// Samples one step of a loop, and adds its token to the history.
Id take_step(const StepInput& input, std::size_t step, Settings& settings, double draw,
             const std::string& file) {
  const Values row = checked_row(input, step, settings, {&draw, 1}, file);
  return settings.output_tokens.emplace_back(reference::ExactStep(row, settings).sample(draw));
}

}  // namespace

int explain_command(const StepFlags& flags, std::size_t case_index,
                    std::optional<std::size_t> row_index) {
  const StepInput input = load_step_input(flags, case_index);
  const Case& request = input.request;
  if (const auto why = reference::refusal(request.settings)) throw InputError(*why);
  if (row_index.value_or(0) >= std::max<std::size_t>(input.rows.count, 1))
    throw InputError(fmt::format("there are {} rows, so there is no row {}", input.rows.count,
                                 row_index.value_or(0)));
  if (input.cases_in_file > 1)
    fmt::print("Case {} of the {} in this file (choose with --case, from 0).\n", case_index,
               input.cases_in_file);
  const Values all_draws = input.draws();
  const std::span<const double> draws = all_draws;
  Settings settings = request.settings;
  const auto explain_row = [&](std::size_t index, std::span<const double> own) {
    StepExplainer(checked_row(input, index, settings, own, flags.file), settings).explain(own);
  };
  // With --row, draws on the command line are all for that row.
  const bool own_draws =
      !request.generates() || (flags.draws && (row_index || input.rows.count == 1));
  if (input.rows.count > 0 && (own_draws || row_index || !input.has_draws)) {
    const std::size_t index = row_index.value_or(0);
    if (input.rows.count > 1)
      fmt::print("Row {} of {} (choose with --row, from 0): ", index, input.rows.count);
    // The penalties of a step read the tokens of the steps before it.
    if (!own_draws && index < draws.size() && reference::reads_history(settings)) {
      for (std::size_t step = 0; step < index; ++step)
        take_step(input, step, settings, draws[step], flags.file);
    }
    explain_row(index, own_draws              ? draws
                       : index < draws.size() ? draws.subspan(index, 1)
                                              : draws.first(0));
    return kDone;
  }
  const std::vector<Id> tokens =
      reference::generate(input.rows.count, draws.size(), request.eos_token_id,
                          request.max_new_tokens, [&](std::size_t step) {
                            if (step < kMostStepsShown) {
                              fmt::print("Step {}: ", step);
                              explain_row(step, draws.subspan(step, 1));
                              fmt::print("\n");
                            } else if (step == kMostStepsShown) {
                              fmt::print("Later steps are left out; choose one with --row.\n\n");
                            }
                            return take_step(input, step, settings, draws[step], flags.file);
                          });
  const auto made = static_cast<std::int64_t>(tokens.size());
  fmt::print("The tokens are {}. The loop ends because {}.\n", list_text(tokens),
             made > 0 && tokens.back() == request.eos_token_id ? "the last is EOS"
             : made >= request.max_new_tokens                  ? "max_new_tokens is reached"
             : tokens.size() == input.rows.count               ? "the rows run out"
                                                               : "the draws run out");
  return kDone;
}

}  // namespace nucert::harness
