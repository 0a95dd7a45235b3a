// libFuzzer's own -fork mode exits 0 on a crashing seed and ignores time-outs, so each run here is
// a plain one: it replays the corpus first, and is judged by its status and its artifacts.
#include "certify/campaign/campaign.h"

#include <algorithm>
#include <cmath>
#include <list>

#include <fmt/format.h>

#include "certify/campaign/fuzzer_run.h"
#include "certify/campaign/triage.h"
#include "certify/formats/json.h"
#include "certify/reports/wording.h"
#include "certify/runner/interrupt.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

using Clock = std::chrono::steady_clock;

// Each run starts by replaying the corpus, so runs are long; but every target must get its turn.
constexpr double kLongestRun = 300;
// A target that keeps dying of the same fault is making no progress.
constexpr int kMostRepeats = 2;

class Scheduler {
 public:
  Scheduler(std::vector<FuzzTarget>& targets, const FuzzOptions& options)
      : targets_(targets), options_(options), runs_begun_(targets.size()) {}

  void run(const std::function<void(const std::string&)>& progress) {
    // What a killed campaign had found but not looked into.
    for (FuzzTarget& target : targets_) triage(target, "", options_.timeout, options_.nucert);
    write_summary();
    while (!interrupted()) {
      while (running_.size() < options_.jobs && start_next()) {
      }
      if (running_.empty()) break;
      for (auto job = running_.begin(); job != running_.end();) {
        const std::optional<int> status = job->run.update(std::chrono::milliseconds(10));
        if (status) collect(*job, *status);
        job = status ? running_.erase(job) : std::next(job);
      }
      progress(status_text());
    }
    for (Job& job : running_) add_figures(job);
    running_.clear();
    write_summary();
  }

 private:
  struct Job {
    Job(FuzzTarget& fuzzed, const std::vector<std::string>& arguments)
        : target(fuzzed), run(arguments) {}
    FuzzTarget& target;
    FuzzerRun run;
  };

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // The target that has had the fewest runs. Each gets its first even when time is up.
  bool start_next() {
    const double left = options_.seconds - elapsed();
    std::vector<std::size_t> live;
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      if (targets_[i].repeats < kMostRepeats && targets_[i].breakage.empty() &&
          (left >= 1 || runs_begun_[i] == 0))
        live.push_back(i);
    }
    if (live.empty()) return false;
    const std::size_t next = *std::min_element(
        live.begin(), live.end(),
        [&](std::size_t a, std::size_t b) { return runs_begun_[a] < runs_begun_[b]; });
    const auto waiting = std::count_if(live.begin(), live.end(), [&](std::size_t i) {
      return runs_begun_[i] == runs_begun_[next];
    });
    const double turns = std::ceil(static_cast<double>(waiting) / options_.jobs);
    const double share =
        std::min({options_.seconds * options_.jobs / static_cast<double>(targets_.size()),
                  left / (left >= turns ? 1 : turns), kLongestRun});
    // libFuzzer stops once the whole seconds that have passed exceed its limit.
    const int limit =
        static_cast<int>(std::min(share, runs_begun_[next] == 0 ? left / turns + 1 : left)) - 1;
    if (limit < 1 && runs_begun_[next] > 0) return false;
    ++runs_begun_[next];
    running_.emplace_back(targets_[next], arguments_for(targets_[next], limit));
    return true;
  }

  std::vector<std::string> arguments_for(const FuzzTarget& target, int seconds) {
    std::string known;
    for (const Property property : target.known.members())
      known += (known.empty() ? "" : ",") + std::string(name_of(property));
    std::vector<std::string> arguments = {
        target.program,
        options_.seconds == 0 ? "-runs=0"
        : seconds < 1         ? "-runs=1000"
                              : fmt::format("-max_total_time={}", seconds),
        fmt::format("-timeout={:.0f}", std::ceil(options_.timeout)),
        fmt::format("-seed={}", options_.seed == 0 ? 0 : options_.seed + total_runs_++),
        "-artifact_prefix=" + std::filesystem::absolute(target.artifacts).string() + "/",
        "-entropic=0",  // Its bookkeeping takes a sixth of the time.
        "-print_final_stats=1",
        "-print_funcs=0",  // Naming each function that is reached takes seconds of a short run.
        fmt::format("-max_len={}", target.longest_input()),
        "-rss_limit_mb=2560",
        "-close_fd_mask=1",
        "-report_slow_units=100000",
        "--known=" + known};
    for (const std::string& folder : target.corpus_arguments()) arguments.push_back(folder);
    return arguments;
  }

  static void add_figures(const Job& job) {
    job.target.executions += job.run.executions;
    job.target.seconds += job.run.seconds();
    job.target.edges = std::max(job.target.edges, job.run.edges);
    write_atomically(job.target.log, job.run.log_tail);
  }

  void collect(const Job& job, int status) {
    FuzzTarget& target = job.target;
    add_figures(job);
    triage(target, job.run.log_tail, options_.timeout, options_.nucert);
    // Two runs of a target may save the same input, so a failed one need not leave an artifact.
    if (status != 0 && !target.finding_files.empty()) {
      target.repeats += job.run.executions < 2 ? 1 : 0;
    } else if (status != 0 && !interrupted()) {
      target.breakage = "it ended with " + harness::status_text(status) +
                        " and saved no input; see " + target.log.string();
    }
    write_summary();
  }

  std::string status_text() const {
    std::uint64_t executions = 0;
    std::size_t findings = 0;
    std::string names;
    for (const FuzzTarget& target : targets_) {
      executions += target.executions;
      findings += target.finding_files.size();
    }
    for (const Job& job : running_) {
      executions += job.run.executions;
      names += " " + job.target.name;
    }
    const std::string limit =
        options_.seconds > 0 ? fmt::format(" of {:.0f}", options_.seconds) : "";
    return fmt::format("{:.0f}{} s, {} inputs, {} findings; running{}", elapsed(), limit,
                       grouped(executions), findings, names);
  }

  void write_summary() const {
    Json summary = {{"format", 1},
                    {"seconds", elapsed()},
                    {"interrupted", interrupted()},
                    {"targets", Json::array()}};
    for (const FuzzTarget& target : targets_) {
      summary["targets"].push_back({{"name", target.name},
                                    {"executions", target.executions},
                                    {"seconds", target.seconds},
                                    {"edges", target.edges},
                                    {"findings", target.finding_files.size()},
                                    {"finding_files", target.finding_files}});
    }
    write_atomically(options_.work / "summary.json", json_text(summary, 1) + "\n");
  }

  std::vector<FuzzTarget>& targets_;
  const FuzzOptions& options_;
  std::vector<int> runs_begun_;
  std::uint32_t total_runs_ = 0;
  std::list<Job> running_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

void run_fuzzers(std::vector<FuzzTarget>& targets, const FuzzOptions& options,
                 const std::function<void(const std::string&)>& progress) {
  Scheduler(targets, options).run(progress);
}

}  // namespace nucert::harness
