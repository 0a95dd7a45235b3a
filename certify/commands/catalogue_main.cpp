// Proves the harness on the catalogue.
//
//   nucert-catalogue matrix [WHICH [FIRST_SEED LAST_SEED [HONEST_EFFORT [VOCAB]]]]
//     Certifies each sampler in process. WHICH is "honest", "faulty" (offering all their ops),
//     "single-op" (faulty, offering one) or the start of a name. With VOCAB, each takes only rows
//     of that length, as an engine with a model loaded does.
//   nucert-catalogue serve NAME
//     Runs one of them as a subject.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include <fmt/core.h>

#include "certify/formats/protocol.h"
#include "certify/formats/serve.h"
#include "certify/run/certify.h"
#include "harness/catalogue/catalogue.h"
#include "harness/model/text.h"
#include "harness/shrink/shrink.h"

namespace nucert::harness::catalogue {
namespace {

// Turns a simulated crash or hang into a real one.
class MortalSampler : public PlainSampler {
 public:
  using PlainSampler::PlainSampler;

  Reply answer(const Case& request) override {
    Reply reply = PlainSampler::answer(request);
    if (reply.kind == Reply::Kind::kCrash) std::abort();
    while (reply.kind == Reply::Kind::kHang) pause();
    return reply;
  }
};

std::size_t longest_row(const Finding& finding) {
  std::size_t longest = 0;
  for (const Case& request : finding.counterexample)
    longest = std::max(longest, request.longest_row());
  return longest;
}

class Matrix {
 public:
  explicit Matrix(Effort honest_effort) : honest_effort_(honest_effort) {}

  void run(const Entry& entry, std::uint64_t seed) {
    PlainSampler sampler(entry.description, entry.change);
    const auto start = std::chrono::steady_clock::now();
    const Report report =
        certify(sampler, {entry.description, entry.level},
                entry.faulty ? Effort::kStandard : honest_effort_, seed, {.fail_fast = true});
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    const Decision decision = decide(report);

    Properties charged;
    std::size_t tokens = 0;
    for (const Finding& finding : report.findings) {
      charged.add(finding.property);
      tokens = tokens == 0 ? longest_row(finding) : std::min(tokens, longest_row(finding));
    }
    const bool right =
        decision.verdict == (entry.faulty ? Verdict::kRejected : Verdict::kCertified);
    const bool diagnosed = !entry.diagnosis || charged.has(*entry.diagnosis);
    const bool small = tokens <= std::max(kFewTokens, entry.description.least_vocab) ||
                       !entry.has_all_ops() || needs_many_tokens(entry);
    const bool flawless = right && diagnosed && small;
    // Stopping at the first failures leaves few to choose from, so on other seeds a large or
    // misnamed finding is listed but does not fail the matrix.
    const bool passed = seed == 1 ? flawless : right;
    fmt::print("{:<5} {:<56} seed {:<2} {:<12} {:5.2f} s {:>6} tokens  {}\n",
               flawless     ? "ok"
               : !right     ? "WRONG"
               : !diagnosed ? "BLAME"
                            : "LARGE",
               entry.description.name, seed, name_of(decision.verdict), seconds, tokens,
               names_text(charged));
    if (!passed) print_details(report, decision);
    std::fflush(stdout);
    ++(passed ? passed_ : failed_);
    if (entry.faulty) fault_seconds_.push_back(seconds);
  }

  int finish() {
    std::sort(fault_seconds_.begin(), fault_seconds_.end());
    if (!fault_seconds_.empty())
      fmt::print("seconds to find and shrink a fault: median {:.3f}, most {:.1f}\n",
                 fault_seconds_[fault_seconds_.size() / 2], fault_seconds_.back());
    fmt::print("{} passed, {} failed\n", passed_, failed_);
    return failed_ == 0 && passed_ > 0 ? 0 : 1;
  }

 private:
  static void print_details(const Report& report, const Decision& decision) {
    for (const std::string& doubt : decision.doubts) fmt::print("      {}\n", doubt);
    for (const Finding& finding : report.findings) {
      fmt::print("      {}\n      allowed {}\n      got {}\n",
                 write_request(finding.counterexample[finding.failure.case_index]).substr(0, 500),
                 finding.failure.allowed, finding.failure.got);
    }
  }

  Effort honest_effort_;
  int passed_ = 0;
  int failed_ = 0;
  std::vector<double> fault_seconds_;
};

int run(const std::vector<std::string>& words) {
  const auto word = [&](std::size_t index, const char* otherwise) {
    return index < words.size() ? words[index] : otherwise;
  };
  if (word(0, "") == "matrix") {
    Matrix matrix(named<Effort>(word(4, "quick")).value());
    for (std::uint64_t seed = std::stoull(word(2, "1")); seed <= std::stoull(word(3, "1"));
         ++seed) {
      for (Entry& entry : entries()) {
        const std::string chosen = word(1, "");
        const char* const group = !entry.faulty         ? "honest"
                                  : entry.has_all_ops() ? "faulty"
                                                        : "single-op";
        if (chosen != group && !entry.description.name.starts_with(chosen)) continue;
        if (const std::size_t vocab = std::stoull(word(5, "0")); vocab > 0)
          entry.description.least_vocab = entry.description.most_vocab = vocab;
        matrix.run(entry, seed);
      }
    }
    return matrix.finish();
  }
  if (word(0, "") == "serve") {
    const Entry entry = entry_named(word(1, ""));
    MortalSampler sampler(entry.description, entry.change);
    serve(sampler, stdout);
    return 0;
  }
  throw std::invalid_argument(
      "usage: nucert-catalogue matrix [WHICH [FIRST_SEED LAST_SEED [HONEST_EFFORT [VOCAB]]]]"
      " | serve NAME");
}

}  // namespace
}  // namespace nucert::harness::catalogue

int main(int argc, char** argv) {
  try {
    return nucert::harness::catalogue::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
