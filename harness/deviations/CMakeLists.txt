nucert_library(deviations
  SOURCES answer.cpp arithmetic_mistakes.cpp batch_mistakes.cpp cause.cpp cut_mistakes.cpp
          draw_mistakes.cpp edge_mistakes.cpp edit_mistakes.cpp experiment.cpp fitted_mistakes.cpp
          fitters.cpp link_mistakes.cpp logprob_mistakes.cpp loop_mistakes.cpp observed_mistakes.cpp
          prober.cpp refusal_mistakes.cpp seed_mistakes.cpp table.cpp theory.cpp variant.cpp
          value_mistakes.cpp waivers.cpp
  PUBLIC nucert::harness)
# No fuzzer links it, so the fuzz build leaves it out.
set_target_properties(nucert_deviations PROPERTIES EXCLUDE_FROM_ALL ${NUCERT_FUZZ})
