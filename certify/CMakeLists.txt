nucert_require(nlohmann-json3-dev nlohmann_json 3.10)

# Each folder may use only those before it.
add_subdirectory(subjects)
add_subdirectory(formats)
add_subdirectory(plugin)
if(NUCERT_FUZZ)
  return()
endif()

nucert_require(libcli11-dev CLI11 2.1)
nucert_require(libfmt-dev fmt 8)
nucert_require(librapidcheck-dev rapidcheck)
add_subdirectory(run)
add_subdirectory(gtest)
add_subdirectory(reports)
add_subdirectory(runner)
add_subdirectory(campaign)
add_subdirectory(commands)
