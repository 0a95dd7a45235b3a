nucert_library(runner
  SOURCES archive.cpp child_process.cpp corpus.cpp interrupt.cpp jobs.cpp line_channel.cpp output_file.cpp
    process_subject.cpp
  PUBLIC nucert::reports
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(corpus.cpp PROPERTIES
  COMPILE_DEFINITIONS NUCERT_SOURCE_CORPUS="${nucert_SOURCE_DIR}/corpus")

nucert_embed(nucert_runner unpack.py)
