// What `sample` and `explain` work on: a stored case or a file of rows, completed by the flags.
#pragma once

#include "certify/commands/commands.h"

namespace nucert::harness {

struct StepInput {
  Case request;  // Without its rows.
  RowFile rows;
  bool has_draws;  // Its own, or from a seed.
  std::size_t cases_in_file;

  // The draws of a seeded request are made here.
  Values draws() const;
};

// A file of rows becomes a generation, with one draw for each row.
StepInput load_step_input(const StepFlags& flags, std::size_t case_index);

}  // namespace nucert::harness
