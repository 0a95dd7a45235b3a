// certify, replay, merge and serve.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <sstream>

#include <fmt/format.h>

#include "certify/campaign/hosted.h"
#include "certify/commands/publish.h"
#include "certify/explain/certify.h"
#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/formats/serve.h"
#include "certify/plugin/plugin_subject.h"
#include "certify/reports/json_report.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/runner/corpus.h"
#include "certify/runner/interrupt.h"
#include "certify/runner/jobs.h"
#include "certify/runner/process_subject.h"
#include "certify/subjects/production_subject.h"
#include "certify/subjects/reference_subject.h"

namespace nucert::harness {
namespace {

// Each job starts its own subject, which may be large.
constexpr unsigned kMostDefaultJobs = 8;
// A subject that takes longer than this to start is not started again for the sake of more jobs.
constexpr double kSlowStartSeconds = 5;
// As many as llama-server has slots by default.
constexpr unsigned kDefaultRequestsAtATime = 4;
constexpr double kDefaultTimeout = 30;
constexpr double kDefaultStartupTimeout = 180;

using Clock = std::chrono::steady_clock;
double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string progress_text(std::uint64_t begun, std::uint64_t total, double seconds) {
  const double left = seconds * static_cast<double>(total - std::min(begun, total)) /
                      static_cast<double>(std::max<std::uint64_t>(begun, 1));
  return fmt::format(
      "case {} of {}, about {} left", grouped(begun), grouped(total),
      left < 120 ? fmt::format("{:.0f} s", left) : fmt::format("{:.0f} min", left / 60));
}

std::pair<int, int> parse_descriptors(const std::string& text) {
  std::pair<int, int> ends{-1, -1};
  char comma = 0;
  std::istringstream stream(text);
  if (!(stream >> ends.first >> comma >> ends.second) || comma != ',' || !stream.eof())
    throw InputError("--fds must be READ,WRITE, as in 3,4");
  for (const int end : {ends.first, ends.second}) {
    if (fcntl(end, F_GETFD) < 0)
      throw InputError("--fds: descriptor " + std::to_string(end) + " is not open");
  }
  return ends;
}

std::vector<std::string> subject_arguments(const SubjectFlags& flags) {
  if (flags.command) return {"--cmd", *flags.command};
  if (flags.plugin) return {"--plugin", *flags.plugin};
  if (flags.descriptors) return {"--fds", *flags.descriptors};
  if (flags.server.url) return server_arguments(flags.server);
  return {};
}

std::unique_ptr<Subject> start_subject(const SubjectFlags& flags, const SubjectSetup& setup) {
  const std::vector<std::string> arguments = subject_arguments(flags);
  if (arguments.empty()) return std::make_unique<ProductionSubject>();
  Launch launch{.name = flags.descriptors ? "the host program" : arguments.back(),
                .timeout = setup.timeout.value_or(kDefaultTimeout),
                .startup_timeout = setup.startup_timeout.value_or(kDefaultStartupTimeout)};
  if (flags.command) launch.arguments = {"/bin/sh", "-c", *flags.command};
  if (flags.plugin) launch.arguments = {own_executable(), "serve", "--plugin=" + *flags.plugin};
  if (flags.descriptors) launch.descriptors = parse_descriptors(*flags.descriptors);
  return std::make_unique<ProcessSubject>(std::move(launch));
}

// The flags win over the terms of `inherited`, if that is a report that is being replayed.
Report blank_report(const JudgeFlags& flags, const CaseFile& inherited) {
  Report report{.setup = {.waivers = {flags.waivers.begin(), flags.waivers.end()},
                          .required = flags.required,
                          .version = NUCERT_VERSION},
                .subject_arguments = subject_arguments(flags.subject),
                .command = flags.command,
                .python_arguments = flags.python_arguments};
  Terms& terms = report.setup.terms;
  if (report.subject_arguments.empty()) {
    terms.level = Level::kExact;
  } else if (inherited.terms) {
    terms = *inherited.terms;
    report.subject_setup = inherited.setup;
  }
  const SubjectSetup& given = flags.subject.setup;
  SubjectSetup& setup = report.subject_setup;
  if (given.overlay != Overlay()) setup.overlay = given.overlay;
  if (given.timeout) setup.timeout = given.timeout;
  if (given.startup_timeout) setup.startup_timeout = given.startup_timeout;
  if (flags.subject.server.url) terms.level = Level::kDistribution;
  if (flags.subject.server.url && flags.level.value_or(terms.level) != terms.level)
    throw InputError("a server shows only its tokens, so --url has only the level distribution");
  terms.level = flags.level.value_or(terms.level);
  terms.allowed |= flags.allowed;
  if (flags.max_error) terms.max_error = flags.max_error;
  terms.least_tolerance = flags.tolerance.value_or(terms.least_tolerance);
  if (terms.level == Level::kExact && flags.tolerance.value_or(0) > 0)
    throw InputError("the level exact has no tolerance to raise; add --level faithful");
  if (terms.level == Level::kExact) terms.least_tolerance = 0;
  if (terms.least_tolerance > terms.max_error.value_or(1))
    throw InputError("--tolerance is above --max-error");
  return report;
}

void run_plan(Report& report, const JudgeFlags& flags, unsigned jobs, const Plan& plan,
              Subject& subject, double start_seconds = 0) {
  StatusLine status(true);
  const std::uint64_t total =
      (plan.size() + report.shard.count - report.shard.number) / report.shard.count;
  const Clock::time_point first_case = Clock::now();
  JobsResult result = run_jobs(
      plan, subject, report.shard, jobs,
      {.waivers = report.setup.waivers, .fail_fast = flags.fail_fast}, [&](std::uint64_t begun) {
        if (flags.progress && status.due())
          status.show(progress_text(begun, total, seconds_since(first_case)));
      });
  report.distinct_rows = result.distinct_rows;
  report.gaps.insert(report.gaps.end(), result.gaps.begin(), result.gaps.end());
  report.interrupted = interrupted();
  if (!result.tally.standing.empty() && flags.progress && status.shown())
    status.show("diagnosing and shrinking the failures");
  conclude(report, result.tally, plan, subject, interrupted,
           {start_seconds, seconds_since(first_case)});
}

void judge_at_url(Report& report, const JudgeFlags& flags, unsigned jobs,
                  const std::function<Plan(const Terms&)>& make_plan, std::size_t longest_row) {
  judge_server(
      {.flags = flags.subject.server,
       .in_flight = jobs > 0 ? jobs : kDefaultRequestsAtATime,
       .timeout = report.subject_setup.timeout.value_or(kDefaultTimeout),
       .longest_stored_row = longest_row,
       .make_plan = make_plan,
       .run_plan = [&](const Plan& plan,
                       Subject& subject) { run_plan(report, flags, 1, plan, subject); },
       .announce =
           [](const std::string& text) { std::cerr << "nucert: " << printable(text) << "\n"; }},
      report);
}

// With 0 jobs, it chooses how many. With no plan, the subject's own fuzzer chooses the cases.
int judge(Report report, const JudgeFlags& flags, unsigned jobs,
          const std::function<Plan(const Terms&)>& make_plan, std::size_t longest_stored_row = 0) {
  const Clock::time_point start = Clock::now();
  try {
    if (flags.subject.server.url) {
      judge_at_url(report, flags, jobs, make_plan, longest_stored_row);
    } else {
      const std::unique_ptr<Subject> subject = start_subject(flags.subject, report.subject_setup);
      const double start_seconds = seconds_since(start);
      if (jobs == 0)
        jobs = start_seconds > kSlowStartSeconds ? 1 : std::min(core_count(), kMostDefaultJobs);
      report.setup.terms.subject = overlaid(subject->description(), report.subject_setup.overlay);
      if (make_plan) {
        run_plan(report, flags, jobs, make_plan(report.setup.terms), *subject, start_seconds);
      } else {
        run_hosted_campaign(report, dynamic_cast<ProcessSubject&>(*subject));
      }
      subject->finish();
    }
  } catch (const Interrupted&) {
    // It came before the subject had described itself.
    if (!flags.subject.server.url)
      report.setup.terms.subject = {.name = "not started", .ops = {Op::kNucleus}};
  }
  report.interrupted = interrupted();
  report.seconds = seconds_since(start);
  return publish(std::move(report), flags.output);
}

}  // namespace

int certify_command(const JudgeFlags& judge_flags, const CertifyFlags& flags) {
  catch_interrupts();
  const bool inherited = judge_flags.subject.descriptors.has_value();
  if (inherited && flags.jobs > 1) throw InputError("--fds allows only one job");
  if (judge_flags.subject.server.url &&
      (flags.shard != Shard() || !flags.corpus.empty() || !flags.logits.empty()))
    throw InputError(
        "--url excludes --shard, --corpus and --logits: a server gets only rows that can be "
        "forced");
  require_writable(judge_flags.output);
  remove_stale(judge_flags.output);
  Report report = blank_report(judge_flags, {});
  LoadedMaterial loaded;
  if (!judge_flags.subject.server.url)
    loaded = load_material(flags.corpus.empty() ? default_corpus() : flags.corpus, flags.logits,
                           flags.rows);
  report.setup.effort = flags.effort;
  report.setup.seed = flags.seed;
  report.setup.material = loaded.digest;
  report.shard = flags.shard;
  return judge(report, judge_flags, inherited ? 1 : flags.jobs, [&](const Terms& terms) {
    return Plan(terms, flags.effort, flags.seed, std::move(loaded.material));
  });
}

int replay_command(const JudgeFlags& judge_flags, const std::vector<std::string>& files) {
  require_writable(judge_flags.output);
  std::vector<Trial> trials;
  std::vector<std::string> names;
  CaseFile inherited;
  std::size_t longest_row = 0;
  for (const std::string& path : files) {
    const FileBytes bytes = open_file(path);
    const CaseFile file = read_case_file(bytes);
    if (!inherited.terms) inherited = {.terms = file.terms, .setup = file.setup};
    // Cases count from 0, as they do for `nucert explain --case`.
    std::size_t first = 0;
    for (Trial& trial : trials_of(file)) {
      names.push_back(trial.size() == 1 ? fmt::format("case {} of {}", first, bytes.name)
                                        : fmt::format("the trial of cases {} to {} of {}", first,
                                                      first + trial.size() - 1, bytes.name));
      first += trial.size();
      for (const Case& request : trial) longest_row = std::max(longest_row, request.longest_row());
      trials.push_back(std::move(trial));
    }
  }
  if (inherited.terms && subject_arguments(judge_flags.subject).empty() &&
      inherited.terms->subject.name != ProductionSubject().description().name) {
    std::cerr << "nucert: the report is of " << printable(inherited.terms->subject.name)
              << ", but without --cmd, --plugin or --url its cases go to nucert's own sampler\n";
  }
  // Not before now, since a pipe may have been reading the cases from it.
  remove_stale(judge_flags.output);
  catch_interrupts();
  return judge(
      blank_report(judge_flags, inherited), judge_flags, judge_flags.subject.server.url ? 0 : 1,
      [&](const Terms& terms) { return Plan(terms, std::move(trials), std::move(names)); },
      longest_row);
}

int hosted_fuzz_command(const JudgeFlags& flags) {
  if (!flags.subject.descriptors) throw InputError("fuzz-host needs --fds");
  require_writable(flags.output);
  remove_stale(flags.output);
  catch_interrupts();
  return judge(blank_report(flags, {}), flags, 1, {});
}

int merge_command(const OutputFlags& output, const std::vector<std::string>& files) {
  require_writable(output);
  std::vector<Report> shards;
  shards.reserve(files.size());
  for (const std::string& path : files) shards.push_back(read_json_report(open_file(path)));
  Report whole = merge(shards);
  // The command that reproduces the whole run is a shard's, without --shard.
  std::vector<std::string>& words = whole.command;
  const auto shard = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word.starts_with("--shard");
  });
  if (shard != words.end())
    words.erase(shard, shard + (*shard == "--shard" && shard + 1 != words.end() ? 2 : 1));
  return publish(std::move(whole), output);
}

int serve_command(bool reference, const std::optional<std::string>& plugin) {
  if (plugin) {
    std::FILE* const output = take_standard_output();
    PluginSubject subject(load_plugin(*plugin), guarded_memory);
    serve(subject, output);
  } else if (reference) {
    ReferenceSubject subject;
    serve(subject, stdout);
  } else {
    ProductionSubject subject;
    serve(subject, stdout);
  }
  return kDone;
}

}  // namespace nucert::harness
