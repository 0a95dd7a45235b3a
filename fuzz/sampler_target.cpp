#include "fuzz/sampler_target.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "certify/formats/file_bytes.h"
#include "certify/formats/protocol.h"
#include "certify/formats/serve.h"
#include "fuzz/compared_lengths.h"
#include "fuzz/decoder.h"
#include "harness/model/choice.h"
#include "harness/model/text.h"
#include "properties/properties.h"

namespace nucert::harness::fuzz {
namespace {

class Fuzzer {
 public:
  explicit Fuzzer(const std::vector<std::string>& arguments)
      : target_(make_sampler_target(arguments)),
        terms_{target_.subject->description(), target_.level, target_.allowed},
        known_(choices<Property>("--known", flag_value(arguments, "--known").value_or(""))) {
    if (const auto path = flag_value(arguments, "--decode")) print_decoded(*path);
    if (std::find(arguments.begin(), arguments.end(), "--serve") == arguments.end()) return;
    use_variant(
        static_cast<unsigned>(std::stoul(flag_value(arguments, "--variant").value_or("0"))));
    serve(*target_.subject, take_standard_output());
    _exit(0);
  }

  void run(std::span<const std::uint8_t> bytes) {
    const Trial trial = trial_of(bytes);
    use_variant(variant_of(bytes));
    watch_length(trial.back().longest_row());
    const std::vector<Reply> replies = ask(*target_.subject, trial);
    watch_length(0);
    for (const Failure& failure : assess(trial, replies, terms_).failures) {
      if (failure.suspects.has_any(known_)) continue;
      std::fprintf(
          stderr,
          "nucert: a failure of one of: %s\n  case    %.2000s\n  allowed %s\n  got     %s\n",
          names_text(failure.suspects).c_str(), write_request(trial[failure.case_index]).c_str(),
          failure.allowed.c_str(), failure.got.c_str());
      std::abort();
    }
  }

 private:
  static unsigned variant_of(std::span<const std::uint8_t> bytes) {
    const Header header = read_header(bytes);
    return header.vector_target + 256U * header.float_mode;
  }

  void use_variant(unsigned variant) const {
    if (target_.use_variant) target_.use_variant(variant);
  }

  Trial trial_of(std::span<const std::uint8_t> bytes) const {
    Recipe recipe = decode(bytes, target_.structures);
    recipe.input = target_.input;
    return expand(recipe, terms_);
  }

  [[noreturn]] void print_decoded(const std::string& path) const {
    const FileBytes file = open_file(path);
    const std::span bytes(reinterpret_cast<const std::uint8_t*>(file.bytes.data()),
                          file.bytes.size());
    std::printf("nucert-variant %u\n%s\n", variant_of(bytes), write_terms(terms_).c_str());
    for (const Case& request : trial_of(bytes)) std::puts(write_request(request).c_str());
    std::fflush(stdout);
    _exit(0);
  }

  SamplerTarget target_;
  Terms terms_;
  Properties known_;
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
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
