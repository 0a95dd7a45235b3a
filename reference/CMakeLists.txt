add_library(nucert_intervals INTERFACE)
target_link_libraries(nucert_intervals INTERFACE $<BUILD_INTERFACE:Boost::headers>
  "${NUCERT_mpfi_LIBRARY}" "${NUCERT_mpfr_LIBRARY}" "${NUCERT_gmp_LIBRARY}")
target_include_directories(nucert_intervals SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${NUCERT_mpfi_HEADERS};${NUCERT_mpfr_HEADERS};${NUCERT_gmp_HEADERS}>")

file(GLOB links CONFIGURE_DEPENDS links/*.cpp)
nucert_library(reference SOURCES constraints.cpp exact.cpp masses.cpp plain.cpp rank.cpp step.cpp ${links}
  PRIVATE nucert_intervals)

nucert_test(reference_test SOURCES reference_test.cpp LINK nucert::reference)
