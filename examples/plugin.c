/* A float32 top-p filter as a nucert plugin.
 *
 *     cc -shared -fPIC -I certify/include examples/plugin.c -lm -o plugin.so
 *     nucert certify --plugin plugin.so
 */
#include <math.h>
#include <stdlib.h>

#include "nucert/plugin.h"

typedef struct {
  float logit;
  size_t id;
} Ranked;

static int by_rank(const void* left, const void* right) {
  const Ranked* a = left;
  const Ranked* b = right;
  if (a->logit != b->logit) return a->logit > b->logit ? -1 : 1;
  return a->id < b->id ? -1 : 1;
}

static void filter(const float* logits, size_t length, float top_p, uint8_t* kept) {
  Ranked* ranking = malloc(length * sizeof *ranking);
  if (ranking == NULL) abort();
  for (size_t id = 0; id < length; ++id) ranking[id] = (Ranked){logits[id], id};
  qsort(ranking, length, sizeof *ranking, by_rank);

  float total = 0;
  for (size_t place = 0; place < length; ++place)
    total += expf(ranking[place].logit - ranking[0].logit);
  float mass = 0;
  for (size_t place = 0; place < length && (place == 0 || mass < top_p * total); ++place) {
    mass += expf(ranking[place].logit - ranking[0].logit);
    kept[ranking[place].id] = 1;
  }
  free(ranking);
}

static void nucleus(const nucert_batch* batch, uint8_t* kept) {
  for (size_t row = 0; row < batch->rows; ++row) {
    const float* logits = (const float*)batch->data + row * batch->stride;
    filter(logits, batch->length, (float)batch->settings[row].top_p, kept + row * batch->length);
  }
}

const nucert_plugin* nucert_plugin_v1(void) {
  static const nucert_plugin plugin = {
      .description =
          "{\"name\": \"example filter\", \"dtype\": \"f32\", \"features\": [\"masks\"]}",
      .batches = 1,
      .nucleus = nucleus,
  };
  return &plugin;
}
