#include "certify/commands/step_input.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <numeric>
#include <utility>

#include "certify/formats/case_file.h"
#include "certify/formats/chain_json.h"
#include "certify/formats/protocol_json.h"
#include "certify/runner/archive.h"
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
  if (!request.is_for_sampler())
    throw InputError(file.name + " holds a " + std::string(name_of(request.op)) +
                     ", which has no one step to show; nucert serve --reference answers it");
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

// Lays keys of a request over a case. The protocol's reader is the one that knows the settings.
void override_keys(Case& request, const std::map<std::string, std::string>& keys) {
  Json object = from_case({.settings = request.settings, .rows = {{}}});
  for (const auto& [key, value] : keys) object[key] = parse_json(value);
  request.settings = to_case(object).settings;
  if (const Json* eos = optional_key(object, "eos_token_id"))
    request.eos_token_id = to_integer(*eos, "eos_token_id");
  if (const Json* most = optional_key(object, "max_new_tokens"))
    request.max_new_tokens = to_integer(*most, "max_new_tokens");
}

// A JSON file of rows may hold settings too. Those that no flag overrides apply.
void apply_file_settings(StepInput& input, const StepFlags& flags) {
  std::map<std::string, std::string> keys;
  for (const auto& [key, value] : input.rows.settings) {
    const bool draws = key == "random_values";
    if (draws ? flags.draws || flags.seed : flags.keys.contains(key)) continue;
    if (!value)
      throw InputError("the rows differ in " + key + "; pass " + flag_for(key) +
                       " to set it for all");
    if (draws) {
      input.request.draws = to_numbers(parse_json(*value), key);
      input.has_draws = true;
    }
    keys[key] = *value;
  }
  override_keys(input.request, keys);
}

StepInput from_rows(const FileBytes& file, const StepFlags& flags) {
  RowFileOptions options = flags.rows;
  options.setting_keys.emplace_back("random_values");
  RowFile rows = read_row_file(file, options);
  const auto chain = flags.keys.find("chain");
  if (!flags.keys.contains("top_p") &&
      (chain == flags.keys.end() || to_chain(parse_json(chain->second)).has(Link::kTopP)))
    throw InputError(file.name + " holds rows, so --top-p is needed");
  if (!rows.input && !flags.probs && looks_like_probs(rows.row(0)))
    std::cerr
        << "nucert: the first row sums to 1, but is read as logits; pass --probs if it is not\n";
  const Case request{.op = Op::kGenerate,
                     .settings = {.input = rows.input.value_or(Input::kLogits)},
                     .dtype = rows.dtype,
                     .max_new_tokens = std::numeric_limits<std::int64_t>::max()};
  StepInput input{request, std::move(rows), false, 1};
  try {
    apply_file_settings(input, flags);
  } catch (const InputError& error) {
    throw InputError(file.name + ": " + error.what());
  }
  return input;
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
  const FileBytes file = unpacked(open_file(flags.file), flags.rows.tensor);
  StepInput input = holds_cases(file) ? from_cases(file, case_index) : from_rows(file, flags);
  Case& request = input.request;
  override_keys(request, flags.keys);
  Settings& settings = request.settings;
  if (flags.probs) settings.input = Input::kProbs;
  if (settings.input == Input::kProbs && flags.keys.contains("temperature") &&
      settings.temperature != 1)
    throw InputError("--temperature applies to logits, not to probs");
  // The contract would ignore such a setting, which is never what someone who types it means.
  for (const Link link : Chain()) {
    const std::string key(name_of(link));
    const reference::LinkRule& rule = reference::rule_of(link);
    if (flags.keys.contains(key) && !settings.chain.has(link) && rule.value(settings) != rule.off)
      throw InputError(flag_for(key) + " is given, but the chain leaves out " + key);
  }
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
