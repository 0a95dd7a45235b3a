// Proves the harness on the catalogue.
//
//   nucert-catalogue CHECK [WHICH [FIRST_SEED LAST_SEED [EFFORT [VOCAB]]]]
//   nucert-catalogue serve NAME
//
// `serve` runs one sampler as a subject. The checks run in process:
//   matrix      Certifies each sampler, and checks the verdict, the diagnosis and the shrinking.
//   screen      Checks only the verdict, and so stops at a fault's first failure.
//   departures  Screens each fault under each departure that does not permit it. It must still be
//               rejected, or else its property must not be reported as passed.
//   waivers     Waives what the findings of each fault say to. It must then be certified.
//   misses      Fails for each known miss that none of its samplers shows on its own seed.

//
// WHICH is "honest", "faulty" (offering all their ops), "long-row" (those of them that need a long
// row), "single-op" (faulty, offering one op) or the start of a name. VOCAB limits the lengths of
// row that each sampler takes: 1-2048, say, or one length, as an engine with a model loaded has.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <set>

#include <fmt/ranges.h>

#include "certify/commands/allocator.h"
#include "certify/explain/certify.h"
#include "certify/formats/protocol.h"
#include "certify/formats/serve.h"
#include "harness/catalogue/catalogue.h"
#include "harness/catalogue/known_misses.h"
#include "harness/model/choice.h"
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

