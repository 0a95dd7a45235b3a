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
#include "fuzz/mutator.h"
#include "fuzz/raw_input.h"
#include "harness/model/choice.h"
#include "harness/model/text.h"
#include "properties/properties.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace nucert::harness::fuzz {
namespace {

// A fuzzer that has had nothing judged after this many inputs will never find anything.
constexpr std::uint64_t kMostUnjudgedInputs = 500;

class Fuzzer {
 public:
  explicit Fuzzer(const std::vector<std::string>& arguments)
      : target_(make_sampler_target(arguments)),
        terms_{target_.subject->description(), target_.level, target_.allowed},
        known_(choices<Property>("--known", flag_value(arguments, "--known").value_or(""))),
        recipe_mutator_(target_.input != Input::kProbs &&
                        std::ranges::count(target_.structures, Structure::kStep) > 0) {
    if (const auto kinds = flag_value(arguments, "--inputs"))
      target_.inputs = choice<InputKinds>("--inputs", *kinds);
    if (const auto path = flag_value(arguments, "--decode")) print_decoded(*path);
    if (std::find(arguments.begin(), arguments.end(), "--serve") == arguments.end()) return;
    use_variant(
        static_cast<unsigned>(std::stoul(flag_value(arguments, "--variant").value_or("0"))));
    serve(*target_.subject, take_standard_output());
    _exit(0);
  }

  void run(std::span<const std::uint8_t> bytes) {
    const Trial trial = trial_of(bytes);
    if (trial.empty()) return count_unjudged();
    use_variant(variant_of(bytes));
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

  // With both kinds, each gets half of the inputs, whichever has filled more of the corpus.
  Bytes child_of(std::span<const std::uint8_t> parent, std::size_t capacity, Random& random) {
    (is_raw(parent) ? raw_parent_ : recipe_parent_).assign(parent.begin(), parent.end());
    const bool raw =
        target_.inputs == InputKinds::kBoth ? random.one_in(2) : target_.inputs == InputKinds::kRaw;
    const MutationTools tools{random, compared_lengths(), capacity, LLVMFuzzerMutate};
    return raw ? raw_mutator_.child_of(raw_parent_, terms_, tools)
               : recipe_mutator_.child_of(recipe_parent_, tools);
  }

 private:
  void count_unjudged() {
    if (any_judged_ || ++unjudged_ < kMostUnjudgedInputs) return;
    std::fprintf(stderr, "nucert: the sampler gave no answer that could be judged in %d inputs\n",
                 static_cast<int>(unjudged_));
    _exit(2);
  }

  bool is_raw(std::span<const std::uint8_t> bytes) const {
    return target_.inputs == InputKinds::kBoth ? has_raw_mark(bytes)
                                               : target_.inputs == InputKinds::kRaw;
  }

  unsigned variant_of(std::span<const std::uint8_t> bytes) const {
    if (is_raw(bytes)) return read_raw(bytes).option(Option::kVariant) % 65536;
    const Header header = read_header(bytes);
    return header.vector_target + 256U * header.float_mode;
  }

  void use_variant(unsigned variant) const {
    if (target_.use_variant) target_.use_variant(variant);
  }

  // Empty if the subject has not declared that it takes this input.
  Trial trial_of(std::span<const std::uint8_t> bytes) const {
    if (is_raw(bytes)) {
      std::optional<Case> request = case_of(read_raw(bytes), terms_);
      return request ? Trial{std::move(*request)} : Trial();
    }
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
  bool any_judged_ = false;
  std::uint64_t unjudged_ = 0;
  RecipeMutator recipe_mutator_;
  RawMutator raw_mutator_;
  // The latest parent of each kind.
  Bytes recipe_parent_;
  Bytes raw_parent_;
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
  const std::size_t kept = std::min(child.size(), capacity);
  std::copy_n(child.begin(), kept, data);
  return kept;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
