# What `cmake --install` and the wheel hold. The components are sampler, command and gtest.
include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/nucert")

# What `make` builds, so that `cmake --install` may follow it.
add_custom_target(nucert_installed)

function(nucert_install component)
  add_dependencies(nucert_installed ${ARGN})
  install(TARGETS ${ARGN} EXPORT nucert-${component} COMPONENT ${component})
  install(EXPORT nucert-${component} NAMESPACE nucert:: DESTINATION "${package_folder}" COMPONENT ${component})
endfunction()

nucert_install(sampler nucert_sampler nucert_c)
install(DIRECTORY src/include/ TYPE INCLUDE COMPONENT sampler)

configure_package_config_file(cmake/nucert-config.cmake.in nucert-config.cmake
  INSTALL_DESTINATION "${package_folder}" NO_SET_AND_CHECK_MACRO)
# A program written against one release works with every later one.
write_basic_package_version_file(nucert-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/certification.cmake "${PROJECT_BINARY_DIR}/nucert-config.cmake"
  "${PROJECT_BINARY_DIR}/nucert-config-version.cmake" DESTINATION "${package_folder}" COMPONENT sampler)

# Its paths are relative, so that `cmake --install --prefix` and a moved tree both work.
file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH prefix_to_headers "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(pc_runtime -lstdc++)
if("c++" IN_LIST CMAKE_CXX_IMPLICIT_LINK_LIBRARIES)
  set(pc_runtime -lc++)
endif()
configure_file(cmake/nucert.pc.in nucert.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/nucert.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT sampler)

if(TARGET nucert)
  nucert_install(command nucert nucert_plugin)
  install(DIRECTORY certify/include/ TYPE INCLUDE COMPONENT command)
  # The command looks for these beside its own folder.
  cmake_path(SET data NORMALIZE "${CMAKE_INSTALL_BINDIR}/../share/nucert")
  install(DIRECTORY corpus/cases corpus/real DESTINATION "${data}/corpus" COMPONENT command)
  install(FILES corpus/README.md DESTINATION "${data}/corpus" COMPONENT command)
  install(DIRECTORY schemas DESTINATION "${data}" COMPONENT command)
endif()

if(TARGET nucert_gtest)
  nucert_install(gtest nucert_gtest nucert_run nucert_explain nucert_formats nucert_reference_subject
    nucert_diagnosis nucert_deviations nucert_properties nucert_harness  nucert_reference
    nucert_intervals nucert_scenario_v2 nucert_scope nucert_statements)
  install(DIRECTORY certify/gtest/include/ properties/statements/include/ TYPE INCLUDE COMPONENT gtest)
endif()
