// What nucert/gtest.h declares: a user's function as a Subject.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/gtest/properties.h"
#include "certify/plugin/scenario_v2.h"
#include "harness/deviations/waivers.h"
#include "harness/model/choice.h"
#include "nucert/gtest.h"
#include "properties/properties.h"

namespace nucert::gtest_detail {
namespace {

using namespace harness;

// What a filtered row holds, and whether its values are judged.
struct Returns {
  ReturnedRow::Kind kind;
  bool judged;
};

Returns returns_of(const TestOptions& options) {
  using Kind = ReturnedRow::Kind;
  if (options.returns.empty() || options.returns == "mask")
    return {options.input == "logits" ? Kind::kLogits : Kind::kWeights, options.returns.empty()};
  return {choice<Kind>("returns, unless it is mask,", options.returns), true};
}

class FunctionSubject : public Subject {
 public:
  FunctionSubject(Description description, std::function<Answer(const Call&)> function,
                  Returns returns)
      : description_(std::move(description)), function_(std::move(function)), returns_(returns) {}

  const Description& description() const override { return description_; }
  bool restart() override { return false; }

  Reply answer(const Case& request) override {
    // The function reads one copy of each list, and the other shows whether it wrote to it.
    std::deque<std::vector<std::byte>> lists;
    const SettingsV2 settings(request.settings, [&]<class T>(const std::vector<T>& list) {
      const auto bytes = std::as_bytes(std::span(list));
      return reinterpret_cast<const T*>(lists.emplace_back(bytes.begin(), bytes.end()).data());
    });
    const auto original_lists = lists;
    std::optional<ScenarioV2> scenario;
    if (request.op == Op::kScenario) scenario.emplace(request);
    try {
      Answer answer = function_({request.rows, request.draws, settings.native(),

                                 static_cast<std::uint32_t>(request.seed), request.tokens_due(),
                                 request.eos_token_id, request.max_new_tokens,
                                 scenario ? &scenario->native() : nullptr});
      if (scenario) return reply_to_scenario(std::move(answer), request);
      answer.input_changed |= lists != original_lists;
      return reply_from(std::move(answer), request);
    } catch (const std::exception& error) {
      return Reply::failure(Reply::Kind::kError, error.what());
    }
  }

 private:
  Reply reply_to_scenario(Answer answer, const Case& scenario) const {
    const Case loop{.op = Op::kGenerateSeeded,
                    .settings = scenario.scenario.requests.front().settings};
    Reply whole;
    for (Answer& member : answer.members)
      whole.replies.push_back(reply_from(std::move(member), loop));
    return whole;
  }

  // What the function gives is either judged or refused, and never dropped in silence.
  Reply reply_from(Answer answer, const Case& request) const {
    const auto malformed = [](const char* why) {
      return Reply::failure(Reply::Kind::kMalformed, why);
    };
    if (!answer.logprobs.empty() && !description_.logprobs &&
        !description_.features.has(Feature::kAnyChain))
      return malformed("a logprob, but TestOptions::logprobs does not say where it is taken");
    Reply reply{.tokens = std::move(answer.tokens), .input_changed = answer.input_changed};
    if (answer.row) read_row(std::move(*answer.row), answer.float_row, request, reply);
    if (request.settings.logprobs) reply.logprobs = std::move(answer.logprobs);
    if (answer.kept_sets.empty()) return reply;

    if (request.generates()) return malformed("a kept set from a loop, which cannot be checked");
    if (answer.kept_sets.size() != reply.tokens.size())
      return malformed("a kept set with some tokens but not with others");
    for (std::vector<Id>& kept : answer.kept_sets) std::ranges::sort(kept);
    if (std::ranges::count(answer.kept_sets, answer.kept_sets.front()) ==
        std::ssize(answer.kept_sets)) {
      reply.kept = std::move(answer.kept_sets.front());
    } else if (!description_.departures.has(Departure::kUnstableTies)) {
      return malformed("different kept sets for the same row and settings");
    }
    return reply;
  }

  void read_row(Values row, bool floats, const Case& request, Reply& reply) const {
    ReturnedRow returned{returns_.kind, floats ? Dtype::kF32 : Dtype::kF64, std::move(row)};
    const Values& given = request.rows.front();
    for (std::size_t id = 0; id < std::min(given.size(), returned.values.size()); ++id) {
      double& value = returned.values[id];
      if (value == -largest(returned.dtype) && value != given[id]) value = returned.mask();
    }
    reply.tokens = returned.kept();
    if (returns_.judged) reply.returned = std::move(returned);
  }

  Description description_;
  std::function<Answer(const Call&)> function_;
  Returns returns_;
};

template <class Enum>
EnumSet<Enum> each_chosen(const std::string& option, const std::vector<std::string>& names) {
  EnumSet<Enum> set;
  for (const std::string& name : names) set.add(choice<Enum>(option, name));
  return set;
}

Chain chain_named(const std::vector<std::string>& names) {
  Chain chain = Chain::none();
  for (const std::string& name : names) {
    const Link link = choice<Link>("chain", name);
    if (chain.has(link)) throw std::invalid_argument("chain has " + name + " twice");
    chain.add(link);
  }
  return chain;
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
  try {
    description = overlaid(std::move(description), {.like = options.like});
    if (!options.chain.empty()) description.chain = chain_named(options.chain);
    if (!options.logprobs.empty()) {
      description.logprobs = choice<Point>("logprobs", options.logprobs);
      description.logprobs_optional = false;
    }
    if (const auto flaw = description.flaw()) throw std::invalid_argument(*flaw);
    return overlaid(std::move(description), {.declared = options.declare});
  } catch (const InputError& error) {
    throw std::invalid_argument(error.what());
  }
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
    const Returns returns = returns_of(options);
    std::vector<std::string> waivers;
    for (const std::string& waiver : options.waive)
      waivers.push_back(checked_waiver("waive", waiver, all_properties()));
    Properties unreported = {Property::kReadsInBounds, Property::kOneDrawPerToken};
    unreported.add_if(Property::kReturnedValues, !function.returns_row || !returns.judged);
    return register_properties(
        {suite,
         [=] { return std::make_unique<FunctionSubject>(description, function.answer, returns); },
         choice<Level>("level", options.level), choice<Effort>("effort", options.effort),
         options.seed, waivers, file, line, unreported});
  } catch (const std::invalid_argument& error) {
    testing::RegisterTest(
        suite, "options", nullptr, nullptr, file, line,
        [why = std::string(error.what())]() -> testing::Test* { return new BadOptions(why); });
    return false;
  }
}

}  // namespace nucert::gtest_detail
