// Engine faults that were written without sight of the generators.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "harness/catalogue/slot_engine.h"

namespace nucert::harness::catalogue {
namespace {

// A seed of 0 is taken for no seed, so that request draws from the shared generator.
struct BlindSeedZero : SlotEngine {
  void add(std::size_t id) override {
    SlotEngine::add(id);
    if (queue.back().seed == 0) queue.back().seed.reset();
  }
};

// A request with no bad words inherits those of the slot that it moves into.
struct BlindMoveInheritsBadWords : SlotEngine {
  void move(const EngineSlot& from, EngineSlot& hole) override {
    std::vector<Tokens> left_behind = std::move(hole.constraints.bad_words);
    hole = from;
    if (from.constraints.bad_words.empty()) hole.constraints.bad_words = std::move(left_behind);
  }
};

// When drafts are on, min-p reaches only the bonus token.
struct BlindMinPOnlyForBonus : SlotEngine {
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    if (verifying && std::ssize(drafts) < given->scenario.draft_tokens) settings.min_p = 0;
    return settings;
  }
  Tokens decode(EngineSlot& slot) override {
    verifying = true;
    Tokens tokens = SlotEngine::decode(slot);
    verifying = false;
    return tokens;
  }
  bool verifying = false;
};

// A recovered token's log-probability is read from the residual that it was drawn from.
struct BlindResidualLogprob : SlotEngine {
  Id recover(const Draft& draft, const Values& target, EngineSlot& slot) override {
    const Id token = SlotEngine::recover(draft, target, slot);
    double mass = 0;
    for (std::size_t other = 0; other < target.size(); ++other)
      mass += std::max(target[other] - draft.distribution[other], 0.0);
    const double own = target[token] - draft.distribution[token];
    if (own > 0) recovered[slot.id] = std::log(own / mass);
    return token;
  }
  bool commit(EngineSlot& slot, const Tokens& tokens) override {
    Values& logprobs = reply.replies[slot.id].logprobs;
    const std::size_t if_all_come = logprobs.size() + tokens.size();
    const bool over = SlotEngine::commit(slot, tokens);
    const auto entry = recovered.extract(slot.id);
    if (entry && logprobs.size() == if_all_come) logprobs.back() = entry.mapped();
    return over;
  }
  std::map<std::size_t, double> recovered;
};

// Rolling back a draft deletes its token's count for the penalties, instead of taking one off.
struct BlindRollbackDeletesCount : SlotEngine {
  Draft propose(EngineSlot& slot, const Tokens& drafts) override {
    Draft draft = SlotEngine::propose(slot, drafts);
    proposed[slot.id] = joined(drafts, {draft.token});
    return draft;
  }
  bool commit(EngineSlot& slot, const Tokens& tokens) override {
    const bool over = SlotEngine::commit(slot, tokens);
    const Tokens& drafts = proposed[slot.id];
    for (std::size_t place = tokens.size() - 1; place < drafts.size(); ++place) {
      if (drafts[place] != tokens.back()) std::erase(slot.settings.output_tokens, drafts[place]);
    }
    return over;
  }
  std::map<std::size_t, Tokens> proposed;
};

// Cancelling a preempted request frees the slot that it last had, which ends whoever has it now.
struct BlindCancelFreesOldSlot : SlotEngine {
  void preempt(std::size_t id) override {
    const auto slot = std::ranges::find(running(), id, &EngineSlot::id);
    if (slot != running().end()) old_place[id] = slot - running().begin();
    SlotEngine::preempt(id);
  }
  void remove(std::size_t id) override {
    const bool waits = std::ranges::count(queue, id, &EngineSlot::id) > 0;
    SlotEngine::remove(id);
    if (waits && old_place.contains(id) && old_place[id] < active) release(old_place[id]);
  }
  std::map<std::size_t, std::size_t> old_place;
};

// A request that is cancelled after its end leaves the batch's count of penalised requests twice,
// and penalties are skipped while that count is not positive.
struct BlindLateCancelMiscounts : SlotEngine {
  static bool penalised(const Settings& settings) {
    return settings.repetition_penalty != 1 || settings.presence_penalty != 0 ||
           settings.frequency_penalty != 0;
  }
  void remove(std::size_t id) override {
    const bool gone = std::ranges::count(running(), id, &EngineSlot::id) == 0 &&
                      std::ranges::count(queue, id, &EngineSlot::id) == 0;
    if (gone && penalised(given->scenario.requests[id].settings)) ++counted_twice;
    SlotEngine::remove(id);
  }
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    if (std::ranges::count_if(running(), penalised, &EngineSlot::settings) <= counted_twice) {
      settings.repetition_penalty = 1;
      settings.presence_penalty = settings.frequency_penalty = 0;
    }
    return settings;
  }
  std::ptrdiff_t counted_twice = 0;
};

