#include "certify/reports/finding_text.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "certify/formats/protocol_json.h"
#include "harness/links/links.h"
#include "harness/model/story.h"
#include "harness/model/text.h"
#include "harness/shrink/believable.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kLongestCaseText = 600;
constexpr std::size_t kMostCasesShown = 4;
constexpr std::size_t kMostRowsShown = 4;

// A row that cannot be shortened is mostly padding, so "-100,-100,..." becomes "-100 x 31997".
std::string with_runs_counted(std::string_view text) {
  constexpr std::size_t kLeastRun = 4;
  std::string counted;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view item = text.substr(at, text.find_first_of(",[]", at) - at);
    const auto repeats_at = [&](std::size_t next) {
      return text.substr(next, 1) == "," && text.substr(next + 1).starts_with(item) &&
             text.find_first_of(",]", next + 1) == next + 1 + item.size();
    };
    std::size_t run = 1;
    while (!item.empty() && repeats_at(at + run * (item.size() + 1) - 1)) ++run;
    if (run < kLeastRun) run = 1;
    counted += run > 1 ? fmt::format("{} x {}", item, run) : std::string(item);
    at += run * (item.size() + 1);
    counted += text.substr(at - 1, 1);
  }
  return counted;
}

// A float32 top_p of 0.7 is 0.699999988079071 as a double. This gives back the 0.7.
double shortest_in(Dtype type, double value) {
  for (int digits = 1; type != Dtype::kF64 && digits < 10 && std::isfinite(value); ++digits) {
    const double shorter = std::strtod(rounded_text(value, digits).c_str(), nullptr);
    if (round_to(Dtype::kF32, shorter) == value) return shorter;
  }
  return value;
}

std::string case_text(Case request, const Description* subject) {
  for (const Link link : Chain()) {
    const reference::LinkRule& rule = reference::rule_of(link);
    if (subject != nullptr && traits_of(link).type == LinkTraits::Type::kReal)
      rule.set(request.settings,
               shortest_in(subject->arithmetic_for(request.dtype), rule.value(request.settings)));
  }
  Json object = from_case(request);
  // These are the same in every case of the subject, or change nothing here.
  if (subject != nullptr) {
    if (!kDrawOps.has(request.op)) object.erase("scan");
    if (subject->dtypes.members().size() == 1) object.erase("dtype");
    if (!subject->features.has(Feature::kAnyChain)) {
      for (const char* key : {"chain", "history", "logprobs"}) object.erase(key);
    }
  }
  std::string text = json_text(object);
  if (text.size() > kLongestCaseText) text = with_runs_counted(text);
  if (text.size() <= kLongestCaseText) return text;
  return fmt::format("{} ... {} ({} values)", text.substr(0, kLongestCaseText / 2),
                     text.substr(text.size() - kLongestCaseText / 6),
                     grouped(value_count({request})));
}

// A batch has a line for each row. Of a large one, the first rows and the failing one are shown.
void add_case(Facts& facts, const std::string& label, const Case& request, std::size_t failing_row,
              const Description* subject) {
  if (request.op == Op::kScenario) {
    std::ranges::move(story_of(request, label), std::back_inserter(facts));
    return;
  }
  if (request.op != Op::kBatch) {
    facts.emplace_back(label, case_text(request, subject));
    return;
  }
  const std::size_t rows = request.requests.size();
  facts.emplace_back(label,
                     fmt::format("a batch of {} row{}{}", grouped(rows), rows == 1 ? "" : "s",
                                 rows > kMostRowsShown ? ", not all shown" : ""));
  for (std::size_t row = 0; row < rows; ++row) {
    if (row < kMostRowsShown || row == failing_row)
      facts.emplace_back(fmt::format("row {}", row), case_text(request.requests[row], subject));
  }
}

Facts facts_of(const Finding& finding, const Description* subject) {
  const Trial& trial = finding.counterexample;
  const Failure& failure = finding.failure;
  Facts facts;
  const bool repeated =
      trial.size() > kMostCasesShown && std::equal(trial.begin() + 1, trial.end(), trial.begin());
  const std::size_t first =
      repeated ? trial.size() - 1 : trial.size() - std::min(trial.size(), kMostCasesShown);
  if (first > 0)
    facts.emplace_back("history",
                       grouped(first) + (repeated ? " copies of this case" : " earlier cases"));
  for (std::size_t i = first; i < trial.size(); ++i)
    add_case(facts, trial.size() == 1 ? "case" : fmt::format("case {}", i + 1), trial[i],
             failure.row_index, subject);
  facts.emplace_back("allowed",
                     (trial.size() > 1 ? fmt::format("in case {}, ", failure.case_index + 1) : "") +
                         failure.allowed);
  facts.emplace_back("got", failure.got);
  if (!failure.error_output.empty())
    facts.emplace_back(
        "stderr", failure.error_output.substr(0, failure.error_output.find_last_not_of('\n') + 1));
  return facts;
}

