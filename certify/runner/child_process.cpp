#include "certify/runner/child_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

std::vector<int> numbered_entries(const char* folder) {
  std::vector<int> numbers;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos)
      numbers.push_back(std::stoi(name));
  }
  return numbers;
}

void kill_children() {
  for (const pid_t process : numbered_entries("/proc")) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status, '\0');
    // "pid (name) state parent ...", where the name may hold anything.
    const std::size_t name_end = status.rfind(") ");
    if (name_end != std::string::npos &&
        std::strtol(status.c_str() + name_end + 4, nullptr, 10) == getpid())
      kill(process, SIGKILL);
  }
}

[[noreturn]] void run_program(const std::vector<std::string>& arguments,
                              const std::array<int, 3>& streams) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGPIPE, SIG_DFL);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Shrinking a crash would otherwise leave a core file for each attempt.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int stream = 0; stream < 3; ++stream) dup2(streams.at(stream), stream);
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  std::perror(words[0]);
  _exit(127);
}

[[noreturn]] void supervise(const std::vector<std::string>& arguments,
                            const std::array<int, 3>& streams, int lifeline, int status_pipe) {
  // Its own session keeps the terminal's Ctrl-C from looking like a crash of the program.
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  const pid_t program = fork();
  if (program == 0) run_program(arguments, streams);
  if (program < 0) _exit(1);
  for (const int descriptor : numbered_entries("/proc/self/fd")) {
    if (descriptor != lifeline && descriptor != status_pipe) close(descriptor);
  }

  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  std::array<pollfd, 2> watched = {{{lifeline, POLLIN, 0}, {signalfd(-1, &signals, 0), POLLIN, 0}}};
  int status = 0;
  bool ended = false;
  while (!ended && poll(watched.data(), watched.size(), -1) >= 0 && watched[0].revents == 0) {
    signalfd_siginfo signal{};
    if (read(watched[1].fd, &signal, sizeof signal) < 0) break;
    for (pid_t child = 0; !ended && (child = waitpid(-1, &status, WNOHANG)) > 0;)
      ended = child == program;
  }
  if (ended && write(status_pipe, &status, sizeof status) < 0) status = 0;

  kill(-program, SIGKILL);
  if (!ended) {
    kill(program, SIGKILL);
    waitpid(program, nullptr, 0);
  }
  // Whatever left the process group is adopted, one generation at a time.
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    kill_children();
    waitpid(-1, nullptr, 0);
  }
  _exit(0);
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& arguments) {
  Pipe in;
  Pipe out;
  Pipe error;
  Pipe lifeline;
  Pipe status;
  supervisor_ = checked(fork(), "fork");
  if (supervisor_ == 0) {
    supervise(arguments, {in.read_end.number(), out.write_end.number(), error.write_end.number()},
              lifeline.read_end.number(), status.write_end.number());
  }
  input = std::move(in.write_end);
  output = std::move(out.read_end);
  errors = std::move(error.read_end);
  lifeline_ = std::move(lifeline.write_end);
  status_pipe_ = std::move(status.read_end);
}

ChildProcess::~ChildProcess() {
  lifeline_.reset();
  while (waitpid(supervisor_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<int> ChildProcess::wait_for(std::chrono::milliseconds time) {
  pollfd watched{status_pipe_.number(), POLLIN, 0};
  if (!status_ && poll(&watched, 1, static_cast<int>(time.count())) > 0) {
    int status = SIGKILL;  // Stays if the supervisor itself was killed.
    checked(read(status_pipe_.number(), &status, sizeof status), "read");
    status_ = status;
  }
  return status_;
}

std::string status_text(int status) {
  const auto signal_text = [](int signal) {
    return "signal " + std::to_string(signal) + " (" + strsignal(signal) + ")";
  };
  if (WIFSIGNALED(status)) return signal_text(WTERMSIG(status));
  const int code = WEXITSTATUS(status);
  // A shell passes its command's signal on as 128 plus the number.
  return "exit code " + std::to_string(code) +
         (code > 128 && code < 160 ? ", which stands for " + signal_text(code - 128) : "");
}

std::string own_executable() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace nucert::harness
