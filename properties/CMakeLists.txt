file(GLOB definitions CONFIGURE_DEPENDS *.cpp)
nucert_library(properties SOURCES ${definitions} PUBLIC nucert::harness)

# The fuzzers and the wheel are built without GoogleTest.
if(TARGET GTest::gtest AND NOT NUCERT_FUZZ)
  add_subdirectory(statements)
endif()
