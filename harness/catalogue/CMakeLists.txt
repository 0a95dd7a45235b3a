nucert_library(catalogue
  SOURCES catalogue.cpp honest_samplers.cpp plain_sampler.cpp shipped_faults.cpp unseen_faults.cpp
          unseen_honest.cpp
  PUBLIC nucert::harness)

nucert_test(plain_sampler_test SOURCES plain_sampler_test.cpp LINK nucert::catalogue)
