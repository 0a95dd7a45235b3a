// .npz and torch.save files. Python's zipfile and PyTorch read them, in a process of their own, so
// that the command needs no zip library and never looks into a pickle.
#pragma once

#include <string>

#include "certify/formats/file_bytes.h"

namespace nucert::harness {

// The array of that name, or the only one, in a format that read_row_file knows. A file that is no
// archive is returned as it is. The Python is $NUCERT_PYTHON, or else python3. Throws InputError.
FileBytes unpacked(const FileBytes& file, const std::string& tensor);

}  // namespace nucert::harness
