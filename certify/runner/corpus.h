// The stored cases and real rows that every certification runs, and the user's own rows.
#pragma once

#include <string>
#include <vector>

#include "certify/formats/row_file.h"
#include "certify/run/plan.h"

namespace nucert::harness {

struct LoadedMaterial {
  Material material;
  std::string digest;  // Equal in shards that were given the same files.
};

// ../share/nucert/corpus beside the program, or else the one that it was built from.
std::string default_corpus();

// Throws InputError.
LoadedMaterial load_material(const std::string& corpus,
                             const std::vector<std::string>& logits_files,
                             const RowFileOptions& options);

}  // namespace nucert::harness
