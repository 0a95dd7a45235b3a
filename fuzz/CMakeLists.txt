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

nucert_library(fuzz_plugin SOURCES plugin_target.cpp PUBLIC nucert::plugin_subject)

# What follows is for nucert's own fuzzers, and must change nothing that a user's fuzzer needs.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# One program, with a link to it for each of its targets. See target_name.h.
function(nucert_fuzz_targets program)
  cmake_parse_arguments(arg "" "" "TARGETS;SOURCES;LINK" ${ARGN})
  nucert_program(${program} SOURCES ${arg_SOURCES} LINK ${arg_LINK})
  nucert_link_fuzzer(${program})
  foreach(name IN LISTS arg_TARGETS)
    add_custom_command(TARGET ${program} POST_BUILD
      COMMAND "${CMAKE_COMMAND}" -E create_symlink ${program} "$<TARGET_FILE_DIR:${program}>/fuzz_${name}" VERBATIM)
  endforeach()
endfunction()

# These cannot be one: a program that has a mutator of its own loses libFuzzer's control of lengths.
nucert_fuzz_targets(production_fuzzer TARGETS step midpoint probs loop batch invalid raw
  SOURCES production_target.cpp LINK nucert_fuzz_entry nucert::production_subject)
nucert_fuzz_targets(parser_fuzzer TARGETS cases replies text_rows npy safetensors
  SOURCES parser_target.cpp LINK nucert::formats nucert::production_subject)

nucert_program(fuzz_changing_row SOURCES changing_row_target.cpp LINK nucert::sampler)
target_link_options(fuzz_changing_row PRIVATE LINKER:--wrap=__sanitizer_cov_trace_pc_indir)
nucert_link_fuzzer(fuzz_changing_row)

nucert_add_fuzzer(fuzz_c_api SOURCES ../tests/subjects/c_api.c LINK nucert::sampler LEVEL exact)
nucert_add_fuzzer(fuzz_chain_api SOURCES ../tests/subjects/chain_api.cpp LINK nucert::sampler LEVEL exact)

# Not named fuzz_*, since a campaign should not run samplers that are faulty on purpose.
nucert_program(catalogue_fuzzer SOURCES catalogue_target.cpp LINK nucert_fuzz_entry nucert::catalogue)
nucert_link_fuzzer(catalogue_fuzzer)

# Only the code under test guides the fuzzer. The judge has the sanitizers but no counters.
nucert_guide_fuzzer(nucert_formats)
nucert_guide_fuzzer(nucert_catalogue)
# These two compare integers mostly in loops, where tracing would double the time and teach nothing.
nucert_guide_fuzzer(nucert_sampler -fno-sanitize-coverage=trace-cmp)
nucert_guide_fuzzer(nucert_reference -fno-sanitize-coverage=trace-cmp)

add_custom_target(sampler_fuzzers DEPENDS production_fuzzer fuzz_changing_row fuzz_c_api fuzz_chain_api)
add_custom_target(all_fuzzers DEPENDS sampler_fuzzers parser_fuzzer)
