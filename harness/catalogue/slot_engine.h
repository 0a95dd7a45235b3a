// A small engine with a persistent batch, as vLLM's is: each running request has a slot, and the
// last slot moves into any that falls empty. It is honest. A fault overrides one of its parts. It
// shares no code with the judge or the reference.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <random>

#include "harness/model/property.h"

namespace nucert::harness::catalogue {

using Tokens = std::vector<Id>;

// How drafts are made and verified. Each way is lossless.
enum class Drafting {
  kSampled,   // Drawn from the draft's distribution q, and accepted with the chance min(1, p / q).
  kGreedy,    // The same, where q is all on the draft's best token.
  kCompared,  // The target draws its own token, and goes on while that equals the draft.
};

// All that the engine keeps for one request. It works from this, and never from the scenario.
struct EngineSlot {
  std::size_t id = 0;  // The request's place in the scenario.
  Settings settings;   // With the prompt. Its output_tokens are the history that penalties read.
  Constraints constraints;
  std::int64_t max_new_tokens = 0;
  Tokens output;  // What masks and stops read. Its last token chooses the next row.
  std::optional<std::int64_t> seed;
  std::mt19937_64 generator;  // If it has a seed.
};

class SlotEngine {
 public:
  virtual ~SlotEngine() = default;
  // An engine runs one scenario.
  Reply run(const Case& scenario, Drafting drafting);

 protected:
  // The batch. Any more requests than this wait their turn.
  static constexpr std::size_t kSlots = 16;

  virtual void add(std::size_t id);
  virtual void remove(std::size_t id);
  virtual void preempt(std::size_t id);
  // What waits in the queue after a preemption.
  virtual EngineSlot suspended(const EngineSlot& slot) { return slot; }
  // A waiting request enters a slot, which still holds whatever was last in it.
  virtual void load(EngineSlot& slot, const EngineSlot& waiting) { slot = waiting; }
  // The last slot fills a hole.
  virtual void move(const EngineSlot& from, EngineSlot& hole) { hole = from; }
  virtual void release(std::size_t place);
  virtual void step();

  // The distribution of one position. `drafts` are the tokens that come between the slot's output
  // and that position, so they are empty for the first position of a step.
  virtual Values distribution(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model);
  virtual Values logits(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model);
  virtual void hold_back_stops(Values& row, const EngineSlot& slot, const Tokens& drafts);
  virtual void ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts);
  virtual void follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts);
  // The settings and the history that the chain runs on.
  virtual Settings settings_for(const EngineSlot& slot, const Tokens& drafts);
  virtual double uniform(EngineSlot& slot);
  virtual Id draw(const Values& weights, EngineSlot& slot);

  struct Draft {
    Id token;
    Values distribution;
  };
  virtual Draft propose(EngineSlot& slot, const Tokens& drafts);
  virtual bool accepts(const Draft& draft, const Values& target, EngineSlot& slot);
  // The token that replaces a draft that was not accepted.
  virtual Id recover(const Draft& draft, const Values& target, EngineSlot& slot);
  // The tokens of one step: the drafts that were accepted, and one more.
  virtual Tokens decode(EngineSlot& slot);

  // Hands over a step's tokens, as far as the request goes. Returns whether it is over.
  virtual bool commit(EngineSlot& slot, const Tokens& tokens);
  virtual void emit(EngineSlot& slot, Id token);
  virtual bool is_over(const EngineSlot& slot);
  // Of the token that is about to be emitted. The engine declares the point "final".
  virtual double logprob(const EngineSlot& slot, Id token);

  static Tokens joined(Tokens first, const Tokens& second);
  static Id last_token(const EngineSlot& slot, const Tokens& drafts);
  std::span<EngineSlot> running() { return std::span(slots).first(active); }

  const Case* given = nullptr;
  Drafting way = Drafting::kSampled;
  std::vector<EngineSlot> slots = std::vector<EngineSlot>(kSlots);
  std::size_t active = 0;
  std::deque<EngineSlot> queue;
  std::mt19937_64 shared_generator;  // For requests with no seed.
  Reply reply;
};

// Probabilities from logits, by the links of the settings in their order.
Values chain_probs(Values logits, const Settings& settings);

struct EngineVariant {
  std::string name;
  std::function<std::unique_ptr<SlotEngine>()> make;
  Drafting drafting = Drafting::kSampled;
  std::optional<Property> diagnosis;  // The property that must be charged, where that is clear.
  bool only_in_seeds = false;  // It breaks nothing but the law that a seed gives the same tokens.
  std::size_t least_row = 1;
  bool has_logprobs = false;  // They show most faults at once, so only those in them have them.
};

template <class Engine>
EngineVariant engine_variant(std::string name, Drafting drafting = Drafting::kSampled) {
  return {std::move(name), [] { return std::make_unique<Engine>(); }, drafting};
}

inline EngineVariant only_in_seeds(EngineVariant fault) {
  fault.only_in_seeds = true;
  fault.diagnosis.reset();
  return fault;
}

inline EngineVariant with_logprobs(EngineVariant engine) {
  engine.has_logprobs = true;
  return engine;
}

inline EngineVariant from_row_length(std::size_t least, EngineVariant fault) {
  fault.least_row = least;
  return fault;
}

inline EngineVariant charged_to(Property property, EngineVariant fault) {
  fault.diagnosis = property;
  return fault;
}

// A subject that runs each scenario on a new engine.
std::unique_ptr<Subject> engine_subject(Description description, EngineVariant variant);

std::vector<EngineVariant> engine_state_faults();
std::vector<EngineVariant> engine_mask_faults();
std::vector<EngineVariant> engine_draft_faults();
// These were written without sight of the generators.
std::vector<EngineVariant> blind_engine_faults();

}  // namespace nucert::harness::catalogue
