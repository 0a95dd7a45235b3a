nucert_library(run
  SOURCES certify.cpp charges.cpp coverage_gaps.cpp examination.cpp families.cpp findings.cpp
    plan.cpp report.cpp reproducer.cpp second_look.cpp tally.cpp trials.cpp waivers.cpp
  PUBLIC nucert::properties nucert::diagnose
  PRIVATE rapidcheck)
nucert_released_name(generators nucert::run)

nucert_test(harness_test SOURCES harness_test.cpp LINK nucert::run nucert::catalogue)
nucert_test(diagnosis_test SOURCES catalogue_diagnosis_test.cpp diagnosis_test.cpp
  LINK nucert::run nucert::catalogue)
