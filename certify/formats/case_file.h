// Stored cases: JSON Lines of requests, or the counterexamples of a JSON report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "certify/formats/file_bytes.h"
#include "harness/model/overlay.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct StoredCase {
  Case request;
  std::string note;
  std::optional<Reply> expected;
};

struct CaseFile {
  std::vector<std::vector<StoredCase>> trials;
  std::optional<Terms> terms;  // Those of the run, if the file is a report.
  SubjectSetup setup;          // Likewise.
};

// Throws InputError, which names the file and the line. An `expect` that is not the contract's
// answer is such an error: the file is wrong, and no subject should be blamed for it.
CaseFile read_case_file(const FileBytes& file);

std::vector<Trial> trials_of(const CaseFile& file);

// One line for each case, with the note and, where the contract fixes it, the expected reply.
std::string write_case_file(const Trial& trial, const std::string& note);

}  // namespace nucert::harness
