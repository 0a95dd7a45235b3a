nucert_library(run
  SOURCES certify.cpp families.cpp findings.cpp plan.cpp report.cpp tally.cpp trials.cpp
  PUBLIC nucert::harness
  PRIVATE rapidcheck)
nucert_released_name(generators nucert::run)

nucert_test(harness_test SOURCES harness_test.cpp LINK nucert::run nucert::catalogue)
