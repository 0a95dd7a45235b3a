nucert_library(run
  SOURCES certify.cpp coverage_gaps.cpp families.cpp findings.cpp plan.cpp report.cpp tally.cpp
    trials.cpp waivers.cpp
  PUBLIC nucert::properties
  PRIVATE rapidcheck)
nucert_released_name(generators nucert::run)

nucert_test(harness_test SOURCES harness_test.cpp LINK nucert::run nucert::catalogue)
