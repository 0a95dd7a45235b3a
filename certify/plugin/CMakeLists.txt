# Only the header of the plugin ABI.
add_library(nucert_plugin INTERFACE)
add_library(nucert::plugin ALIAS nucert_plugin)
set_target_properties(nucert_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(nucert_plugin INTERFACE "$<BUILD_INTERFACE:${nucert_SOURCE_DIR}/certify/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

# GoogleTest needs this too, but no loader.
nucert_library(scenario_v2 SOURCES scenario_v2.cpp PUBLIC nucert::harness nucert::plugin)

nucert_library(plugin_subject
  SOURCES abi.cpp abi_v1.cpp abi_v2.cpp input_memory.cpp plugin_subject.cpp
  PUBLIC nucert::formats nucert::scenario_v2
  PRIVATE ${CMAKE_DL_LIBS})
