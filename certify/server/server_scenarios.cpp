#include "certify/server/server_scenarios.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "certify/run/families.h"
#include "certify/run/ledger.h"
#include "certify/server/table_requests.h"
#include "certify/subjects/reference_subject.h"
#include "properties/properties.h"

namespace nucert::harness {
namespace {

// Of each family's count at quick, for each effort.
constexpr std::array<double, 4> kShareOfFamily = {1.0 / 64, 1.0 / 16, 1, 4};
// Two of the families send thousands of short requests in one scenario.
constexpr std::array<std::size_t, 4> kMostRequestsInScenario = {40, 140, 4096, 4096};
// The server's own random numbers keep some cases from counting.
constexpr double kSpareEvidence = 1.15;
// A family that takes more tokens than this for each case of a property does not serve it.
constexpr double kLeastYield = 1.0 / 2000;
constexpr int kMostAttempts = 8;

class ScenarioChooser {
 public:
  ScenarioChooser(const Terms& terms, const Offer& offer, std::size_t context, Effort effort,
                  std::uint64_t seed, std::vector<Trial>& trials)
      : terms_(terms),
        offer_(offer),
        context_(context),
        level_(static_cast<std::size_t>(effort)),
        seed_(seed),
        trials_(trials) {
    only_scenarios_.subject.ops = {Op::kScenario};
    for (const Trial& trial : trials_) count(assessed(trial), evidence_);
    for (const FamilySize size : family_sizes(only_scenarios_, Effort::kQuick))
      sources_.push_back({size});
  }

  void add_shares() {
    for (Source& source : sources_) {
      const double share = static_cast<double>(source.size.count) * kShareOfFamily.at(level_);
      for (int added = 0; added < share && add_from(source);) ++added;
    }
  }

  // Takes from the family that has so far given the most evidence for its cost.
  void top_up(Property property) {
    const auto yield = [&](const Source& source) {
      const Evidence evidence = source.evidence.at(static_cast<std::size_t>(property));
      const std::uint64_t gain = info(property).least_draws > 0 ? evidence.draws : evidence.cases;
      return static_cast<double>(gain) / std::max(source.cost, 1.0);
    };
    while (is_short(property)) {
      Source& best = *std::ranges::max_element(sources_, {}, yield);
      if (yield(best) < kLeastYield || !add_from(best)) return;
    }
  }

 private:
  using AllEvidence = std::array<Evidence, kPropertyCount>;
  struct Source {
    FamilySize size;
    std::uint64_t ordinal = 0;
    double cost = 0;
    AllEvidence evidence{};
  };

  bool add_from(Source& source) {
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      std::optional<Trial> trial = next_of(source);
      if (!trial) continue;
      const Assessment assessment = assessed(*trial);
      count(assessment, evidence_);
      count(assessment, source.evidence);
      source.cost += cost_of(*trial);
      trials_.push_back(std::move(*trial));
      return true;
    }
    return false;
  }

  // A request takes about as long as this many of its tokens.
  static double cost_of(const Trial& trial) {
    constexpr std::size_t kTokensInRequest = 4;
    std::size_t cost = 0;
    for (const Case& one : trial)
      cost += one.tokens_due() + kTokensInRequest * one.scenario.requests.size();
    return static_cast<double>(cost);
  }

  // Nothing if the server cannot be asked it.
  std::optional<Trial> next_of(Source& source) const {
    const std::uint64_t ordinal = source.ordinal++;
    Trial trial =
        expand(family_recipe(*source.size.family, ordinal, seed_, Effort::kQuick, only_scenarios_),
               only_scenarios_);
    for (Case& one : trial) {
      std::vector<ScenarioRequest>& requests = one.scenario.requests;
      if (requests.size() > kMostRequestsInScenario.at(level_)) return std::nullopt;
      for (std::size_t index = 0; index < requests.size(); ++index) {
        // A fault in the log-probabilities then spoils only some of the cases.
        if (ordinal % 3 != 1) requests[index].settings.logprobs.reset();
        const std::optional<ForcedRow> sent = request_on_table(one, index, offer_);
        if (!sent || context_needed(sent->request) > context_) return std::nullopt;
      }
    }
    return trial;
  }

  // What a right answer would count for. It has log-probabilities where the server's would.
  Assessment assessed(const Trial& trial) {
    std::vector<Reply> replies = ask(reference_, trial);
    for (std::size_t at = 0; at < trial.size(); ++at) {
      for (std::size_t index = 0; index < trial[at].scenario.requests.size(); ++index) {
        if (!request_on_table(trial[at], index, offer_)->request.logprobs)
          replies[at].replies[index].logprobs.clear();
      }
    }
    return assess(trial, replies, terms_, all_properties());
  }

  static void count(const Assessment& assessment, AllEvidence& evidence) {
    for (const Property property : assessment.reached.members()) {
      const auto index = static_cast<std::size_t>(property);
      evidence.at(index) = evidence.at(index) + Evidence{1, assessment.draws.at(index)};
    }
  }

  bool is_short(Property property) const {
    const auto less_spare = [](std::uint64_t count) {
      return static_cast<std::uint64_t>(std::ceil(static_cast<double>(count) / kSpareEvidence));
    };
    const Evidence have = evidence_.at(static_cast<std::size_t>(property));
    return !Evidence{less_spare(have.cases), less_spare(have.draws)}.is_enough_for(property);
  }

  const Terms& terms_;
  const Offer& offer_;
  std::size_t context_;
  std::size_t level_;
  std::uint64_t seed_;
  std::vector<Trial>& trials_;
  Terms only_scenarios_ = terms_;
  ReferenceSubject reference_;
  std::vector<Source> sources_;
  AllEvidence evidence_{};
};

}  // namespace

void add_scenarios(const Terms& terms, const Offer& offer, std::size_t context, Properties wanted,
                   Effort effort, std::uint64_t seed, std::vector<Trial>& trials) {
  ScenarioChooser chooser(terms, offer, context, effort, seed, trials);
  chooser.add_shares();
  for (const Property property : wanted.members()) chooser.top_up(property);
}

}  // namespace nucert::harness
