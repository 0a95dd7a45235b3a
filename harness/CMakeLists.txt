nucert_library(harness
  SOURCES model/case.cpp model/choice.cpp model/dtype.cpp model/names.cpp model/native_row.cpp
          model/property.cpp model/subject.cpp model/text.cpp
          judge/assessment.cpp judge/frequencies.cpp judge/ranked_row.cpp judge/reading.cpp
          judge/reading_draws.cpp judge/request_check.cpp judge/statistics.cpp judge/step_judge.cpp
          judge/step_properties.cpp judge/streams.cpp judge/tolerance.cpp
          generate/aim.cpp generate/form.cpp generate/invalid.cpp generate/near_midpoint.cpp
          generate/recipe.cpp generate/rows.cpp generate/sequences.cpp generate/statistical.cpp
          generate/steps.cpp generate/stored.cpp
          shrink/shrink.cpp shrink/simpler.cpp
  PUBLIC nucert::reference
  PRIVATE nucert_intervals)
nucert_released_name(checks nucert::harness)

add_subdirectory(catalogue)
