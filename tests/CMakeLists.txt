if(NUCERT_FUZZ)
  nucert_add_fuzzer(bad_plugin_fuzzer SOURCES subjects/bad_plugin.c)
  return()
endif()

nucert_plugin(bad_plugin subjects/bad_plugin.c)

foreach(which honest faulty)
  add_test(NAME catalogue_${which} COMMAND nucert-catalogue matrix ${which})
endforeach()

add_test(NAME refuses_fast_math COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -ffast-math -fsyntax-only
  "-I${nucert_SOURCE_DIR}" "${nucert_SOURCE_DIR}/src/kernels.cpp")
set_tests_properties(refuses_fast_math PROPERTIES PASS_REGULAR_EXPRESSION "cannot be compiled with -ffast-math")
