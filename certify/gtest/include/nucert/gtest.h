// Turns a top-p function or lambda into GoogleTest cases, one for each property. Link
// nucert::gtest.
//
//     NUCERT_TESTS(MyTopP, my_top_p, {.features = {"masks"}});
//
// Its parameters say what it is:
//
//     (row, top_p)             returns the kept IDs or the filtered row, or filters it in place
//     (row, top_p, draw)       returns the token for a draw in [0, 1)
//     (row, top_p, generator&) returns a token; any engine that is constructed from a seed
//     (step_logits, random_values, top_p, eos_token_id, max_new_tokens)   returns the tokens
//     (const nucert_scenario_v2&)   plays a scenario, and returns the tokens of each request
//
// A mask is -infinity or the lowest finite number, and for probabilities 0. The values of a
// filtered row are judged too, as TestOptions::returns says.
// A row is a std::vector or std::span of float or double. A std::exception is a refusal.
//
// In place of top_p it may take a nucert_settings, which has temperature and top_k too, or a
// nucert_settings_v2, which has every link and the history (see nucert/plugin.h). In place of each
// token it may return a nucert::DrawnToken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "nucert/plugin.h"

#define NUCERT_TESTS(suite, ...)                            \
  [[maybe_unused]] static const bool nucert_tests_##suite = \
      ::nucert::register_tests(#suite, __FILE__, __LINE__, __VA_ARGS__)

namespace nucert {

// The names are those of the command line and the protocol. An unknown one fails a test.
struct TestOptions {
  std::string level = "faithful";
  std::string effort = "quick";
  std::string input = "logits";
  std::string scan = "id";
  std::vector<std::string> features = {"masks"};
  std::vector<std::string> departures = {};
  std::vector<std::string> waive = {};
  std::size_t least_vocab = 1;
  std::size_t most_vocab = 262144;
  double max_logit = std::numeric_limits<double>::max();
  std::uint64_t seed = 1;
  std::string like = {};                // An engine whose chain, history and departures to declare.
  std::vector<std::string> chain = {};  // The links in order. Empty is the default chain.
  std::string logprobs = {};            // Where they are taken: "raw", "final" or a link.
  std::string declare = {};  // Other keys of the describe reply as JSON, such as history or ranges.
  // What a filtered row holds: "probs", "weights", "logits", or "mask" to have only its set judged.
  // By default it is "logits" if the input is, and otherwise "weights".
  std::string returns = {};
};

// A token with what a trainer needs beside it.
struct DrawnToken {
  std::int64_t token;
  std::optional<double> logprob = {};  // Given if, and only if, TestOptions::logprobs is set.
  // The set that it was drawn from, in any order. A loop cannot give it.
  std::optional<std::vector<std::int64_t>> kept = {};
};

namespace gtest_detail {

struct Call {
  const std::vector<std::vector<double>>& rows;
  const std::vector<double>& draws;
  const nucert_settings_v2& settings;

  std::uint32_t seed;
  std::size_t count;
  std::int64_t eos_token_id;
  std::int64_t max_new_tokens;
  const nucert_scenario_v2* scenario;
};

struct Answer {
  template <class Token>
  void add(Token token) {
    if constexpr (std::is_same_v<Token, DrawnToken>) {
      tokens.push_back(token.token);
      if (token.logprob) logprobs.push_back(*token.logprob);
      if (token.kept) kept_sets.push_back(std::move(*token.kept));
    } else {
      tokens.push_back(static_cast<std::int64_t>(token));
    }
  }

  std::vector<std::int64_t> tokens = {};
  bool input_changed = false;
  std::vector<double> logprobs = {};
  std::vector<std::vector<std::int64_t>> kept_sets = {};
  std::optional<std::vector<double>> row = {};
  bool float_row = false;
  std::vector<Answer> members = {};  // One for each request of a scenario.
};

struct Function {
  const char* op;
  bool float_rows;
  bool float_arithmetic;
  bool in_place;
  std::function<Answer(const Call&)> answer;
  bool returns_row = false;
};

bool register_function(const char* suite, const char* file, int line, const Function& function,
                       const TestOptions& options);

// The float or double in a parameter such as const std::vector<std::vector<float>>&.
template <class Parameter, class Plain = std::remove_cvref_t<Parameter>>
constexpr auto scalar_in() {
  if constexpr (requires { typename Plain::value_type; }) {
    return scalar_in<typename Plain::value_type>();
  } else {
    return std::conditional_t<std::is_same_v<Plain, float>, float, double>{};
  }
}

template <class Parameter>
auto top_p_for(const Call& call) {
  if constexpr (std::is_same_v<std::remove_cvref_t<Parameter>, nucert_settings_v2>) {
    return call.settings;
  } else if constexpr (std::is_same_v<std::remove_cvref_t<Parameter>, nucert_settings>) {
    return nucert_settings{call.settings.top_p, call.settings.temperature, call.settings.top_k};
  } else {
    return static_cast<decltype(scalar_in<Parameter>())>(call.settings.top_p);
  }
}

template <class T>
std::vector<T> narrowed(const std::vector<double>& values) {
  return {values.begin(), values.end()};
}

// By bytes, since NaN differs from itself.
template <class T>
bool differ(const std::vector<T>& left, const std::vector<T>& right) {
  return left.size() != right.size() ||
         (!left.empty() && std::memcmp(left.data(), right.data(), left.size() * sizeof(T)) != 0);
}

template <class Result, class Row, class TopP>
Answer answer_with(const std::function<Result(Row, TopP)>& filter, const Call& call) {
  using T = decltype(scalar_in<Row>());
  std::vector<T> row = narrowed<T>(call.rows.front());
  Answer answer;
  const auto take_row = [&](const auto& filtered) {
    answer.row.emplace(filtered.begin(), filtered.end());
    answer.float_row = std::is_same_v<decltype(scalar_in<decltype(filtered)>()), float>;
  };
  if constexpr (std::is_void_v<Result>) {
    static_assert(!std::is_same_v<Row, std::vector<T>>, "a filter cannot mask a copy of its row");
    filter(row, top_p_for<TopP>(call));
    take_row(row);
  } else if constexpr (std::is_floating_point_v<typename std::remove_cvref_t<Result>::value_type>) {
    take_row(filter(row, top_p_for<TopP>(call)));
  } else {
    using Id = typename std::remove_cvref_t<Result>::value_type;
    static_assert(std::is_integral_v<Id> && sizeof(Id) > 1,
                  "a filter must return the kept IDs or the filtered row, or filter it in place");
    for (const Id id : filter(row, top_p_for<TopP>(call)))
      answer.tokens.push_back(static_cast<std::int64_t>(id));
  }
  answer.input_changed = differ(row, narrowed<T>(call.rows.front()));
  return answer;
}

template <class Result, class Row, class TopP, class Chance>
Answer answer_with(const std::function<Result(Row, TopP, Chance)>& sample, const Call& call) {
  using Source = std::remove_cvref_t<Chance>;
  const auto original = narrowed<decltype(scalar_in<Row>())>(call.rows.front());
  Answer answer;
  const auto add = [&](Source& source) {
    auto row = original;  // NOLINT(performance-unnecessary-copy-initialization): it may be written.
    answer.add(sample(row, top_p_for<TopP>(call), source));
    answer.input_changed |= differ(row, original);
  };
  if constexpr (std::is_floating_point_v<Source>) {
    for (Source draw : narrowed<Source>(call.draws)) add(draw);
  } else {
    Source generator(call.seed);
    while (answer.tokens.size() < call.count) add(generator);
  }
  return answer;
}

template <class Result, class Rows, class Draws, class TopP, class Eos, class Limit>
Answer answer_with(const std::function<Result(Rows, Draws, TopP, Eos, Limit)>& generate,
                   const Call& call) {
  using T = decltype(scalar_in<Rows>());
  using Draw = decltype(scalar_in<Draws>());
  // An integer that the parameter cannot hold becomes the nearest one that it can.
  const auto held = []<class Integer>(std::int64_t value, Integer) {
    using Limits = std::numeric_limits<Integer>;
    return std::cmp_less(value, Limits::min()) ? (std::is_signed_v<Integer> ? Limits::min() : 0)
           : std::cmp_greater(value, Limits::max()) ? Limits::max()
                                                    : static_cast<Integer>(value);
  };
  std::vector<std::vector<T>> rows;
  rows.reserve(call.rows.size());
  for (const std::vector<double>& row : call.rows) rows.push_back(narrowed<T>(row));
  std::vector<Draw> draws = narrowed<Draw>(call.draws);
  Answer answer;
  // Below zero, EOS matches no token.
  const std::int64_t eos = call.eos_token_id < 0 && std::is_unsigned_v<std::remove_cvref_t<Eos>>
                               ? std::numeric_limits<std::int64_t>::max()
                               : call.eos_token_id;
  for (const auto& token :
       generate(rows, draws, top_p_for<TopP>(call), held(eos, std::remove_cvref_t<Eos>{}),
                held(call.max_new_tokens, std::remove_cvref_t<Limit>{})))
    answer.add(token);
  answer.input_changed =
      rows.size() != call.rows.size() || differ(draws, narrowed<Draw>(call.draws));
  for (std::size_t step = 0; step < rows.size() && !answer.input_changed; ++step)
    answer.input_changed = differ(rows[step], narrowed<T>(call.rows[step]));
  return answer;
}

template <class Result, class Row, class... Rest>
Function describe(const std::function<Result(Row, Rest...)>& function) {
  constexpr std::size_t kParameters = 1 + sizeof...(Rest);
  static_assert(kParameters == 2 || kParameters == 3 || kParameters == 5,
                "the function must have one of the shapes at the top of nucert/gtest.h");
  using Last = std::remove_cvref_t<std::tuple_element_t<sizeof...(Rest), std::tuple<Row, Rest...>>>;
  constexpr bool kFloatRows = std::is_same_v<decltype(scalar_in<Row>()), float>;
  constexpr bool kReturnsIds = requires {
    requires std::is_integral_v<typename std::remove_cvref_t<Result>::value_type>;
  };
  return {kParameters == 2                 ? "nucleus"
          : kParameters == 5               ? "generate"
          : std::is_floating_point_v<Last> ? "sample"
                                           : "sample_seeded",
          kFloatRows,
          (kFloatRows || ... || std::is_same_v<decltype(scalar_in<Rest>()), float>),
          std::is_void_v<Result>,
          [function](const Call& call) { return answer_with(function, call); },
          kParameters == 2 && !kReturnsIds};
}

// The tables are exact in float, and the engine is allowed float's rounding.
template <class Result>
Function describe(const std::function<Result(const nucert_scenario_v2&)>& play) {
  return {"scenario", true, true, false, [play](const Call& call) {
            Answer answer;
            for (const auto& tokens : play(*call.scenario)) {
              answer.members.emplace_back();
              for (const auto& token : tokens) answer.members.back().add(token);
            }
            return answer;
          }};
}

}  // namespace gtest_detail

// What NUCERT_TESTS calls. The first of the tests to run certifies, and the rest share that run.
template <class Callable>
bool register_tests(const char* suite, const char* file, int line, Callable callable,
                    const TestOptions& options = {}) {
  return gtest_detail::register_function(
      suite, file, line, gtest_detail::describe(std::function(std::move(callable))), options);
}

}  // namespace nucert
