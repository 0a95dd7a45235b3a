nucert_library(checks
  SOURCES model/case.cpp model/choice.cpp model/dtype.cpp model/names.cpp model/native_row.cpp
          model/property.cpp model/subject.cpp model/text.cpp
          judge/assessment.cpp judge/frequencies.cpp judge/ranked_row.cpp judge/reading.cpp
          judge/reading_draws.cpp judge/request_check.cpp judge/statistics.cpp judge/step_judge.cpp
          judge/step_properties.cpp judge/streams.cpp judge/tolerance.cpp
          generate/aim.cpp generate/form.cpp generate/invalid.cpp generate/near_midpoint.cpp
          generate/recipe.cpp generate/rows.cpp generate/sequences.cpp generate/statistical.cpp
          generate/steps.cpp generate/stored.cpp
          run/shrink.cpp run/simpler.cpp reference_subject.cpp
  PUBLIC nucert::reference
  PRIVATE nucert_intervals)

nucert_library(production_subject
  SOURCES production_subject.cpp
  PUBLIC nucert::checks nucert::sampler)

nucert_library(catalogue
  SOURCES catalogue/catalogue.cpp catalogue/honest_samplers.cpp catalogue/plain_sampler.cpp
          catalogue/shipped_faults.cpp catalogue/unseen_faults.cpp catalogue/unseen_honest.cpp
  PUBLIC nucert::checks)
set_target_properties(nucert_catalogue PROPERTIES EXCLUDE_FROM_ALL ON)

if(NUCERT_FUZZ)
  return()
endif()

nucert_require(librapidcheck-dev rapidcheck)
nucert_library(generators
  SOURCES generate/families.cpp run/certify.cpp run/findings.cpp run/plan.cpp
          run/report.cpp run/tally.cpp run/trials.cpp
  PUBLIC nucert::checks
  PRIVATE rapidcheck)

if(TARGET GTest::gtest)
  nucert_library(gtest
    SOURCES gtest/function_subject.cpp gtest/properties.cpp
    PUBLIC nucert::generators nucert::plugin GTest::gtest
    PRIVATE nucert::formats)
  target_include_directories(nucert_gtest PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/gtest/include>")
endif()

find_package(hwy REQUIRED CONFIG)
nucert_test(production_test SOURCES production_test.cpp
  LINK nucert::gtest nucert::formats nucert::production_subject hwy::hwy)
nucert_test(harness_test SOURCES harness_test.cpp LINK nucert::generators nucert::catalogue)
nucert_test(function_test SOURCES gtest/function_test.cpp LINK nucert::gtest nucert::sampler)
if(NUCERT_TESTS)
  nucert_program(faulty_test SOURCES gtest/faulty_test.cpp LINK nucert::gtest nucert::sampler GTest::gtest_main)
endif()
