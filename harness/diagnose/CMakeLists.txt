nucert_library(diagnose
  SOURCES answer.cpp arithmetic_mistakes.cpp batch_mistakes.cpp cut_mistakes.cpp diagnosis.cpp
          draw_mistakes.cpp edge_mistakes.cpp edit_mistakes.cpp fitted_mistakes.cpp impact.cpp
          link_mistakes.cpp logprob_mistakes.cpp loop_mistakes.cpp mistake.cpp prober.cpp
          refusal_mistakes.cpp request_mistake.cpp search.cpp seed_mistakes.cpp step_mistake.cpp
          symptoms.cpp variant.cpp
  PUBLIC nucert::harness)
# No fuzzer links it, so the fuzz build leaves it out.
set_target_properties(nucert_diagnose PROPERTIES EXCLUDE_FROM_ALL ${NUCERT_FUZZ})
