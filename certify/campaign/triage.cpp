#include "certify/campaign/triage.h"

#include <algorithm>
#include <iostream>
#include <sstream>

#include "certify/campaign/fuzzer_run.h"
#include "certify/explain/certify.h"
#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"
#include "certify/runner/interrupt.h"
#include "certify/runner/output_file.h"
#include "certify/runner/process_subject.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

// A target that is serving has no libFuzzer to watch its memory.
constexpr const char* kServingOptions = "ASAN_OPTIONS=hard_rss_limit_mb=2560:handle_abort=1";

struct Decoded {
  std::string variant;
  Terms terms;
  Trial trial;
};

// Nothing for a parser's target, whose input is a file and not a recipe.
std::optional<Decoded> decode(const FuzzTarget& target, const fs::path& input) {
  FuzzerRun run({target.program, "--decode=" + input.string(), "-help=1"});
  run.finish();
  constexpr std::string_view kMark = "nucert-variant ";
  const std::size_t start = run.output.find(kMark);
  if (start == std::string::npos || interrupted()) return std::nullopt;
  std::istringstream lines(run.output.substr(start + kMark.size()));
  Decoded decoded;
  std::string line;
  std::getline(lines, decoded.variant);
  std::getline(lines, line);
  decoded.terms = read_terms(line);
  while (std::getline(lines, line)) {
    if (std::optional<Case> request = read_request(line))
      decoded.trial.push_back(std::move(*request));
  }
  return decoded;
}

// Returns whether it is new in this campaign. The input behind an earlier file is still kept.
bool save(FuzzTarget& target, const std::string& stem, const std::string& extension,
          std::string_view contents, const std::string& log) {
  const auto same_kind = [&](const std::string& file) {
    return fs::path(file).filename().string().starts_with(stem + ".");
  };
  if (std::any_of(target.finding_files.begin(), target.finding_files.end(), same_kind))
    return false;
  fs::create_directories(target.findings);
  const fs::path path = target.findings / (stem + extension);
  write_atomically(path, contents);
  if (!log.empty()) write_atomically(target.findings / (stem + ".log"), log);
  target.finding_files.push_back(path);
  return true;
}

// libFuzzer names an artifact crash-, timeout-, oom- or leak-, and then its hash.
std::string kind_of(const fs::path& input) {
  const std::string name = input.filename();
  return name.substr(0, name.find('-'));
}

bool save_raw(FuzzTarget& target, const fs::path& input, const std::string& log) {
  if (!save(target, kind_of(input), ".input", open_file(input).bytes, log)) return false;
  const std::string& file = target.finding_files.back();
  std::cout << "\n"
            << target.name << ": " << kind_of(input) << "\n"
            << facts_text({{"saved", file}, {"replay", shell_words({target.program, file})}}, 2, 9)
            << std::flush;
  return true;
}

bool save_findings(FuzzTarget& target, const fs::path& input, const Decoded& decoded,
                   const std::string& log, double timeout, const std::string& nucert) {
  const std::vector<std::string> serve = {target.program, "--serve",
                                          "--variant=" + decoded.variant};
  Launch launch{.name = target.name,
                .arguments = {"env", kServingOptions},
                .timeout = timeout,
                .startup_timeout = 60};
  launch.arguments.insert(launch.arguments.end(), serve.begin(), serve.end());
  ProcessSubject subject(launch);
  const Plan plan(decoded.terms, {decoded.trial});
  Report report;
  report.setup.terms = decoded.terms;
  report.subject_arguments = {"--cmd", shell_words(serve)};
  report.command = {nucert};
  conclude(report, run_trials(plan, subject, {}, {}), plan, subject, interrupted);
  if (report.findings.empty()) {
    // It needs what came before it, or only libFuzzer can see it (a leak, say). It still counts.
    const Property property = kind_of(input) == "timeout" ? Property::kNoHang
                              : kind_of(input) == "crash" ? Property::kCallIndependence
                                                          : Property::kNoCrash;
    report.findings.push_back(
        {property,
         1,
         decoded.trial,
         {.allowed = "a clean run",
          .got = "libFuzzer's " + kind_of(input) +
                 ", which this case alone does not repeat; see the .log file"}});
  }
  bool any_new = false;
  for (const Finding& finding : report.findings) {
    const std::string id(name_of(finding.property));
    target.known.add(finding.property);
    if (!save(target, id, ".jsonl",
              write_case_file(finding.counterexample, id + ": got " + finding.failure.got), log))
      continue;
    any_new = true;
    Facts facts = finding_facts(finding);
    facts.emplace_back("cause", diagnosis_of(finding, report.mistakes));
    facts.emplace_back("replay", shell_words(replay_words(report, target.finding_files.back())));
    std::cout << "\n"
              << target.name << ": " << id << " failed\n"
              << facts_text(facts, 2, 9) << std::flush;
  }
  return any_new;
}

}  // namespace

void triage(FuzzTarget& target, const std::string& log, double timeout, const std::string& nucert) {
  for (const fs::path& input : files_of(target.artifacts)) {
    bool is_new = false;
    try {
      const std::optional<Decoded> decoded = decode(target, input);
      if (interrupted()) return;
      is_new = decoded ? save_findings(target, input, *decoded, log, timeout, nucert)
                       : save_raw(target, input, log);
    } catch (const InputError&) {
      is_new = save_raw(target, input, log);
    } catch (const Interrupted&) {
      return;
    }
    if (interrupted()) return;
    target.repeats += is_new ? 0 : 1;
    fs::rename(input, target.kept / input.filename());
  }
}

}  // namespace nucert::harness
