// Runs a statement as a RapidCheck property, inside a GoogleTest test.
//
// RC_GTEST_PROP is not used, because it obeys RC_PARAMS, and a stray `reproduce=` there passes a
// property on zero cases. Runs are seeded. Pass --gtest_random_seed=N to try other cases.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <optional>
#include <string>
#include <vector>

namespace nucert::property_test {

inline constexpr int kCases = 2000;
// A fault that shows in a tenth of the cases of one kind survives this many in under 1 run of 100.
inline constexpr int kLeastCasesOfAKind = 50;

rc::detail::TestResult run(const rc::detail::Property& property);

testing::AssertionResult passed(const rc::detail::TestResult& result,
                                const std::vector<std::string>& kinds);

// Whether the statement holds for every generated input. It must also have met enough cases of each
// of these kinds, which it names with RC_CLASSIFY. A failure prints the shrunk input.
template <class Input, class Statement>
testing::AssertionResult holds(const rc::Gen<Input>& inputs, const Statement& statement,
                               const std::vector<std::string>& kinds) {
  return passed(run(rc::detail::toProperty([&] { statement(*inputs); })), kinds);
}

// The shrunk input on which the statement fails, if there is one.
template <class Input, class Statement>
std::optional<Input> counterexample(const rc::Gen<Input>& inputs, const Statement& statement) {
  std::optional<Input> last_to_fail;
  run(rc::detail::toProperty([&] {
    const Input input = *inputs;
    try {
      statement(input);
    } catch (const rc::detail::CaseResult& result) {
      if (result.type == rc::detail::CaseResult::Type::Failure) last_to_fail = input;
      throw;
    }
  }));
  return last_to_fail;
}

}  // namespace nucert::property_test
