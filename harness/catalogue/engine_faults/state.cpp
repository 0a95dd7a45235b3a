// Faults in the state that an engine keeps for its batch.
#include <algorithm>
#include <cmath>

#include "harness/catalogue/slot_engine.h"

namespace nucert::harness::catalogue {
namespace {

struct SlotKeepsCounts : SlotEngine {
  void load(EngineSlot& slot, const EngineSlot& waiting) override {
    const Tokens old = slot.output;
    slot = waiting;
    if (waiting.output.empty()) slot.settings.output_tokens = old;
  }
};

// A setting is written only if it is on, so the slot's last one stays.
struct SlotKeepsMinP : SlotEngine {
  void load(EngineSlot& slot, const EngineSlot& waiting) override {
    const double old = slot.settings.min_p;
    slot = waiting;
    if (slot.settings.min_p == 0) slot.settings.min_p = old;
  }
};

struct MoveLeavesTopP : SlotEngine {
  void move(const EngineSlot& from, EngineSlot& hole) override {
    const double old = hole.settings.top_p;
    hole = from;
    hole.settings.top_p = old;
  }
};

struct MoveLeavesGenerator : SlotEngine {
  void move(const EngineSlot& from, EngineSlot& hole) override {
    const std::mt19937_64 old = hole.generator;
    hole = from;
    hole.generator = old;
  }
};

// The flag that says that some request has a penalty is cleared as soon as any such one leaves.
struct PenaltiesLeaveWithOneRequest : SlotEngine {
  bool any = false;
  void load(EngineSlot& slot, const EngineSlot& waiting) override {
    slot = waiting;
    any = any || slot.settings.presence_penalty != 0;
  }
  void release(std::size_t place) override {
    any = any && slots[place].settings.presence_penalty == 0;
    SlotEngine::release(place);
  }
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    if (!any) settings.presence_penalty = 0;
    return settings;
  }
};

// A batch that is not all greedy takes the random path, which divides by 1 in place of 0.
struct GreedyBesideRandom : SlotEngine {
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    const auto is_greedy = [](const EngineSlot& one) { return one.settings.greedy(); };
    if (settings.greedy() && !std::ranges::all_of(running(), is_greedy)) settings.temperature = 1;
    return settings;
  }
};

// Histories are padded to one length with token 0.
struct HistoriesPaddedWithZero : SlotEngine {
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    for (const EngineSlot& other : running()) {
      const std::size_t length = other.output.size() + drafts.size();
      settings.output_tokens.resize(std::max(settings.output_tokens.size(), length));
    }
    return settings;
  }
};

// Seeds are honoured only while every request has one.
struct SeedLostBesideUnseeded : SlotEngine {
  double uniform(EngineSlot& slot) override {
    EngineSlot unseeded;
    const auto has_seed = [](const EngineSlot& one) { return one.seed.has_value(); };
    return SlotEngine::uniform(std::ranges::all_of(running(), has_seed) ? slot : unseeded);
  }
};

struct UnseededRequestsShareASeed : SlotEngine {
  void add(std::size_t id) override {
    SlotEngine::add(id);
    queue.back().seed = queue.back().seed.value_or(0);
  }
};

// A request comes back with its output as part of its prompt.
struct PreemptionMakesOutputPrompt : SlotEngine {
  EngineSlot suspended(const EngineSlot& slot) override {
    EngineSlot waiting = slot;
    waiting.settings.prompt_tokens =
        joined(slot.settings.prompt_tokens, slot.settings.output_tokens);
    waiting.settings.output_tokens.clear();
    return waiting;
  }
};

struct PreemptionReseeds : SlotEngine {
  EngineSlot suspended(const EngineSlot& slot) override {
    EngineSlot waiting = slot;
    waiting.generator.seed(slot.seed.value_or(0));
    return waiting;
  }
};

// The mask of greedy slots is one byte.
struct GreedyInEightSlots : SlotEngine {
  Settings settings_for(const EngineSlot& slot, const Tokens& drafts) override {
    Settings settings = SlotEngine::settings_for(slot, drafts);
    if (settings.greedy() && &slot - slots.data() >= 8) settings.temperature = 1;
    return settings;
  }
};

// A request is changed as it arrives, to fit the engine's buffers.
template <void kFit(EngineSlot&)>
struct Fits : SlotEngine {
  void add(std::size_t id) override {
    SlotEngine::add(id);
    kFit(queue.back());
  }
};

void cap(auto& list, std::size_t most) { list.resize(std::min(list.size(), most)); }
void eight_stops(EngineSlot& slot) { cap(slot.constraints.stop_token_ids, 8); }
void sixteen_bad_words(EngineSlot& slot) { cap(slot.constraints.bad_words, 16); }
void thirty_two_biases(EngineSlot& slot) { cap(slot.settings.logit_bias, 32); }
void top_k_of_64(EngineSlot& slot) {
  slot.settings.top_k = std::min<std::int64_t>(slot.settings.top_k, 64);
}
void seed_of_16_bits(EngineSlot& slot) { slot.generator.seed(slot.seed.value_or(0) & 0xFFFF); }

// A request with no seed is given one, and its generator starts again when it is preempted.
struct PreemptionRewindsUnseeded : SlotEngine {
  void load(EngineSlot& slot, const EngineSlot& waiting) override {
    slot = waiting;
    if (!given->scenario.requests[slot.id].seed) slot.generator.seed(*(slot.seed = ~slot.id));
  }
};

}  // namespace

std::vector<EngineVariant> engine_state_faults() {
  const auto leak = [](EngineVariant fault) {
    return charged_to(Property::kRequestIndependence, std::move(fault));
  };
  return {
      leak(engine_variant<SlotKeepsCounts>("slot-keeps-counts")),
      leak(engine_variant<SlotKeepsMinP>("slot-keeps-min-p")),
      leak(engine_variant<MoveLeavesTopP>("move-leaves-top-p")),
      only_in_seeds(engine_variant<MoveLeavesGenerator>("move-leaves-generator")),
      leak(engine_variant<PenaltiesLeaveWithOneRequest>("penalties-leave-with-one-request")),
      leak(engine_variant<GreedyBesideRandom>("greedy-beside-random")),
      leak(engine_variant<HistoriesPaddedWithZero>("histories-padded-with-zero")),
      only_in_seeds(engine_variant<SeedLostBesideUnseeded>("seed-lost-beside-unseeded")),
      engine_variant<UnseededRequestsShareASeed>("unseeded-requests-share-a-seed"),
      leak(engine_variant<PreemptionMakesOutputPrompt>("preemption-makes-output-prompt")),
      only_in_seeds(engine_variant<PreemptionReseeds>("preemption-reseeds")),
      leak(engine_variant<GreedyInEightSlots>("greedy-in-eight-slots")),
      from_row_length(33, engine_variant<Fits<eight_stops>>("eight-stop-tokens")),
      from_row_length(33, engine_variant<Fits<sixteen_bad_words>>("sixteen-bad-words")),
      from_row_length(64, charged_to(Property::kLogitBias,
                                     engine_variant<Fits<thirty_two_biases>>("thirty-two-biases"))),
      from_row_length(300, engine_variant<Fits<top_k_of_64>>("top-k-of-64-at-most")),
      engine_variant<Fits<seed_of_16_bits>>("seed-of-16-bits"),
      engine_variant<PreemptionRewindsUnseeded>("preemption-rewinds-unseeded")};
}

}  // namespace nucert::harness::catalogue
