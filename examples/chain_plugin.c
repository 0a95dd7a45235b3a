/* A whole float32 sampler as a nucert plugin: bias, penalties, top-k, top-p, min-p and then
 * temperature. It returns each token with its log-probability, its kept set and their
 * probabilities.
 *
 *     cc -shared -fPIC -I certify/include examples/chain_plugin.c -lm -o chain_plugin.so
 *     nucert certify --plugin chain_plugin.so
 */
#include <math.h>
#include <stdlib.h>

#include "nucert/plugin.h"

typedef struct {
  float logit;
  size_t id;
  int in_prompt;
  int times_output;
} Candidate;

static int by_rank(const void* left, const void* right) {
  const Candidate* a = left;
  const Candidate* b = right;
  if (a->logit != b->logit) return a->logit > b->logit ? -1 : 1;
  return a->id < b->id ? -1 : 1;
}

static int in_row(int64_t id, size_t length) { return id >= 0 && (uint64_t)id < length; }

static void edit(Candidate* row, size_t length, const nucert_settings_v2* with) {
  for (size_t i = 0; i < with->bias_count; ++i) {
    if (in_row(with->bias_tokens[i], length))
      row[with->bias_tokens[i]].logit += (float)with->bias_values[i];
  }
  for (size_t i = 0; i < with->prompt_count; ++i) {
    if (in_row(with->prompt_tokens[i], length)) row[with->prompt_tokens[i]].in_prompt = 1;
  }
  for (size_t i = 0; i < with->output_count; ++i) {
    if (in_row(with->output_tokens[i], length)) ++row[with->output_tokens[i]].times_output;
  }
  const float repetition = (float)with->repetition_penalty;
  for (Candidate* token = row; token < row + length; ++token) {
    if (token->in_prompt || token->times_output > 0)
      token->logit = token->logit > 0 ? token->logit / repetition : token->logit * repetition;
    if (token->times_output > 0) token->logit -= (float)with->presence_penalty;
    token->logit -= (float)with->frequency_penalty * (float)token->times_output;
  }
}

static float weight(const Candidate* ranking, size_t place, float temperature) {
  return expf((ranking[place].logit - ranking[0].logit) / temperature);
}

static float total_weight(const Candidate* ranking, size_t count, float temperature) {
  float total = 0;
  for (size_t place = 0; place < count; ++place) total += weight(ranking, place, temperature);
  return total;
}

/* Returns how many of the ranked tokens stay. */
static size_t cut(const Candidate* ranking, size_t count, const nucert_settings_v2* with) {
  while (isinf(ranking[count - 1].logit)) --count;
  if (with->top_k > 0 && (uint64_t)with->top_k < count) count = (size_t)with->top_k;
  if (with->top_p < 1) {
    const float wanted = (float)with->top_p * total_weight(ranking, count, 1);
    size_t kept = 1;
    float mass = 1;
    while (kept < count && mass < wanted) mass += weight(ranking, kept++, 1);
    count = kept;
  }
  while (count > 1 && weight(ranking, count - 1, 1) < (float)with->min_p) --count;
  return count;
}

static void sample_row(const nucert_request_v2* request, nucert_reply_v2* reply) {
  const float* logits = request->row;
  Candidate* ranking = malloc(request->length * sizeof *ranking);
  if (ranking == NULL) abort();
  for (size_t id = 0; id < request->length; ++id) ranking[id] = (Candidate){logits[id], id, 0, 0};
  edit(ranking, request->length, request->settings);
  qsort(ranking, request->length, sizeof *ranking, by_rank);
  const size_t kept = cut(ranking, request->length, request->settings);
  for (size_t place = 0; place < kept; ++place) reply->kept[ranking[place].id] = 1;

  const float temperature = (float)request->settings->temperature;
  const float total = total_weight(ranking, kept, temperature);
  for (size_t at = 0; at < kept; ++at)
    reply->values[ranking[at].id] = weight(ranking, at, temperature) / total;
  for (size_t i = 0; i < request->count; ++i) {
    size_t place = 0;
    float mass = 1;
    while (place + 1 < kept && mass <= (float)request->draws[i] * total)
      mass += weight(ranking, ++place, temperature);
    reply->tokens[i] = (int64_t)ranking[place].id;
    if (reply->logprobs != NULL)
      reply->logprobs[i] = (ranking[place].logit - ranking[0].logit) / temperature - logf(total);
  }
  free(ranking);
}

static void sample(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
                   size_t count) {
  for (size_t row = 0; row < count; ++row) sample_row(requests[row], replies[row]);
}

const nucert_ops_v2* nucert_plugin_v2(void) {
  static const nucert_ops_v2 ops = {
      .size = sizeof(nucert_ops_v2),
      .description =
          "{\"name\": \"example chain\", \"dtype\": \"f32\", \"scan\": \"rank\","
          " \"features\": [\"masks\", \"temperature\", \"top_k\", \"min_p\", \"logit_bias\","
          "   \"repetition_penalty\", \"presence_penalty\", \"frequency_penalty\"],"
          " \"chain\": [\"logit_bias\", \"repetition_penalty\", \"presence_penalty\","
          "   \"frequency_penalty\", \"top_k\", \"top_p\", \"min_p\", \"temperature\"],"
          " \"logprobs\": \"final\"}",
      .batches = 1,
      .reports_kept = 1,
      .sample = sample,
      .returns = NUCERT_RETURNS_PROBS,
  };
  return &ops;
}
