// RapidCheck generators of logits, top_p and draws, and the five properties that nucert is named
// for, stated with them for any function. Link nucert::gtest.
//
// Arbitrary doubles would never tie or meet a boundary. So logits come from small families, and
// top_p and the draws are usually placed on a cumulative value of their row, or an ulp beside it.
// They are placed again whenever the row shrinks, so a counterexample stays on its boundary.
//
// RC_GTEST_PROP is not used, because it obeys RC_PARAMS, and a stray `reproduce=` there passes a
// property on zero cases. Runs are seeded. Pass --gtest_random_seed=N to try other cases.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace nucert::property {

using Id = std::int64_t;
using Logits = std::vector<double>;

// Every value is valid. A logit may be -infinity, which masks its token.
struct Step {
  Logits logits;
  double top_p;
  double draw;
};

// The arguments of a generation loop. The numbers of rows and draws may differ.
struct Generation {
  std::vector<Logits> step_logits;
  std::vector<double> draws;
  double top_p;
  Id eos_token_id;
  std::int64_t max_new_tokens;
};

// The type that holds every generated number exactly.
enum class Precision { kDouble, kFloat };

rc::Gen<Step> steps(Precision precision = Precision::kDouble);
rc::Gen<Generation> generations(Precision precision = Precision::kDouble);

// RapidCheck would print a double with six digits, which hides an ulp.
std::ostream& operator<<(std::ostream& out, const Step& step);
std::ostream& operator<<(std::ostream& out, const Generation& generation);

// What a property can be asked of.
using Filter = std::function<std::vector<Id>(const Step&)>;  // The kept IDs, in any order.
using Draw = std::function<Id(const Step&)>;                 // The token, scanning by ID.
using Loop = std::function<std::vector<Id>(const Generation&)>;
using Call = std::function<void(Step& buffers)>;  // It is handed the caller's own buffers.

// A claim about each input of a generator, which fails by RC_ASSERT. It names kinds of input with
// RC_CLASSIFY, and holds only if it has met enough cases of each of those that are listed.
template <class Input>
struct Statement {
  rc::Gen<Input> inputs;
  std::function<void(const Input&)> claim;
  std::vector<std::string> kinds = {};
};

struct Arithmetic {
  Precision precision = Precision::kDouble;
  // The error that rounding may put in a cumulative probability. With 0, the answers must be exact.
  double tolerance = 0;
};

Statement<Step> nucleus_minimality(const Filter& filter, Arithmetic arithmetic = {});
Statement<Step> tie_break_order(const Filter& filter, Arithmetic arithmetic = {});
Statement<Generation> eos_stop(const Loop& loop, Arithmetic arithmetic = {});
Statement<Step> no_input_mutation(const Call& call, Arithmetic arithmetic = {});
Statement<Step> rounding_fallback(const Draw& draw, Arithmetic arithmetic = {});

namespace detail {

rc::detail::TestResult run(const rc::detail::Property& property);

testing::AssertionResult passed(const rc::detail::TestResult& result,
                                const std::vector<std::string>& kinds);

}  // namespace detail

// Whether the statement holds on 2,000 inputs. A failure prints the shrunk input.
template <class Input>
testing::AssertionResult holds(const Statement<Input>& statement) {
  const auto once = [&] { statement.claim(*statement.inputs); };
  return detail::passed(detail::run(rc::detail::toProperty(once)), statement.kinds);
}

template <class Input, class Claim>
testing::AssertionResult holds(const rc::Gen<Input>& inputs, const Claim& claim,
                               const std::vector<std::string>& kinds = {}) {
  return holds(Statement<Input>{inputs, claim, kinds});
}

// The shrunk input on which the statement fails, if there is one.
template <class Input>
std::optional<Input> counterexample(const Statement<Input>& statement) {
  std::optional<Input> last_to_fail;
  detail::run(rc::detail::toProperty([&] {
    const Input input = *statement.inputs;
    try {
      statement.claim(input);
    } catch (const rc::detail::CaseResult& result) {
      if (result.type == rc::detail::CaseResult::Type::Failure) last_to_fail = input;
      throw;
    }
  }));
  return last_to_fail;
}

}  // namespace nucert::property
