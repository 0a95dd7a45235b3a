nucert_test(properties_test
  SOURCES ../eos_stop_test.cpp ../no_input_mutation_test.cpp ../nucleus_minimality_test.cpp
          ../rounding_fallback_test.cpp ../tie_break_order_test.cpp
          check.cpp check_test.cpp generators.cpp
  LINK nucert::reference nucert::sampler rapidcheck)
# RapidCheck's own variable must not be able to empty a run.
set_tests_properties(properties_test PROPERTIES ENVIRONMENT "RC_PARAMS=max_success=0")
