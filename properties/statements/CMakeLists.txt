nucert_library(statements
  SOURCES check.cpp eos_stop.cpp generators.cpp no_input_mutation.cpp nucleus_minimality.cpp
          rounding_fallback.cpp tie_break_order.cpp
  PUBLIC rapidcheck GTest::gtest
  PRIVATE nucert::reference)
target_include_directories(nucert_statements PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

nucert_test(properties_test
  SOURCES check_test.cpp eos_stop_test.cpp no_input_mutation_test.cpp nucleus_minimality_test.cpp
          rounding_fallback_test.cpp tie_break_order_test.cpp
  LINK nucert::statements nucert::reference nucert::sampler)
if(NUCERT_TESTS)
  # RapidCheck's own variable must not be able to empty a run.
  set_tests_properties(properties_test PROPERTIES ENVIRONMENT "RC_PARAMS=max_success=0")
endif()
