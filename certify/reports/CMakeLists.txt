nucert_library(reports
  SOURCES charts.cpp finding_text.cpp html_report.cpp json_report.cpp junit_report.cpp
    ledger_json.cpp markdown_report.cpp migration.cpp tally_json.cpp
    mistakes_json.cpp safe_text.cpp text_report.cpp wording.cpp
  PUBLIC nucert::explain nucert::formats nucert::scope
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json)

# GoogleTest prints the scope too, and its users need not have fmt.
nucert_library(scope SOURCES scope.cpp PUBLIC nucert::run PRIVATE $<BUILD_INTERFACE:fmt::fmt-header-only>)
