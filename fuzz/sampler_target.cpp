#include "fuzz/sampler_target.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "certify/formats/file_bytes.h"
#include "certify/formats/protocol.h"
#include "certify/formats/serve.h"
#include "fuzz/compared_lengths.h"
#include "harness/model/choice.h"
#include "harness/model/text.h"
#include "properties/properties.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace nucert::harness::fuzz {
namespace {

// A fuzzer that has had nothing judged after this many inputs will never find anything.
constexpr std::uint64_t kMostUnjudgedInputs = 500;

InputMix mix_for(InputMix mix, const std::vector<std::string>& arguments) {
  if (const auto kinds = flag_value(arguments, "--inputs"))
    mix.kinds = choice<InputKinds>("--inputs", *kinds);
  return mix;
}

class Fuzzer {
 public:
  explicit Fuzzer(const std::vector<std::string>& arguments)
      : target_(make_sampler_target(arguments)),
        terms_{target_.subject->description(), target_.level, target_.allowed},
        known_(choices<Property>("--known", flag_value(arguments, "--known").value_or(""))),
        inputs_(terms_, mix_for(target_.mix, arguments)) {
    if (const auto path = flag_value(arguments, "--decode")) print_decoded(*path);
    if (std::find(arguments.begin(), arguments.end(), "--serve") == arguments.end()) return;
    use_variant(
        static_cast<unsigned>(std::stoul(flag_value(arguments, "--variant").value_or("0"))));
    serve(*target_.subject, take_standard_output());
    _exit(0);
  }

  void run(std::span<const std::uint8_t> bytes) {
    const Trial trial = inputs_.trial_of(bytes);
    if (trial.empty()) return count_unjudged();
    use_variant(inputs_.variant_of(bytes));
    watch_length(trial.back().longest_row());
    const std::vector<Reply> replies = ask(*target_.subject, trial);
    watch_length(0);
    const Assessment assessment = assess(trial, replies, terms_);
    any_judged_ = any_judged_ || !assessment.failures.empty() ||
                  assessment.reached.has(Property::kValidReply);
    if (!any_judged_) count_unjudged();
    for (const Failure& failure : assessment.failures) {
      if (failure.suspects.has_any(known_)) continue;
      std::fprintf(
          stderr,
          "nucert: a failure of one of: %s\n  case    %.2000s\n  allowed %s\n  got     %s\n",
          names_text(failure.suspects).c_str(), write_request(trial[failure.case_index]).c_str(),
          failure.allowed.c_str(), failure.got.c_str());
      std::abort();
    }
  }

  Bytes child_of(std::span<const std::uint8_t> parent, std::size_t capacity, Random& random) {
    return inputs_.child_of(parent, {random, compared_lengths(), capacity, LLVMFuzzerMutate});
  }

 private:
  void count_unjudged() {
    if (any_judged_ || ++unjudged_ < kMostUnjudgedInputs) return;
    std::fprintf(stderr, "nucert: the sampler gave no answer that could be judged in %d inputs\n",
                 static_cast<int>(unjudged_));
    _exit(2);
  }

  void use_variant(unsigned variant) const {
    if (target_.use_variant) target_.use_variant(variant);
  }

  [[noreturn]] void print_decoded(const std::string& path) const {
    const FileBytes file = open_file(path);
    const std::span bytes(reinterpret_cast<const std::uint8_t*>(file.bytes.data()),
                          file.bytes.size());
    std::printf("nucert-variant %u\n%s\n", inputs_.variant_of(bytes), write_terms(terms_).c_str());
    for (const Case& request : inputs_.trial_of(bytes)) std::puts(write_request(request).c_str());
    std::fflush(stdout);
    _exit(0);
  }

  SamplerTarget target_;
  Terms terms_;
  Properties known_;
  Inputs inputs_;
  bool any_judged_ = false;
  std::uint64_t unjudged_ = 0;
};

std::optional<Fuzzer> fuzzer;

}  // namespace

std::optional<std::string> flag_value(const std::vector<std::string>& arguments,
                                      const std::string& name) {
  for (const std::string& argument : arguments) {
    if (argument.starts_with(name + "=")) return argument.substr(name.size() + 1);
  }
  return std::nullopt;
}

}  // namespace nucert::harness::fuzz

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's own.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  try {
    nucert::harness::fuzz::fuzzer.emplace(std::vector<std::string>(*argv, *argv + *argc));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nucert: %s\n", error.what());
    _exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  nucert::harness::fuzz::fuzzer->run({data, size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t capacity, unsigned seed) {
  nucert::harness::Random random(seed);
  const auto child = nucert::harness::fuzz::fuzzer->child_of({data, size}, capacity, random);
  std::ranges::copy(child, data);
  return child.size();
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
