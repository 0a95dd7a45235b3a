if(NUCERT_FUZZ)
  add_subdirectory(fuzzing)
  return()
endif()

# Each is a project of its own, which the tests build. Here they get our warnings and the linter.
nucert_program(example_cpp SOURCES cpp/main.cpp LINK nucert::sampler)
nucert_program(example_c SOURCES c/main.c LINK nucert::c)
nucert_test(example_gtest SOURCES gtest/chain_test.cpp gtest/engine_test.cpp gtest/own_property_test.cpp
  gtest/top_p_test.cpp LINK nucert::gtest)

nucert_plugin(example_plugin plugin.c)
nucert_plugin(example_chain_plugin chain_plugin.c)
nucert_plugin(example_engine_plugin engine_plugin.c)
nucert_plugin(magic_size fuzzing/magic_size.cpp)
