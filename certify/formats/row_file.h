// Rows of logits or probabilities, as people save them (docs/files.md).
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "certify/formats/file_bytes.h"
#include "harness/model/case.h"

namespace nucert::harness {

// The flags that settle what a file leaves open.
struct RowFileOptions {
  std::optional<bool> header;
  std::optional<bool> index_column;
  std::string tensor;
  std::optional<bool> decimal_comma;
  std::optional<bool> comments;
  // Is told how a table was read.
  std::function<void(const std::string&)> note;
  // The keys of JSON objects whose values are wanted in RowFile::settings.
  std::vector<std::string> setting_keys;
};

struct RowFile {
  std::size_t count = 0;
  // Binary files stay mapped, and each row is converted when it is asked for.
  std::function<Values(std::size_t)> row;
  Dtype dtype = Dtype::kF64;
  std::optional<Input> input;  // If the file says.
  // As JSON text, or nothing where the file's objects do not all have the same value.
  std::map<std::string, std::optional<std::string>> settings;
};

// Tells the format from the contents. Throws InputError, also if there are no rows.
// An archive must first go through runner/archive.h.
RowFile read_row_file(const FileBytes& file, const RowFileOptions& options);

// The readers behind it.
RowFile read_npy(const FileBytes& file);
RowFile read_safetensors(const FileBytes& file, const std::string& tensor);
RowFile read_table(std::string_view text, const std::string& name, const RowFileOptions& options);
RowFile read_json_rows(std::string_view text, const std::string& name,
                       const RowFileOptions& options);

}  // namespace nucert::harness
