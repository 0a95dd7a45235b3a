# How every target of the project is declared.

# The targets in which a run or a benchmark spends its time. The rest are built at -O1, which is
# quicker. Not -O0: the linker may take a template's code from any target, for all of them.
function(nucert_optimise_if_hot target)
  set(hot nucert_sampler nucert_test_switches nucert_reference nucert_harness nucert_catalogue nucert-bench)
  if(NOT target IN_LIST hot AND CMAKE_CXX_FLAGS_RELEASE MATCHES "-O[23]")
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# Language level, warnings, and includes that start at the root ("reference/exact.h").
function(nucert_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # Most of a source's compile time goes on its headers. With these batches, the names that are
  # local to a file must be unique within its target.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${NUCERT_UNITY} UNITY_BUILD_BATCH_SIZE 30)
  target_include_directories(${target} PRIVATE "${nucert_SOURCE_DIR}")
  # Contraction would fuse multiplies and adds behind the back of the error bounds.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow
    -Wno-missing-field-initializers $<$<BOOL:${NUCERT_WERROR}>:-Werror>)
  nucert_optimise_if_hot(${target})
  if(NUCERT_UNITY)
    # GCC takes the sources of a batch for headers.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

# On x86, GCC leaves a loop's independent chains of vector operations one after another, and a CPU
# with a small scheduler then waits on each. Interleaving them saves a sixth on Zen 2.
function(nucert_interleave source)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  endif()
endfunction()

# nucert_library(name SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes nucert_name and nucert::name.
function(nucert_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(nucert_${name} STATIC ${arg_SOURCES})
  add_library(nucert::${name} ALIAS nucert_${name})
  nucert_configure(nucert_${name})
  # Make would otherwise build each library only after those that it links, and leave cores idle.
  set_target_properties(nucert_${name} PROPERTIES EXPORT_NAME ${name} OPTIMIZE_DEPENDENCIES ON)
  target_link_libraries(nucert_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# nucert_program(name SOURCES ... LINK ...)
function(nucert_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  nucert_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
endfunction()

# nucert_test(name SOURCES ... LINK ...) is a GoogleTest program, when tests are being built.
function(nucert_test name)
  if(NOT NUCERT_TESTS)
    return()
  endif()
  nucert_program(${name} ${ARGN} GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE NUCERT_CORPUS="${nucert_SOURCE_DIR}/corpus")
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# nucert_plugin(name source) is a plugin for examples and tests, built as plugins/name.so.
function(nucert_plugin name source)
  add_library(${name} MODULE ${source})
  nucert_configure(${name})
  target_link_libraries(${name} PRIVATE nucert::plugin m)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/plugins")
endfunction()

# The file becomes a string that the target includes as NAME.inc, so no file need lie beside it.
function(nucert_embed target script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(READ ${script} text)
  cmake_path(GET script FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT [[R"script(@text@)script"]] @ONLY)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
