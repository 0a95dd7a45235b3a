nucert_library(server
  SOURCES api.cpp chain_search.cpp client.cpp drafts.cpp forcing.cpp http.cpp reach.cpp
    server_run.cpp server_scenarios.cpp server_subject.cpp server_trials.cpp settings_probes.cpp
    survey.cpp table_requests.cpp tiny_model.cpp token_survey.cpp
  PUBLIC nucert::runner
  PRIVATE nucert::reference_subject Boost::headers fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(nucert_server SYSTEM PRIVATE "${NUCERT_curl_HEADERS}")
nucert_embed(nucert_server "${nucert_SOURCE_DIR}/python/nucert/tiny_tables.json")
