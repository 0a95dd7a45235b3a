# Built only by pip. The wheel holds this component and `command`, under the package's folder.
find_package(nanobind REQUIRED CONFIG)

# The part of nanobind that depends on the version of Python comes from the package nanobind-backend.
# So one module serves every Python from 3.10.
nanobind_add_module(_core BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS core.cpp)
nucert_configure(_core)
target_link_libraries(_core PRIVATE nucert::sampler)
install(TARGETS _core DESTINATION . COMPONENT python)
