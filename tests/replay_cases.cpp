// Checks the sampler against the `expect` of case files, on every vector target of this CPU.
// It needs only src/ and a JSON header, so it can be cross-compiled where the harness cannot.
#include <cmath>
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

double number_of(const json& number) {
  return number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>();
}

Link link_of(const std::string& name) {
  for (const Link link : kDefaultLinks) {
    if (name == link_name(link)) return link;
  }
  throw InvalidInput("no link is called " + name);
}

// The storage behind a request's chain.
class ChainOf {
 public:
  explicit ChainOf(const json& request)
      : prompt_(request.value("prompt_tokens", Ids())),
        output_(request.value("output_tokens", Ids())) {
    for (const json& name : request.value("chain", json::array())) links_.push_back(link_of(name));
    for (const json& pair : request.value("logit_bias", json::array()))
      biases_.push_back({pair.at(0), number_of(pair.at(1))});
    const auto setting = [&](const char* name, double off) {
      return number_of(request.value(name, json(off)));
    };
    const json history = request.value("history", json::object());
    const auto reads = [&](const char* name, const char* usual) {
      return history.value(name, usual) == "all" ? Reads::kAll : Reads::kOutput;
    };
    chain_ = {
        .top_p = setting("top_p", 1),
        .temperature = setting("temperature", 1),
        .top_k = request.value("top_k", std::int64_t{0}),
        .min_p = setting("min_p", 0),
        .logit_bias = biases_,
        .repetition_penalty = setting("repetition_penalty", 1),
        .presence_penalty = setting("presence_penalty", 0),
        .frequency_penalty = setting("frequency_penalty", 0),
        .history = {reads("repetition_penalty", "all"), reads("presence_penalty", "output"),
                    reads("frequency_penalty", "output"), history.value("window", std::int64_t{0})},
        .prompt_tokens = prompt_,
        .output_tokens = output_,
        .input = request.contains("probs") ? Input::kProbabilities : Input::kLogits,
        .scan = request.value("scan", "id") == "id" ? Scan::kId : Scan::kRank};
    if (request.contains("chain")) chain_.links = links_;
  }
  const Chain& operator*() const { return chain_; }

 private:
  using Ids = std::vector<std::int64_t>;
  Ids prompt_;
  Ids output_;
  std::vector<Link> links_;
  std::vector<Bias> biases_;
  Chain chain_;
};

LogProbabilityPoint point_of(const std::string& name) {
  return name == "raw"     ? LogProbabilityPoint::raw()
         : name == "final" ? LogProbabilityPoint::final_()
                           : LogProbabilityPoint::after(link_of(name));
}

struct Row {
  Row(const json& numbers, const std::string& dtype_name) {
    using enum harness::Dtype;
    const harness::Dtype dtype = dtype_name == "f64"    ? kF64
                                 : dtype_name == "f32"  ? kF32
                                 : dtype_name == "bf16" ? kBf16
                                                        : kF16;
    std::vector<double> values;
    for (const json& number : numbers) values.push_back(number_of(number));
    bytes.resize(values.size() * sizeof(double));
    write_native(values, dtype, bytes.data());
    view = {bytes.data(), values.size(), harness::row_type(dtype)};
  }
  std::vector<std::byte> bytes;
  RowView view;
};

json answer(const json& request, harness::FloatMode mode) {
  const bool probs = request.contains("probs");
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

  try {
    const ChainOf chain(request);
    const LogProbabilityPoint point = point_of(request.value("logprobs", "final"));
    std::vector<double> logs(draws.size());
    const harness::ScopedFloatMode scoped(mode);
    Sampler sampler;
    if (request.at("op") == "generate") {
      const std::vector<Token> tokens =
          sampler.generate_chain(views, draws, *chain, request.at("eos_token_id"),
                                 request.at("max_new_tokens"), point, logs);
      return {{"tokens", tokens}, {"logprobs", logs}};
    }
    if (request.at("op") == "nucleus") {
      const std::span<const Token> kept = sampler.nucleus_chain(views[0], *chain);
      return {{"ids", std::vector(kept.begin(), kept.end())}};
    }
    std::vector<Token> tokens(draws.size());
    sampler.sample_chain(views[0], *chain, draws, tokens, point, logs);
    return {{"tokens", tokens}, {"logprobs", logs}};
  } catch (const InvalidInput&) {
    return {{"error", true}};
  }
}

bool matches(json given, json expected) {
  // The stored log-probabilities are good to 1e-11, and the sampler's to 1e-12.
  const json logs = expected.value("logprobs", json::array());
  for (std::size_t i = 0; i < logs.size(); ++i) {
    const json& value = given["logprobs"][i];
    if (!value.is_number() || !(std::abs(value.get<double>() - number_of(logs[i])) <= 1.1e-11))
      return false;
  }
  given.erase("logprobs");
  expected.erase("logprobs");
  return given == expected;
}

}  // namespace

int main(int argc, char** argv) try {
  int passed = 0;
  int failed = 0;
  for (int file = 1; file < argc; ++file) {
    std::ifstream lines(argv[file]);
    for (std::string line; std::getline(lines, line);) {
      const json request = json::parse(line);
      if (request.at("op") == "scenario") continue;  // The sampler has no scheduler.
      for (const detail::VectorTarget target : detail::vector_targets()) {
        detail::use_vector_target(target);
        const bool right = matches(
            answer(request, static_cast<harness::FloatMode>(passed / 7 % harness::kFloatModes)),
            request.at("expect"));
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
