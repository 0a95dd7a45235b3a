/* A right filter for rows of one token, which also does what BAD_PLUGIN says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nucert/plugin.h"

static void* volatile hoard;

static void nucleus(const nucert_batch* batch, uint8_t* kept) {
  const char* how = getenv("BAD_PLUGIN");
  volatile float* row = (volatile float*)batch->data;
  if (how == NULL) abort();
  if (strcmp(how, "write") == 0) row[0] = 0;
  if (strcmp(how, "overread") == 0) (void)row[batch->length];
  if (strcmp(how, "crash") == 0) row[(size_t)1 << 45] = 0;
  while (strcmp(how, "hang") == 0) (void)row[0];
  if (strcmp(how, "hog") == 0) hoard = malloc((size_t)3 << 30);
  if (strcmp(how, "print") == 0) puts("{ this must not reach the protocol");
  if (strcmp(how, "unsupported") == 0) *batch->status = NUCERT_UNSUPPORTED;
  kept[0] = 1;
}

const nucert_plugin* nucert_plugin_v1(void) {
  static const nucert_plugin plugin = {.description = "{\"dtype\": \"f32\", \"vocab\": [1, 1]}",
                                       .nucleus = nucleus};
  return &plugin;
}