std::string impact_text(const MistakeFinding& mistake) {
  const Impact& impact = mistake.impact;
  const std::string unusual = unusual_input(mistake.example.counterexample);
  std::string text;
  if (impact.any_row) {
    text = "It does not depend on the row.";
  } else if (impact.rows == 0) {
    text = "Whether it shows on real rows is not known.";
  } else {
    text = fmt::format("It shows on {} of {} real rows at everyday settings",
                       impact.showing == 0 ? "none" : grouped(impact.showing), impact.rows);
    text +=
        impact.most_moved == 0
            ? "."
            : fmt::format(", and there moves {}% of the probability on average, and {}% at most.",
                          rounded_text(100 * impact.mean_moved, impact.mean_moved < 0.995 ? 2 : 3),
                          rounded_text(100 * impact.most_moved, impact.most_moved < 0.995 ? 2 : 3));
  }
  return text + (unusual.empty() ? ""
                                 : " The case needs " + unusual +
                                       ", which models and their users seldom give.");
}

std::string broken_text(const MistakeFinding& mistake, const Report& report) {
  std::string broken;
  for (const Finding& finding : report.findings) {
    if (!mistake.properties.has(finding.property)) continue;
    broken += fmt::format("{}{} failed{}", broken.empty() ? "" : "; ", name_of(finding.property),
                          finding.excused ? ", but is waived" : "");
  }
  return broken;
}

std::string failures_text(const MistakeFinding& mistake, const Report& report) {
  const SourceCounts total = report.ledger.total();
  const std::uint64_t own = mistake.example.failing_cases;
  const std::uint64_t all =
      std::max(own, mistake.waived ? total.excused : total.failed - total.excused);
  if (mistake.waived || own > report.examined || report.examined >= all)
    return fmt::format("{} of {}", grouped(own), grouped(all));
  return fmt::format("{} of the {} that were examined, out of {}", grouped(own),
                     grouped(report.examined), grouped(all));
}

// It keeps the last lines of the cases, and the last line of standard error.
void abridge(Facts& facts) {
  constexpr std::ptrdiff_t kMostCaseLines = 6;
  if (auto& [label, text] = facts.back(); label == "stderr") text.erase(0, text.rfind('\n') + 1);
  const auto allowed = std::ranges::find(facts, "allowed", &Facts::value_type::first);
  const std::ptrdiff_t spare = allowed - facts.begin() - kMostCaseLines;
  if (spare <= 0) return;
  facts.erase(facts.begin() + 1, facts.begin() + spare + 1);
  facts.front() = {"...", fmt::format("{} lines that the verbose report has", spare + 1)};
}

}  // namespace

Facts finding_facts(const Finding& finding) { return facts_of(finding, nullptr); }

std::string mistake_title(const MistakeFinding& mistake) {
  const Cause::Value& value = mistake.cause.value;
  std::string title = mistake.cause.id;
  if (const auto* number = std::get_if<double>(&value)) title += " " + rounded_text(*number, 6);
  if (const auto* word = std::get_if<std::string>(&value)) title += " " + *word;
  return title + (mistake.waived ? " (waived)" : "");
}

Facts mistake_facts(const MistakeFinding& mistake, const Report& report, Detail detail) {
  Facts facts = facts_of(mistake.example, &report.setup.terms.subject);
  if (detail == Detail::kBrief) abridge(facts);
  const Finding& example = mistake.example;
  // How much a mistake matters is measured on single rows.
  const bool on_rows = example.counterexample.at(example.failure.case_index).is_for_sampler();
  if (!mistake.waived && on_rows) facts.emplace_back("matters", impact_text(mistake));
  if (detail == Detail::kWhole) {
    facts.emplace_back("breaks", broken_text(mistake, report));
    facts.emplace_back("failures", failures_text(mistake, report));
  }
  if (!mistake.waived && !mistake.waivers.empty())
    facts.emplace_back("waive", option_text(report, "waive", "waive", mistake.waivers));
  return facts;
}

}  // namespace nucert::harness
