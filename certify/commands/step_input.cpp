#include "certify/commands/step_input.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <numeric>
#include <utility>

#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "harness/model/counting_generator.h"

namespace nucert::harness {
namespace {

// A case is JSON with top_p; a file of rows is anything else.
bool holds_cases(const FileBytes& file) {
  try {
    if (file.bytes.starts_with("\x93NUMPY") || file.name.ends_with(".safetensors")) return false;
    if (file.bytes.find('{') == std::string_view::npos) return false;  // Spares decoding a table.
    const std::string text = decode_text(file);
    const std::size_t key = std::min(text.find("\"top_p\""), text.find("\"verdict\""));
    return key != std::string::npos && text.find('{') < key;
  } catch (const InputError&) {
    return false;
  }
}

StepInput from_cases(const FileBytes& file, std::size_t case_index) {
  std::vector<Case> cases;
  for (const Trial& trial : trials_of(read_case_file(file))) {
    for (const Case& request : trial)
      cases.insert(cases.end(), request.members().begin(), request.members().end());
  }
  if (case_index >= cases.size())
    throw InputError(file.name + " holds " + std::to_string(cases.size()) +
                     " cases, so there is no case " + std::to_string(case_index));
  Case request = std::move(cases[case_index]);
  const auto rows = std::make_shared<std::vector<Values>>(std::exchange(request.rows, {}));
  return {request,
          {rows->size(), [rows](std::size_t index) { return rows->at(index); }, request.dtype},
          request.op != Op::kNucleus,
          cases.size()};
}

bool looks_like_probs(const Values& row) {
  const auto is_probability = [](double value) { return value >= 0 && value < 1; };
  return std::all_of(row.begin(), row.end(), is_probability) &&
         std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 1e-3;
}

StepInput from_rows(const FileBytes& file, const StepFlags& flags) {
  RowFile rows = read_row_file(file, flags.rows);
  if (!flags.top_p) throw InputError(file.name + " holds rows, so --top-p is needed");
  if (!rows.input && !flags.probs && looks_like_probs(rows.row(0)))
    std::cerr
        << "nucert: the first row sums to 1, but is read as logits; pass --probs if it is not\n";
  const Case request{.op = Op::kGenerate,
                     .settings = {.input = rows.input.value_or(Input::kLogits)},
                     .dtype = rows.dtype,
                     .max_new_tokens = std::numeric_limits<std::int64_t>::max()};
  return {request, std::move(rows), false, 1};
}

}  // namespace

Values StepInput::draws() const {
  if (!request.seeded()) return request.draws;
  CountingGenerator generator(request.seed);
  Values made(request.generates() ? rows.count : static_cast<std::size_t>(request.count));
  for (double& draw : made) draw = generator.draw();
  return made;
}

StepInput load_step_input(const StepFlags& flags, std::size_t case_index) {
  const FileBytes file = open_file(flags.file);
  StepInput input = holds_cases(file) ? from_cases(file, case_index) : from_rows(file, flags);
  Case& request = input.request;
  Settings& settings = request.settings;
  settings = {flags.top_p.value_or(settings.top_p),
              flags.temperature.value_or(settings.temperature),
              flags.top_k.value_or(settings.top_k), flags.probs ? Input::kProbs : settings.input,
              flags.scan.value_or(settings.scan)};
  if (settings.input == Input::kProbs && flags.temperature.value_or(1) != 1)
    throw InputError("--temperature applies to logits, not to probs");
  request.eos_token_id = flags.eos.value_or(request.eos_token_id);
  request.max_new_tokens = flags.max_new_tokens.value_or(request.max_new_tokens);
  if (flags.draws) {
    request.op = request.generates() ? Op::kGenerate : Op::kSample;
    request.draws = *flags.draws;
  } else if (flags.seed) {
    request.count =
        std::max<std::int64_t>({request.count, static_cast<std::int64_t>(request.draws.size()), 1});
    request.op = request.generates() ? Op::kGenerateSeeded : Op::kSampleSeeded;
    request.seed = *flags.seed;
  }
  input.has_draws = input.has_draws || flags.draws || flags.seed;
  return input;
}

}  // namespace nucert::harness
