// The readers of outside text and files. The program's name says which. A reader may refuse its
// input with InputError; any other exception, like any broken invariant, is a finding.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/formats/row_file.h"
#include "certify/subjects/production_subject.h"
#include "fuzz/target_name.h"
#include "harness/generate/stored.h"
#include "properties/properties.h"

namespace nucert::harness::fuzz {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// Whatever is read can be written and read back, and the production sampler passes it.
void read_cases(std::string_view bytes) {
  ProductionSubject subject;
  const Terms terms{subject.description(), Level::kExact};
  for (const Trial& trial : trials_of(read_case_file({"input", bytes}))) {
    for (const Case& request : trial) {
      const std::string line = write_request(request);
      const std::optional<Case> again = read_request(line);
      require(again && write_request(*again) == line);
      const std::optional<Case> fitted = fit_to_subject(request, terms);
      if (!fitted || fitted->members().front().tokens_due() > 100) continue;
      require(assess({*fitted}, ask(subject, {*fitted}), terms).failures.empty());
    }
  }
}

// A subject's line is read as the reply to each kind of request, and judged.
void read_replies(std::string_view line) {
  const Terms terms{whole_contract("subject")};
  const Case filter{.op = Op::kNucleus, .settings = {.top_p = 0.7}, .rows = {{1, 0, 1, -2}}};
  const Case sample{
      .op = Op::kSample, .settings = filter.settings, .rows = filter.rows, .draws = {0.25, 0.75}};
  const Case loop{.op = Op::kGenerate,
                  .rows = {{0, 0}, {0, 1, 2}},
                  .draws = sample.draws,
                  .eos_token_id = 1,
                  .max_new_tokens = 2};
  const ScenarioRequest decoded{.settings = {.prompt_tokens = {0}, .logprobs = Point::kRaw},
                                .seed = 1,
                                .max_new_tokens = 3,
                                .constraints = {.eos_token_id = 1, .min_tokens = 1}};
  const Case scenario{
      .op = Op::kScenario,
      .rows = filter.rows,
      .scenario = {{decoded, decoded}, {{Event::Kind::kAdd, 0}, {Event::Kind::kAdd, 1}}}};
  for (const Case& request :
       {filter, sample, loop, scenario, Case{.op = Op::kBatch, .requests = {sample, sample}}}) {
    assess({request}, std::vector{read_reply(line, request)}, terms);
  }
  const Description description = read_description(line);
  require(description.least_vocab <= description.most_vocab &&
          !description.ops_in_effect().empty());
}

void read_all(const RowFile& file) {
  for (std::size_t row = 0; row < file.count; ++row) file.row(row);
}

void read_text_rows(std::string_view bytes) {
  const auto setting = [](std::size_t choice) {
    return choice % 3 == 0 ? std::nullopt : std::optional(choice % 3 == 1);
  };
  read_all(read_row_file({"input", bytes}, {.header = setting(bytes.size()),
                                            .index_column = setting(bytes.size() / 3),
                                            .decimal_comma = setting(bytes.size() / 9),
                                            .comments = setting(bytes.size() / 27),
                                            .note = [](const std::string&) {},
                                            .setting_keys = {"top_k"}}));
}

}  // namespace
}  // namespace nucert::harness::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace nucert::harness;
  static const std::map<std::string_view, void (*)(std::string_view)> readers = {
      {"cases", fuzz::read_cases},
      {"replies", fuzz::read_replies},
      {"text_rows", fuzz::read_text_rows},
      {"npy",
       [](std::string_view bytes) {
         fuzz::read_all(read_npy({"input", bytes}));
       }},
      {"safetensors",
       [](std::string_view bytes) {
         fuzz::read_all(read_safetensors({"input", bytes}, ""));
       }},
  };
  static const auto read = fuzz::entry_of_this_target(readers).second;
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const InputError&) {  // A refusal is a right answer.
  }
  return 0;
}
