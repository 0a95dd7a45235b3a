// The properties as GoogleTest cases, for any Subject, in this process.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harness/model/property.h"

namespace nucert::harness {

struct PropertySuite {
  std::string name;
  std::function<std::unique_ptr<Subject>()> make_subject;
  Level level = Level::kFaithful;
  Effort effort = Effort::kQuick;
  std::uint64_t seed = 1;
  std::vector<std::string> waivers = {};  // From checked_waiver().
  const char* file = __FILE__;            // Where the tests are said to be.
  int line = __LINE__;
  Properties unreported = {};  // Those that need what its replies never carry.
};

// Registers one test for each property that applies, and one for the verdict; call it before
// RUN_ALL_TESTS. The first of them to run certifies the subject, and the rest share that run. A
// property that was not reached is skipped. The verdict's test prints the scope, and passes only on
// a certificate.
bool register_properties(const PropertySuite& suite);

}  // namespace nucert::harness
