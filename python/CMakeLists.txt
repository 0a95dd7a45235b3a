# Built only by pip. The wheel holds this component and `command`, under the package's folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS core.cpp)
nucert_configure(_core)
target_link_libraries(_core PRIVATE nucert::sampler)
install(TARGETS _core DESTINATION . COMPONENT python)
