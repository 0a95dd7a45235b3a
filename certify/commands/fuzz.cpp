#include <sys/file.h>

#include <algorithm>

#include <fmt/format.h>

#include "certify/campaign/campaign.h"
#include "certify/commands/outputs.h"
#include "certify/commands/publish.h"
#include "certify/formats/input_error.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/runner/child_process.h"
#include "certify/runner/corpus.h"
#include "certify/runner/interrupt.h"
#include "certify/runner/jobs.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

// A name is one of the project's own targets; a path is any program.
std::vector<fs::path> find_programs(const std::vector<std::string>& wanted,
                                    const fs::path& own_targets) {
  std::vector<fs::path> programs;
  for (const std::string& name : wanted) {
    const fs::path own = own_targets / ("fuzz_" + name);
    programs.push_back(fs::exists(own) ? own : fs::path(name));
    if (!fs::is_regular_file(programs.back()) || access(programs.back().c_str(), X_OK) != 0)
      throw InputError(name + " is neither a fuzz target in " + own_targets.string() +
                       " nor a program");
  }
  if (!wanted.empty()) return programs;
  for (const fs::path& file : files_of(own_targets)) {
    if (file.filename().string().starts_with("fuzz_")) programs.push_back(file);
  }
  if (programs.empty())
    throw InputError("there are no fuzz targets in " + own_targets.string() +
                     "; run make fuzz, or name one made by nucert_add_fuzzer");
  return programs;
}

Descriptor lock(const fs::path& work) {
  std::error_code error;
  fs::create_directories(work, error);
  Descriptor folder(open(work.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.number() < 0 || access(work.c_str(), W_OK) != 0)
    throw InputError("cannot work in " + work.string() + "; name another folder with --work");
  if (flock(folder.number(), LOCK_EX | LOCK_NB) != 0)
    throw InputError("another campaign is working in " + work.string() +
                     "; name another folder with --work");
  return folder;
}

int print_outcome(const std::vector<FuzzTarget>& targets) {
  std::size_t findings = 0;
  std::string doubts = interrupted() ? "The campaign was interrupted.\n" : "";
  fmt::print("\n{:<16}{:>14}{:>9}{:>8}{:>10}\n", "target", "inputs", "seconds", "edges",
             "findings");
  for (const FuzzTarget& target : targets) {
    fmt::print("{:<16}{:>14}{:>9.0f}{:>8}{:>10}\n", printable(target.name),
               grouped(target.executions), target.seconds, grouped(target.edges),
               target.finding_files.size());
    findings += target.finding_files.size();
    if (!target.breakage.empty()) {
      doubts += printable(target.name + " did not run: " + target.breakage) + "\n";
    } else if (target.edges == 0 && target.finding_files.empty() && !interrupted()) {
      doubts += printable(target.name +
                          " covered nothing, so it is no libFuzzer program with coverage; see " +
                          target.log.string()) +
                "\n";
    }
  }
  fmt::print("\n{}{}\n", doubts,
             findings > 0     ? fmt::format("{} finding{}.", findings, findings == 1 ? "" : "s")
             : doubts.empty() ? "No findings."
                              : "Inconclusive.");
  return findings > 0 ? kRejected : doubts.empty() ? kDone : kInconclusive;
}

}  // namespace

int fuzz_command(const FuzzFlags& flags) {
  // What is written goes to the project in which the command is run, which may be a user's.
  const fs::path corpus = flags.corpus.empty() ? "corpus" : flags.corpus;
  for (const std::string& finding : flags.promote) {
    if (flags.corpus.empty() && fs::exists(finding)) fs::create_directory(corpus);
    fmt::print("Added to {}\n", printable(promote_finding(finding, corpus).string()));
  }
  if (!flags.promote.empty()) return kDone;

  const fs::path own_targets =
      fs::proximate(fs::path(own_executable()).parent_path().parent_path() / "fuzz/bin");
  const std::vector<fs::path> programs = find_programs(flags.targets, own_targets);
  const bool upkeep = flags.minimise || flags.promote_corpus;
  const fs::path work = flags.work.empty() ? "build/fuzz" : flags.work;
  const FuzzOptions options{upkeep ? 0 : flags.seconds,
                            flags.jobs > 0 ? flags.jobs : core_count(),
                            flags.seed,
                            flags.timeout,
                            work,
                            flags.nucert};
  const Descriptor held = lock(work);
  require_summary_replaceable(work / "summary.json");
  std::vector<FuzzTarget> targets;
  targets.reserve(programs.size());
  for (const fs::path& program : programs) {
    // The stored inputs of nucert's own targets are in its own corpus, wherever they are run from.
    const bool is_own = fs::proximate(fs::absolute(program).parent_path()) == own_targets;
    targets.emplace_back(program, work,
                         is_own && flags.corpus.empty() ? fs::path(default_corpus()) : corpus);
  }

  catch_interrupts();
  {
    StatusLine status(true);
    run_fuzzers(targets, options, [&](const std::string& text) {
      if (status.due()) status.show(printable(text));
    });
  }
  // Merging passes over an input that crashes, so it comes only after a clean replay.
  const int outcome = print_outcome(targets);
  if (!upkeep || outcome != kDone) return outcome;
  for (const FuzzTarget& target : targets) {
    minimise(target, flags.promote_corpus);
    fmt::print("{}: {} inputs kept\n", printable(target.name),
               files_of(target.working_corpus).size());
  }
  return kDone;
}

}  // namespace nucert::harness
