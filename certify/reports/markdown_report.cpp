#include <algorithm>

#include <fmt/format.h>

#include "certify/reports/safe_text.h"
#include "certify/reports/writers.h"

namespace nucert::harness {

// Whatever came from the subject is in an indented block, where nothing can be taken for markup.
std::string write_markdown_report(const MistakeFinding& mistake, const Report& report,
                                  const std::string& script) {
  Facts facts = {{"sampler", report.setup.terms.subject.name},
                 {"finding", sentence_of(mistake.cause)}};
  std::ranges::copy_if(
      mistake_facts(mistake, report), std::back_inserter(facts), [](const auto& fact) {
        return fact.first != "waive" && fact.first != "failures" && fact.first != "breaks";
      });
  return fmt::format(
      "# Sampling bug: {}\n\n{}\n"
      "What should hold: {}\n\n"
      "`allowed` is the answer in exact arithmetic, and `got` is the sampler's. {}\n\n"
      "Found by nucert {}.\n",
      mistake.cause.id, facts_text(facts, 4, 10), info(mistake.example.property).statement,
      script.empty() ? "" : fmt::format("Run `{}` to see both. It needs only the sampler.", script),
      printable(report.setup.version));
}

}  // namespace nucert::harness
