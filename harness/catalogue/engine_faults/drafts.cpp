// Faults in speculative decoding.
#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/catalogue/slot_engine.h"

namespace nucert::harness::catalogue {
namespace {

struct RecoversFromTarget : SlotEngine {
  Id recover(const Draft& /*draft*/, const Values& target, EngineSlot& slot) override {
    return draw(target, slot);
  }
};

// The draft is the best token, but is verified as if it had been drawn.
struct GreedyDraftsTakenAsSampled : SlotEngine {
  Draft propose(EngineSlot& slot, const Tokens& drafts) override {
    return {SlotEngine::propose(slot, drafts).token, distribution(slot, drafts, true)};
  }
};

// A draft is also accepted whenever it is the target's best token.
struct BestTokenAlwaysAccepted : SlotEngine {
  bool accepts(const Draft& draft, const Values& target, EngineSlot& slot) override {
    return SlotEngine::accepts(draft, target, slot) ||
           target[draft.token] == std::ranges::max(target);
  }
};

// From the fourth draft of a step on, any token that could come is accepted.
struct LateDraftsUnverified : SlotEngine {
  Tokens decode(EngineSlot& slot) override {
    verified = 0;
    return SlotEngine::decode(slot);
  }
  bool accepts(const Draft& draft, const Values& target, EngineSlot& slot) override {
    return ++verified > 3 ? target[draft.token] > 0 : SlotEngine::accepts(draft, target, slot);
  }
  int verified = 0;
};

// The noise follows the length of the output, which does not grow within a step.
struct NoiseSharedWithinStep : SlotEngine {
  std::mt19937_64 at_start;
  Tokens decode(EngineSlot& slot) override {
    at_start = slot.generator;
    return SlotEngine::decode(slot);
  }
  Id draw(const Values& weights, EngineSlot& slot) override {
    slot.generator = at_start;
    return SlotEngine::draw(weights, slot);
  }
};

struct PenaltiesIgnoreDrafts : SlotEngine {
  Settings settings_for(const EngineSlot& slot, const Tokens& /*drafts*/) override {
    return slot.settings;
  }
};

struct BadWordsReadDraftsEarly : SlotEngine {
  void ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    SlotEngine::ban_words(row, slot,
                          drafts.empty() ? drafts : Tokens(drafts.begin(), drafts.end() - 1));
  }
};

struct MinTokensIgnoresDrafts : SlotEngine {
  void hold_back_stops(Values& row, const EngineSlot& slot, const Tokens& /*drafts*/) override {
    SlotEngine::hold_back_stops(row, slot, {});
  }
};

struct BonusTokenUnguided : SlotEngine {
  void follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    if (drafts.empty() || std::ssize(drafts) < given->scenario.draft_tokens)
      SlotEngine::follow_grammar(row, slot, drafts);
  }
};

// Only the last token of a step is looked at for a stop.
struct StopInsideDraftsMissed : SlotEngine {
  bool commit(EngineSlot& slot, const Tokens& tokens) override {
    for (const Id token : tokens) {
      if (std::ssize(slot.output) < slot.max_new_tokens) emit(slot, token);
    }
    return is_over(slot);
  }
};

struct DraftsOverrunLimit : SlotEngine {
  bool commit(EngineSlot& slot, const Tokens& tokens) override {
    const std::int64_t limit = std::exchange(slot.max_new_tokens, INT64_MAX);
    const bool stopped = SlotEngine::commit(slot, tokens);
    slot.max_new_tokens = limit;
    return stopped || is_over(slot);
  }
};

struct LogprobsOfDraftModel : SlotEngine {
  double logprob(const EngineSlot& slot, Id token) override {
    return std::log(distribution(slot, {}, given->scenario.draft_tokens > 0)[token]);
  }
};

}  // namespace

std::vector<EngineVariant> engine_draft_faults() {
  using enum Drafting;
  std::vector<EngineVariant> faults = {
      engine_variant<RecoversFromTarget>("recovers-from-target"),
      engine_variant<GreedyDraftsTakenAsSampled>("greedy-drafts-taken-as-sampled", kGreedy),
      engine_variant<BestTokenAlwaysAccepted>("best-token-always-accepted"),
      engine_variant<LateDraftsUnverified>("late-drafts-unverified"),
      engine_variant<NoiseSharedWithinStep>("noise-shared-within-step", kCompared),
      engine_variant<PenaltiesIgnoreDrafts>("penalties-ignore-drafts"),
      engine_variant<BadWordsReadDraftsEarly>("bad-words-read-drafts-early", kGreedy),
      engine_variant<MinTokensIgnoresDrafts>("min-tokens-ignores-drafts", kCompared),
      engine_variant<BonusTokenUnguided>("bonus-token-unguided"),
      engine_variant<StopInsideDraftsMissed>("stop-inside-drafts-missed"),
      engine_variant<DraftsOverrunLimit>("drafts-overrun-limit", kGreedy),
      with_logprobs(engine_variant<LogprobsOfDraftModel>("logprobs-of-draft-model"))};
  for (EngineVariant& fault : faults) fault.diagnosis = Property::kLosslessSpeculation;
  return faults;
}

}  // namespace nucert::harness::catalogue
