// What nucert/gtest.h declares: a user's function as a Subject.
#include <gtest/gtest.h>

#include "certify/gtest/properties.h"
#include "harness/model/choice.h"
#include "nucert/gtest.h"

namespace nucert::gtest_detail {
namespace {

using namespace harness;

class FunctionSubject : public Subject {
 public:
  FunctionSubject(Description description, std::function<Answer(const Call&)> function)
      : description_(std::move(description)), function_(std::move(function)) {}

  const Description& description() const override { return description_; }
  bool restart() override { return false; }

  Reply answer(const Case& request) override {
    const harness::Settings& settings = request.settings;
    try {
      Answer answer = function_({request.rows,
                                 request.draws,
                                 {settings.top_p, settings.temperature, settings.top_k},
                                 reference::mask_value(settings.input),
                                 static_cast<std::uint32_t>(request.seed),
                                 request.tokens_due(),
                                 request.eos_token_id,
                                 request.max_new_tokens});
      return {.tokens = std::move(answer.tokens), .input_changed = answer.input_changed};
    } catch (const std::exception& error) {
      return Reply::failure(Reply::Kind::kError, error.what());
    }
  }

 private:
  Description description_;
  std::function<Answer(const Call&)> function_;
};

template <class Enum>
EnumSet<Enum> each_chosen(const std::string& option, const std::vector<std::string>& names) {
  EnumSet<Enum> set;
  for (const std::string& name : names) set.add(choice<Enum>(option, name));
  return set;
}

Description description_of(const char* suite, const Function& function,
                           const TestOptions& options) {
  Description description{.name = suite,
                          .ops = {choice<Op>("op", function.op)},
                          .inputs = {choice<harness::Input>("input", options.input)},
                          .dtypes = {function.float_rows ? Dtype::kF32 : Dtype::kF64},
                          .scans = {choice<harness::Scan>("scan", options.scan)},
                          .arithmetic = function.float_arithmetic ? Dtype::kF32 : Dtype::kF64,
                          .departures = each_chosen<Departure>("departures", options.departures),
                          .features = each_chosen<Feature>("features", options.features),
                          .least_vocab = options.least_vocab,
                          .most_vocab = options.most_vocab,
                          .max_logit = options.max_logit};
  description.departures.add_if(Departure::kInPlace, function.in_place);
  if (const auto flaw = description.flaw()) throw std::invalid_argument(*flaw);
  return description;
}

// An exception before main() would end the program with no test to show for it.
class BadOptions : public testing::Test {
 public:
  explicit BadOptions(std::string why) : why_(std::move(why)) {}
  void TestBody() override { FAIL() << why_; }

 private:
  std::string why_;
};

}  // namespace

bool register_function(const char* suite, const char* file, int line, const Function& function,
                       const TestOptions& options) {
  try {
    const Description description = description_of(suite, function, options);
    return register_properties(
        {suite, [=] { return std::make_unique<FunctionSubject>(description, function.answer); },
         choice<Level>("level", options.level), choice<Effort>("effort", options.effort),
         options.seed, each_chosen<Property>("waive", options.waive), file, line});
  } catch (const std::invalid_argument& error) {
    testing::RegisterTest(
        suite, "options", nullptr, nullptr, file, line,
        [why = std::string(error.what())]() -> testing::Test* { return new BadOptions(why); });
    return false;
  }
}

}  // namespace nucert::gtest_detail
