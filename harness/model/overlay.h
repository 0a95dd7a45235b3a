// What the user says of a subject, beyond what it says of itself.
#pragma once

#include <optional>
#include <string>

namespace nucert::harness {

// Laid over its description, in this order.
struct Overlay {
  std::string like;      // An engine's name, or empty.
  std::string declared;  // A JSON object with keys of `describe`, or empty.
  bool operator==(const Overlay&) const = default;
};

// A reproducer carries all of this, or it might not fail.
struct SubjectSetup {
  Overlay overlay;
  std::optional<double> timeout;  // In seconds, if they were given.
  std::optional<double> startup_timeout;
};

}  // namespace nucert::harness
