#include "certify/commands/step_flags.h"

#include <algorithm>
#include <iostream>

#include "certify/commands/flag_values.h"
#include "certify/formats/json.h"
#include "certify/reports/safe_text.h"

namespace nucert::harness {
namespace {

using Text = const std::string&;
using Read = Json (*)(Text flag, Text text);

Json real(Text flag, Text text) { return from_number(number_flag(flag, text)); }
Json whole(Text flag, Text text) { return integer_flag(flag, text); }
Json scan(Text flag, Text text) { return name_of(choice<Scan>(flag, text)); }
Json point(Text flag, Text text) { return name_of(choice<Point>(flag, text)); }

// A list with commas, which may be empty.
template <Read kReadItem>
Json list(Text flag, Text text) {
  Json items = Json::array();
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    items.push_back(kReadItem(flag, text.substr(start, end - start)));
    start = end + 1;
  }
  return items;
}

Json link(Text flag, Text text) { return name_of(choice<Link>(flag, text)); }

Json bias(Text flag, Text text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos)
    throw InputError(flag + " takes TOKEN:BIAS pairs, such as 7:-inf,12:0.5, but has " + text);
  return Json::array({whole(flag, text.substr(0, colon)), real(flag, text.substr(colon + 1))});
}

Json object(Text flag, Text text) {
  try {
    return parse_json(text);
  } catch (const InputError& error) {
    throw InputError(flag + " takes JSON: " + error.what());
  }
}

// Two switches that answer one question.
void add_switches(std::vector<Flag>& flags, std::optional<bool>& answer, Text yes, Text yes_help,
                  Text no, Text no_help) {
  flags.push_back({yes, "", yes_help, [&answer](Text, Text) { answer = true; }});
  flags.push_back({no, "", no_help, [&answer](Text, Text) { answer = false; }, yes});
}

}  // namespace

std::string flag_for(std::string key) {
  if (key == "eos_token_id") return "--eos";
  if (key == "random_values") return "--draws";
  std::replace(key.begin(), key.end(), '_', '-');
  return "--" + key;
}

std::vector<Flag> row_file_flags(RowFileOptions& options) {
  options.note = [](Text text) { std::cerr << "nucert: " << printable(text) << "\n"; };
  std::vector<Flag> flags;
  add_switches(flags, options.header, "--header", "A table's first line is a header", "--no-header",
               "It is a row");
  add_switches(flags, options.index_column, "--index-column", "A table's first column is an index",
               "--no-index-column", "It holds values");
  add_switches(flags, options.decimal_comma, "--decimal-comma", "A table's numbers look like 0,5",
               "--decimal-point", "They look like 0.5 or 1,000.5");
  add_switches(flags, options.comments, "--comments",
               "A line that starts with # or // is a comment", "--no-comments", "It is a row");
  flags.push_back({"--tensor", "NAME", "Which array of a .npz, PyTorch or .safetensors file",
                   [&](Text, Text text) { options.tensor = text; }});
  return flags;
}

std::vector<Flag> step_flags(StepFlags& step) {
  std::vector<Flag> flags;
  const auto add_key = [&](Text key, Text value_name, std::string_view help, Read read) {
    step.rows.setting_keys.push_back(key);
    flags.push_back(
        {flag_for(key), value_name, std::string(help), [&step, key, read](Text flag, Text text) {
           step.keys[key] = json_text(read(flag, text));
         }});
  };
  add_key("top_p", "P", "Needed with rows, unless --chain leaves it out", real);
  add_key("temperature", "T", "Default 1; 0 is greedy", real);
  add_key("top_k", "K", "Default 0, off", whole);
  add_key("min_p", "M", "Default 0, off", real);
  add_key("logit_bias", "TOKEN:BIAS,...", "Added to logits; -inf masks", list<bias>);
  add_key("repetition_penalty", "R", "Default 1, off", real);
  add_key("presence_penalty", "A", "Default 0, off", real);
  add_key("frequency_penalty", "F", "Default 0, off", real);
  add_key("prompt_tokens", "TOKEN,...", "The prompt, for the penalties", list<whole>);
  add_key("output_tokens", "TOKEN,...", "The output so far, for the penalties", list<whole>);
  add_key("history", "JSON", R"(What the penalties read, such as {"window": 64})", object);
  add_key("chain", "LINK,...", "The links to run, in order, such as min_p,top_p", list<link>);
  add_key("logprobs", "POINT", "Give log-probabilities too: raw, final, or after a link", point);
  add_key("scan", "ORDER", "id (default) or rank", scan);
  add_key("eos_token_id", "TOKEN", "Stop after this token", whole);
  add_key("max_new_tokens", "N", "Stop after this many", whole);
  flags.push_back(
      {"--draws", "U,U,...", "One draw in [0, 1) for each row", [&](Text flag, Text text) {
         if (!step.draws) step.draws.emplace();
         for (const double draw : numbers_flag(flag, text)) step.draws->push_back(draw);
       }});
  flags.push_back(
      {"--seed", "N", "Draw from a 64-bit Mersenne Twister instead",
       [&](Text flag, Text text) { step.seed = static_cast<std::int64_t>(seed_flag(flag, text)); },
       "--draws"});
  flags.push_back(
      {"--probs", "", "The rows are probabilities", [&](Text, Text) { step.probs = true; }});
  for (Flag& flag : row_file_flags(step.rows)) flags.push_back(std::move(flag));
  return flags;
}

}  // namespace nucert::harness
