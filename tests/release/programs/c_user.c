/* Calls every function of the released C API. */
#include <math.h>
#include <nucert/nucert.h>
#include <stdio.h>

int main(void) {
  const float logits[] = {2, 1, 0.5F, -3, 0, 0, 3, NAN};
  const nucert_row row = {logits, 4, NUCERT_F32};
  const nucert_options options = nucert_top_p(0.8);
  nucert_sampler* sampler = nucert_sampler_new(2);
  int32_t tokens[2] = {0, 0};
  const int32_t* ids = NULL;
  size_t count = 0;

  int status = nucert_sample(sampler, row, options, 0.9, tokens);
  printf("sample %d: %d\n", status, tokens[0]);
  status = nucert_nucleus(sampler, row, options, &ids, &count);
  printf("nucleus %d: %zu %d\n", status, count, ids[count - 1]);
  double log_probability = 0;
  status =
      nucert_sample_in_detail(sampler, row, options, 0.1, tokens, &log_probability, &ids, &count);
  printf("detail %d: %d %.6f %zu\n", status, tokens[0], log_probability, count);
  float kept[4];
  status = nucert_filter(sampler, row, options, kept, &count);
  printf("filter %d: %zu %g %g\n", status, count, kept[1], kept[2]);

  const nucert_row rows[] = {row, row};
  const double draws[] = {0.1, 0.9};
  status = nucert_generate(sampler, rows, 2, draws, 2, options, 9, 5, tokens, &count);
  printf("generate %d: %zu %d %d\n", status, count, tokens[0], tokens[1]);
  const nucert_options each[] = {{0.5, 2, 3, NUCERT_LOGITS, NUCERT_SCAN_RANK}, options};
  status = nucert_sample_batch(sampler, row, 2, 4, each, draws, tokens);
  printf("batch %d: %d %d, errors %d %d %d\n", status, tokens[0], tokens[1],
         *nucert_error(sampler) != 0, *nucert_row_error(sampler, 0) != 0,
         *nucert_row_error(sampler, 1) != 0);
  nucert_sampler_free(sampler);
}
