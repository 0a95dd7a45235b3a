#include <cstdio>
#include <vector>

#include <nucert/sampler.h>

int main() {
  const std::vector<float> logits = {2.0F, 1.0F, 0.5F, -3.0F};
  nucert::Sampler sampler;  // One for each thread.
  std::printf("%d\n", sampler.sample(logits, {.top_p = 0.9, .temperature = 0.7}, 0.85));
}
