nucert_library(catalogue
  SOURCES catalogue.cpp changes.cpp known_misses.cpp plain_sampler.cpp slot_chain.cpp slot_engine.cpp
          engine_faults/blind.cpp engine_faults/drafts.cpp engine_faults/masks.cpp
          engine_faults/state.cpp honest/engines.cpp honest/methods.cpp
          faults/batch.cpp faults/draw.cpp faults/history.cpp faults/link_order.cpp
          faults/log_probability.cpp faults/logit_bias.cpp faults/long_rows.cpp faults/loop.cpp
          faults/min_p.cpp faults/penalties.cpp faults/ranking.cpp faults/shapes.cpp faults/softmax.cpp faults/state.cpp
          faults/top_p.cpp faults/validation.cpp faults/values.cpp
  PUBLIC nucert::harness)

nucert_test(plain_sampler_test SOURCES plain_sampler_test.cpp LINK nucert::catalogue)
