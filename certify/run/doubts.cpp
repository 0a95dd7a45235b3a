#include "certify/run/doubts.h"

#include <algorithm>

#include "certify/run/families.h"
#include "harness/deviations/waivers.h"
#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using Doubt = std::optional<std::string>;

// Every run must reach these, even a smoke test, and even if they are waived.
constexpr Properties kEssential = {Property::kNucleusMinimality, Property::kReferenceAgreement,
                                   Property::kValidReply, Property::kNoCrash, Property::kNoHang};

constexpr std::string_view kToReachMore =
    ". Raise the effort, widen the ranges and lengths that the subject takes, or drop a waiver or "
    "a raised tolerance";

std::string first_few(const std::vector<std::string>& names, std::uint64_t count,
                      std::size_t most) {
  std::string text;
  const std::size_t shown = std::min(names.size(), most);
  for (std::size_t index = 0; index < shown; ++index)
    text += (index > 0 ? "; " : "") + names[index];
  return count > shown ? text + "; and " + std::to_string(count - shown) + " more" : text;
}

// Only an adapter can see some things, and it need not say.
bool is_unreported(Property property, const Ledger& ledger) {
  return !info(property).reported_by.empty() && ledger.of(property).reached().cases == 0;
}

bool was_reached(Property property, const Report& report) {
  return !why_inapplicable(property, report) &&
         report.ledger.of(property).reached().is_enough_for(property);
}

// Every fault of a link shows as a nucleus of the wrong size, or as wrong frequencies. If those are
// waived, the cases that passed are only the ones that the subject happened to get right.
std::optional<Property> waiver_that_hides(Property property, const Ledger& ledger) {
  if (ledger.of(property).excused.cases == 0 ||
      (info(property).kind != PropertyRules::Kind::kCircumstance &&
       property != Property::kNucleusMinimality && property != Property::kLinkOrder))
    return std::nullopt;
  for (const Property broad :
       {Property::kNucleusMinimality, Property::kFrequencies, Property::kReferenceAgreement}) {
    if (ledger.used_waivers.contains(std::string(name_of(broad)))) return broad;
  }
  return std::nullopt;
}

// These concern any run.

Doubt unjudged_cases(const Report& report) {
  const Ledger& ledger = report.ledger;
  if (ledger.unjudged_count == 0) return std::nullopt;
  return "not judged: " + first_few(ledger.unjudged, ledger.unjudged_count, kMostNamed) +
         ". Leave those out, or declare what they need";
}

Doubt nothing_checked(const Report& report) {
  if (!report.ledger.used_waivers.empty() ||
      std::ranges::any_of(Properties::all().members(), [&](Property property) {
        return !why_inapplicable(property, report) && report.ledger.of(property).passed.cases > 0;
      }))
    return std::nullopt;
  const SourceCounts cases = report.ledger.total();
  return std::string("no property was checked: ") +
         (cases.sent > cases.unsupported
              ? "the terms allow any answer to the cases that were sent; lower the tolerance"
          : cases.sent > 0
              ? "the subject said that every case is unsupported; declare what it takes"
          : cases.skipped > 0 ? "no case fits what the subject declares; declare what they need"
                              : "no case was sent");
}

// These concern a whole run or a replay.

Doubt unmet_requirements(const Report& report) {
  Properties missed;
  for (const Property property : report.setup.required.members()) {
    const bool failed = report.ledger.used_waivers.contains(std::string(name_of(property)));
    missed.add_if(property, !failed && (why_inapplicable(property, report) ||
                                        why_unproven(property, report)));
  }
  if (missed.empty()) return std::nullopt;
  const Property first = missed.members().front();
  return "required but not checked: " + names_text(missed) + ". " +
         (missed.members().size() > 1 ? "The first" : "It") + " was left out for this reason: " +
         why_inapplicable(first, report).value_or(why_unproven(first, report).value_or(""));
}

