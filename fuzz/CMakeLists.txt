# The inputs and their mutators need no libFuzzer, so the ordinary build tests them.
nucert_library(fuzz_inputs
  SOURCES decoder.cpp raw_input.cpp raw_mutator.cpp recipe_mutator.cpp
  PUBLIC nucert::harness)
nucert_test(mutator_test SOURCES mutator_test.cpp LINK nucert::fuzz_inputs)
if(NOT NUCERT_FUZZ)
  return()
endif()

# Objects, since nothing but libFuzzer refers to the entry points and an archive would drop them.
add_library(nucert_fuzz_entry OBJECT compared_lengths.cpp limb_pool.cpp sampler_target.cpp)
nucert_configure(nucert_fuzz_entry)
target_link_libraries(nucert_fuzz_entry PUBLIC nucert::formats nucert::fuzz_inputs nucert::properties)
foreach(hook const_cmp4 const_cmp8 switch)
  target_link_options(nucert_fuzz_entry INTERFACE LINKER:--wrap=__sanitizer_cov_trace_${hook})
endforeach()
# With counters of its own, as under ClusterFuzzLite, this file would call itself without end.
set_source_files_properties(compared_lengths.cpp PROPERTIES COMPILE_OPTIONS
  "-fno-sanitize=fuzzer-no-link;-fno-sanitize-coverage=trace-cmp")

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

function(nucert_fuzz_target name source)
  nucert_program(fuzz_${name} SOURCES ${source} LINK ${ARGN})
  target_compile_definitions(fuzz_${name} PRIVATE NUCERT_FUZZ_TARGET="${name}")
  nucert_link_fuzzer(fuzz_${name})
endfunction()

foreach(name step midpoint probs loop batch invalid raw)
  nucert_fuzz_target(${name} production_target.cpp nucert_fuzz_entry nucert::production_subject)
endforeach()
foreach(name cases replies text_rows npy safetensors)
  nucert_fuzz_target(${name} parser_target.cpp nucert::formats nucert::production_subject)
endforeach()

nucert_add_fuzzer(fuzz_c_api SOURCES ../tests/subjects/c_api.c LINK nucert::sampler LEVEL exact)
nucert_add_fuzzer(fuzz_chain_api SOURCES ../tests/subjects/chain_api.cpp LINK nucert::sampler LEVEL exact)

# Not named fuzz_*, since a campaign should not run samplers that are faulty on purpose.
nucert_program(catalogue_fuzzer SOURCES catalogue_target.cpp LINK nucert_fuzz_entry nucert::catalogue)
nucert_link_fuzzer(catalogue_fuzzer)

# Only the code under test guides the fuzzer. The judge has the sanitizers but no counters.
nucert_guide_fuzzer(nucert_formats)
# RapidJSON 1.1 adds to a null pointer to learn that its empty stack must grow.
target_compile_options(nucert_formats PRIVATE -fno-sanitize=pointer-overflow)
nucert_guide_fuzzer(nucert_catalogue)
# These two compare integers mostly in loops, where tracing would double the time and teach nothing.
nucert_guide_fuzzer(nucert_sampler -fno-sanitize-coverage=trace-cmp)
nucert_guide_fuzzer(nucert_reference -fno-sanitize-coverage=trace-cmp)

add_custom_target(sampler_fuzzers
  DEPENDS fuzz_step fuzz_midpoint fuzz_probs fuzz_loop fuzz_batch fuzz_invalid fuzz_raw
          fuzz_c_api fuzz_chain_api)
add_custom_target(all_fuzzers
  DEPENDS sampler_fuzzers fuzz_cases fuzz_replies fuzz_text_rows fuzz_npy fuzz_safetensors)
