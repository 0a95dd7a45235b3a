nucert_library(runner
  SOURCES archive.cpp child_process.cpp corpus.cpp interrupt.cpp jobs.cpp line_channel.cpp output_file.cpp
    process_subject.cpp
  PUBLIC nucert::reports
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(corpus.cpp PROPERTIES
  COMPILE_DEFINITIONS NUCERT_SOURCE_CORPUS="${nucert_SOURCE_DIR}/corpus")

# The script becomes a string in the command, which then needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS unpack.py)
file(READ unpack.py script)
file(CONFIGURE OUTPUT unpack.py.inc CONTENT [[R"script(@script@)script"]] @ONLY)
target_include_directories(nucert_runner PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
