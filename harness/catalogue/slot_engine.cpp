#include "harness/catalogue/slot_engine.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nucert::harness::catalogue {

namespace {

class EngineSubject : public Subject {
 public:
  EngineSubject(Description description, EngineVariant variant)
      : description_(std::move(description)), variant_(std::move(variant)) {}

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override {
    if (request.op != Op::kScenario)
      return Reply::failure(Reply::Kind::kUnsupported, "it takes only scenarios");
    return variant_.make()->run(request, variant_.drafting);
  }
  bool restart() override { return true; }

 private:
  Description description_;
  EngineVariant variant_;
};

}  // namespace

std::unique_ptr<Subject> engine_subject(Description description, EngineVariant variant) {
  return std::make_unique<EngineSubject>(std::move(description), std::move(variant));
}

Reply SlotEngine::run(const Case& scenario, Drafting drafting) {
  given = &scenario;
  way = drafting;
  reply.replies.resize(scenario.scenario.requests.size());
  const auto is_busy = [&] { return active > 0 || !queue.empty(); };
  for (const Event event : scenario.scenario.script) {
    if (event.kind == Event::Kind::kAdd) add(event.number);
    if (event.kind == Event::Kind::kRemove) remove(event.number);
    if (event.kind == Event::Kind::kPreempt) preempt(event.number);
    if (event.kind != Event::Kind::kStep) continue;
    for (std::size_t steps = 0; steps < event.number && is_busy(); ++steps) step();
  }
  // A faulty engine may never finish, and then shows a few tokens too many.
  for (std::size_t left = scenario.tokens_due() + 8; left > 0 && is_busy(); --left) step();
  return reply;
}

void SlotEngine::add(std::size_t id) {
  const ScenarioRequest& request = given->scenario.requests[id];
  queue.push_back({id,
                   request.settings,
                   request.constraints,
                   request.max_new_tokens,
                   {},
                   request.seed,
                   std::mt19937_64(request.seed.value_or(0))});
}

void SlotEngine::remove(std::size_t id) {
  std::erase_if(queue, [&](const EngineSlot& waiting) { return waiting.id == id; });
  const auto slot = std::ranges::find(running(), id, &EngineSlot::id);
  if (slot != running().end()) release(slot - running().begin());
}

void SlotEngine::preempt(std::size_t id) {
  const auto slot = std::ranges::find(running(), id, &EngineSlot::id);
  if (slot == running().end()) return;
  queue.push_front(suspended(*slot));
  release(slot - running().begin());
}

void SlotEngine::release(std::size_t place) {
  if (place != --active) move(slots[active], slots[place]);
}

void SlotEngine::step() {
  for (; !queue.empty() && active < kSlots; queue.pop_front()) load(slots[active++], queue.front());
  std::vector<Tokens> tokens;
  for (EngineSlot& slot : running()) tokens.push_back(decode(slot));
  // From the end, so that no slot moves before it has had its tokens.
  for (std::size_t place = active; place-- > 0;) {
    if (commit(slots[place], tokens[place])) release(place);
  }
}

Values SlotEngine::distribution(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model) {
  Values row = logits(slot, drafts, of_draft_model);
  follow_grammar(row, slot, drafts);
  ban_words(row, slot, drafts);
  hold_back_stops(row, slot, drafts);
  return chain_probs(std::move(row), settings_for(slot, drafts));
}

Values SlotEngine::logits(const EngineSlot& slot, const Tokens& drafts, bool of_draft_model) {
  const std::vector<Values>& table = of_draft_model ? given->scenario.draft_rows : given->rows;
  return table[last_token(slot, drafts) % table.size()];
}

void SlotEngine::hold_back_stops(Values& row, const EngineSlot& slot, const Tokens& drafts) {
  const Constraints& constraints = slot.constraints;
  if (std::ssize(slot.output) + std::ssize(drafts) >= constraints.min_tokens) return;
  for (const Id token : joined(constraints.stop_token_ids, {constraints.eos_token_id})) {
    if (token >= 0) row[token] = -INFINITY;
  }
}

void SlotEngine::ban_words(Values& row, const EngineSlot& slot, const Tokens& drafts) {
  for (const Tokens& word : slot.constraints.bad_words) {
    const Tokens said = joined(slot.output, drafts);
    if (word.size() <= said.size() + 1 && std::equal(word.rbegin() + 1, word.rend(), said.rbegin()))
      row[word.back()] = -INFINITY;
  }
}