Doubt unfit_user_rows(const Report& report) {
  const SourceCounts& rows = report.ledger.from(Source::kUserRows);
  if (rows.skipped == 0 || rows.sent > 0) return std::nullopt;
  return "no row of --logits fits what the subject declares; give rows of a length that it takes";
}

// These concern a whole run.

Doubt untested_links(const Report& report) {
  if (!report.demands.links) return std::nullopt;
  const Terms& terms = report.setup.terms;
  if (terms.subject.has_top_p()) {
    Doubt why = why_inapplicable(Property::kNucleusMinimality, report);
    if (!why && report.ledger.everyday_nuclei == 0)
      why = "no nucleus of several tokens was judged at a top_p from 0.1 to 0.99";
    if (!why) return std::nullopt;
    return "top-p was not tested: " + *why +
           ". If the sampler has no top-p, declare a chain that leaves it out";
  }
  if (std::ranges::any_of(links_offered(terms.subject).members(),
                          [&](Link link) { return was_reached(property_of(link), report); }))
    return std::nullopt;
  return "no link was tested; declare those that the sampler has, or raise the effort";
}

Doubt starved_properties(const Report& report) {
  // Half-precision arithmetic leaves many cases too loose to count, through no fault of the
  // subject. The properties that it starves are reported as not checked.
  const bool rounding_starves =
      report.setup.terms.subject.has_half_arithmetic() && report.ledger.total().unsupported == 0;
  const Properties demanded =
      report.demands.properties & (rounding_starves ? kEssential : Properties::all());
  Properties starved;
  for (const Property property : demanded.members())
    starved.add_if(property,
                   !was_reached(property, report) && !is_unreported(property, report.ledger));
  return starved.empty()
             ? Doubt()
             : "too few cases reached " + names_text(starved) + std::string(kToReachMore);
}

Doubt starved_cells(const Report& report) {
  std::vector<std::string> cells;
  for (const std::size_t index : report.demands.cells) {
    const CellCounts& seen = report.ledger.cells.at(index);
    if (seen.passed + seen.excused == 0) cells.push_back(Cell::at(index).text());
  }
  if (cells.empty()) return std::nullopt;
  return "no everyday case passed with " + first_few(cells, cells.size(), 3) +
         std::string(kToReachMore);
}

// A subject that declares a range of lengths must answer something in each part of it.
Doubt unsupported_lengths(const Report& report) {
  const Ledger& ledger = report.ledger;
  const auto doubt = [](const std::string& lengths) {
    return "every case with rows of " + lengths +
           " tokens was unsupported; declare only the lengths that the subject takes";
  };
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    const std::size_t most = std::size_t{1} << power;
    if (ledger.unsupported_by_length.at(power) > 0 && ledger.error_by_length.at(power) < 0)
      return doubt(std::to_string(most / 2 + 1) + " to " + std::to_string(most));
  }
  if (ledger.longest_unsupported <= ledger.longest_answered) return std::nullopt;
  return doubt("more than " + std::to_string(ledger.longest_answered));
}

Doubt unsupported_everyday_cases(const Report& report) {
  const Extent& top_p = report.ledger.unsupported_top_p;
  if (top_p.empty()) return std::nullopt;
  return "everyday cases were unsupported, for one of their settings or for their rows (their "
         "top_p ran from " +
         rounded_text(top_p.least) + " to " + rounded_text(top_p.most) +
         "); declare only the ranges, lengths and types that the subject takes";
}

// A smoke test demands so little that a subject could give up part of the way and still meet it.
Doubt unsupported_smoke_test(const Report& report) {
  constexpr std::uint64_t kCasesForEachUnsupported = 20;
  const SourceCounts cases = report.ledger.total();
  if (report.setup.effort != Effort::kSmoke ||
      kCasesForEachUnsupported * cases.unsupported <= cases.sent)
    return std::nullopt;
  return std::to_string(cases.unsupported) + " of " + std::to_string(cases.sent) +
         " cases were unsupported, and a smoke test can spare only one in 20; use quick";
}

