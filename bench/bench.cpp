// The sampler beside its floors and its C++ peers, on one set of rows and one vector target.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <memory>
#include <numeric>
#include <random>
#include <thread>

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include "bench/chain_peer.h"
#include "bench/llama_peer.h"
#include "bench/plain_loops.h"
#include "bench/prefilter_peer.h"
#include "bench/workloads.h"
#include "src/vector_targets.h"

namespace nucert::bench {
namespace {

// Is given the call's number and a draw.
using Call = std::function<double(std::size_t, double)>;

using Clock = std::chrono::steady_clock;

// Slower to read than the wall clock, but a long call on a busy machine is always interrupted.
double cpu_microseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
}

// Each repetition makes the same calls, and each call keeps its least time. So the figures include
// the calls that need a slow stage, and leave out what other programs on the machine cost.
void add(const std::string& name, std::size_t calls, const Call& call, unsigned threads = 1) {
  const auto least = std::make_shared<std::vector<double>>(calls, INFINITY);
  const auto repetition = [=](benchmark::State& state) {
    std::mt19937_64 generator(1);
    call(calls - 1, 0.5);
    for ([[maybe_unused]] auto iteration : state) {
      for (std::size_t index = 0; index < calls; ++index) {
        const double draw = uniform_draw(generator);
        const double cpu_start = cpu_microseconds();
        const Clock::time_point start = Clock::now();
        benchmark::DoNotOptimize(call(index, draw));
        const double wall = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
        const double cpu = threads == 1 ? cpu_microseconds() - cpu_start : wall;
        (*least)[index] = std::min({(*least)[index], wall, cpu});
      }
    }
    state.counters["mean_us"] =
        std::reduce(least->begin(), least->end()) / static_cast<double>(calls);
    state.counters["worst_us"] = std::ranges::max(*least);
  };
  benchmark::RegisterBenchmark(name.c_str(), repetition)->Iterations(1);
}

class RowSet {
 public:
  RowSet(std::string path, std::size_t length, double top_p)
      : path_(std::move(path)),
        length_(length),
        top_p_(top_p),
        rows_(path_ + ".f32", length),
        history_(path_ + ".history") {
    // 300 tokens, spread over the row.
    for (std::int64_t i = 0; i < 300; ++i)
      biases_.push_back({i * static_cast<std::int64_t>(length) / 300, i % 2 == 0 ? 0.7 : -2.3});
  }

  void add_all() {
    add("floor/greedy", calls(), [this](std::size_t call, double) { return maximum(rows_[call]); });
    add("floor/sum-of-exp", calls(), [this](std::size_t call, double) {
      return sum_of_exp(rows_[call], maximum(rows_[call]), nullptr);
    });
    add_chains();
    add_prefilter("std::sort", PrefilterPeer::Sort::kStandard);
    add_prefilter("vqsort", PrefilterPeer::Sort::kVectorised);
    add_type<BFloat16>("bf16");
    add_type<Float16>("f16");
    add_type<double>("f64");
    add_hard_settings();
    for (const std::size_t size : {1, 32, 256}) {
      if (size > rows_.size()) continue;
      add_batch(size, 1);
      if (const unsigned cores = std::thread::hardware_concurrency(); cores > 1)
        add_batch(size, cores);
    }
  }

 private:
  // Two draws for each row, so that the share of calls that need a slow stage is about right.
  std::size_t calls() const { return 2 * rows_.size(); }
  // For what is slow: still more rows than a core's own cache holds.
  std::size_t few_calls() const {
    return std::clamp<std::size_t>((1 << 20) / length_, 1, rows_.size());
  }

  void add_chains() {
    for (const auto& named : usual_chains(top_p_, history_.all(), biases_)) {
      const Chain& chain = named.second;
      add("nucert/" + named.first, calls(), [this, chain](std::size_t call, double draw) {
        return sampler_.sample_chain(rows_[call], chain, draw);
      });
      if (named.first != "top-p") add_chain_peer(named.first, chain);
      if (const LlamaPeer peer = make_llama_peer(chain, static_cast<int>(length_))) {
        add("llama.cpp/" + named.first, few_calls(),
            [this, peer](std::size_t call, double) { return peer(rows_[call]); });
      }
    }
  }

