// Top-p as a careful engineer writes it in C++. The tokens under (1 - top_p) / V of the mass weigh
// less than 1 - top_p together, so none is in the nucleus, and only the rest are sorted.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>

#include "bench/plain_loops.h"

namespace nucert::bench {

class PrefilterPeer {
 public:
  enum class Sort { kStandard, kVectorised };

  explicit PrefilterPeer(Sort sort) : sort_(sort) {}

  // Scans the nucleus in rank order.
  int sample(std::span<const float> logits, double top_p, double draw) {
    weights_.resize(logits.size());
    packed_.resize(logits.size());
    const double total = sum_of_exp(logits, maximum(logits), weights_.data());
    const double least = (1 - top_p) * total / static_cast<double>(logits.size());
    const std::span heavy(packed_.data(),
                          pack_heavy(weights_, static_cast<float>(least), packed_.data()));
    // With nothing to cut, any order will do.
    if (top_p == 1) return id_of(heavy[reach(heavy, draw * total).place]);
    if (sort_ == Sort::kStandard) {
      std::ranges::sort(heavy, std::greater<>());
    } else {
      sorter_(heavy.data(), heavy.size(), hwy::SortDescending());
    }
    return id_of(heavy[reach(heavy, draw * reach(heavy, top_p * total).mass).place]);
  }

 private:
  struct Prefix {
    std::size_t place;
    double mass;
  };

  static int id_of(std::uint64_t packed) { return static_cast<int>(packed & 0xFFFFFFFF); }

  static Prefix reach(std::span<const std::uint64_t> tokens, double target) {
    for (Prefix prefix{0, 0};; ++prefix.place) {
      prefix.mass += std::bit_cast<float>(static_cast<std::uint32_t>(tokens[prefix.place] >> 32));
      if (prefix.mass >= target || prefix.place + 1 == tokens.size()) return prefix;
    }
  }

  Sort sort_;
  hwy::Sorter sorter_;
  std::vector<float> weights_;
  std::vector<std::uint64_t> packed_;
};

}  // namespace nucert::bench
