file(GLOB links CONFIGURE_DEPENDS links/*.cpp)
nucert_library(harness
  SOURCES model/case.cpp model/choice.cpp model/dtype.cpp model/engine_presets.cpp
          model/names.cpp model/native_row.cpp
          model/needs.cpp model/scenario.cpp model/scenario_rules.cpp model/story.cpp
          model/subject.cpp model/text.cpp model/watched_draw.cpp ${links} judge/assessment.cpp
          judge/chain_readings.cpp judge/comparisons.cpp judge/coverage.cpp judge/failed_step.cpp
          judge/frequencies.cpp judge/halved_rows.cpp judge/log_probability.cpp judge/passed_step.cpp judge/property_rules.cpp
          judge/ranked_row.cpp judge/reading.cpp judge/reading_draws.cpp judge/request_check.cpp
          judge/returned_values.cpp judge/scenario_check.cpp judge/scenario_steps.cpp
          judge/statistics.cpp judge/step_judge.cpp judge/streams.cpp judge/tolerance.cpp
          generate/aim.cpp generate/everyday.cpp generate/family.cpp generate/form.cpp
          generate/invalid.cpp generate/near_midpoint.cpp generate/recipe.cpp generate/rows.cpp
          generate/scenarios.cpp generate/sequences.cpp generate/statistical.cpp generate/steps.cpp
          generate/stored.cpp generate/table_model.cpp
          shrink/believable.cpp shrink/scenarios.cpp shrink/shrink.cpp shrink/simpler.cpp
  PUBLIC nucert::reference
  PRIVATE nucert_intervals)

add_subdirectory(catalogue)
add_subdirectory(deviations)
add_subdirectory(explain)
add_subdirectory(mutate)
