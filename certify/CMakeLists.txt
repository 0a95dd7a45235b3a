nucert_require(nlohmann-json3-dev nlohmann_json 3.10)

nucert_library(formats
  SOURCES formats/binary_rows.cpp formats/case_file.cpp formats/file_bytes.cpp formats/json.cpp
          formats/protocol.cpp formats/row_file.cpp formats/serve.cpp formats/table.cpp
  PUBLIC nucert::checks
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Only the header of the plugin ABI.
add_library(nucert_plugin INTERFACE)
add_library(nucert::plugin ALIAS nucert_plugin)
set_target_properties(nucert_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(nucert_plugin INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

nucert_library(plugin_subject
  SOURCES plugin/input_memory.cpp plugin/plugin_subject.cpp
  PUBLIC nucert::formats nucert::plugin
  PRIVATE ${CMAKE_DL_LIBS})

if(NUCERT_FUZZ)
  return()
endif()

nucert_require(libcli11-dev CLI11 2.1)
nucert_require(libfmt-dev fmt 8)

nucert_library(runner
  SOURCES runner/child_process.cpp runner/corpus.cpp runner/interrupt.cpp runner/jobs.cpp
          runner/line_channel.cpp runner/process_subject.cpp
          campaign/campaign.cpp campaign/fuzzer_run.cpp campaign/target.cpp campaign/triage.cpp
          campaign/upkeep.cpp
          reports/charts.cpp reports/html_report.cpp reports/json_report.cpp
          reports/junit_report.cpp reports/output_file.cpp reports/safe_text.cpp
          reports/text_report.cpp reports/wording.cpp
  PUBLIC nucert::generators nucert::formats
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(runner/corpus.cpp PROPERTIES
  COMPILE_DEFINITIONS NUCERT_SOURCE_CORPUS="${nucert_SOURCE_DIR}/corpus")

nucert_program(nucert
  SOURCES commands/explain.cpp commands/flag_values.cpp commands/fuzz.cpp commands/judging.cpp
          commands/main.cpp commands/publish.cpp commands/sample.cpp commands/step_input.cpp
  LINK nucert::runner nucert::plugin_subject nucert::production_subject CLI11::CLI11 fmt::fmt)
target_compile_definitions(nucert PRIVATE NUCERT_VERSION="${nucert_VERSION}")
add_executable(nucert::nucert ALIAS nucert)

if(NUCERT_TESTS)
  nucert_program(nucert-catalogue SOURCES catalogue_main.cpp LINK nucert::runner nucert::catalogue fmt::fmt)
endif()
