// What the benchmark runs on: the files of one set of rows, which rows.py writes, and the chains.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include <hwy/aligned_allocator.h>

#include "nucert/batch.h"

namespace nucert::bench {

// A file of raw values, aligned as a tensor library would have it.
template <class T>
class Values {
 public:
  explicit Values(const std::string& path)
      : size_(std::filesystem::file_size(path) / sizeof(T)),
        memory_(hwy::AllocateAligned<T>(size_)) {
    if (!std::ifstream(path, std::ios::binary)
             .read(reinterpret_cast<char*>(memory_.get()),
                   static_cast<std::streamsize>(size_ * sizeof(T))))
      throw std::runtime_error("cannot read " + path);
  }

  std::span<const T> all() const { return {memory_.get(), size_}; }

 private:
  std::size_t size_;
  hwy::AlignedFreeUniquePtr<T[]> memory_;
};

template <class T>
class Rows {
 public:
  Rows(const std::string& path, std::size_t length) : values_(path), length_(length) {
    if (length == 0 || values_.all().empty() || values_.all().size() % length != 0)
      throw std::runtime_error(path + " does not hold rows of " + std::to_string(length));
  }

  std::size_t size() const { return values_.all().size() / length_; }
  std::span<const T> operator[](std::size_t call) const {
    return values_.all().subspan(call % size() * length_, length_);
  }

 private:
  Values<T> values_;
  std::size_t length_;
};

inline constexpr std::array kLlamaLinks = {Link::kLogitBias,
                                           Link::kRepetitionPenalty,
                                           Link::kPresencePenalty,
                                           Link::kFrequencyPenalty,
                                           Link::kTopK,
                                           Link::kTopP,
                                           Link::kMinP,
                                           Link::kTemperature};

// The settings that people use, by name. peers.py has the same.
inline std::vector<std::pair<std::string, Chain>> usual_chains(
    double top_p, std::span<const std::int64_t> history, std::span<const Bias> biases) {
  const Chain llama{
      .links = kLlamaLinks, .top_p = 0.95, .temperature = 0.8, .top_k = 40, .min_p = 0.05};
  const auto penalised = [&](Chain chain) {
    chain.repetition_penalty = 1.1;
    chain.presence_penalty = 0.3;
    chain.frequency_penalty = 0.01;
    chain.output_tokens = history;
    return chain;
  };
  return {{"top-p", {.top_p = top_p}},
          {"top-k-20", {.top_p = 0.8, .temperature = 0.7, .top_k = 20}},
          {"top-k-40", {.top_p = 0.95, .temperature = 0.8, .top_k = 40}},
          {"min-p", {.min_p = 0.05}},
          {"llama", llama},
          {"top-p+penalties", penalised({.top_p = top_p})},
          {"top-p+bias", {.top_p = top_p, .logit_bias = biases}},
          {"llama+penalties", penalised(llama)}};
}

// The true cumulative value at the cut that top_p makes. Sums in extended precision put it within
// an ulp or two, which no float64 sum can resolve.
inline double top_p_on_boundary(std::span<const float> row, double top_p) {
  std::vector<float> ranked(row.begin(), row.end());
  std::ranges::sort(ranked, std::greater<>());
  std::vector<long double> sums(ranked.size());
  long double sum = 0;
  for (std::size_t place = 0; place < ranked.size(); ++place)
    sums[place] = sum += std::exp(static_cast<double>(ranked[place]) - ranked[0]);
  return static_cast<double>(*std::ranges::lower_bound(sums, top_p * sum) / sum);
}

// The same for a draw near the middle of the nucleus.
inline double draw_on_boundary(std::span<const float> row, double top_p) {
  Sampler sampler;
  const float top = std::ranges::max(row);
  std::vector<long double> sums = {0};
  for (const Token token : sampler.nucleus(row, {.top_p = top_p}))
    sums.push_back(sums.back() + std::exp(static_cast<double>(row[token]) - top));
  return static_cast<double>(*(std::ranges::upper_bound(sums, sums.back() / 2) - 1) / sums.back());
}

}  // namespace nucert::bench
