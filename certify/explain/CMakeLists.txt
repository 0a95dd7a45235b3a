nucert_library(explain
  SOURCES certify.cpp examination.cpp findings.cpp reproducer.cpp usual_ranges.cpp
  PUBLIC nucert::run nucert::diagnosis)

nucert_test(diagnosis_test SOURCES catalogue_diagnosis_test.cpp diagnosis_test.cpp
  LINK nucert::explain nucert::catalogue)
