nucert_library(run
  SOURCES charges.cpp doubts.cpp families.cpp finding.cpp ledger.cpp merge.cpp plan.cpp record.cpp
    script_commands.cpp second_look.cpp tally.cpp trials.cpp verdict.cpp
  PUBLIC nucert::properties nucert::deviations
  PRIVATE rapidcheck)

nucert_test(harness_test SOURCES harness_test.cpp verdict_test.cpp
  LINK nucert::explain nucert::scope nucert::catalogue)