void SlotEngine::follow_grammar(Values& row, const EngineSlot& slot, const Tokens& drafts) {
  const std::vector<Tokens>& grammar = slot.constraints.grammar;
  if (grammar.empty()) return;
  Values allowed(row.size(), -INFINITY);
  for (const Id token : grammar[last_token(slot, drafts) % grammar.size()])
    allowed[token] = row[token];
  row = std::move(allowed);
}

Settings SlotEngine::settings_for(const EngineSlot& slot, const Tokens& drafts) {
  Settings settings = slot.settings;
  settings.output_tokens = joined(std::move(settings.output_tokens), drafts);
  return settings;
}

double SlotEngine::uniform(EngineSlot& slot) {
  return static_cast<double>((slot.seed ? slot.generator : shared_generator)() >> 11) * 0x1p-53;
}

Id SlotEngine::draw(const Values& weights, EngineSlot& slot) {
  double left = uniform(slot) * std::accumulate(weights.begin(), weights.end(), 0.0);
  Id last = 0;
  for (Id token = 0; token < std::ssize(weights) && left >= 0; ++token) {
    if (weights[token] > 0) last = token;
    left -= weights[token];
  }
  return last;
}

SlotEngine::Draft SlotEngine::propose(EngineSlot& slot, const Tokens& drafts) {
  Values probs = distribution(slot, drafts, true);
  if (way == Drafting::kSampled) return {draw(probs, slot), probs};
  const Id best = std::ranges::max_element(probs) - probs.begin();
  std::ranges::fill(probs, 0);
  probs[best] = 1;
  return {best, probs};
}

bool SlotEngine::accepts(const Draft& draft, const Values& target, EngineSlot& slot) {
  return uniform(slot) * draft.distribution[draft.token] < target[draft.token];
}

Id SlotEngine::recover(const Draft& draft, const Values& target, EngineSlot& slot) {
  Values residual = target;
  for (std::size_t token = 0; token < target.size(); ++token)
    residual[token] = std::max(target[token] - draft.distribution[token], 0.0);
  // Only rounding can leave nothing.
  return draw(std::ranges::max(residual) > 0 ? residual : target, slot);
}

Tokens SlotEngine::decode(EngineSlot& slot) {
  std::vector<Draft> proposed;
  Tokens tokens;
  while (std::ssize(tokens) < given->scenario.draft_tokens)
    tokens.push_back(proposed.emplace_back(propose(slot, tokens)).token);
  tokens.clear();
  for (const Draft& draft : proposed) {
    const Values target = distribution(slot, tokens, false);
    tokens.push_back(way == Drafting::kCompared     ? draw(target, slot)
                     : accepts(draft, target, slot) ? draft.token
                                                    : recover(draft, target, slot));
    if (tokens.back() != draft.token) return tokens;
  }
  tokens.push_back(draw(distribution(slot, tokens, false), slot));
  return tokens;
}

bool SlotEngine::commit(EngineSlot& slot, const Tokens& tokens) {
  return std::ranges::any_of(tokens, [&](Id token) {
    emit(slot, token);
    return is_over(slot);
  });
}

void SlotEngine::emit(EngineSlot& slot, Id token) {
  Reply& own = reply.replies[slot.id];
  if (slot.settings.logprobs) own.logprobs.push_back(logprob(slot, token));
  own.tokens.push_back(token);
  slot.output.push_back(token);
  slot.settings.output_tokens.push_back(token);
}

bool SlotEngine::is_over(const EngineSlot& slot) {
  const Id last = slot.output.back();
  return std::ssize(slot.output) >= slot.max_new_tokens || last == slot.constraints.eos_token_id ||
         std::ranges::count(slot.constraints.stop_token_ids, last) > 0;
}

double SlotEngine::logprob(const EngineSlot& slot, Id token) {
  return std::log(distribution(slot, {}, false)[token]);
}

Tokens SlotEngine::joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Id SlotEngine::last_token(const EngineSlot& slot, const Tokens& drafts) {
  return (!drafts.empty()        ? drafts
          : !slot.output.empty() ? slot.output
                                 : slot.settings.prompt_tokens)
      .back();
}

}  // namespace nucert::harness::catalogue
