nucert_library(reports
  SOURCES charts.cpp  finding_text.cpp html_report.cpp json_report.cpp junit_report.cpp
    ledger_json.cpp migration.cpp tally_json.cpp
    mistakes_json.cpp safe_text.cpp
    scope.cpp text_report.cpp wording.cpp
  PUBLIC nucert::explain nucert::formats
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json)
