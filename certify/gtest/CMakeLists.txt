if(NOT TARGET GTest::gtest)
  return()
endif()

nucert_library(gtest
  SOURCES function_subject.cpp properties.cpp
  PUBLIC nucert::explain nucert::plugin nucert::statements
  PRIVATE nucert::formats nucert::scenario_v2 nucert::scope)
target_include_directories(nucert_gtest PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

nucert_test(function_test SOURCES function_test.cpp LINK nucert::gtest nucert::sampler)
if(NUCERT_TESTS)
  nucert_program(faulty_test SOURCES faulty_test.cpp LINK nucert::gtest nucert::sampler GTest::gtest_main)
endif()
