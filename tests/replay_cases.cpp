// Checks the sampler against the `expect` of case files, on every vector target of this CPU.
// It needs only src/ and a JSON header, so it can be cross-compiled where the harness cannot.
#include <cstdio>
#include <fstream>

#include <nlohmann/json.hpp>

#include "certify/subjects/float_mode.h"
#include "certify/subjects/row_type.h"
#include "harness/model/native_row.h"
#include "nucert/sampler.h"
#include "src/vector_targets.h"

namespace {

using nlohmann::json;
using namespace nucert;

struct Row {
  Row(const json& numbers, const std::string& dtype_name) {
    using enum harness::Dtype;
    const harness::Dtype dtype = dtype_name == "f64"    ? kF64
                                 : dtype_name == "f32"  ? kF32
                                 : dtype_name == "bf16" ? kBf16
                                                        : kF16;
    std::vector<double> values;
    for (const json& number : numbers)
      values.push_back(number.is_string() ? std::stod(number.get<std::string>())
                                          : number.get<double>());
    bytes.resize(values.size() * sizeof(double));
    write_native(values, dtype, bytes.data());
    view = {bytes.data(), values.size(), harness::row_type(dtype)};
  }
  std::vector<std::byte> bytes;
  RowView view;
};

json answer(const json& request, harness::FloatMode mode) {
  const bool probs = request.contains("probs");
  const Settings settings{request.at("top_p"), request.value("temperature", 1.0),
                          request.value("top_k", 0), probs ? Input::kProbabilities : Input::kLogits,
                          request.value("scan", "id") == "id" ? Scan::kId : Scan::kRank};
  std::vector<Row> rows;
  for (const json& row : request.contains("step_logits")
                             ? request.at("step_logits")
                             : json::array({request.at(probs ? "probs" : "logits")}))
    rows.emplace_back(row, request.value("dtype", "f64"));
  std::vector<RowView> views;
  views.reserve(rows.size());
  for (const Row& row : rows) views.push_back(row.view);
  const std::vector<double> draws =
      request.value("draws", request.value("random_values", json::array()));

  const harness::ScopedFloatMode scoped(mode);
  Sampler sampler;
  try {
    if (request.at("op") == "generate")
      return {{"tokens", sampler.generate(views, draws, settings, request.at("eos_token_id"),
                                          request.at("max_new_tokens"))}};
    if (request.at("op") == "nucleus") {
      const std::span<const Token> kept = sampler.nucleus(views[0], settings);
      return {{"ids", std::vector(kept.begin(), kept.end())}};
    }
    std::vector<Token> tokens(draws.size());
    sampler.sample(views[0], settings, draws, tokens);
    return {{"tokens", tokens}};
  } catch (const InvalidInput&) {
    return {{"error", true}};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int passed = 0;
  int failed = 0;
  for (int file = 1; file < argc; ++file) {
    std::ifstream lines(argv[file]);
    for (std::string line; std::getline(lines, line);) {
      const json request = json::parse(line);
      for (const detail::VectorTarget target : detail::vector_targets()) {
        detail::use_vector_target(target);
        const bool right =
            answer(request, static_cast<harness::FloatMode>(passed / 7 % harness::kFloatModes)) ==
            request.at("expect");
        if (!right) std::printf("wrong on %s: %.200s\n", target.name, line.c_str());
        ++(right ? passed : failed);
      }
    }
  }
  for (const detail::VectorTarget target : detail::vector_targets())
    std::printf("%s ", target.name);
  std::printf("\n%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
