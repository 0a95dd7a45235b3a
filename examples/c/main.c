#include <nucert/nucert.h>
#include <stdio.h>

int main(void) {
  const float logits[] = {2.0F, 1.0F, 0.5F, -3.0F};
  nucert_sampler* sampler = nucert_sampler_new(1);
  int32_t token = -1;
  nucert_sample(sampler, (nucert_row){logits, 4, NUCERT_F32}, nucert_top_p(0.9), 0.7, &token);
  printf("%d %s\n", token, nucert_error(sampler));
  nucert_sampler_free(sampler);
}
