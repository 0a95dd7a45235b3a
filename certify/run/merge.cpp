// Shards add up to the run that they divide.
#include <algorithm>
#include <set>
#include <stdexcept>

#include "certify/run/report.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// The numbers after --fds differ from run to run, and say nothing of the subject.
bool same_command(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return a == b || (!a.empty() && !b.empty() && a.front() == "--fds" && b.front() == "--fds");
}

std::string mismatch_between(const Setup& a, const Setup& b) {
  if (a.version != b.version) return "nucert versions";
  if (a.terms.subject != b.terms.subject) return "subjects";
  if (a.terms.level != b.terms.level) return "levels";
  if (a.terms != b.terms) return "--allow, --max-error or --tolerance";
  if (a.seed != b.seed) return "seeds";
  if (a.effort != b.effort) return "efforts";
  if (a.waivers != b.waivers || a.required != b.required) return "--waive or --require";
  return a == b ? "" : "corpora or --logits files";
}

}  // namespace

void Report::add(const Report& part) {
  ledger.add(part.ledger);
  distinct_rows = std::max(distinct_rows, part.distinct_rows);
  interrupted = interrupted || part.interrupted;
  seconds += part.seconds;
  gaps.insert(gaps.end(), part.gaps.begin(), part.gaps.end());
  examined += part.examined;
  for (const MistakeFinding& mistake : part.mistakes) add_mistake(mistakes, mistake);
  for (const Finding& finding : part.findings) add_finding(findings, finding);
}

Report merge(const std::vector<Report>& shards) {
  Report whole{.setup = shards.at(0).setup,
               .demands = shards.front().demands,
               .subject_arguments = shards.front().subject_arguments,
               .command = shards.front().command,
               .subject_setup = shards.front().subject_setup};
  const std::uint64_t count = shards.front().shard.count;
  std::set<std::uint64_t> seen;
  for (const Report& shard : shards) {
    if (!shard.subject_arguments.empty() && shard.subject_arguments.front() == "--url")
      throw std::invalid_argument("a run against a server has no shards to merge");
    std::string mismatch = shard.shard.count != count ? "numbers of shards"
                                                      : mismatch_between(whole.setup, shard.setup);
    if (mismatch.empty() && !same_command(whole.subject_arguments, shard.subject_arguments))
      mismatch = "commands or plugins for the subject";
    if (!mismatch.empty())
      throw std::invalid_argument("the reports are not of one run: they have different " +
                                  mismatch);
    if (!seen.insert(shard.shard.number).second)
      throw std::invalid_argument("shard " + std::to_string(shard.shard.number) +
                                  " is given twice");
    whole.add(shard);
    whole.demands.properties = whole.demands.properties & shard.demands.properties;
  }
  sort_by_importance(whole.mistakes);
  std::vector<Id> missing;
  for (std::uint64_t number = 1; number <= count && missing.size() < 1000; ++number) {
    if (!seen.contains(number)) missing.push_back(static_cast<Id>(number));
  }
  if (!missing.empty())
    whole.gaps.push_back("missing shards: " + list_text(missing) + " of " + std::to_string(count));
  return whole;
}

}  // namespace nucert::harness
