// "Why this token?", from the oracle's rounded cumulative values.
#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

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

class StepExplainer {
 public:
  StepExplainer(const Values& row, const Settings& settings)
      : row_(row), settings_(settings), exact_(row, settings), kept_(exact_.scan().size()) {}

  void explain(std::span<const double> draws) {
    draws = draws.first(std::min(draws.size(), kMostDrawsShown));
    print_ranking(draws);
    print_cut();
    for (const double draw : draws) print_draw(draw);
    print_plain<double>("float64", draws);
    print_plain<float>("float32", draws);
  }

 private:
  // The head, the edge of the nucleus, and the tokens drawn.
  void print_ranking(std::span<const double> draws) {
    const std::vector<Id>& ranking = exact_.ranking();
    const bool logits = settings_.input == Input::kLogits;
    fmt::print("{} tokens, {} left after masks and top-k; top_p {}{}\n\n", grouped(row_.size()),
               grouped(ranking.size()), exact_text(settings_.top_p),
               logits && settings_.temperature != 1
                   ? ", temperature " + exact_text(settings_.temperature)
                   : "");
    std::set<std::size_t> places = {0, 1, 2};
    for (std::size_t place = kept_ - std::min<std::size_t>(kept_, 3); place < kept_ + 3; ++place)
      places.insert(place);
    for (const double draw : draws)
      places.insert(static_cast<std::size_t>(
          std::find(ranking.begin(), ranking.end(), exact_.sample(draw)) - ranking.begin()));
    const std::vector<reference::Mass> weights = reference::weights(
        row_, ranking, settings_.input, settings_.greedy() ? 1 : settings_.temperature);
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
    fmt::print("The nucleus has {} token{}: {}.\n", grouped(kept_), kept_ == 1 ? "" : "s",
               list_text(exact_.nucleus()));
    if (kept_ < ranking.size() && row_[ranking[kept_]] == row_[ranking[kept_ - 1]]) {
      fmt::print("Tokens {} and {} are tied at the cut, and the smaller ID stays.\n",
                 ranking[kept_ - 1], ranking[kept_]);
    }
    if (kept_ > 1) {
      const double below = std::min(exact_.rank_cumulative(kept_ - 2), std::nextafter(1.0, 0.0));
      fmt::print("It shrinks if top_p falls by {:.3g}, to {}.\n", top_p - below, exact_text(below));
    }
    if (kept_ < ranking.size()) {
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
    const double top = *std::max_element(row_.begin(), row_.end());
    Settings settings = settings_;
    settings.top_p = std::max(round_to(dtype, settings.top_p), smallest_positive(dtype));
    const double temperature = round_to(dtype, settings.temperature);
    if (std::isinf(round_to(dtype, top)) || std::isinf(temperature) ||
        (temperature == 0 && settings.temperature != 0)) {
      fmt::print("cannot hold these numbers.\n");
      return;
    }
    const reference::PlainStep<Real> plain(row_, settings);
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

  const Values& row_;
  Settings settings_;
  reference::ExactStep exact_;
  std::size_t kept_;
};

void explain_row(const StepInput& input, std::size_t index, std::span<const double> draws,
                 const std::string& file) {
  const Values row = input.rows.row(index);
  const std::string where = file + ": row " + std::to_string(index) + ": ";
  if (const auto why = reference::refusal(row, input.request.settings.input))
    throw InputError(where + *why);
  for (const double draw : draws) {
    if (const auto why = reference::refusal(draw))
      throw InputError(where + *why + ": " + exact_text(draw));
  }
  StepExplainer(row, input.request.settings).explain(draws);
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
  // With --row, draws on the command line are all for that row.
  const bool own_draws =
      !request.generates() || (flags.draws && (row_index || input.rows.count == 1));
  if (input.rows.count > 0 && (own_draws || row_index || !input.has_draws)) {
    const std::size_t index = row_index.value_or(0);
    if (input.rows.count > 1)
      fmt::print("Row {} of {} (choose with --row, from 0): ", index, input.rows.count);
    explain_row(input, index,
                own_draws              ? draws
                : index < draws.size() ? draws.subspan(index, 1)
                                       : draws.first(0),
                flags.file);
    return kDone;
  }
  const std::vector<Id> tokens = reference::generate(
      input.rows.count, draws.size(), request.eos_token_id, request.max_new_tokens,
      [&](std::size_t step) {
        if (step < kMostStepsShown) {
          fmt::print("Step {}: ", step);
          explain_row(input, step, draws.subspan(step, 1), flags.file);
          fmt::print("\n");
        } else if (step == kMostStepsShown) {
          fmt::print("Later steps are left out; choose one with --row.\n\n");
        }
        return reference::ExactStep(input.rows.row(step), request.settings).sample(draws[step]);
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
