#include <nucert/gtest.h>

#include "my_top_p.h"

NUCERT_TESTS(MyTopP, my_top_p, {.level = "faithful"});
