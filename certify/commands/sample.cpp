#include <iostream>

#include "certify/commands/step_input.h"
#include "certify/formats/input_error.h"
#include "certify/subjects/production_subject.h"

namespace nucert::harness {

int sample_command(const StepFlags& flags) {
  const StepInput input = load_step_input(flags, 0);
  const Case& request = input.request;
  if (input.cases_in_file > 1)
    throw InputError(flags.file + " holds " + std::to_string(input.cases_in_file) +
                     " cases, but sample takes one; nucert replay runs many");
  if (!input.has_draws && request.op != Op::kNucleus)
    throw InputError(flags.file + " holds rows, so --draws U,U,... or --seed N is needed");

  ProductionSubject sampler;
  const auto tokens_for = [&](Op op, std::vector<Values> rows, Values draws,
                              const std::string& where) {
    const Reply reply = sampler.answer({.op = op,
                                        .settings = request.settings,
                                        .dtype = request.dtype,
                                        .rows = std::move(rows),
                                        .draws = std::move(draws)});
    if (reply.kind != Reply::Kind::kAnswer) throw InputError(where + reply.why);
    return reply.tokens;
  };
  const Values draws = input.draws();
  std::vector<Id> tokens;
  if (request.generates()) {
    tokens_for(Op::kGenerate, {}, {}, "");  // The settings are checked even if no step runs.
    // One row at a time, so that a mapped file is never held whole.
    tokens = reference::generate(input.rows.count, draws.size(), request.eos_token_id,
                                 request.max_new_tokens, [&](std::size_t step) {
                                   return tokens_for(
                                              Op::kSample, {input.rows.row(step)}, {draws[step]},
                                              flags.file + ": step " + std::to_string(step) + ": ")
                                       .front();
                                 });
  } else {
    tokens = tokens_for(request.op == Op::kNucleus ? Op::kNucleus : Op::kSample,
                        {input.rows.row(0)}, draws, flags.file + ": ");
  }
  std::string text;
  for (const Id token : tokens) text += (text.empty() ? "" : ", ") + std::to_string(token);
  std::cout << "[" << text << "]\n";
  return kDone;
}

}  // namespace nucert::harness
