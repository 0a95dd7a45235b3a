#include "certify/reports/scope.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

class Scope {
 public:
  Scope(const Report& report, const Decision& decision)
      : report_(report), ledger_(report.ledger), subject_(report.setup.terms.subject) {
    for (const PropertyResult& result : decision.properties)
      checked_.add_if(result.property,
                      result.status != Status::kNotChecked && result.status != Status::kWaived);
  }

  std::string effort() const {
    const std::optional<Effort> effort = report_.setup.effort;
    const std::uint64_t failed = ledger_.total().failed - ledger_.total().excused;
    return fmt::format("{} sent {} cases{}, and checked {} of the {} properties.{}",
                       effort                  ? fmt::format("Effort {}", name_of(*effort))
                       : report_.is_campaign() ? "The fuzzer"
                                               : "The replay",
                       grouped(ledger_.total().sent),
                       failed > 0 ? ", of which " + grouped(failed) + " failed" : "",
                       checked_.members().size(), kPropertyCount,
                       effort == Effort::kSmoke && failed == 0
                           ? " A smoke test finds only faults that are common; certify at quick or "
                             "above before you rely on it."
                           : "");
  }

  std::string links() const {
    std::vector<std::string> covered;
    for (const Link link : subject_.chain.value_or(Chain())) {
      if (!checked_.has(property_of(link))) continue;

      const Extent& range = ledger_.sent.settings.at(static_cast<std::size_t>(link));
      covered.push_back(std::string(name_of(link)) +
                        ((subject_.range(link) == Range() && answered_all()) || range.empty()
                             ? ""
                             : fmt::format(" (only from {:g} to {:g})", range.least, range.most)));
    }
    return fmt::format("Links checked: {}.",
                       covered.empty() ? "none" : fmt::format("{}", fmt::join(covered, ", ")));
  }

  std::string unchecked() const {
    std::vector<std::string> left;
    for (const Link link : Chain()) {
      if (!checked_.has(property_of(link)) &&
          std::ranges::count(subject_.defaults, name_of(link)) == 0)
        left.emplace_back(name_of(link));
    }
    const auto unless = [&](bool checked, const char* words) {
      if (!checked) left.emplace_back(words);
    };
    const EnumSet<Feature> sent = ledger_.sent.scenario_features;
    unless(checked_.has(Property::kGreedy) || !checked_.has(Property::kTemperature),
           "a temperature of 0");
    // A watched run on long rows counts too few tokens for these.
    unless(checked_.has(Property::kFrequencies) || !subject_.watched, "frequencies and seeding");
    unless(checked_.has(Property::kLinkOrder), "the order of links");
    unless(checked_.has(Property::kLogProbability), "log-probabilities");
    unless(checked_.has(Property::kReturnedValues), "the values of a returned row");
    unless(checked_.has(Property::kEosStop), "the stop at EOS");
    if (subject_.takes_scenarios()) {
      for (const Feature feature : (kScenarioFeatures - sent).members())
        left.emplace_back(name_of(feature));
    } else {
      unless(checked_.has(Property::kBatchInvariance), "batches");
      unless(checked_.has(Property::kViews), "rows that are views");
      unless(sent.has(Feature::kUnseeded) || !subject_.batch_ops().has(Op::kSampleSeeded),
             "rows without a seed");
    }
    if (!subject_.defaults.empty())
      left.push_back(
          fmt::format("and what was left at its default ({})", fmt::join(subject_.defaults, ", ")));
    return left.empty() ? "" : fmt::format("Not checked: {}.", fmt::join(left, ", "));
  }

  std::string rows() const {
    const Sent& sent = ledger_.sent;
    if (sent.lengths.empty()) return "";
    const std::string lengths =
        sent.listed_lengths.empty()
            ? fmt::format("{} to {}", grouped(static_cast<std::uint64_t>(sent.lengths.least)),
                          grouped(static_cast<std::uint64_t>(sent.lengths.most)))
            : fmt::format("{}", fmt::join(sent.listed_lengths, ", "));
    const std::string magnitudes =
        sent.magnitudes.empty() ? "probabilities and no logits"
        : subject_.max_logit != Description().max_logit || !answered_all()
            ? fmt::format("logits up to {:g} in magnitude", sent.magnitudes.most)
        : checked_.has(Property::kStability) ? "logits of any magnitude"
                                             : "logits of ordinary magnitude only";
    const bool half = subject_.has_half_arithmetic();
    return fmt::format("Rows had {} tokens in {}, with {}.{}{}", lengths, names_text(sent.dtypes),
                       magnitudes,
                       half ? fmt::format(" The rounding of {} arithmetic was allowed.",
                                          name_of(*subject_.arithmetic))
                            : "",
                       checked_.has(Property::kBatchInvariance)
                           ? fmt::format(" Batches had up to {} rows.", ledger_.largest_batch)
                           : "");
  }

