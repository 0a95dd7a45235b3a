nucert_library(diagnosis
  SOURCES conditions.cpp culprits.cpp diagnosis.cpp impact.cpp search.cpp symptoms.cpp variation.cpp
  PUBLIC nucert::deviations)
set_target_properties(nucert_diagnosis PROPERTIES EXCLUDE_FROM_ALL ${NUCERT_FUZZ})
