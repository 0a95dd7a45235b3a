// The properties as GoogleTest cases, for any Subject, in this process.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "certify/run/families.h"
#include "harness/model/property.h"

namespace nucert::harness {

struct PropertySuite {
  std::string name;
  std::function<std::unique_ptr<Subject>()> make_subject;
  Level level = Level::kFaithful;
  Effort effort = Effort::kQuick;
  std::uint64_t seed = 1;
  Properties waived = {};
  const char* file = __FILE__;  // Where the tests are said to be.
  int line = __LINE__;
};

// Registers one test for each property; call it before RUN_ALL_TESTS. The first of them to run
// certifies the subject, and the rest share that run. A property that is ruled out is skipped, and
// one that too few cases reached fails.
bool register_properties(const PropertySuite& suite);

}  // namespace nucert::harness
