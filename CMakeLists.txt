cmake_minimum_required(VERSION 3.22)
project(nucert VERSION 0.1.0 DESCRIPTION "Verification of top-p samplers" LANGUAGES C CXX)

option(NUCERT_HARNESS "Build the harness as well as the sampler" ${PROJECT_IS_TOP_LEVEL})
option(NUCERT_FUZZ "Build the fuzz targets instead of the command and tests (needs Clang)" OFF)
option(NUCERT_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/targets.cmake)

add_subdirectory(src)
if(NUCERT_HARNESS)
  add_subdirectory(reference)
  add_subdirectory(properties)
  add_subdirectory(certify)
endif()
