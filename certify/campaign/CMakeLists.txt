nucert_library(campaign
  SOURCES campaign.cpp fuzzer_run.cpp target.cpp triage.cpp upkeep.cpp
  PUBLIC nucert::runner
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
