nucert_library(reference_subject SOURCES reference_subject.cpp PUBLIC nucert::properties)
nucert_library(production_subject SOURCES native_chain.cpp production_subject.cpp
  PUBLIC nucert::reference_subject nucert::sampler)

nucert_test(production_test SOURCES production_test.cpp
  LINK nucert::gtest nucert::formats nucert::production_subject nucert_test_switches)
