// The commands of `nucert`, apart from the parsing of their flags. Each returns its exit code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "certify/commands/outputs.h"
#include "certify/commands/step_flags.h"
#include "certify/run/report.h"
#include "certify/server/server_run.h"

namespace nucert::harness {

enum ExitCode { kDone = 0, kRejected = 1, kBadUsage = 2, kInconclusive = 3 };

struct SubjectFlags {
  std::optional<std::string> command;
  std::optional<std::string> plugin;
  std::optional<std::string> descriptors;
  ServerFlags server;
  SubjectSetup setup;
};

struct JudgeFlags {
  SubjectFlags subject;
  OutputFlags output;
  std::optional<Level> level;
  Departures allowed;
  std::optional<double> max_error;
  std::optional<double> tolerance;
  std::set<std::string> waivers;
  Properties required;
  bool fail_fast = false;
  bool progress = true;
  std::string python_arguments;      // See Report.
  std::vector<std::string> command;  // As it was typed.
};

struct CertifyFlags {
  std::uint64_t seed = 1;
  Effort effort = Effort::kStandard;
  unsigned jobs = 0;  // 0 chooses.
  Shard shard;
  std::string corpus;
  std::vector<std::string> logits;
  RowFileOptions rows;
};

struct FuzzFlags {
  std::vector<std::string> targets;
  double seconds = 60;
  unsigned jobs = 0;  // 0 chooses.
  std::uint32_t seed = 0;
  double timeout = 60;
  std::string work;
  std::string corpus;
  std::vector<std::string> promote;
  bool minimise = false;
  bool promote_corpus = false;
  std::string nucert;  // As it was typed.
};

int certify_command(const JudgeFlags& judge, const CertifyFlags& flags);
int replay_command(const JudgeFlags& judge, const std::vector<std::string>& files);
int hosted_fuzz_command(const JudgeFlags& flags);
int merge_command(const OutputFlags& output, const std::vector<std::string>& files);
int list_command(const std::string& what);
int serve_command(bool reference, const std::optional<std::string>& plugin);
int fuzz_command(const FuzzFlags& flags);
int sample_command(const StepFlags& flags);
int explain_command(const StepFlags& flags, std::size_t case_index,
                    std::optional<std::size_t> row_index);

}  // namespace nucert::harness
