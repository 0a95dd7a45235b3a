#include <cmath>
#include <iostream>

#include <fmt/ranges.h>

#include "certify/commands/step_input.h"
#include "certify/formats/input_error.h"
#include "certify/subjects/production_subject.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// JSON has no number for the logarithm of a probability that is too small for a double.
std::string log_text(double value) {
  return std::isinf(value) ? "\"-Infinity\"" : exact_text(value);
}

}  // namespace

int sample_command(const StepFlags& flags) {
  const StepInput input = load_step_input(flags, 0);
  const Case& request = input.request;
  if (input.cases_in_file > 1)
    throw InputError(flags.file + " holds " + std::to_string(input.cases_in_file) +
                     " cases, but sample takes one; nucert replay runs many");
  if (!input.has_draws && request.op != Op::kNucleus)
    throw InputError(flags.file + " holds rows, so --draws U,U,... or --seed N is needed");

  ProductionSubject sampler;
  Settings settings = request.settings;
  std::vector<std::string> logprobs;
  const auto tokens_for = [&](Op op, std::vector<Values> rows, Values draws,
                              const std::string& where) {
    const Reply reply = sampler.answer({.op = op,
                                        .settings = settings,
                                        .dtype = request.dtype,
                                        .rows = std::move(rows),
                                        .draws = std::move(draws)});
    if (reply.kind != Reply::Kind::kAnswer) throw InputError(where + reply.why);
    for (const double value : reply.logprobs) logprobs.push_back(log_text(value));
    return reply.tokens;
  };
  const Values draws = input.draws();
  std::vector<Id> tokens;
  if (request.generates()) {
    tokens_for(Op::kGenerate, {}, {}, "");  // The settings are checked even if no step runs.
    // One row at a time, so that a mapped file is never held whole.
    const auto next_token = [&](std::size_t step) {
      const std::string where = flags.file + ": step " + std::to_string(step) + ": ";
      const Id token =
          tokens_for(Op::kSample, {input.rows.row(step)}, {draws[step]}, where).front();
      if (reference::reads_history(settings)) settings.output_tokens.push_back(token);
      return token;
    };
    tokens = reference::generate(input.rows.count, draws.size(), request.eos_token_id,
                                 request.max_new_tokens, next_token);
  } else {
    tokens = tokens_for(request.op == Op::kNucleus ? Op::kNucleus : Op::kSample,
                        {input.rows.row(0)}, draws, flags.file + ": ");
  }
  if (settings.logprobs && request.op != Op::kNucleus) {
    std::cout << fmt::format(R"({{"tokens": [{}], "logprobs": [{}]}})", fmt::join(tokens, ", "),
                             fmt::join(logprobs, ", "));
  } else {
    std::cout << fmt::format("[{}]", fmt::join(tokens, ", "));
  }
  std::cout << "\n";
  return kDone;
}

}  // namespace nucert::harness
