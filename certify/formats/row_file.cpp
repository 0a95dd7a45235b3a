#include "certify/formats/row_file.h"

#include "certify/formats/input_error.h"

namespace nucert::harness {
namespace {

using namespace std::string_view_literals;

bool looks_like_json(std::string_view text) {
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\n", at)) != std::string_view::npos;
       at = text.find('\n', at)) {
    if (text[at] != '#' && text[at] != '/') return text[at] == '[' || text[at] == '{';
  }
  return false;
}

// As in "array([", "tensor([" or "[[1.5 2. ": numbers in brackets with no comma between them.
bool looks_printed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  if (text.starts_with("array([") || text.starts_with("tensor([")) return true;
  const std::size_t first = text.find_first_not_of("[ ");
  const std::size_t second =
      text.find_first_not_of(' ', text.find_first_not_of("+-.0123456789einf", first));
  return text.starts_with('[') && second != std::string_view::npos && second > first &&
         text[second - 1] == ' ' && "-.0123456789"sv.find(text[second]) != std::string_view::npos;
}

RowFile read_text(const FileBytes& bytes, const RowFileOptions& options) {
  const std::string text = decode_text(bytes);
  if (looks_printed(text)) {
    throw InputError(bytes.name +
                     " is a printed array, and printing rounds and leaves out values. Save it with "
                     "np.save, or print its .tolist()");
  }
  return looks_like_json(text) ? read_json_rows(text, bytes.name, options)
                               : read_table(text, bytes.name, options);
}

RowFile read_any(const FileBytes& file, const RowFileOptions& options) {
  const std::string_view bytes = file.bytes;
  if (bytes.starts_with("\x93NUMPY")) return read_npy(file);
  // A safetensors header's length has zero high bytes, which no text in UTF-8 or UTF-16 has.
  if ((bytes.size() > 8 && bytes.substr(5, 4) == "\0\0\0{"sv) ||
      file.name.ends_with(".safetensors"))
    return read_safetensors(file, options.tensor);
  if (bytes.starts_with('\x80'))
    throw InputError(file.name +
                     " is a pickle, and loading one runs whatever code it holds. Save the rows "
                     "with np.save or torch.save");
  if (file.name.ends_with(".npy"))
    throw InputError(file.name +
                     " does not start as a .npy file does: it is cut short, or of another format");
  return read_text(file, options);
}

}  // namespace

RowFile read_row_file(const FileBytes& file, const RowFileOptions& options) {
  RowFile rows = read_any(file, options);
  if (rows.count == 0) throw InputError(file.name + " holds no rows");
  return rows;
}

}  // namespace nucert::harness
