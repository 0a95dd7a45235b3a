// nucert._core: the sampler on contiguous arrays. _rows.py prepares them, and passes bfloat16 as
// uint16, since NumPy has no such type.
#include <unistd.h>

#include <algorithm>
#include <limits>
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

// A logit bias, which the rows of a batch can share. In ID order, it is quickest to validate.
struct Biases {
  explicit Biases(const std::vector<std::pair<std::int64_t, double>>& pairs) {
    for (const auto& [token, bias] : pairs) entries.push_back({token, bias});
    std::ranges::sort(entries, {}, &Bias::token);
  }

  std::vector<Bias> entries;
};

// A chain that keeps its lists alive, and what else a call may ask for. _chains.py fills it in.
struct Options : Chain {
  Options(double p, double t, std::int64_t k, bool probs, bool by_rank)
      : Chain{.top_p = p,
              .temperature = t,
              .top_k = k,
              .input = probs ? Input::kProbabilities : Input::kLogits,
              .scan = by_rank ? Scan::kRank : Scan::kId} {}
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;

  std::vector<Link> own_links;
  std::vector<std::int64_t> own_prompt;
  std::vector<std::int64_t> own_output;
  LogProbabilityPoint point;
  std::uint64_t work_limit = kNoWorkLimit;
};

// A link is given by its place in LINKS.
void bind_options(nb::module_& module) {
  using Ids = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  const auto copy = [](const Ids& ids) { return std::vector(ids.data(), ids.data() + ids.size()); };
  nb::list names;
  for (const Link link : kDefaultLinks) names.append(link_name(link));
  module.attr("LINKS") = nb::tuple(names);
  nb::class_<Biases>(module, "Biases")
      .def(nb::init<const std::vector<std::pair<std::int64_t, double>>&>());
  nb::class_<Options>(module, "Options")
      .def(nb::init<double, double, std::int64_t, bool, bool>())
      .def("set_min_p", [](Options& to, double value) { to.min_p = value; })
      .def("set_repetition_penalty",
           [](Options& to, double value) { to.repetition_penalty = value; })
      .def("set_presence_penalty", [](Options& to, double value) { to.presence_penalty = value; })
      .def("set_frequency_penalty", [](Options& to, double value) { to.frequency_penalty = value; })
      .def("set_work_limit", [](Options& to, std::uint64_t value) { to.work_limit = value; })
      .def("set_prompt_tokens",
           [=](Options& to, const Ids& ids) { to.prompt_tokens = to.own_prompt = copy(ids); })
      .def("set_output_tokens",
           [=](Options& to, const Ids& ids) { to.output_tokens = to.own_output = copy(ids); })
      .def(
          "set_logit_bias", [](Options& to, const Biases& given) { to.logit_bias = given.entries; },
          nb::keep_alive<1, 2>())
      .def("set_chain",
           [](Options& to, const std::vector<std::size_t>& links) {
             for (const std::size_t link : links) to.own_links.push_back(kDefaultLinks.at(link));
             to.links = to.own_links;
           })
      .def("set_history",
           [](Options& to, std::tuple<bool, bool, bool, std::int64_t> rules) {
             const auto reads = [](bool all) { return all ? Reads::kAll : Reads::kOutput; };
             const auto [repetition, presence, frequency, window] = rules;
             to.history = {reads(repetition), reads(presence), reads(frequency), window};
           })
      // After the links come "raw" and "final".
      .def("set_logprobs", [](Options& to, std::size_t point) {
        to.point = point < kDefaultLinks.size() ? LogProbabilityPoint::after(kDefaultLinks[point])
                   : point == kDefaultLinks.size() ? LogProbabilityPoint::raw()
                                                   : LogProbabilityPoint::final_();
      });
}

RowView::Type float_type(std::size_t bytes) {
  using Type = RowView::Type;
  return bytes == 8 ? Type::kFloat64 : bytes == 4 ? Type::kFloat32 : Type::kFloat16;
}

// The last axis at this index of the first.
RowView row_of(const Array& array, std::size_t index = 0) {
  const RowView::Type type = array.dtype() == nb::dtype<std::uint16_t>()
                                 ? RowView::Type::kBFloat16
                                 : float_type(array.itemsize());
  const auto offset = static_cast<std::int64_t>(index * array.itemsize()) * array.stride(0);
  return {static_cast<const std::byte*>(array.data()) + offset, array.shape(array.ndim() - 1),
          type};
}

