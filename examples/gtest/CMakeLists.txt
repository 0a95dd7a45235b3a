cmake_minimum_required(VERSION 3.22)
project(my_tests CXX)
find_package(nucert REQUIRED COMPONENTS gtest)
add_executable(top_p_test top_p_test.cpp)
target_link_libraries(top_p_test PRIVATE nucert::gtest GTest::gtest_main)
enable_testing()
add_test(NAME top_p COMMAND top_p_test)

add_executable(own_property_test own_property_test.cpp)
target_link_libraries(own_property_test PRIVATE nucert::gtest GTest::gtest_main)
add_test(NAME own_property COMMAND own_property_test)

add_executable(chain_test chain_test.cpp)
target_link_libraries(chain_test PRIVATE nucert::gtest GTest::gtest_main)
add_test(NAME chain COMMAND chain_test)

add_executable(engine_test engine_test.cpp)
target_link_libraries(engine_test PRIVATE nucert::gtest GTest::gtest_main)
add_test(NAME engine COMMAND engine_test)
