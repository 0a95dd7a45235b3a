// The sampler beside its floors and peers. Each argument is NAME:TOP_P:FILE, a set of rows.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <numbers>
#include <random>

#include <benchmark/benchmark.h>

#include "bench/llama_peer.h"
#include "certify/formats/row_file.h"
#include "certify/subjects/row_type.h"
#include "harness/model/native_row.h"
#include "nucert/batch.h"
#include "reference/exact.h"
#include "reference/plain.h"
#include "src/candidates.h"

namespace nucert::bench {
namespace {

using harness::Dtype;

// One set of rows, in one dtype, back to back.
class Rows {
 public:
  Rows(const harness::RowFile& file, Dtype dtype)
      : count_(file.count),
        length_(file.row(0).size()),
        dtype_(dtype),
        bytes_(count_ * length_ * byte_width(dtype)) {
    for (std::size_t row = 0; row < count_; ++row) {
      harness::Values values = file.row(row);
      for (double& value : values) value = round_to(dtype, value);
      write_native(values, dtype, bytes_.data() + row * length_ * byte_width(dtype));
    }
  }

  BatchView all() const {
    return {{bytes_.data(), length_, harness::row_type(dtype_)}, count_, length_};
  }
  RowView operator[](std::size_t call) const { return all()[call % count_]; }
  std::span<const float> floats(std::size_t call) const {
    return {static_cast<const float*>((*this)[call].data()), length_};
  }

 private:
  std::size_t count_;
  std::size_t length_;
  Dtype dtype_;
  std::vector<std::byte> bytes_;
};

// Times each call by itself, with a new row and draw, so that escalations count and show.
template <class Call>
void measure(benchmark::State& state, const Call& call) {
  using Clock = std::chrono::steady_clock;
  std::mt19937_64 generator(1);
  std::vector<double> times;
  call(0, 0.5);
  for ([[maybe_unused]] auto iteration : state) {
    const double draw = uniform_draw(generator);
    const Clock::time_point start = Clock::now();
    benchmark::DoNotOptimize(call(times.size(), draw));
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    state.SetIterationTime(times.back());
  }
  std::sort(times.begin(), times.end());
  state.counters["p99_us"] = 1e6 * times[times.size() * 99 / 100];
}

void measure_sampler(benchmark::State& state, const Rows& rows, double top_p) {
  Sampler sampler;
  measure(state, [&](std::size_t call, double draw) {
    return sampler.sample(rows[call], {.top_p = top_p}, draw);
  });
  const StageCounts& counts = sampler.stage_counts();
  const auto share = [&](std::uint64_t count) {
    return static_cast<double>(count) /
           static_cast<double>(
               std::max<std::uint64_t>(counts.float32 + counts.float64 + counts.multiprecision, 1));
  };
  state.counters["float32"] = share(counts.float32);
  state.counters["float64"] = share(counts.float64);
  state.counters["multiprecision"] = share(counts.multiprecision);
}

void measure_floor(benchmark::State& state, const Rows& rows, bool sum_of_exp) {
  detail::Scratch<float> block_tops;
  const detail::Kernels<float>& kernels = detail::kernels<float>();
  measure(state, [&](std::size_t call, double) {
    const std::span<const float> row = rows.floats(call);
    const float top = kernels.survey(row, block_tops.reserve(detail::block_count(row.size()))).top;
    return sum_of_exp ? kernels.mass(row, {detail::Weighing<float>::Kind::kExponential, top,
                                           std::numbers::log2e_v<float>})
                      : top;
  });
}

// The worst that an input can do: top_p and the draw both exactly on true cumulative values.
void measure_boundary(benchmark::State& state, const harness::RowFile& file, const Rows& rows,
                      double top_p) {
  const harness::Values row = file.row(0);
  reference::ExactStep exact(row, {.top_p = top_p});
  const double boundary = exact.rank_cumulative(exact.scan().size() - 1);
  const double draw = std::min(exact.scan_cumulative((exact.scan().size() - 1) / 2), 0.99);
  Sampler sampler;
  measure(state,
          [&](std::size_t, double) { return sampler.sample(rows[0], {.top_p = boundary}, draw); });
}

void measure_batch(benchmark::State& state, const Rows& rows, double top_p, unsigned threads) {
  const BatchView batch = rows.all();
  BatchSampler sampler(threads);
  const std::vector<Settings> settings(batch.size(), {.top_p = top_p});
  std::vector<double> draws(batch.size());
  std::vector<Token> tokens(batch.size());
  std::vector<std::string> errors(batch.size());
  measure(state, [&](std::size_t, double draw) {
    std::fill(draws.begin(), draws.end(), draw);
    return sampler.sample(batch, settings, draws, tokens, errors);
  });
}

void measure_plain(benchmark::State& state, const harness::RowFile& file, double top_p) {
  std::vector<harness::Values> rows;
  for (std::size_t row = 0; row < file.count; ++row) rows.push_back(file.row(row));
  measure(state, [&](std::size_t call, double draw) {
    return reference::PlainStep<double>(rows[call % rows.size()], {.top_p = top_p}).sample(draw);
  });
}

void register_rows(const std::string& argument) {
  const std::size_t first = argument.find(':');
  const std::size_t second = argument.find(':', first + 1);
  if (second == std::string::npos)
    throw std::invalid_argument("each argument must be NAME:TOP_P:FILE");
  const double top_p = std::stod(argument.substr(first + 1));
  const harness::RowFile file =
      harness::read_row_file(harness::open_file(argument.substr(second + 1)), {});
  const auto rows_in =
      [file, made = std::make_shared<std::map<Dtype, Rows>>()](Dtype dtype) -> const Rows& {
    return made->try_emplace(dtype, file, dtype).first->second;
  };
  const auto add = [&](const std::string& what, const std::function<void(benchmark::State&)>& run) {
    benchmark::RegisterBenchmark((argument.substr(0, first) + "/" + what).c_str(), run)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  };
  add("floor-max",
      [=](benchmark::State& state) { measure_floor(state, rows_in(Dtype::kF32), false); });
  add("floor-exp",
      [=](benchmark::State& state) { measure_floor(state, rows_in(Dtype::kF32), true); });
  for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16, Dtype::kF16, Dtype::kF64}) {
    add("nucert-" + std::string(name_of(dtype)),
        [=](benchmark::State& state) { measure_sampler(state, rows_in(dtype), top_p); });
  }
  add("boundary",
      [=](benchmark::State& state) { measure_boundary(state, file, rows_in(Dtype::kF32), top_p); });
  for (const unsigned threads : {1U, 2U}) {
    add("batch-" + std::to_string(threads), [=](benchmark::State& state) {
      measure_batch(state, rows_in(Dtype::kF32), top_p, threads);
    });
  }
  add("plain", [=](benchmark::State& state) { measure_plain(state, file, top_p); });
  if (!make_llama_peer(top_p)) return;
  add("llama.cpp", [=](benchmark::State& state) {
    const Rows& rows = rows_in(Dtype::kF32);
    const Peer peer = make_llama_peer(top_p);
    measure(state, [&](std::size_t call, double) { return peer(rows.floats(call)); });
  });
}

}  // namespace
}  // namespace nucert::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    for (int i = 1; i < argc; ++i) nucert::bench::register_rows(argv[i]);
    return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