// While Python exits, it ends a daemon thread that asks for the GIL by unwinding its stack, and
// that aborts the process if it meets C++ frames. Such a thread waits here instead, as it does by
// itself from Python 3.14. The call is to Python's C API, which throws nothing else.
template <class Call>
auto call_python(const Call& call) {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

thread_local PyThreadState* thread_state = nullptr;
void release_gil() { thread_state = PyEval_SaveThread(); }
void acquire_gil() {
  call_python([] { PyEval_RestoreThread(thread_state); });
}

template <void (*kEnter)(), void (*kLeave)()>
struct Scope {
  Scope() { kEnter(); }
  ~Scope() { kLeave(); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
};
using GilReleased = Scope<release_gil, acquire_gil>;
using GilAcquired = Scope<acquire_gil, release_gil>;  // Only within a GilReleased.

// Runs Python's signal handlers, so that Ctrl-C ends a long call.
void check_signals() {
  const GilAcquired acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Lends out the thread's T. A signal handler or a loop's iterator may call the module again during
// a call, and then gets a new one.
template <class T>
class Borrowed {
 public:
  Borrowed() : held_(idle ? std::move(idle) : std::make_unique<T>()) {}
  ~Borrowed() { idle = std::move(held_); }
  T* operator->() const { return held_.get(); }

 private:
  static inline thread_local std::unique_ptr<T> idle;
  std::unique_ptr<T> held_;
};

struct InterruptibleSampler : Sampler {
  InterruptibleSampler() { set_interruption_check(check_signals); }
};

class OwnSampler : public Borrowed<InterruptibleSampler> {
 public:
  explicit OwnSampler(const Options& options) { (*this)->set_work_limit(options.work_limit); }
};

// Threads do not survive a fork, so a child leaves its parent's pool alone.
class PoolOfThisProcess {
 public:
  ~PoolOfThisProcess() { forget_inherited(); }

  BatchSampler& with(unsigned threads) {
    forget_inherited();
    if (!pool_ || threads != threads_) {
      pool_ = std::make_unique<BatchSampler>(threads);
      pool_->set_interruption_check(check_signals);
    }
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

nb::object to_array(std::span<const Token> tokens) {
  auto* const copy = new std::vector<std::int64_t>(tokens.begin(), tokens.end());
  const nb::capsule owner(
      copy, [](void* held) noexcept { delete static_cast<std::vector<std::int64_t>*>(held); });
  // NumPy would otherwise take these for its longlong, which is not its int64.
  return Vector<std::int64_t>(copy->data(), {copy->size()}, owner).cast().attr("view")("int64");
}

template <class Work>
auto without_gil(const Work& work) {
  const GilReleased released;
  return work();
}

// A NumPy view of any CPU tensor, and whether its uint16 elements stand for bfloat16.
auto view(nb::handle given) {
  // This method is often Python code. nanobind would call it, but not through call_python.
  const nb::object exported = nb::steal(
      call_python([&] { return PyObject_CallMethod(given.ptr(), "__dlpack__", nullptr); }));
  PyErr_Clear();  // A read-only tensor refuses that call, and nanobind knows other ways to ask.
  const auto tensor = nb::cast<Array>(exported.is_valid() ? nb::handle(exported) : given);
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
  return without_gil([&] { return OwnSampler(options)->sample_chain(row_of(row), options, draw); });
}

// NumPy's array interface, which is several times quicker to ask for than DLPack.
struct ArrayInterface {
  static constexpr int kContiguousAlignedAndNative = 0x301;

  int two;
  int dimensions;
  char kind;
  int item_size;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;
  const void* data;
};

// The usual call, on a NumPy array, which Python's own checks would make twice as slow. It gives
// nothing if any argument would need converting.
std::optional<Token> sample_if_plain(nb::handle row, nb::handle top_p, nb::handle draw,
                                     nb::handle temperature, nb::handle top_k) {
  const nb::capsule held = nb::borrow<nb::capsule>(row.attr("__array_struct__"));
  const auto& array = *static_cast<const ArrayInterface*>(held.data());
  Options options(1, 1, 0, false, false);
  double uniform = 0;
  const auto take = [](nb::handle given, auto& value) { return nb::try_cast(given, value, false); };
  if (array.dimensions != 1 || array.kind != 'f' || array.item_size < 2 || array.item_size > 8 ||
      (~array.flags & ArrayInterface::kContiguousAlignedAndNative) != 0 ||
      !take(top_p, options.top_p) || !take(temperature, options.temperature) ||
      !take(top_k, options.top_k) || !take(draw, uniform))
    return std::nullopt;
  const RowView view(array.data, array.shape[0], float_type(array.item_size));
  return without_gil([&] { return OwnSampler(options)->sample_chain(view, options, uniform); });
}

auto nucleus(const Array& row, const Options& options) {
  const OwnSampler sampler(options);
  return to_array(without_gil([&] { return sampler->nucleus_chain(row_of(row), options); }));
}

auto sample_in_detail(const Array& row, const Options& options, double draw) {
  const OwnSampler sampler(options);
  const DetailedSample detail = without_gil(
      [&] { return sampler->sample_chain_in_detail(row_of(row), options, draw, options.point); });
  return std::tuple(detail.token, detail.log_probability, to_array(detail.nucleus));
}

// next_step(t) returns a row and a draw, or None.
auto generate(const nb::callable& next_step, const Options& options, std::int64_t eos_token_id,
              std::int64_t max_new_tokens, bool with_logs) {
  std::optional<std::pair<Array, double>> held;
  const auto next = [&](std::size_t step) -> std::optional<Step> {
    const GilAcquired acquired;
    const nb::object given = nb::steal(call_python([&] {
      return PyObject_CallFunction(next_step.ptr(), "n", static_cast<Py_ssize_t>(step));
    }));
    if (!given.is_valid()) throw nb::python_error();
    held = nb::cast<decltype(held)>(given);
    if (!held) return std::nullopt;
    return Step{row_of(held->first), held->second};
  };
  std::vector<double> logs;
  std::vector<Token> tokens = without_gil([&] {
    const OwnSampler sampler(options);
    return with_logs ? sampler->generate_chain(next, options, eos_token_id, max_new_tokens,
                                               options.point, logs)
                     : sampler->generate_chain(next, options, eos_token_id, max_new_tokens);
  });
  return std::pair(std::move(tokens), std::move(logs));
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

// Calls work(sampler, row index, its options), and returns each row's error, or "".
template <class Work>
std::vector<std::string> for_each_row(const std::vector<const Options*>& options, unsigned threads,
                                      const Work& work) {
  std::vector<std::string> errors(options.size());
  const GilReleased released;
  const Borrowed<PoolOfThisProcess> pool;
  pool->with(threads).for_each_row(errors, [&](Sampler& sampler, std::size_t row) {
    sampler.set_work_limit(options[row]->work_limit);
    work(sampler, row, *options[row]);
  });
  return errors;
}

auto sample_batch(const std::vector<Array>& arrays, const std::vector<const Options*>& options,
                  const std::vector<double>& draws, unsigned threads, bool with_logs) {
  const std::vector<RowView> rows = rows_of(arrays);
  std::vector<Token> tokens(rows.size(), -1);
  std::vector<double> logs(with_logs ? rows.size() : 0, std::numeric_limits<double>::quiet_NaN());
  std::vector<std::string> errors =
      for_each_row(options, threads, [&](Sampler& sampler, std::size_t row, const Options& own) {
        Token token = 0;
        if (with_logs) {
          sampler.sample_chain(rows.at(row), own, {&draws.at(row), 1}, {&token, 1}, own.point,
                               {&logs.at(row), 1});
        } else {
          token = sampler.sample_chain(rows.at(row), own, draws.at(row));
        }
        tokens[row] = token;
      });
  return std::tuple(to_array(tokens), std::move(logs), std::move(errors));
}

std::vector<std::string> mark_nuclei(const std::vector<Array>& arrays,
                                     const std::vector<const Options*>& options, const Mask& kept,
                                     unsigned threads) {
  const std::vector<RowView> rows = rows_of(arrays);
  return for_each_row(options, threads, [&](Sampler& sampler, std::size_t row, const Options& own) {
    for (const Token id : sampler.nucleus_chain(rows.at(row), own)) kept(row, id) = true;
  });
}

}  // namespace
}  // namespace nucert

NB_MODULE(_core, module) {  // NOLINT: nanobind's macro takes the module by value.
  using namespace nucert;
  nb::set_leak_warnings(false);  // A daemon thread still holds its objects at exit.
  const nb::exception<PrecisionLimit> limit(module, "PrecisionLimit", PyExc_ValueError);
  const nb::exception<WorkLimit> work_limit(module, "WorkLimit", limit);
  bind_options(module);
  module.def("view", view);
  module.def("sample", sample);
  module.def("sample_if_plain", sample_if_plain, nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg().none());
  module.def("nucleus", nucleus);
  module.def("sample_in_detail", sample_in_detail);
  module.def("generate", generate);
  module.def("sample_batch", sample_batch);
  module.def("mark_nuclei", mark_nuclei);
}