// min_tokens clears the stops in the grammar's cached mask, so a state that was visited early
// never allows them again.
struct BlindGrammarCacheLosesStops : SlotEngine {
  void follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    SlotEngine::follow_grammar(row, slot, drafts);
    const Constraints& constraints = slot.constraints;
    if (constraints.grammar.empty()) return;
    const std::size_t state = last_token(slot, drafts) % constraints.grammar.size();
    if (std::ssize(slot.output) + std::ssize(drafts) < constraints.min_tokens)
      cleared.emplace(slot.id, state);
    if (!cleared.contains({slot.id, state})) return;
    for (const Id token : joined(constraints.stop_token_ids, {constraints.eos_token_id})) {
      if (token >= 0) row[token] = -INFINITY;
    }
  }
  std::set<std::pair<std::size_t, std::size_t>> cleared;
};

// The prompt cache keeps the logits that the first request biased in place, so a later request
// with that prompt draws its first token under both biases.
struct BlindPromptCacheKeepsBias : SlotEngine {
  Values logits(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model) override {
    Values row = SlotEngine::logits(slot, drafts, of_draft_model);
    if (of_draft_model || !slot.output.empty() || !drafts.empty()) return row;
    const std::size_t first = owner.try_emplace(slot.settings.prompt_tokens, slot.id).first->second;
    if (first == slot.id) return row;
    for (const Bias& entry : given->scenario.requests[first].settings.logit_bias)
      row[entry.token] += entry.bias;
    return row;
  }
  std::map<Tokens, std::size_t> owner;
};

// The matcher for a bad word starts again at the token that broke a match, so it misses a match
// that overlaps that one: the word (a, a, b) gets through after a, a, a.
struct BlindBadWordMissesOverlap : SlotEngine {
  void ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    for (const Tokens& word : slot.constraints.bad_words) {
      const std::size_t prefix = word.size() - 1;
      std::size_t matched = 0;
      for (const Id token : joined(slot.output, drafts)) {
        if (matched == prefix || token != word[matched]) matched = 0;
        if (matched < prefix && token == word[matched]) ++matched;
      }
      if (matched == prefix) row[word.back()] = -INFINITY;
    }
  }
};

// A request that is preempted with its last cache block exactly full counts as wholly computed, so
// it resumes from the row of the token before its last.
struct BlindResumeOnFullBlock : SlotEngine {
  static constexpr std::size_t kBlockTokens = 16;
  EngineSlot suspended(const EngineSlot& slot) override {
    if ((slot.settings.prompt_tokens.size() + slot.output.size()) % kBlockTokens == 0)
      stale.emplace(slot.id, slot.output.size());
    return slot;
  }
  Values logits(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model) override {
    if (of_draft_model || !drafts.empty() || !stale.contains({slot.id, slot.output.size()}))
      return SlotEngine::logits(slot, drafts, of_draft_model);
    const Tokens context = joined(slot.settings.prompt_tokens, slot.output);
    return SlotEngine::logits(slot, {context[context.size() - 2]}, false);
  }
  std::set<std::pair<std::size_t, std::size_t>> stale;
};