  std::string scenarios() const {
    if (!subject_.takes_scenarios()) return "";
    const EnumSet<Feature> sent = ledger_.sent.scenario_features;
    return fmt::format("Scenarios added, ran and removed requests{}.{}",
                       sent.empty() ? "" : ", with " + names_text(sent),

                       subject_.takes_only_scenarios()
                           ? " They aim at no boundary of a cut and at no extreme logit; for "
                             "those, certify the sampler on rows too."
                           : "");
  }

  std::string everyday_error() const {
    if (subject_.takes_only_scenarios()) return "";
    std::size_t covered = 0;
    double tolerance = 0;
    double tolerance_if_narrower = 0;
    double error = 0;
    const std::vector<Cell> cells = cells_for(report_.setup.terms);
    for (const Cell cell : cells) {
      const CellCounts& seen = ledger_.cells.at(cell.index());
      covered += seen.passed > 0 ? 1 : 0;
      tolerance = std::max(tolerance, seen.tolerance);
      error = std::max(error, seen.error);
      if (kNucleusClassStarts.at(cell.nucleus) < kLongRow)
        tolerance_if_narrower = std::max(tolerance_if_narrower, seen.tolerance);
    }
    if (covered == 0) return "No row with everyday settings was checked closely.";
    std::string text = fmt::format(
        "Everyday cases passed in {} of the {} cells of length, nucleus size and settings. ",
        covered, cells.size());
    if (report_.setup.terms.level == Level::kExact)
      return text + "No rounding error was allowed there.";
    text += fmt::format(
        "An error in cumulative probability of up to {:.2g} would have passed there as rounding",
        tolerance);
    if (tolerance_if_narrower < tolerance / 2)
      text += fmt::format(" ({:.2g} for nuclei of up to 1,024 tokens)", tolerance_if_narrower);
    return text + fmt::format(", and the largest measured was {:.2g}.", error);
  }

  std::string statistics() const {
    if (!sees_only_tokens(report_.setup.terms.unwatched())) return "";
    const bool waived = ledger_.used_waivers.contains(std::string(name_of(Property::kFrequencies)));
    const auto bias = [waived](double least) {
      return least < 1 && !waived ? fmt::format("under {:.2g}", least) : "of any size";
    };
    if (subject_.watched) {
      return fmt::format(
          "Its draw was watched and steered in {} cases{}. Unwatched tokens were counted as a "
          "check "
          "on that, which a bias {} in a probability could pass.",
          grouped(ledger_.watched),
          ledger_.unwatched > 0 ? ", and could not be in " + grouped(ledger_.unwatched) +
                                      ", whose tokens were counted"
                                : "",
          bias(ledger_.smallest_bias));
    }
    const bool long_loops = subject_.row_ops().has_any(kLoopOps) &&
                            !subject_.row_ops().has_any(kOneRowOps) &&
                            subject_.most_vocab >= kLongRow;
    return fmt::format(
        "Its tokens were counted, and its draw was not watched, so a bias {} in a probability "
        "could pass on short rows, and "
        "one {} on long rows.{}",
        bias(ledger_.smallest_bias), bias(ledger_.smallest_bias_on_long_rows),
        long_loops
            ? " A loop gives few tokens from a long row, so its cut was barely checked there."
            : "");
  }

  std::string set_aside() const {
    const SourceCounts total = ledger_.total();
    const std::string excused = share(total.excused, "excused by a waiver, and count as no pass");
    const std::string unsupported = share(total.unsupported, "unsupported, and prove nothing");
    return excused + (excused.empty() || unsupported.empty() ? "" : " ") + unsupported;
  }

 private:
  // If not, it may take less than it declares.
  bool answered_all() const { return ledger_.total().unsupported == 0; }

  std::string share(std::uint64_t cases, std::string_view what) const {
    if (cases == 0) return "";
    return fmt::format("{} cases ({:.3g}%) were {}.", grouped(cases),
                       100 * static_cast<double>(cases) / static_cast<double>(ledger_.total().sent),
                       what);
  }

  const Report& report_;
  const Ledger& ledger_;
  const Description& subject_;
  Properties checked_;
};

}  // namespace

std::vector<std::string> scope_of(const Report& report, const Decision& decision, Detail detail) {
  const Scope scope(report, decision);
  const bool whole = detail == Detail::kWhole;
  std::vector<std::string> lines = {report.server, scope.effort()};
  // What passed matters little until the failures are mended.
  if (report.setup.effort && (whole || decision.verdict != Verdict::kRejected)) {
    lines.insert(lines.end(), {scope.links(), scope.rows(), scope.statistics()});
    if (whole) lines.insert(lines.end(), {scope.scenarios(), scope.everyday_error()});
  }
  if (report.setup.effort) lines.push_back(scope.unchecked());
  lines.push_back(scope.set_aside());
  if (whole) lines.insert(lines.end(), report.scope.begin(), report.scope.end());
  std::erase(lines, "");
  return lines;
}

}  // namespace nucert::harness
