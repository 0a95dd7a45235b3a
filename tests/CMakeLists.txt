if(NUCERT_FUZZ)
  nucert_add_fuzzer(bad_plugin_fuzzer SOURCES subjects/bad_plugin.c)
  nucert_add_fuzzer(chain_api_fuzzer SOURCES subjects/chain_api.cpp LINK nucert::sampler LEVEL exact INPUTS raw)
  nucert_add_fuzzer(engine_plugin_fuzzer SOURCES ../examples/engine_plugin.c LINK m)
  return()
endif()

nucert_plugin(bad_plugin subjects/bad_plugin.c)
nucert_plugin(c_api subjects/c_api.c)
target_link_libraries(c_api PRIVATE nucert::c)
nucert_add_certification(c_api_is_exact PLUGIN c_api LEVEL exact EFFORT quick)
nucert_plugin(chain_api subjects/chain_api.cpp)
target_link_libraries(chain_api PRIVATE nucert::c)
nucert_add_certification(chain_api_is_exact PLUGIN chain_api LEVEL exact EFFORT quick)

# Long rows take nine tenths of a run, so here only the faults that need them get them.
# tools/test-catalogue.sh gives them to every sampler.
foreach(which honest faulty)
  add_test(NAME catalogue_${which} COMMAND nucert-catalogue matrix ${which} 1 1 quick 1-2048)
endforeach()
add_test(NAME catalogue_long_rows COMMAND nucert-catalogue screen long-row)
# On this seed, tokens that tie only once rounded lie across the cut.
add_test(NAME catalogue_near_ties COMMAND nucert-catalogue matrix unstable-ties/all/f32 2 2)
add_test(NAME catalogue_second_look COMMAND nucert-catalogue screen middling-rows-keep-4/sample_seeded 1 1 quick 1-16384)
add_test(NAME catalogue_departures COMMAND nucert-catalogue departures faulty 1 1 quick 1-128)

add_test(NAME refuses_fast_math COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -ffast-math -fsyntax-only
  "-I${nucert_SOURCE_DIR}" "-I${nucert_SOURCE_DIR}/src/include" "${nucert_SOURCE_DIR}/src/kernels.cpp")
set_tests_properties(refuses_fast_math PROPERTIES PASS_REGULAR_EXPRESSION "cannot be compiled with -ffast-math")

find_package(nlohmann_json REQUIRED CONFIG)
nucert_program(replay_cases SOURCES replay_cases.cpp LINK nucert::sampler nucert::harness nlohmann_json::nlohmann_json)
file(GLOB case_files CONFIGURE_DEPENDS "${nucert_SOURCE_DIR}/corpus/cases/*.jsonl")
add_test(NAME corpus_on_every_target COMMAND replay_cases ${case_files})
