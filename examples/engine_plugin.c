/* A small engine with slots, as a plugin that plays scenarios. It has top-p and a presence penalty.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "nucert/plugin.h"

enum { kSlots = 4, kVocab = 64 };

typedef struct Slot {
  size_t request;
  uint64_t generator;
  char present[kVocab];
} Slot;

typedef struct Engine {
  const nucert_scenario_v2* scenario;
  nucert_reply_v2* const* replies;
  char* waiting; /* By request. */
  Slot slots[kSlots];
  size_t running;
} Engine;

static double uniform(uint64_t* state) { /* SplitMix64. */
  uint64_t bits = *state += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

static int64_t sample(const double* row, size_t length, const nucert_settings_v2* settings,
                      Slot* slot) {
  double left[kVocab] = {0};
  double kept[kVocab] = {0};
  double total = 0;
  for (size_t id = 0; id < length; ++id)
    total += left[id] = exp(row[id] - settings->presence_penalty * slot->present[id]);
  double mass = 0;
  for (size_t count = 0; count < length && mass < settings->top_p * total; ++count) {
    size_t best = 0;
    for (size_t id = 0; id < length; ++id) best = left[id] > left[best] ? id : best;
    mass += kept[best] = left[best];
    left[best] = -1;
  }
  int64_t token = 0;
  double draw = uniform(&slot->generator) * mass;
  for (size_t id = 0; id < length && draw >= 0; draw -= kept[id++])
    token = kept[id] > 0 ? (int64_t)id : token;
  return token;
}

static void release(Engine* engine, size_t place) {
  engine->slots[place] = engine->slots[--engine->running];
}

/* Returns whether there was anything to do. */
static int step(Engine* engine) {
  const nucert_scenario_v2* scenario = engine->scenario;
  for (size_t id = 0; id < scenario->request_count && engine->running < kSlots; ++id) {
    if (!engine->waiting[id]) continue;
    engine->waiting[id] = 0;
    Slot* slot = &engine->slots[engine->running++];
    slot->request = id;
    slot->generator = (uint64_t)scenario->requests[id]->seed;
    memset(slot->present, 0, sizeof slot->present);
  }
  const int busy = engine->running > 0;
  for (size_t place = engine->running; place-- > 0;) {
    Slot* slot = &engine->slots[place];
    const nucert_scenario_request_v2* request = scenario->requests[slot->request];
    const nucert_settings_v2* settings = request->settings;
    nucert_reply_v2* reply = engine->replies[slot->request];
    const int64_t last = reply->token_count > 0
                             ? reply->tokens[reply->token_count - 1]
                             : settings->prompt_tokens[settings->prompt_count - 1];
    const double* row = scenario->rows[(size_t)last % scenario->row_count];
    const int64_t token = sample(row, scenario->length, settings, slot);
    reply->tokens[reply->token_count++] = token;
    slot->present[token] = 1;
    if (token == request->eos_token_id || (int64_t)reply->token_count == request->max_new_tokens)
      release(engine, place);
  }
  return busy;
}

static void play(const nucert_scenario_v2* scenario, nucert_reply_v2* const* replies) {
  Engine engine = {
      .scenario = scenario, .replies = replies, .waiting = calloc(scenario->request_count, 1)};
  for (size_t at = 0; at < scenario->event_count; ++at) {
    const nucert_event event = scenario->script[at];
    if (event.kind == NUCERT_STEP) {
      for (size_t steps = 0; steps < event.number; ++steps) step(&engine);
      continue;
    }
    engine.waiting[event.number] = (char)(event.kind == NUCERT_ADD);
    for (size_t place = engine.running; place-- > 0;) {
      if (engine.slots[place].request == event.number) release(&engine, place);
    }
  }
  while (step(&engine)) continue;
  free(engine.waiting);
}

const nucert_ops_v2* nucert_plugin_v2(void) {
  static const nucert_ops_v2 ops = {
      .size = sizeof ops,
      .description =
          "{\"features\": [\"presence_penalty\"], \"vocab\": [1, 64], \"max_logit\": 100}",
      .scenario = play};
  return &ops;
}