// The requests and the events of the shortest story that a report tells.
std::pair<std::size_t, std::size_t> shortest_story(const Report& report) {
  std::pair<std::size_t, std::size_t> shortest;
  for (const Finding& finding : report.findings) {
    std::pair<std::size_t, std::size_t> size;
    for (const Case& one : finding.counterexample)
      size = {size.first + one.scenario.requests.size(), size.second + one.scenario.script.size()};
    shortest = shortest.first == 0 ? size : std::min(shortest, size);
  }
  return shortest;
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Far quicker than a certification, which goes on to look for causes and to shrink.
bool fails_a_trial(const Entry& entry, const Terms& terms, Effort effort, std::uint64_t seed) {
  const std::unique_ptr<Subject> sampler = make_sampler(entry);
  const Plan plan(terms, effort, seed, {});
  for (std::uint64_t index = 0; index < plan.size(); ++index) {
    const std::optional<Trial> trial = plan.at(index).trial;
    if (trial && !assess(*trial, ask(*sampler, *trial), terms).failures.empty()) return true;
  }
  return false;
}

// Whether the report says that the fault's own property was not checked.
bool disclaims(const Entry& entry, const Decision& decision) {
  return std::ranges::any_of(decision.properties, [&](const PropertyResult& result) {
    return result.property == entry.diagnosis && result.status == Status::kNotChecked;
  });
}

// A fault that rounding could explain cannot be rejected, but must not be certified.
bool is_doubted(const Entry& entry, const Decision& decision) {
  return entry.conditions.within_rounding && decision.verdict == Verdict::kInconclusive &&
         disclaims(entry, decision);
}

// The first word of a line of the output.
enum class Outcome {
  kRight,
  kUnseen,  // The fault was not rejected, but neither was its property reported as passed.
  kWrong,
  kMisnamed,
  kLarge,
};
constexpr std::array<std::string_view, 5> kOutcomeWords = {"ok", "UNSEEN", "WRONG", "BLAME",
                                                           "LARGE"};

std::optional<Shortfall> shortfall_of(Outcome outcome, bool faulty, Verdict verdict) {
  if (outcome == Outcome::kMisnamed) return Shortfall::kMisnamed;
  if (outcome == Outcome::kLarge) return Shortfall::kLarge;
  if (outcome != Outcome::kWrong || verdict == Verdict::kRejected) return std::nullopt;
  return faulty ? Shortfall::kNotRejected : Shortfall::kInconclusive;
}

std::vector<std::string> waivers_for(const MistakeFinding& mistake) {
  if (!mistake.waivers.empty()) return mistake.waivers;
  return {std::string(name_of(mistake.example.property))};
}

class Matrix {
 public:
  explicit Matrix(Effort effort) : effort_(effort) {}

  void run(const Entry& entry, std::uint64_t seed) {
    const double start = cpu_seconds();
    const Report report = report_on(entry, {entry.description, entry.level}, seed);
    const Decision decision = decide(report);

    Properties charged;
    std::size_t tokens = 0;
    for (const Finding& finding : report.findings) {
      charged.add(finding.property);
      tokens = tokens == 0 ? longest_row(finding) : std::min(tokens, longest_row(finding));
    }
    charged_ |= charged;

    Outcome outcome = Outcome::kRight;
    if (!entry.faulty) {
      if (decision.verdict != Verdict::kCertified) outcome = Outcome::kWrong;
    } else if (decision.verdict != Verdict::kRejected) {
      outcome = is_doubted(entry, decision) ? Outcome::kUnseen : Outcome::kWrong;
    } else if (entry.has_all_ops() && entry.diagnosis && !charged.has(*entry.diagnosis)) {
      outcome = Outcome::kMisnamed;
    } else if (entry.has_all_ops() && !entry.engine && tokens > kFewTokens &&
               std::max(entry.conditions.least_row, entry.description.least_vocab) <= kFewTokens) {
      outcome = Outcome::kLarge;
    }
    std::string size = fmt::format("{:>6} tokens", tokens);
    if (const auto [requests, events] = shortest_story(report); requests > 0) {
      size += fmt::format(", {} requests, {} events", requests, events);
      ++stories_;
      short_stories_ += requests <= 3 && events <= 8 ? 1 : 0;
    }
    if (!record(outcome, entry.faulty, entry.description.name, seed, decision.verdict,
                cpu_seconds() - start, size + "  " + names_text(charged)))
      print_details(report, decision);
  }

  void screen(const Entry& entry, Departures allowed, std::uint64_t seed) {
    const double start = cpu_seconds();
    const std::string name =
        entry.description.name + (allowed.empty() ? "" : " under " + names_text(allowed));
    const Terms terms{entry.description, entry.level, allowed};

    Verdict verdict = Verdict::kRejected;
    Outcome outcome = Outcome::kRight;
    if (!fails_a_trial(entry, terms, effort_, seed)) {
      const Report report = report_on(entry, terms, seed);
      const Decision decision = decide(report);
      verdict = decision.verdict;
      const bool unseen =
          allowed.empty() ? is_doubted(entry, decision) : disclaims(entry, decision);
      if (verdict != Verdict::kRejected) outcome = unseen ? Outcome::kUnseen : Outcome::kWrong;
    }
    record(outcome, entry.faulty, name, seed, verdict, cpu_seconds() - start, "");
  }

  // A waiver may uncover a failure that the first one hid, so a user may need a few rounds.
  void waive(const Entry& entry, std::uint64_t seed) {
    constexpr int kRounds = 4;
    const double start = cpu_seconds();
    const Terms terms{entry.description, entry.level};
    std::vector<std::string> waivers;
    Report report = report_on(entry, terms, seed);
    for (int round = 0; round < kRounds && report.ledger.failures > 0; ++round) {
      for (const MistakeFinding& mistake : report.mistakes) {
        for (const std::string& waiver : waivers_for(mistake)) {
          if (std::ranges::count(waivers, waiver) == 0)
            waivers.push_back(checked_waiver("a finding", waiver, all_properties()));
        }
      }
      report = report_on(entry, terms, seed, waivers);
    }
    const Decision decision = decide(report);
    const bool right = decision.verdict == Verdict::kCertified;
    if (!record(right ? Outcome::kRight : Outcome::kWrong, false,
                entry.description.name + " waived", seed, decision.verdict, cpu_seconds() - start,
                fmt::format("{}", fmt::join(waivers, ","))))
      print_details(report, decision);
  }

  // A line that excuses nothing today would hide the miss if it came back.
  void require_missed(const KnownMiss& miss, const std::vector<Entry>& entries) {
    const int before = known_;
    for (const Entry& entry : entries) {
      if (!entry.description.name.starts_with(miss.name)) continue;
      if (miss.shortfall == Shortfall::kNotRejected) {
        screen(entry, miss.under, miss.seed);
      } else if (entry.has_all_ops()) {
        run(entry, miss.seed);
      }
      if (known_ > before) return;
    }
    fmt::print("STALE  {} is no longer missed: take it out of known_misses.cpp\n", miss.name);
    ++failed_;
  }

  // A property that no fault can fail has not been seen to work.
  void require_every_property_charged() {
    const Properties idle = Properties::all() - charged_;
    if (idle.empty()) return;
    fmt::print("WRONG  no fault was charged to {}\n", names_text(idle));
    ++failed_;
  }

  int finish() {
    if (seconds_.empty()) throw std::invalid_argument("no sampler of the catalogue was chosen");
    std::ranges::sort(seconds_);
    fmt::print("CPU seconds: median {:.3f}, most {:.1f}, in all {:.0f}\n",
               seconds_[seconds_.size() / 2], seconds_.back(), cpu_seconds());
    if (stories_ > 0)
      fmt::print("{} of {} stories have at most 3 requests and 8 events\n", short_stories_,
                 stories_);
    // Some faults need a crowd, so only a run of many can be held to nine in ten.
    failed_ += stories_ >= 20 && 10 * short_stories_ < 9 * stories_ ? 1 : 0;
    fmt::print("{} runs", seconds_.size());
    for (std::size_t outcome = 0; outcome < counts_.size(); ++outcome)
      fmt::print(", {} {}", counts_[outcome], kOutcomeWords[outcome]);
    fmt::print("; {} known misses, {} failed\n", known_, failed_);
    return failed_ == 0 ? 0 : 1;
  }

 private:
  Report report_on(const Entry& entry, const Terms& terms, std::uint64_t seed,
                   const std::vector<std::string>& waivers = {}) const {
    return certify(*make_sampler(entry), terms, effort_, seed,
                   {.waivers = waivers, .fail_fast = !entry.conditions.needs_whole_run});
  }

  // Returns false if the outcome fails the check.
  bool record(Outcome outcome, bool faulty, const std::string& name, std::uint64_t seed,
              Verdict verdict, double seconds, const std::string& more) {
    const bool known = std::ranges::any_of(known_misses(), [&](const KnownMiss& miss) {
      return name.starts_with(miss.name) && effort_ <= miss.up_to &&
             (miss.under.empty() || name.ends_with(" under " + names_text(miss.under))) &&
             miss.shortfall == shortfall_of(outcome, faulty, verdict);
    });
    const auto index = static_cast<std::size_t>(outcome);
    fmt::print("{:<6} {:<62} seed {:<2} {:<12} {:5.2f} s {}{}\n", kOutcomeWords.at(index), name,
               seed, name_of(verdict), seconds, more, known ? " (a known miss)" : "");

    std::fflush(stdout);
    ++counts_.at(index);
    seconds_.push_back(seconds);
    // Stopping at the first failures leaves few to choose from, so on other seeds a large or
    // misnamed finding is listed but does not fail the matrix.
    const bool flawed = outcome == Outcome::kMisnamed || outcome == Outcome::kLarge;
    const bool fails = !known && (outcome == Outcome::kWrong || (flawed && seed == 1));
    known_ += known ? 1 : 0;
    failed_ += fails ? 1 : 0;
    return !fails;
  }

  static void print_details(const Report& report, const Decision& decision) {
    for (const std::string& doubt : decision.doubts) fmt::print("      {}\n", doubt);
    for (const Finding& finding : report.findings) {
      if (finding.excused) continue;
      fmt::print("      {}\n      allowed {}\n      got {}\n",
                 write_request(finding.counterexample[finding.failure.case_index]).substr(0, 500),
                 finding.failure.allowed, finding.failure.got);
    }
  }

  Effort effort_;
  int failed_ = 0;
  int known_ = 0;
  int stories_ = 0;
  int short_stories_ = 0;
  std::array<int, kOutcomeWords.size()> counts_{};
  std::vector<double> seconds_;
  Properties charged_;
};

bool is_chosen(const Entry& entry, const std::string& which) {
  if (which == "honest") return !entry.faulty;
  if (which == "faulty") return entry.faulty && entry.has_all_ops();
  if (which == "long-row") return entry.has_all_ops() && entry.conditions.least_row > kLongRow;
  if (which == "single-op") return !entry.has_all_ops();
  return entry.description.name.starts_with(which);
}

// Returns false if no row of these lengths can show the fault.
bool limit_rows(Entry& entry, const std::string& vocab) {
  Description& subject = entry.description;
  if (const std::size_t dash = vocab.find('-'); dash != std::string::npos) {
    subject.least_vocab = std::max<std::size_t>(subject.least_vocab, std::stoull(vocab));
    subject.most_vocab =
        std::min<std::size_t>(subject.most_vocab, std::stoull(vocab.substr(dash + 1)));
  } else {
    subject.least_vocab = subject.most_vocab = std::stoull(vocab);
  }
  if (const auto flaw = subject.flaw()) throw std::invalid_argument(*flaw);
  return entry.conditions.least_row <= subject.most_vocab;
}

std::vector<Entry> chosen_entries(const std::string& which, const std::string& vocab) {
  std::vector<Entry> chosen;
  for (Entry& entry : entries()) {
    if (!is_chosen(entry, which)) continue;
    if (vocab.empty() || limit_rows(entry, vocab)) {
      chosen.push_back(std::move(entry));
    } else {
      fmt::print("{} cannot arise on rows of {} tokens\n", entry.description.name, vocab);
    }
  }
  return chosen;
}

void check(Matrix& matrix, const std::string& command, const Entry& entry, std::uint64_t seed) {
  if (command == "departures") {
    Departures tried =
        Departures::all() - entry.conditions.permitted_by - entry.description.departures;
    if (!entry.engine) tried = tried - Departures{Departure::kSharedGenerator};
    for (const Departure departure : entry.faulty ? tried.members() : std::vector<Departure>())
      matrix.screen(entry, {departure}, seed);
  } else if (command == "waivers") {
    matrix.waive(entry, seed);
  } else if (command == "screen" && entry.faulty) {
    matrix.screen(entry, {}, seed);
  } else {
    matrix.run(entry, seed);
  }
}

int run(const std::vector<std::string>& words) {
  const auto word = [&](std::size_t index, const char* otherwise) {
    return index < words.size() ? words[index] : otherwise;
  };
  const std::string command = word(0, "");
  if (command == "serve") {
    const Entry entry = entry_named(word(1, ""));
    serve(*(entry.engine ? make_sampler(entry)
                         : std::make_unique<MortalSampler>(entry.description, entry.change)),
          stdout);
    return 0;
  }
  const std::set<std::string> checks = {"matrix", "screen", "departures", "waivers", "misses"};
  if (!checks.contains(command)) {
    throw std::invalid_argument(fmt::format(
        "usage: nucert-catalogue {} [WHICH [FIRST_SEED LAST_SEED [EFFORT [VOCAB]]]], or serve NAME",
        fmt::join(checks, "|")));
  }
  const std::vector<Entry> chosen = chosen_entries(word(1, ""), word(5, ""));

  Matrix matrix(choice<Effort>("the effort", word(4, "quick")));
  if (command == "misses") {
    for (const KnownMiss& miss : known_misses()) {
      if (miss.name.starts_with(word(1, ""))) matrix.require_missed(miss, chosen);
    }
    return matrix.finish();
  }
  for (std::uint64_t seed = std::stoull(word(2, "1")); seed <= std::stoull(word(3, "1")); ++seed) {
    for (const Entry& entry : chosen) check(matrix, command, entry, seed);
  }
  // At one length, some properties cannot be checked.
  const bool one_length = word(5, "-").find('-') == std::string::npos;
  if (command == "matrix" && word(1, "") == "faulty" && !one_length)
    matrix.require_every_property_charged();

  return matrix.finish();
}

}  // namespace
}  // namespace nucert::harness::catalogue

int main(int argc, char** argv) {
  nucert::harness::keep_freed_memory();
  try {
    return nucert::harness::catalogue::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
