nucert_library(campaign
  SOURCES campaign.cpp fuzzer_run.cpp hosted.cpp target.cpp triage.cpp upkeep.cpp
  PUBLIC nucert::runner
  PRIVATE nucert::fuzz_inputs fmt::fmt nlohmann_json::nlohmann_json)
