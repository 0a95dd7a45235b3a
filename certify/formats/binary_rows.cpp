// .npy and .safetensors: a header, then an array that is read where it lies.
#include <algorithm>
#include <charconv>

#include "certify/formats/json.h"
#include "certify/formats/row_file.h"
#include "harness/model/native_row.h"

namespace nucert::harness {
namespace {

constexpr std::uint64_t kMostHeaderBytes = std::uint64_t{16} << 20;

struct Array {
  Dtype dtype;
  std::vector<std::uint64_t> shape;
  bool big_endian = false;
  bool column_major = false;
};

std::uint64_t unsigned_at(const char* bytes, std::size_t width, bool big_endian) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < width; ++i)
    value = value << 8 | static_cast<unsigned char>(bytes[big_endian ? i : width - 1 - i]);
  return value;
}

// The last dimension is the vocabulary, and the others are flattened in C order.
RowFile rows_of(const Array& array, std::string_view data, const FileBytes& file) {
  const std::vector<std::uint64_t>& shape = array.shape;
  if (shape.empty() || shape.size() > 3)
    throw InputError("the array has " + std::to_string(shape.size()) +
                     " dimensions; rows need one to three");
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return {};
  const std::size_t width = byte_width(array.dtype);
  std::uint64_t bytes = width;
  for (const std::uint64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes))
      throw InputError("the header gives an impossible size");
  }
  if (bytes != data.size()) {
    throw InputError("the header promises " + std::to_string(bytes) +
                     " bytes of data, but there are " + std::to_string(data.size()) +
                     (bytes > data.size()
                          ? ": the file is truncated"
                          : ": it holds more than one array, or the header is wrong"));
  }
  const std::uint64_t length = shape.back();
  if (length > kMostTokens)
    throw InputError("a row has " + std::to_string(length) + " tokens; the limit is " +
                     std::to_string(kMostTokens));
  const std::uint64_t count = bytes / width / length;
  const std::uint64_t inner = shape.size() == 3 ? shape[1] : 1;
  const auto row = [=, owner = file.owner](std::size_t index) {
    const std::uint64_t first =
        array.column_major ? index / inner + index % inner * (count / inner) : index * length;
    const std::uint64_t step = array.column_major ? count : 1;
    Values values(length);
    for (std::uint64_t id = 0; id < length; ++id) {
      values[id] = from_bits(array.dtype, unsigned_at(data.data() + (first + id * step) * width,
                                                      width, array.big_endian));
    }
    return values;
  };
  return {count, row, array.dtype};
}

// Returns the header, and leaves `bytes` at what follows it.
std::string_view take_header(std::string_view& bytes, std::size_t length_at,
                             std::size_t length_width) {
  if (bytes.size() < length_at + length_width)
    throw InputError("the file is truncated in its header");
  const std::uint64_t length = unsigned_at(bytes.data() + length_at, length_width, false);
  bytes.remove_prefix(length_at + length_width);
  if (length > bytes.size())
    throw InputError("the header claims " + std::to_string(length) +
                     " bytes, more than the file has: it is truncated or corrupt");
  if (length > kMostHeaderBytes) throw InputError("the header is larger than the limit of 16 MiB");
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return header;
}

// A .npy header is a Python dict with three keys. Returns what follows one of them, and its colon.
std::string_view npy_value(std::string_view header, const std::string& key) {
  const std::size_t at = std::min(header.find('\'' + key + '\''), header.find('"' + key + '"'));
  if (at == std::string_view::npos) throw InputError("the header has no " + key);
  header.remove_prefix(at + key.size() + 2);
  return header.substr(std::min(header.find_first_not_of(" \t\n:"), header.size()));
}

// The type is a quoted code such as '<f4', or a list of fields.
std::string npy_type(std::string_view value) {
  if (!value.starts_with('\'') && !value.starts_with('"')) return "records";
  return std::string(value.substr(1, value.find(value.front(), 1) - 1));
}

// A tuple such as (4, 5) or (5,). Python 2 wrote (4L, 5L).
std::vector<std::uint64_t> npy_shape(std::string_view value) {
  std::vector<std::uint64_t> shape;
  for (std::size_t at = 0; (at = value.find_first_not_of("([, L", at)) != std::string_view::npos;) {
    if (value[at] == ')' || value[at] == ']') return shape;
    const auto [end, error] =
        std::from_chars(value.data() + at, value.data() + value.size(), shape.emplace_back());
    if (error != std::errc()) break;
    at = static_cast<std::size_t>(end - value.data());
  }
  throw InputError("the header's shape is not a tuple of sizes");
}

