// Faults in an engine's masks and stops.
#include <algorithm>
#include <cmath>

#include "harness/catalogue/slot_engine.h"

namespace nucert::harness::catalogue {
namespace {

// The stops are held back for a slot that is changed in this way.
template <void (*kChange)(EngineSlot&)>
struct HoldsBackWith : SlotEngine {
  void hold_back_stops(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    EngineSlot told = slot;
    kChange(told);
    SlotEngine::hold_back_stops(row, told, drafts);
  }
};

void one_step_too_many(EngineSlot& slot) {
  if (slot.constraints.min_tokens > 0) ++slot.constraints.min_tokens;
}
void only_eos(EngineSlot& slot) { slot.constraints.stop_token_ids.clear(); }

struct MinTokensCountsPrompt : SlotEngine {
  void hold_back_stops(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    SlotEngine::hold_back_stops(row, slot, joined(drafts, slot.settings.prompt_tokens));
  }
};

struct BadWordsReadPrompt : SlotEngine {
  void ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    EngineSlot told = slot;
    told.output = slot.settings.prompt_tokens;
    SlotEngine::ban_words(row, told, joined(slot.output, drafts));
  }
};

// Only as much of the output is kept as a word of three tokens needs.
struct BadWordsOfThreeAtMost : SlotEngine {
  void ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    EngineSlot told = slot;
    std::erase_if(told.constraints.bad_words, [](const Tokens& word) { return word.size() > 3; });
    SlotEngine::ban_words(row, told, drafts);
  }
};

// The last word of the bitmask is applied only if it is whole.
struct GrammarSkipsLastWord : SlotEngine {
  void follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    const Values before = row;
    SlotEngine::follow_grammar(row, slot, drafts);
    const auto whole = static_cast<std::ptrdiff_t>(row.size() / 32 * 32);
    if (whole > 0) std::copy(before.begin() + whole, before.end(), row.begin() + whole);
  }
};

struct GrammarSkipsFirstToken : SlotEngine {
  void follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts) override {
    if (!slot.output.empty() || !drafts.empty()) SlotEngine::follow_grammar(row, slot, drafts);
  }
};

// The cuts work on the whole row, and the grammar on what they leave.
struct GrammarAfterCuts : SlotEngine {
  Values distribution(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model) override {
    EngineSlot unguided = slot;
    unguided.constraints.grammar.clear();
    Values row = SlotEngine::distribution(unguided, drafts, of_draft_model);
    for (double& value : row) value = std::log(value);
    follow_grammar(row, slot, drafts);
    if (std::isinf(std::ranges::max(row)))
      return SlotEngine::distribution(slot, drafts, of_draft_model);
    return chain_probs(std::move(row), {.chain = Chain::none()});
  }
};

struct EosZeroIsNone : SlotEngine {
  void add(std::size_t id) override {
    SlotEngine::add(id);
    Id& eos = queue.back().constraints.eos_token_id;
    eos = eos == 0 ? -1 : eos;
  }
};

struct StopTokensIn16Bits : SlotEngine {
  void add(std::size_t id) override {
    SlotEngine::add(id);
    for (Id& token : queue.back().constraints.stop_token_ids) token &= 0xFFFF;
  }
};

}  // namespace

std::vector<EngineVariant> engine_mask_faults() {
  const auto stop = [](EngineVariant fault) {
    return charged_to(Property::kEosStop, std::move(fault));
  };
  const auto mask = [](EngineVariant fault) {
    return charged_to(Property::kMaskObedience, std::move(fault));
  };
  return {
      stop(engine_variant<HoldsBackWith<one_step_too_many>>("min-tokens-one-too-many")),
      stop(engine_variant<HoldsBackWith<only_eos>>("min-tokens-holds-only-eos")),
      stop(engine_variant<MinTokensCountsPrompt>("min-tokens-counts-prompt")),
      stop(engine_variant<EosZeroIsNone>("eos-zero-is-none")),
      from_row_length(65537, stop(engine_variant<StopTokensIn16Bits>("stop-tokens-in-16-bits"))),
      mask(engine_variant<BadWordsReadPrompt>("bad-words-read-prompt")),
      mask(engine_variant<BadWordsOfThreeAtMost>("bad-words-of-three-at-most")),
      from_row_length(33, mask(engine_variant<GrammarSkipsLastWord>("grammar-skips-last-word"))),
      mask(engine_variant<GrammarSkipsFirstToken>("grammar-skips-first-token")),
      mask(engine_variant<GrammarAfterCuts>("grammar-after-cuts"))};
}

}  // namespace nucert::harness::catalogue
