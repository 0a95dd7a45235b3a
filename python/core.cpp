// nucert._core: the sampler on contiguous arrays. _rows.py prepares them, and passes bfloat16 as
// uint16, since NumPy has no such type.
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "nucert/batch.h"

namespace nucert {
namespace {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro>;
using Mask = nb::ndarray<bool, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
template <class T>
using Vector = nb::ndarray<nb::numpy, T, nb::ndim<1>>;
// top_p, temperature, top_k, whether rows are probabilities, and whether the scan is by rank.
using Options = std::tuple<double, double, std::int64_t, bool, bool>;

Settings to_settings(const Options& options) {
  const auto [top_p, temperature, top_k, probs, by_rank] = options;
  return {top_p, temperature, top_k, probs ? Input::kProbabilities : Input::kLogits,
          by_rank ? Scan::kRank : Scan::kId};
}

// The last axis at this index of the first.
RowView row_of(const Array& array, std::size_t index = 0) {
  using Type = RowView::Type;
  const Type type = array.dtype() == nb::dtype<std::uint16_t>() ? Type::kBFloat16
                    : array.itemsize() == 8                     ? Type::kFloat64
                    : array.itemsize() == 4                     ? Type::kFloat32
                                                                : Type::kFloat16;
  const auto offset = static_cast<std::int64_t>(index * array.itemsize()) * array.stride(0);
  return {static_cast<const std::byte*>(array.data()) + offset, array.shape(array.ndim() - 1),
          type};
}

Sampler& own_sampler() {
  thread_local Sampler sampler;
  return sampler;
}

// Threads do not survive a fork, so a child leaves its parent's pool alone.
class PoolOfThisProcess {
 public:
  ~PoolOfThisProcess() { forget_inherited(); }

  BatchSampler& with(unsigned threads) {
    forget_inherited();
    if (!pool_ || threads != threads_) pool_ = std::make_unique<BatchSampler>(threads);
    threads_ = threads;
    return *pool_;
  }

 private:
  void forget_inherited() {
    if (owner_ != getpid()) std::ignore = pool_.release();
    owner_ = getpid();
  }

  std::unique_ptr<BatchSampler> pool_;
  unsigned threads_ = 0;
  pid_t owner_ = 0;
};

// Returns each row's error, or "".
std::vector<std::string> for_each_row(std::size_t rows, unsigned threads,
                                      const std::function<void(Sampler&, std::size_t)>& work) {
  thread_local PoolOfThisProcess pool;
  std::vector<std::string> errors(rows);
  pool.with(threads).for_each_row(errors, work);
  return errors;
}

nb::object to_array(std::span<const Token> tokens) {
  auto* const copy = new std::vector<std::int64_t>(tokens.begin(), tokens.end());
  const nb::capsule owner(
      copy, [](void* held) noexcept { delete static_cast<std::vector<std::int64_t>*>(held); });
  // NumPy would otherwise take these for its longlong, which is not its int64.
  return Vector<std::int64_t>(copy->data(), {copy->size()}, owner).cast().attr("view")("int64");
}

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

// A NumPy view of any CPU tensor, and whether its uint16 elements stand for bfloat16.
auto view(const Array& tensor) {
  // A pinned tensor says that it is in CUDA's host memory.
  if (tensor.device_type() != nb::device::cpu::value &&
      tensor.device_type() != nb::device::cuda_host::value)
    throw nb::value_error("the tensor is not in the CPU's memory");
  const bool bfloat16 =
      tensor.dtype() ==
      nb::dlpack::dtype{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  const std::vector<std::size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  const nb::capsule owner(new Array(tensor),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  return std::pair(nb::ndarray<nb::numpy, nb::ro>(
                       tensor.data(), shape.size(), shape.data(), owner, tensor.stride_ptr(),
                       bfloat16 ? nb::dtype<std::uint16_t>() : tensor.dtype()),
                   bfloat16);
}

Token sample(const Array& row, const Options& options, double draw) {
  return without_gil([&] { return own_sampler().sample(row_of(row), to_settings(options), draw); });
}

auto nucleus(const Array& row, const Options& options) {
  return to_array(
      without_gil([&] { return own_sampler().nucleus(row_of(row), to_settings(options)); }));
}

auto sample_in_detail(const Array& row, const Options& options, double draw) {
  const DetailedSample detail = without_gil(
      [&] { return own_sampler().sample_in_detail(row_of(row), to_settings(options), draw); });
  return std::tuple(detail.token, detail.log_probability, to_array(detail.nucleus));
}

// next_step(t) returns a row and a draw, or None.
std::vector<Token> generate(const nb::callable& next_step, const Options& options,
                            std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  std::optional<std::pair<Array, double>> held;
  const auto next = [&](std::size_t step) -> std::optional<Step> {
    const nb::gil_scoped_acquire acquired;
    held = nb::cast<decltype(held)>(next_step(step));
    if (!held) return std::nullopt;
    return Step{row_of(held->first), held->second};
  };
  return without_gil([&] {
    return own_sampler().generate(next, to_settings(options), eos_token_id, max_new_tokens);
  });
}

// A batch is one two-dimensional array, or a list of rows.
std::vector<RowView> rows_of(const std::vector<Array>& arrays) {
  std::vector<RowView> rows;
  for (const Array& array : arrays) {
    for (std::size_t index = 0; index < (array.ndim() == 2 ? array.shape(0) : 1); ++index)
      rows.push_back(row_of(array, index));
  }
  return rows;
}

auto sample_batch(const std::vector<Array>& arrays, const std::vector<Options>& options,
                  const std::vector<double>& draws, unsigned threads) {
  const std::vector<RowView> rows = rows_of(arrays);
  std::vector<Token> tokens(rows.size(), -1);
  std::vector<std::string> errors = without_gil([&] {
    return for_each_row(rows.size(), threads, [&](Sampler& sampler, std::size_t row) {
      tokens[row] = sampler.sample(rows[row], to_settings(options.at(row)), draws.at(row));
    });
  });
  return std::pair(to_array(tokens), std::move(errors));
}

std::vector<std::string> mark_nuclei(const std::vector<Array>& arrays,
                                     const std::vector<Options>& options, const Mask& kept,
                                     unsigned threads) {
  const std::vector<RowView> rows = rows_of(arrays);
  return without_gil([&] {
    return for_each_row(rows.size(), threads, [&](Sampler& sampler, std::size_t row) {
      for (const Token id : sampler.nucleus(rows[row], to_settings(options.at(row))))
        kept(row, id) = true;
    });
  });
}

}  // namespace
}  // namespace nucert

NB_MODULE(_core, module) {  // NOLINT: nanobind's macro takes the module by value.
  using namespace nucert;
  const nb::exception<PrecisionLimit> limit(module, "PrecisionLimit", PyExc_ValueError);
  module.def("view", view);
  module.def("sample", sample);
  module.def("nucleus", nucleus);
  module.def("sample_in_detail", sample_in_detail);
  module.def("generate", generate);
  module.def("sample_batch", sample_batch);
  module.def("mark_nuclei", mark_nuclei);
}
