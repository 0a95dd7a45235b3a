# Fuzz inputs and their mutators need no libFuzzer, so the ordinary build tests them.
nucert_library(fuzz_inputs
  SOURCES decoder.cpp inputs.cpp raw_input.cpp raw_mutator.cpp recipe_mutator.cpp
  PUBLIC nucert::harness)
nucert_test(mutator_test SOURCES mutator_test.cpp LINK nucert::fuzz_inputs)
