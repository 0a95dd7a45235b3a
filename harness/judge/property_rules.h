// How the judge and the properties meet. The judge makes checks and names no property. It shows
// each check that passed or failed to every property, which says whether that concerns it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "harness/generate/family.h"
#include "harness/model/needs.h"
#include "harness/model/property.h"

namespace nucert::harness {

class PassedStep;  // harness/judge/passed_step.h
class FailedStep;  // harness/judge/failed_step.h

enum class Check {
  kReply,             // A valid request gets an answer of the right form.
  kRefusal,           // An invalid one gets an error.
  kStep,              // The kept set, or each token, is one that the terms allow.
  kLogProbability,    // So is each log-probability,
  kValues,            // and each value of the row that is returned.
  kLaterSteps,        // A loop's steps differ, and each was right.
  kStopAtEos,         // Nothing follows EOS.
  kStopAtLimit,       // Nothing follows the last step that is due.
  kEarlyStop,         // A loop ends no sooner than those.
  kInputs,            // The adapter saw no write to an input,
  kReads,             // no read past the end of one,
  kDrawCount,         // and one draw taken for each token.
  kFrequencies,       // Tokens come as often as they should.
  kSuccessiveTokens,  // Those of one request are independent.
  kAcrossSeeds,       // So are those of two seeds,
  kAcrossRows,        // and those of two rows of a batch.
  kSameInBatch,       // A request gets one answer, alone and anywhere in a batch,
  kSameLater,         // after other requests,
  kSameAgain,         // and twice in a row.
  kMasked,            // In a scenario: no token is one that a bad word or a grammar masks,
  kHeldBack,          // or one that min_tokens does.
  kAmongOthers,       // Requests that share an engine were each right,
  kDrafted,           // and so were tokens that came from drafts.
  kSameSeed,          // A seeded request gets the same tokens under any script.
  kView,              // A row that is not contiguous was answered rightly.
  kExtremeNoise,      // A kept token came when a random number was at an end of its range.
};

// What an adapter saw, which says nothing of whether the answer is right.
inline constexpr EnumSet<Check> kObservations = {Check::kInputs, Check::kReads, Check::kDrawCount,
                                                 Check::kExtremeNoise};
// The numbers that come beside the tokens.
inline constexpr EnumSet<Check> kNumberChecks = {Check::kLogProbability, Check::kValues};
// The statistical ones.
inline constexpr EnumSet<Check> kCountChecks = {Check::kFrequencies, Check::kSuccessiveTokens,
                                                Check::kAcrossSeeds, Check::kAcrossRows};
// Two answers to one request.
inline constexpr EnumSet<Check> kComparisons = {Check::kSameInBatch, Check::kSameLater,
                                                Check::kSameAgain};

struct Pass {
  Check check;
  PassedStep* step = nullptr;  // For kStep.
};

// Where in a scenario something was judged.
struct InScenario {
  const Scenario& scenario;
  std::size_t request;
  std::span<const Id> earlier;  // The request's tokens before the one that was judged,
  bool is_one_token = false;    // if it was one.

  const ScenarioRequest& asked() const { return scenario.requests[request]; }
};

struct Miss {
  Check check;
  const Case& request;
  const Terms& terms;
  Reply::Kind symptom = Reply::Kind::kAnswer;
  bool in_batch = false;
  const InScenario* in_scenario = nullptr;
  FailedStep* step = nullptr;    // For kStep.
  std::span<const Values> rows;  // The valid rows that it concerns.
  std::size_t loop_step = 0;
  bool outside_row = false;      // A token is no ID of the row.
  bool draw_near_one = false;    // Plain arithmetic could need the fallback for a draw.
  bool eos_possible = false;     // EOS was an allowed token where it went wrong.
  bool beside_limit = false;     // The loop ended within one step of its limit.
  bool fits_other_size = false;  // The frequencies are those of a nucleus of another size.
  bool one_token_only = false;   // The same token came every time.
  bool near_true_rate = false;   // Tokens coincided nearly as often as they should.
  Properties suspects;           // Those that are more specific, and have said yes.
};

// At the default, a fault that shows in one such case in 15 is missed less than once in 1,000 runs.
inline constexpr std::uint64_t kLeastCases = 100;
// For a property whose every case was shown to expose its usual fault: one in 4, likewise.
inline constexpr std::uint64_t kLeastExposingCases = 25;

struct PropertyRules {
  enum class Kind {
    kLaw,           // Something that the contract demands.
    kCircumstance,  // The contract holds on cases of some kind.
    kSymptom,       // The subject does not fail in some way.
  };

  Property id;
  Kind kind;
  std::string_view statement;
  // Of two properties that explain the same failures, the more specific is charged.
  int specificity;
  std::uint64_t least_cases = kLeastCases;
  std::uint64_t least_draws = 0;  // For a statistical property.
  // For a property that only an adapter can see: the key of the reply that reports it.
  std::string_view reported_by;
  // What a subject must offer for it.
  void (*needs)(Needs&) = nullptr;
  // Whether breaking the property would have failed this check.
  bool (*tested_by)(const Pass&);
  // Whether breaking the property could be why this check failed.
  bool (*explains)(const Miss&);
  // For a circumstance: takes it out of a request, if that can be done.
  void (*remove)(Case&) = nullptr;
  std::vector<Family> families;
};

// The most specific come first.
class PropertyTable {
 public:
  explicit PropertyTable(std::vector<PropertyRules> rules);

  const PropertyRules& operator[](Property id) const;
  std::span<const PropertyRules> all() const { return rules_; }
  // Adds those that the check tested.
  void credit(const Pass& pass, Properties& reached) const;
  Properties suspects_of(Miss miss) const;

 private:
  std::vector<PropertyRules> rules_;
};

}  // namespace nucert::harness
