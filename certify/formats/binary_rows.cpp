// .npy and .safetensors: a header, then an array that is read where it lies.
#include <algorithm>
#include <bit>
#include <cmath>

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

double from_bits(Dtype dtype, std::uint64_t bits) {
  if (dtype == Dtype::kF64) return std::bit_cast<double>(bits);
  if (dtype != Dtype::kF16)
    return std::bit_cast<float>(
        static_cast<std::uint32_t>(dtype == Dtype::kBf16 ? bits << 16 : bits));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double magnitude =
      exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                     : std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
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

// A .npy header is a Python dict literal, which a change of spelling turns into JSON.
Json parse_python_dict(std::string_view header) {
  std::string json;
  bool quoted = false;
  for (const char letter : header) {
    if (letter == '\'' || letter == '"') quoted = !quoted;
    if (!quoted && (letter == ')' || letter == '}' || letter == ']')) {
      while (json.ends_with(' ') || json.ends_with(',')) json.pop_back();
    }
    if (!quoted && letter == 'L') continue;  // Python 2's long integers.
    const std::size_t known =
        quoted ? std::string_view::npos : std::string_view("()TF").find(letter);
    json += letter == '\'' ? '"' : known == std::string_view::npos ? letter : "[]tf"[known];
  }
  return parse_json(json);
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
    const Json header = parse_python_dict(take_header(bytes, 8, version == 1 ? 2 : 4));
    const Json& type = required_key(header, "descr");
    const std::string code = type.is_string() ? type.get<std::string>() : "records";
    const std::string save = "np.save(\"logits.npy\", np.load(" + json_text(file.name);
    const std::string load = "\n  import numpy as np; " + save;
    if (code.ends_with('O'))
      throw InputError("an object array is a pickle, which nucert never loads. If you trust it:" +
                       load + ", allow_pickle=True).astype(float))");
    if (code.ends_with("V2"))
      throw InputError(
          "the type is two raw bytes, as NumPy saves bfloat16. If it is that:\n  import ml_dtypes, "
          "numpy as np; " +
          save + ").view(ml_dtypes.bfloat16).astype(float))");
    if (code.size() != 3 || (code[0] != '<' && code[0] != '>') || code[1] != 'f' ||
        code.find_first_of("248", 2) != 2) {
      throw InputError("the type is " + code.substr(0, 20) +
                       ", not float16, float32 or float64. To convert it:" + load +
                       ").astype(float))");
    }
    const Dtype dtype = code[2] == '8' ? Dtype::kF64 : code[2] == '4' ? Dtype::kF32 : Dtype::kF16;
    return rows_of(
        {dtype, to_shape(header), code[0] == '>', required_key(header, "fortran_order") == true},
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