  // A peer that is wrong could be quick. Float32 sums may move its cut, but not far.
  void require_near_nucleus(int token, Chain chain, const std::string& peer) {
    chain.top_p = std::min(chain.top_p + 0.01, 1.0);
    const std::span wider = sampler_.nucleus_chain(rows_[0], chain);
    if (std::ranges::none_of(wider, [&](Token id) { return rows_[0][id] == rows_[0][token]; }))
      throw std::runtime_error("the peer " + peer + " gives a token outside the nucleus");
  }

  void add_chain_peer(const std::string& name, const Chain& chain) {
    const auto peer = std::make_shared<ChainPeer>(chain);
    require_near_nucleus(peer->sample(rows_[0], 0.999), chain, "for " + name);
    add("vector C++/" + name, calls(),
        [this, peer](std::size_t call, double draw) { return peer->sample(rows_[call], draw); });
  }

  void add_prefilter(const std::string& name, PrefilterPeer::Sort sort) {
    const auto peer = std::make_shared<PrefilterPeer>(sort);
    require_near_nucleus(peer->sample(rows_[0], top_p_, 0.999), {.top_p = top_p_}, "with " + name);
    add(name + "/top-p", few_calls(), [this, peer](std::size_t call, double draw) {
      return peer->sample(rows_[call], top_p_, draw);
    });
  }

  template <class T>
  void add_type(const std::string& name) {
    const auto rows = std::make_shared<std::optional<Rows<T>>>();
    add("type/" + name, calls(), [=, this](std::size_t call, double draw) {
      if (!*rows) rows->emplace(path_ + "." + name, length_);
      return sampler_.sample((**rows)[call], {.top_p = top_p_}, draw);
    });
  }

  void add_hard_settings() {
    for (const auto& [name, gap] : {std::pair("1e-8", 1e-8), std::pair("1e-13", 1e-13)}) {
      add(std::string("hard/one-minus-") + name, few_calls(),
          [this, top_p = 1 - gap](std::size_t call, double draw) {
            return sampler_.sample(rows_[call], {.top_p = top_p}, draw);
          });
    }
    add("hard/boundary", few_calls(), [this](std::size_t call, double) {
      for (std::size_t row = boundaries_.size(); row < few_calls(); ++row) {
        const double top_p = top_p_on_boundary(rows_[row], top_p_);
        boundaries_.emplace_back(top_p, draw_on_boundary(rows_[row], top_p));
      }
      const auto [top_p, draw] = boundaries_[call];
      return sampler_.sample(rows_[call], {.top_p = top_p}, draw);
    });
  }

  // Each call takes the next rows of the set. Finding their maxima shows the memory's bandwidth.
  void add_batch(std::size_t size, unsigned threads) {
    const auto sampler = std::make_shared<BatchSampler>(threads);
    const std::string name = std::to_string(size) + "x" + std::to_string(threads);
    const auto errors = std::make_shared<std::vector<std::string>>(size);
    const auto sample = [=, this, settings = std::vector<Settings>(size, {.top_p = top_p_}),
                         tokens = std::vector<Token>(size)](std::size_t call, double draw) mutable {
      return sampler->sample({rows_[call * size], size, length_}, settings, std::vector(size, draw),
                             tokens, *errors);
    };
    const auto read = [=, this](std::size_t call, double) {
      return sampler->for_each_row(*errors, [&](Sampler&, std::size_t row) {
        benchmark::DoNotOptimize(maximum(rows_[call * size + row]));
      });
    };
    add("batch/nucert/" + name, rows_.size() / size, sample, threads);
    add("batch/read/" + name, rows_.size() / size, read, threads);
  }

  std::string path_;
  std::size_t length_;
  double top_p_;
  Rows<float> rows_;
  Values<std::int64_t> history_;
  std::vector<Bias> biases_;
  std::vector<std::pair<double, double>> boundaries_;
  Sampler sampler_;
};

}  // namespace
}  // namespace nucert::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  const std::vector targets = nucert::detail::vector_targets();
  if (argc == 2 && argv[1] == std::string("--targets")) {
    for (const auto& target : targets) std::puts(target.name);
    return 0;
  }
  if (argc != 4) throw std::invalid_argument("usage: nucert-bench (--targets | SET LENGTH TOP_P)");
  // The floors and vqsort get the sampler's target, and nothing better.
  hwy::DisableTargets(targets.front().id - 1);
  nucert::bench::RowSet set(argv[1], std::stoul(argv[2]), std::stod(argv[3]));
  set.add_all();
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
