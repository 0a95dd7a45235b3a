// The flags of `sample` and `explain`, and those that say how to read a file of rows.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "certify/formats/row_file.h"

namespace nucert::harness {

// What turns rows into a case, or overrides a stored one.
struct StepFlags {
  std::string file;
  RowFileOptions rows;
  // Keys of a request (docs/protocol.md), with their values as JSON text.
  std::map<std::string, std::string> keys;
  bool probs = false;
  std::optional<Values> draws;
  std::optional<std::int64_t> seed;
};

// A flag as plain values, since the parser's header is slow to compile.
struct Flag {
  std::string name;
  std::string value_name;  // Empty for a switch.
  std::string help;
  std::function<void(const std::string& name, const std::string& value)> take;
  std::string excludes;
};

// These write to their argument when they are taken.
std::vector<Flag> row_file_flags(RowFileOptions& options);
std::vector<Flag> step_flags(StepFlags& step);

// The flag that overrides a key of a request.
std::string flag_for(std::string key);

}  // namespace nucert::harness
