#pragma once

#include <stdexcept>

namespace nucert::harness {

// Something that the user gave is wrong: a flag, a file, or a subject that does not start.
class InputError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace nucert::harness
