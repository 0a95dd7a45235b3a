nucert_program(nucert
  SOURCES explain.cpp findings_folder.cpp flag_values.cpp fuzz.cpp judging.cpp list.cpp
    main.cpp outputs.cpp publish.cpp sample.cpp step_flags.cpp step_input.cpp
  LINK Boost::headers nucert::campaign nucert::plugin_subject nucert::production_subject nucert::server
    CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
nucert_embed(nucert call_plugin.py)
target_compile_definitions(nucert PRIVATE NUCERT_VERSION="${nucert_VERSION}")
add_executable(nucert::nucert ALIAS nucert)

if(NUCERT_TESTS)
  nucert_program(nucert-catalogue SOURCES catalogue_main.cpp LINK nucert::runner nucert::catalogue fmt::fmt)
endif()
