nucert_library(formats
  SOURCES binary_rows.cpp case_file.cpp cells.cpp chain_json.cpp description.cpp
     file_bytes.cpp json.cpp json_rows.cpp
    protocol.cpp row_file.cpp scenario_json.cpp serve.cpp table.cpp
  PUBLIC nucert::reference_subject
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> $<BUILD_INTERFACE:Boost::headers>
    "${NUCERT_csv_LIBRARY}")
target_include_directories(nucert_formats SYSTEM PRIVATE "${NUCERT_csv_HEADERS}")