// One uniform number decides the acceptance of all of a request's drafts in a step.
struct BlindOneCoinForAllDrafts : SlotEngine {
  Tokens decode(EngineSlot& slot) override {
    coin.reset();
    return SlotEngine::decode(slot);
  }
  bool accepts(const Draft& draft, const Values& target, EngineSlot& slot) override {
    if (!coin) coin = uniform(slot);
    return *coin * draft.distribution[draft.token] < target[draft.token];
  }
  std::optional<double> coin;
};

// A draft is drawn after top-k, top-p and min-p, but is verified against its distribution before
// them.
struct BlindDraftProbsUncut : SlotEngine {
  Draft propose(EngineSlot& slot, const Tokens& drafts) override {
    const Id token = SlotEngine::propose(slot, drafts).token;
    EngineSlot uncut = slot;
    uncut.settings.top_k = 0;
    uncut.settings.top_p = 1;
    uncut.settings.min_p = 0;
    return {token, distribution(uncut, drafts, true)};
  }
};

// The penalties count each token in one byte, which wraps to 0 at its 256th appearance.
struct BlindCountsInOneByte : SlotEngine {
  void emit(EngineSlot& slot, Id token) override {
    SlotEngine::emit(slot, token);
    Tokens& history = slot.settings.output_tokens;
    if (static_cast<std::uint8_t>(std::ranges::count(history, token)) == 0)
      std::erase(history, token);
  }
};

// Top-p sorts only the best 1,024 tokens, and takes them for the whole row.
struct BlindTopPCandidateCap : SlotEngine {
  static constexpr std::int64_t kCandidates = 1024;
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    if (settings.top_p < 1 && (settings.top_k <= 0 || settings.top_k > kCandidates))
      settings.top_k = kCandidates;
    return settings;
  }
};

// A prefill that overruns the step's budget of tokens is split, and the token that is sampled and
// dropped after each early chunk still advances the request's generator.
struct BlindPrefillChunkSpendsDraw : SlotEngine {
  static constexpr std::size_t kBudget = 512;
  void step() override {
    scheduled = active;
    SlotEngine::step();
  }
  void load(EngineSlot& slot, const EngineSlot& waiting) override {
    slot = waiting;
    const std::size_t first_chunk = scheduled / kBudget;
    scheduled += slot.settings.prompt_tokens.size() + slot.output.size();
    slot.generator.discard((scheduled - 1) / kBudget - first_chunk);
  }
  std::size_t scheduled = 0;
};

}  // namespace

std::vector<EngineVariant> blind_engine_faults() {
  return {
      only_in_seeds(engine_variant<BlindSeedZero>("seed-zero-is-no-seed")),
      engine_variant<BlindMoveInheritsBadWords>("move-inherits-bad-words"),
      engine_variant<BlindMinPOnlyForBonus>("min-p-only-for-bonus", Drafting::kCompared),
      with_logprobs(
          engine_variant<BlindResidualLogprob>("logprob-from-residual", Drafting::kSampled)),
      engine_variant<BlindRollbackDeletesCount>("rollback-deletes-count", Drafting::kGreedy),
      engine_variant<BlindCancelFreesOldSlot>("cancel-frees-old-slot"),
      engine_variant<BlindLateCancelMiscounts>("late-cancel-drops-penalties"),
      engine_variant<BlindGrammarCacheLosesStops>("grammar-cache-loses-stops"),
      engine_variant<BlindPromptCacheKeepsBias>("prompt-cache-keeps-bias"),
      engine_variant<BlindBadWordMissesOverlap>("bad-word-misses-overlap"),
      engine_variant<BlindResumeOnFullBlock>("stale-row-after-full-block"),
      engine_variant<BlindOneCoinForAllDrafts>("one-coin-for-all-drafts", Drafting::kSampled),
      engine_variant<BlindDraftProbsUncut>("draft-probs-before-cuts", Drafting::kSampled),
      engine_variant<BlindCountsInOneByte>("counts-wrap-at-256"),
      from_row_length(1025, engine_variant<BlindTopPCandidateCap>("top-p-over-best-1024")),
      only_in_seeds(engine_variant<BlindPrefillChunkSpendsDraw>("prefill-chunk-spends-draw")),
  };
}

}  // namespace nucert::harness::catalogue
