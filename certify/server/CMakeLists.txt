# Only libcurl's headers are needed here: libcurl.h loads the library when a run asks for it.
find_path(NUCERT_CURL_HEADERS curl/curl.h)
if(NOT NUCERT_CURL_HEADERS)
  message(FATAL_ERROR "nucert needs libcurl's headers: install libcurl4-openssl-dev (its name on "
    "Debian and Ubuntu). tools/dependencies.sh build installs all that is needed.")
endif()

nucert_library(server
  SOURCES api.cpp client.cpp drafts.cpp forcing.cpp http.cpp reach.cpp server_run.cpp
    server_subject.cpp server_trials.cpp settings_probes.cpp survey.cpp
  PUBLIC nucert::runner
  PRIVATE nucert::reference_subject fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(nucert_server SYSTEM PRIVATE "${NUCERT_CURL_HEADERS}")
