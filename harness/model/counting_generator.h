// A seeded generator for subjects that have none of their own, which counts its uses.
#pragma once

#include <cstdint>
#include <random>

namespace nucert::harness {

class CountingGenerator {
 public:
  using result_type = std::uint64_t;  // NOLINT(readability-identifier-naming): the standard's name.

  explicit CountingGenerator(std::int64_t seed) : engine_(static_cast<result_type>(seed)) {}

  static constexpr result_type min() { return std::mt19937_64::min(); }
  static constexpr result_type max() { return std::mt19937_64::max(); }
  result_type operator()() {
    ++uses_;
    return engine_();
  }
  // Uniform in [0, 1).
  double draw() { return static_cast<double>((*this)() >> 11) * 0x1p-53; }
  std::int64_t uses() const { return uses_; }

 private:
  std::mt19937_64 engine_;
  std::int64_t uses_ = 0;
};

}  // namespace nucert::harness
