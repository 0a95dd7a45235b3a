#include <nucert/gtest.h>

#include "my_chain.h"

NUCERT_TESTS(MyChain, my_chain,
             {.scan = "rank",
              .features = {"masks", "temperature", "min_p", "repetition_penalty"},
              .chain = {"repetition_penalty", "temperature", "min_p", "top_p"},
              .logprobs = "final"});
