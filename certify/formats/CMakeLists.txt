find_library(NUCERT_csv_LIBRARY csv)
if(NOT NUCERT_csv_LIBRARY)
  message(FATAL_ERROR "nucert needs libcsv: install libcsv-dev (its name on Debian and Ubuntu)")
endif()

nucert_library(formats
  SOURCES binary_rows.cpp case_file.cpp cells.cpp chain_json.cpp description.cpp
     file_bytes.cpp json.cpp json_rows.cpp
    protocol.cpp row_file.cpp scenario_json.cpp serve.cpp table.cpp
  PUBLIC nucert::reference_subject
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> "${NUCERT_csv_LIBRARY}")
