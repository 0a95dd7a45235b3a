#include "certify/runner/jobs.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <memory>

#include "certify/reports/tally_json.h"
#include "certify/runner/child_process.h"
#include "certify/runner/interrupt.h"

namespace nucert::harness {
namespace {

// In memory that all jobs share.
class Board {
 public:
  static std::shared_ptr<Board> create() {
    void* const memory =
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return {new (memory) Board, [](Board* board) { munmap(board, sizeof(Board)); }};
  }

  // Each row sets the bit of its hash. Rows that collide count once, so the count is a lower bound.
  void note(const Trial& trial) {
    ++begun;
    for (const Case& request : trial) {
      for (const Case& member : request.members()) {
        for (const Values& row : member.rows) {
          const std::size_t hash = std::hash<std::string_view>()(
              {reinterpret_cast<const char*>(row.data()), row.size() * sizeof(double)});
          const std::uint64_t bit = std::uint64_t{1} << hash % 64;
          if ((seen_[hash / 64 % seen_.size()].fetch_or(bit) & bit) == 0) ++distinct_rows;
        }
      }
    }
  }

  std::atomic<bool> stop;
  std::atomic<std::uint64_t> begun;
  std::atomic<std::uint64_t> distinct_rows;

 private:
  std::array<std::atomic<std::uint64_t>, std::size_t{1} << 18> seen_;
};

// A job writes its tally, or else why it broke, to its pipe.
struct Job {
  pid_t process;
  Descriptor pipe;
  std::string message;
};

Job start_job(const std::function<Tally()>& work) {
  Pipe pipe;
  const pid_t parent = getpid();
  const pid_t process = checked(fork(), "fork");
  if (process != 0) return {process, std::move(pipe.read_end), ""};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  try {
    write_all(pipe.write_end.number(), write_tally(work()));
    _exit(0);
  } catch (const std::exception& error) {
    const std::string_view why = error.what();
    _exit(write(pipe.write_end.number(), why.data(), why.size()) < 0 ? 2 : 1);
  }
}

void await(std::vector<Job>& jobs, const std::function<void()>& on_tick) {
  for (bool running = true; running;) {
    std::vector<pollfd> watched;
    watched.reserve(jobs.size());
    for (const Job& job : jobs) watched.push_back({job.pipe.number(), POLLIN, 0});
    poll(watched.data(), watched.size(), 100);
    running = false;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      if (watched[i].revents != 0) {
        std::array<char, 65536> buffer;
        const ssize_t size = read(jobs[i].pipe.number(), buffer.data(), buffer.size());
        if (size > 0) jobs[i].message.append(buffer.data(), static_cast<std::size_t>(size));
        if (size == 0) jobs[i].pipe.reset();
      }
      if (jobs[i].pipe.number() < 0) continue;
      running = true;
      if (interrupted()) kill(jobs[i].process, SIGUSR1);
    }
    on_tick();
  }
}

}  // namespace

unsigned core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

JobsResult run_jobs(const Plan& plan, Subject& subject, Shard shard, unsigned jobs,
                    TrialOptions options, const Progress& progress) {
  const std::shared_ptr<Board> board = Board::create();
  options.proceed = [&](const Trial& trial) {
    if (interrupted() || board->stop) return false;
    board->note(trial);
    if (jobs == 1) progress(board->begun);
    return true;
  };
  const auto run_job = [&](unsigned job) {
    return run_trials(plan, subject, {shard.number - 1 + shard.count * job, shard.count * jobs},
                      options);
  };
  if (jobs == 1) {
    Tally tally = run_job(0);
    // A subject that is rejected anyway is kept running, for its failures to be looked into.
    if (tally.ledger.failures == 0) tally.trouble = subject.finish().value_or("");
    return {std::move(tally), board->distinct_rows, {}};
  }

  subject.restart();
  std::vector<Job> running;
  running.reserve(jobs);
  for (unsigned job = 0; job < jobs; ++job) {
    running.push_back(start_job([&] {
      Tally tally = run_job(job);
      if (tally.cut_short) board->stop = true;
      tally.trouble = subject.finish().value_or("");
      return tally;
    }));
  }
  await(running, [&] { progress(board->begun); });

  JobsResult result{.distinct_rows = board->distinct_rows};
  for (const Job& job : running) {
    int status = 0;
    while (waitpid(job.process, &status, 0) < 0 && errno == EINTR) {
    }
    if (status == 0) {
      result.tally.add(read_tally(job.message));
    } else {
      result.gaps.push_back("a job of the harness failed: " +
                            (job.message.empty() ? status_text(status) : job.message));
    }
  }
  return result;
}

}  // namespace nucert::harness
