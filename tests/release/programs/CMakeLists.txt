# A project written against the release, which is built on today's installed tree.
cmake_minimum_required(VERSION 3.22)
project(released_user C CXX)
find_package(nucert 0.2 REQUIRED COMPONENTS sampler command gtest)

foreach(name sampler c nucert plugin gtest formats reference nucert_intervals)
  if(NOT TARGET nucert::${name})
    message(FATAL_ERROR "The released target nucert::${name} is gone.")
  endif()
endforeach()

add_executable(cpp_user cpp_user.cpp)
target_link_libraries(cpp_user PRIVATE nucert::sampler)
add_executable(c_user c_user.c)
target_link_libraries(c_user PRIVATE nucert::c)
add_executable(gtest_user gtest_user.cpp)
target_link_libraries(gtest_user PRIVATE nucert::gtest GTest::gtest_main)

enable_testing()
nucert_add_certification(script COMMAND python3 "${PROJECT_SOURCE_DIR}/sampler.py"
  LEVEL faithful EFFORT quick ALLOW in-place WAIVE seeding FLAGS --shard 1/50)
