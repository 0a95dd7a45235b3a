// The vector loops, compiled for every target and chosen at run time.
//
// A "key" is a logit or a probability: what tokens are ranked by. A "weight" is a token's
// unnormalised probability. No kernel reads past the end of its input.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace nucert::detail {

// Tokens under one block maximum.
inline constexpr std::size_t kBlock = 128;
// Words of 64 bits that hold one bit for each token of a block.
inline constexpr std::size_t kBlockWords = kBlock / 64;
// An output buffer has this many spare elements, since a kernel stores up to four whole vectors.
inline constexpr std::size_t kSpare = 64;
// Weights are summed in runs of this many tokens, which bounds the depth of the sum.
inline constexpr std::size_t kRun = 4096;

inline constexpr std::size_t kAllTies = 0;

constexpr std::size_t block_count(std::size_t tokens) { return (tokens + kBlock - 1) / kBlock; }

constexpr std::size_t run_count(std::size_t tokens) { return (tokens + kRun - 1) / kRun; }

template <class T>
struct Weighing {
  enum class Kind {
    kExponential,  // 2^((key - origin) * scale - octaves), but at least 2^kLeastExponent.
    kIdentity,     // The key itself.
    kCount,        // One.
  };
  // High enough that no weight is subnormal: those are slow.
  static constexpr T kLeastExponent = sizeof(T) == sizeof(float) ? -120 : -1000;

  Kind kind = Kind::kCount;
  T origin = 0;
  T scale = 0;
  T octaves = 0;  // A whole number. With the origin, it keeps the exponent of every key at most 0.
};

// The number high + low.
struct DoubleDouble {
  double high;
  double low;
};

// 2^(i / 256), each as high[i] + low[i].
struct PowersOfTwo {
  std::array<double, 256> high;
  std::array<double, 256> low;
};

struct PreciseWeighing {
  // A lighter token weighs nothing.
  static constexpr int kLeastExponent = -1300;
  // Every weight is multiplied by 2^this, so that even the low part of the lightest is normal.
  static constexpr int kScaleBits = 512;
  // Within 2^-this and 2^this, a product overflows only for a token that weighs nothing.
  static constexpr int kWidestTemperatureBits = 900;

  bool exponential;  // exp((key - top) * rate), or else the key itself.
  double top;
  DoubleDouble rate;
  const PowersOfTwo* powers;
};

template <class T>
struct Survey {
  T top;
  bool may_hold_nan;
};

struct Portion {
  double mass;
  std::size_t count;
};

struct Kept {
  std::size_t keys;
  std::size_t blocks;
};

// Keys, as a bracket divides them.
struct Split {
  Portion above;
  double rest;  // The mass of all the others.
  std::size_t inside;

  double total() const { return above.mass + rest; }
  void operator+=(const Split& part) {
    *this = {{above.mass + part.above.mass, above.count + part.above.count},
             rest + part.rest,
             inside + part.inside};
  }
};

template <class T>
struct Kernels {
  using Keys = std::span<const T>;

  // Writes each block's largest key, and copies the keys, in whole blocks, unless `copy` is null.
  Survey<T> (*survey)(Keys keys, T* block_tops, T* copy);
  // The sum of the weights.
  double (*mass)(Keys keys, const Weighing<T>& weighing);
  // The mass of the keys below bound, to within kRoughError. Only for kExponential. It skips a
  // block whose top weighs under 2^least_exponent.
  double (*rough_mass_below)(Keys keys, const T* block_tops, T bound, const Weighing<T>& weighing,
                             T least_exponent);
  // The mass and number of the keys above bound.
  Portion (*portion_above)(Keys keys, T bound, const Weighing<T>& weighing);
  // Weighs up to a run of keys, and copies those in [low, high] unless `out` is null. low is
  // finite. Not for kCount, where the padding would count.
  Split (*split)(Keys keys, T low, T high, const Weighing<T>& weighing, T* out);
  // Writes each key's weight.
  void (*weigh)(Keys keys, const Weighing<T>& weighing, T* weights);
  // The rough mass, and the number, of keys up to bound. Their number is a multiple of kBlock.
  Portion (*sample_at_most)(Keys keys, const T* weights, T bound);
  std::size_t (*count_equal)(Keys keys, T value);
  // Copies the keys in [low, high] and counts them. block_tops may be null; it skips blocks.
  std::size_t (*gather)(Keys keys, const T* block_tops, T low, T high, T* out);
  // Copies the keys above edge, and the first `ties` (or kAllTies) that equal it. For each block
  // that may have such a key, it appends the block's index, and kBlockWords that mark them.
  Kept (*keep)(Keys keys, const T* block_tops, T edge, std::size_t ties, T* out,
               std::uint64_t* marks, std::uint32_t* blocks);
  // `mass` and `keep` (with all ties, and a finite edge) in one pass, which marks every block. Not
  // for kCount.
  Portion (*mass_and_keep)(Keys keys, const Weighing<T>& weighing, T edge, T* out,
                           std::uint64_t* marks);
  // The position of the nth (from 1) key that equals value.
  std::size_t (*find)(Keys keys, const T* block_tops, T value, std::size_t nth);
};

struct KernelSet {
  bool fuses_multiply_add;
  Kernels<float> float32;
  Kernels<double> float64;
  // The mass of up to a run of keys, to kDoubleDoubleBits.
  DoubleDouble (*precise_mass)(std::span<const double> keys, const PreciseWeighing& weighing);
  // The position of the set bit with this index, from 0. Here for the popcount instruction.
  std::size_t (*nth_set_bit)(const std::uint64_t* words, std::size_t index);
  // As `survey`, for 16-bit patterns, which are always copied as floats.
  Survey<float> (*survey_bfloat16)(std::span<const std::uint16_t> bits, float* tops, float* copy);
  Survey<float> (*survey_float16)(std::span<const std::uint16_t> bits, float* tops, float* copy);
  void (*widen_float32)(std::span<const float> keys, double* out);
};

// kernels.cpp specialises this for each of Highway's targets that it compiles.
template <std::int64_t kTarget>
constexpr const KernelSet* kKernelSetOf = nullptr;

// The kernels of the first of vector_targets(), unless use_vector_target chose another.
const KernelSet& kernel_set();

template <class T>
const Kernels<T>& kernels() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return kernel_set().float32;
  } else {
    return kernel_set().float64;
  }
}

template <class T>
double weight_of(T key, const Weighing<T>& weighing) {
  std::array<T, kSpare> weights;
  kernels<T>().weigh({&key, 1}, weighing, weights.data());
  return weights[0];
}

}  // namespace nucert::detail
