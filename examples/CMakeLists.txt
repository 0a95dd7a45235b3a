if(NUCERT_FUZZ)
  add_subdirectory(fuzzing)
  return()
endif()

nucert_plugin(example_plugin plugin.c)
nucert_plugin(magic_size fuzzing/magic_size.cpp)
