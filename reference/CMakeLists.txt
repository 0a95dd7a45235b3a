nucert_require(libboost-dev Boost 1.74)
foreach(library mpfi mpfr gmp)
  find_library(NUCERT_${library}_LIBRARY ${library})
  if(NOT NUCERT_${library}_LIBRARY)
    message(FATAL_ERROR "nucert needs ${library}: install lib${library}-dev (its name on Debian and Ubuntu)")
  endif()
  list(APPEND interval_libraries "${NUCERT_${library}_LIBRARY}")
endforeach()

add_library(nucert_intervals INTERFACE)
target_link_libraries(nucert_intervals INTERFACE $<BUILD_INTERFACE:Boost::headers> ${interval_libraries})

nucert_library(reference
  SOURCES constraints.cpp exact.cpp masses.cpp plain.cpp rank.cpp step.cpp links/link.cpp
          links/logit_bias.cpp links/min_p.cpp links/penalties.cpp links/temperature.cpp links/top_k.cpp links/top_p.cpp
  PRIVATE nucert_intervals)

nucert_test(reference_test SOURCES reference_test.cpp LINK nucert::reference)
