# Building fuzzers, ours and users'. Included when NUCERT_FUZZ is on.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang" OR NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "libFuzzer needs Clang: configure with CC=clang CXX=clang++")
endif()

# ClusterFuzzLite brings its own engine, and its own sanitizers in CXXFLAGS.
set(NUCERT_FUZZ_ENGINE "-fsanitize=fuzzer" CACHE STRING "What a fuzzer is linked with")
set(NUCERT_FUZZ_FLAGS "-fsanitize=address,undefined;-fno-sanitize-recover=all;-gline-tables-only"
  CACHE STRING "What everything in a fuzzer is compiled and linked with")
add_compile_options(${NUCERT_FUZZ_FLAGS})

function(nucert_guide_fuzzer target)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link ${ARGN})
endfunction()

function(nucert_link_fuzzer target)
  separate_arguments(engine UNIX_COMMAND "${NUCERT_FUZZ_ENGINE}")
  target_link_options(${target} PRIVATE ${NUCERT_FUZZ_FLAGS})
  target_link_libraries(${target} PRIVATE ${engine})
endfunction()

# nucert_add_fuzzer(name SOURCES ... [LINK ...] [LEVEL level] [ALLOW departure ...] [INPUTS kind])
#
# Builds a coverage-guided fuzzer around C or C++ sources that define nucert_plugin_v2 or
# nucert_plugin_v1. INPUTS is recipes, raw or both, which is the default.
function(nucert_add_fuzzer name)
  cmake_parse_arguments(arg "" "LEVEL;INPUTS" "SOURCES;LINK;ALLOW" ${ARGN})
  if(NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: nucert_add_fuzzer(name SOURCES ... [LINK ...] [LEVEL level] [ALLOW ...] "
      "[INPUTS kind])")
  endif()
  if(NOT arg_LEVEL)
    set(arg_LEVEL faithful)
  endif()
  if(NOT arg_INPUTS)
    set(arg_INPUTS both)
  endif()
  list(JOIN arg_ALLOW "," allow)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)

  add_library(${name}_terms OBJECT "${root}/fuzz/plugin_terms.cpp")
  target_compile_features(${name}_terms PRIVATE cxx_std_20)
  target_compile_definitions(${name}_terms PRIVATE NUCERT_FUZZ_LEVEL="${arg_LEVEL}" NUCERT_FUZZ_ALLOW="${allow}"
    NUCERT_FUZZ_INPUTS="${arg_INPUTS}")

  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${name}_terms nucert_fuzz_entry nucert::fuzz_plugin ${arg_LINK})
  # The program looks up whichever entry point it has, even one that lies in a static library.
  foreach(entry nucert_plugin_v1 nucert_plugin_v2)
    target_link_options(${name} PRIVATE LINKER:--undefined=${entry} LINKER:--export-dynamic-symbol=${entry})
  endforeach()
  nucert_guide_fuzzer(${name} ${NUCERT_FUZZ_FLAGS})
  nucert_link_fuzzer(${name})
endfunction()
