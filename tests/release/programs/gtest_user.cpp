// The released GoogleTest route, with every option in its released order.
#include <nucert/gtest.h>

#include "my_top_p.h"

NUCERT_TESTS(Released, my_top_p,
             {.level = "faithful",
              .effort = "quick",
              .input = "logits",
              .scan = "id",
              .features = {"masks"},
              .departures = {"in-place"},
              .waive = {},
              .least_vocab = 1,
              .most_vocab = 100,
              .max_logit = 1000,
              .seed = 2});

NUCERT_TESTS(KeepsOne,
             [](const std::vector<float>& logits, nucert_settings) { return my_top_p(logits, 0); },
             {"faithful", "quick", "logits", "id", {}, {}, {}, 1, 100});