std::vector<std::uint64_t> to_shape(const Json& object) {
  std::vector<std::uint64_t> shape;
  for (const Json& size : to_list(required_key(object, "shape"), "shape")) {
    if (to_integer(size, "a dimension") < 0)
      throw InputError("the header gives a negative dimension");
    shape.push_back(static_cast<std::uint64_t>(to_integer(size, "a dimension")));
  }
  return shape;
}

template <class Read>
RowFile naming_file(const FileBytes& file, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(file.name + ": " + error.what());
  }
}

const Json& choose_tensor(const Json& header, const std::string& wanted) {
  if (!header.is_object()) throw InputError("the header is not a JSON object");
  std::vector<std::string> names;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") names.push_back(name);
  }
  if (wanted.empty() && names.size() == 1) return header.at(names.front());
  if (std::find(names.begin(), names.end(), wanted) != names.end()) return header.at(wanted);
  std::string listed;
  for (std::size_t i = 0; i < std::min<std::size_t>(names.size(), 12); ++i)
    listed += (i == 0 ? "" : ", ") + names[i].substr(0, 80);
  if (names.size() > 12) listed += " and " + std::to_string(names.size() - 12) + " more";
  if (names.empty()) throw InputError("there is no tensor");
  throw InputError((wanted.empty() ? "there are several tensors" : "there is no tensor " + wanted) +
                   "; choose with --tensor NAME from: " + listed);
}

}  // namespace

RowFile read_npy(const FileBytes& file) {
  return naming_file(file, [&] {
    std::string_view bytes = file.bytes;
    const int version = bytes.size() > 6 ? bytes[6] : 1;
    if (version < 1 || version > 3)
      throw InputError("unknown .npy version " + std::to_string(version));
    const std::string_view header = take_header(bytes, 8, version == 1 ? 2 : 4);
    const std::string code = npy_type(npy_value(header, "descr"));
    const std::string save = "np.save(\"logits.npy\", np.load(" + json_text(file.name);
    const std::string end =
        file.name_in_archive.empty() ? ")" : ")[" + json_text(file.name_in_archive) + "]";
    const std::string load = "\n  import numpy as np; " + save;
    if (code.ends_with('O'))
      throw InputError("an object array is a pickle, which nucert never loads. If you trust it:" +
                       load + ", allow_pickle=True" + end + ".astype(float))");
    if (code.ends_with("V2"))
      throw InputError(
          "the type is two raw bytes, as NumPy saves bfloat16. If it is that:\n  import ml_dtypes, "
          "numpy as np; " +
          save + end + ".view(ml_dtypes.bfloat16).astype(float))");
    if (code.size() != 3 || (code[0] != '<' && code[0] != '>') || code[1] != 'f' ||
        code.find_first_of("248", 2) != 2) {
      throw InputError("the type is " + code.substr(0, 20) +
                       ", not float16, float32 or float64. To convert it:" + load + end +
                       ".astype(float))");
    }
    const Dtype dtype = code[2] == '8' ? Dtype::kF64 : code[2] == '4' ? Dtype::kF32 : Dtype::kF16;
    const std::string_view order = npy_value(header, "fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False"))
      throw InputError("the header's fortran_order is neither True nor False");
    return rows_of(
        {dtype, npy_shape(npy_value(header, "shape")), code[0] == '>', order.starts_with("True")},
        bytes, file);
  });
}

RowFile read_safetensors(const FileBytes& file, const std::string& tensor) {
  return naming_file(file, [&] {
    std::string_view bytes = file.bytes;
    const Json header = parse_json(take_header(bytes, 0, 8));
    const Json& entry = choose_tensor(header, tensor);
    std::string type = to_text(required_key(entry, "dtype"), "dtype").substr(0, 20);
    std::transform(type.begin(), type.end(), type.begin(),
                   [](unsigned char letter) { return std::tolower(letter); });
    const std::optional<Dtype> dtype = named<Dtype>(type);
    if (!dtype) throw InputError("the tensor's type is " + type + ", not f64, f32, bf16 or f16");
    const Json::array_t& offsets = to_list(required_key(entry, "data_offsets"), "data_offsets");
    const std::int64_t first = offsets.size() == 2 ? to_integer(offsets[0], "an offset") : -1;
    const std::int64_t end = offsets.size() == 2 ? to_integer(offsets[1], "an offset") : -1;
    if (first < 0 || end < first) throw InputError("data_offsets is not a range");
    if (static_cast<std::uint64_t>(end) > bytes.size())
      throw InputError("the tensor ends past the end of the file: it is truncated");
    return rows_of(
        {*dtype, to_shape(entry)},
        bytes.substr(static_cast<std::size_t>(first), static_cast<std::size_t>(end - first)), file);
  });
}

}  // namespace nucert::harness
