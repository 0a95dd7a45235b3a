add_library(nucert_intervals INTERFACE)
target_link_libraries(nucert_intervals INTERFACE $<BUILD_INTERFACE:Boost::headers>
  "${NUCERT_mpfi_LIBRARY}" "${NUCERT_mpfr_LIBRARY}" "${NUCERT_gmp_LIBRARY}")
target_include_directories(nucert_intervals SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${NUCERT_mpfi_HEADERS};${NUCERT_mpfr_HEADERS};${NUCERT_gmp_HEADERS}>")

nucert_library(reference
  SOURCES constraints.cpp exact.cpp masses.cpp plain.cpp rank.cpp step.cpp links/link.cpp
          links/logit_bias.cpp links/min_p.cpp links/penalties.cpp links/temperature.cpp links/top_k.cpp links/top_p.cpp
  PRIVATE nucert_intervals)

nucert_test(reference_test SOURCES reference_test.cpp LINK nucert::reference)