Doubt likely_strict_threshold(const Report& report) {
  const HalvedRows& halved = report.ledger.halved;
  const std::vector<std::string>& waivers = report.setup.waivers;
  if (!halved.suggest_strict_threshold() ||
      std::ranges::count(waivers, "inclusive-threshold") > 0 ||
      std::ranges::count(waivers, "strict-comparison=top_p") > 0)
    return std::nullopt;
  return "a top_p of 0.5 kept more than a token that has half of the mass, in " +
         std::to_string(halved.kept_more) + " of " + std::to_string(halved.answered) +
         " cases. Rounding could explain that, but > in place of >= is likelier; if it is "
         "intended, allow strict-threshold";
}

}  // namespace

Demands demands_of(const Report& report) {
  const Setup& setup = report.setup;
  if (!setup.effort) return {};
  Demands demands{.links = true};
  const bool smoke = setup.effort == Effort::kSmoke;
  const Properties further =
      smoke ? Properties() : Properties::all() - waived_properties(setup.waivers);
  const bool few_tokens = counts_few_tokens(setup.terms, *setup.effort);
  for (const Property property : (kEssential | further).members()) {
    const bool optional = (property == Property::kGreedy && !setup.terms.has(Feature::kGreedy)) ||
                          (few_tokens && info(property).least_draws > 0);
    demands.properties.add_if(property, !optional && !why_inapplicable(property, report));
  }
  for (const Cell cell : smoke ? std::vector<Cell>() : cells_for(setup.terms))
    demands.cells.insert(cell.index());
  return demands;
}

std::optional<std::string> why_inapplicable(Property property, const Report& report) {
  if (report.unreachable.contains(property)) return report.unreachable.at(property);
  return ruled_out(property, report.setup.terms);
}

std::optional<std::string> why_unproven(Property property, const Report& report) {
  const PropertyRules& rules = info(property);
  const PropertyCounts& counts = report.ledger.of(property);
  if (is_unreported(property, report.ledger))
    return "needs replies that carry " + std::string(rules.reported_by);
  if (const std::optional<Property> waived = waiver_that_hides(property, report.ledger))
    return "the waiver of " + std::string(name_of(*waived)) + " could hide a fault in it";
  // A replay or a shard speaks only of its own cases, and any other run of the subject.
  const bool needs_enough = report.is_whole_run() || report.is_campaign();
  if (needs_enough ? counts.passed.is_enough_for(property) : counts.passed.cases > 0)
    return std::nullopt;
  if (counts.excused.cases > 0) return "a waived fault spoiled its cases";
  if (!needs_enough) return "no case here reached its point";
  if (property == Property::kGreedy && counts.passed.cases == 0 &&
      !report.setup.terms.has(Feature::kGreedy))
    return "the subject refused a temperature of 0";
  const bool by_draws = rules.least_draws > 0;
  return "only " + std::to_string(by_draws ? counts.passed.draws : counts.passed.cases) +
         " of the " + std::to_string(by_draws ? rules.least_draws : rules.least_cases) +
         (by_draws ? " draws" : " cases") + " that it needs";
}

std::vector<std::string> doubts_about(const Report& report) {
  std::vector<std::string> doubts = report.gaps;
  if (report.interrupted) doubts.emplace_back("the run was interrupted");
  // A run that failed or was cut short is bound to have reached too little.
  if (report.ledger.failures > 0) return doubts;
  const bool cut_short = !doubts.empty();
  const auto add = [&](std::initializer_list<Doubt (*)(const Report&)> checks) {
    for (const auto check : checks) {
      if (Doubt doubt = check(report)) doubts.push_back(std::move(*doubt));
    }
  };
  add({unjudged_cases});
  if (!cut_short) add({nothing_checked});
  if (report.shard.count == 1) add({unmet_requirements, unfit_user_rows});
  if (report.is_whole_run() && !cut_short)
    add({untested_links, unsupported_lengths, unsupported_everyday_cases, unsupported_smoke_test,
         likely_strict_threshold, starved_cells, starved_properties});
  return doubts;
}

}  // namespace nucert::harness
