cmake_minimum_required(VERSION 3.22)
project(my_sampler C CXX)

if(NOT COMMAND nucert_add_fuzzer)
  set(NUCERT_FUZZ ON)
  add_subdirectory(../.. nucert EXCLUDE_FROM_ALL)  # Or FetchContent.
endif()

nucert_add_fuzzer(magic_size_fuzzer SOURCES magic_size.cpp LEVEL faithful)
