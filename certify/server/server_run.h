// A whole run against a server: the survey, the trials, and what the report says beside them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "certify/run/plan.h"
#include "certify/run/report.h"
#include "certify/server/api.h"

namespace nucert::harness {

struct ServerFlags {
  std::optional<std::string> url;
  std::string model;
  std::optional<Api> api;
  std::optional<std::string> key_variable;
  std::optional<std::uint64_t> max_requests;
};

struct ServerRun {
  ServerFlags flags;
  std::size_t in_flight;
  double timeout;
  std::size_t longest_stored_row;  // Of a replay.
  // For a replay. A certification, whose report has an effort, makes its own trials.
  std::function<Plan(const Terms&)> make_plan;
  // Sends the plan's trials, and concludes the report.
  std::function<void(const Plan&, Subject&)> run_plan;
  // Tells the user what is about to be sent.
  std::function<void(const std::string&)> announce;
};

// The flags that name the server in a replay command. The key's variable is among them, never the
// key.
std::vector<std::string> server_arguments(const ServerFlags& flags);

// Throws InputError for bad flags, and Interrupted. Any trouble with the server becomes a gap.
void judge_server(const ServerRun& run, Report& report);

}  // namespace nucert::harness
