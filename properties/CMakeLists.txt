nucert_library(properties
  SOURCES adapter_reports.cpp boundaries.cpp draw_mapping.cpp edits.cpp eos_stop.cpp frequencies.cpp
          independence.cpp link_order.cpp log_probability.cpp long_rows.cpp loop_steps.cpp
          lossless_speculation.cpp mask_obedience.cpp masks.cpp min_p.cpp no_input_mutation.cpp nucleus_minimality.cpp properties.cpp reference_agreement.cpp request_independence.cpp
          returned_values.cpp rounding_fallback.cpp same_answer.cpp stability.cpp symptoms.cpp temperature.cpp
          tie_break_order.cpp top_k.cpp validation.cpp views.cpp
  PUBLIC nucert::harness)

# The fuzzers and the wheel are built without GoogleTest.
if(TARGET GTest::gtest AND NOT NUCERT_FUZZ)
  add_subdirectory(statements)
endif()
