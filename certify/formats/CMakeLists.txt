nucert_library(formats
  SOURCES binary_rows.cpp case_file.cpp file_bytes.cpp json.cpp protocol.cpp row_file.cpp serve.cpp table.cpp
  PUBLIC nucert::reference_subject
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
