#include "src/big_exp.h"

#include <cmath>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "src/candidates.h"
#include "src/float_environment.h"

namespace nucert::detail {
namespace {

constexpr int kSpareBits = 32;
constexpr int kTableBits = 8;
constexpr int kTableCount = 3;

// A double as mantissa * 2^exponent.
struct Parts {
  std::int64_t mantissa;
  int exponent;
};

Parts split(double value) {
  require_unchanged(std::isfinite(value));
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return {static_cast<std::int64_t>(fraction * 0x1p53), exponent - 53};
}

// Shifts the magnitude, since right shifts of negative big integers differ between Boost versions.
BigInt shifted(BigInt value, int shift) {
  const bool negative = value.sign() < 0;
  if (negative) value = -value;
  if (shift >= 0) {
    value <<= shift;
  } else {
    value >>= -shift;
  }
  return negative ? -value : value;
}

// ln 2 = 2 atanh(1/3), in units of 2^-bits. Each of the bits / 3 terms loses under two units.
BigInt ln2(int bits) {
  BigInt sum = 0;
  BigInt power = (BigInt(2) << bits) / 3;
  for (unsigned odd = 1; power != 0; odd += 2, power /= 9) sum += power / odd;
  return sum;
}

// exp(-x) for 0 <= x < 1/2, in units of 2^-bits. Each term loses under three units.
BigInt exp_of_negative(const BigInt& x, int bits) {
  BigInt term = BigInt(1) << bits;
  BigInt sum = term;
  for (unsigned k = 1; term != 0; ++k) {
    term = ((term * x) >> bits) / k;
    sum += k % 2 == 1 ? -term : term;
  }
  return sum;
}

}  // namespace

BigInt scaled(double value, int shift) {
  const Parts parts = split(value);
  return shifted(parts.mantissa, parts.exponent + shift);
}

const PowersOfTwo& powers_of_two() {
  static const PowersOfTwo table = [] {
    constexpr int kBits = 160;  // The series and 255 products lose under 2^20 units.
    const BigInt step = exp_of_negative(ln2(kBits) >> 8, kBits);
    BigInt power = BigInt(2) << kBits;
    PowersOfTwo made{{1}, {0}};
    for (std::size_t index = 255; index > 0; --index) {
      power = (power * step) >> kBits;
      made.high[index] = std::ldexp(power.convert_to<double>(), -kBits);
      made.low[index] =
          std::ldexp((power - scaled(made.high[index], kBits)).convert_to<double>(), -kBits);
    }
    return made;
  }();
  return table;
}

// Built with kSpareBits more than they keep: ln 2, the series and 255 products lose under 2^20.
struct BigExp::Tables {
  explicit Tables(int fraction_bits) : precision(fraction_bits) {
    const int bits = precision + kSpareBits;
    const BigInt log2 = ln2(bits + kSpareBits) >> kSpareBits;
    log2e = (BigInt(1) << (2 * bits)) / log2;
    for (std::size_t table = 0; table < powers.size(); ++table) {
      const BigInt step = exp_of_negative(log2 >> (kTableBits * (table + 1)), bits);
      BigInt power = BigInt(1) << bits;
      for (int entry = 0; entry < (1 << kTableBits); ++entry, power = (power * step) >> bits) {
        powers[table].push_back(power >> kSpareBits);
      }
    }
    // The series alternates, so it stops when the next term is under one unit at the largest rest.
    BigInt coefficient = BigInt(1) << bits;
    for (unsigned k = 0; (coefficient >> (kSpareBits + k * kTableBits * kTableCount)) != 0; ++k) {
      coefficients.push_back(coefficient >> kSpareBits);
      coefficient = ((coefficient * log2) >> bits) / (k + 1);
    }
    rest_mask = (BigInt(1) << (precision - kTableBits * kTableCount)) - 1;
  }

  int precision;
  BigInt log2e;                                         // In units of 2^-(precision + kSpareBits).
  std::array<std::vector<BigInt>, kTableCount> powers;  // [t][i] = 2^-(i / 256^(t + 1))
  std::vector<BigInt> coefficients;                     // ln(2)^k / k!
  BigInt rest_mask;
};

const BigExp::Tables& BigExp::tables_for(std::size_t precision_index) {
  static std::array<std::once_flag, kPrecisions.size()> built;
  // Never freed, since another thread may still be sampling as the process exits.
  static std::array<const Tables*, kPrecisions.size()> tables;
  std::call_once(built.at(precision_index),
                 [&] { tables[precision_index] = new Tables(kPrecisions[precision_index]); });
  return *tables[precision_index];
}

BigExp::BigExp(std::size_t precision_index, double top, double temperature, int unit_bits)
    : tables_(tables_for(precision_index)), top_(top), unit_bits_(unit_bits) {
  const Parts divisor = split(temperature);
  rate_ = (tables_.log2e << 53) / divisor.mantissa;
  rate_shift_ = -53 - divisor.exponent - tables_.precision - kSpareBits;
}

// difference * 2^doublings * log2(e) / temperature, in units of 2^-precision.
BigInt BigExp::exponent_of(double difference, int doublings) const {
  const Parts parts = split(difference);
  return shifted(rate_ * parts.mantissa,
                 parts.exponent + doublings + rate_shift_ + tables_.precision);
}

BigInt BigExp::weight(double key) const {
  // top - key = (high + low) * 2^doublings exactly, by Knuth's two-sum. Halving is exact where it
  // is needed, and keeps every step of the two-sum finite.
  const int doublings = std::abs(top_) > 0x1p900 && std::abs(key) > 0x1p900 ? 1 : 0;
  const double first = doublings == 1 ? top_ / 2 : top_;
  const double second = doublings == 1 ? -key / 2 : -key;
  const double high = first + second;
  const double second_part = high - first;
  const double low = (first - (high - second_part)) + (second - second_part);

  BigInt exponent = exponent_of(high, doublings);
  if (low != 0) exponent += exponent_of(low, doublings);
  const int precision = tables_.precision;
  const BigInt index_bits = exponent >> (precision - kTableBits * kTableCount);
  if (index_bits > (std::int64_t{unit_bits_} + 1) << (kTableBits * kTableCount)) return 0;

  const BigInt rest = exponent & tables_.rest_mask;
  BigInt power = tables_.coefficients.back();
  for (std::size_t k = tables_.coefficients.size() - 1; k-- > 0;) {
    power *= rest;
    power >>= precision;
    power = tables_.coefficients[k] - power;
  }
  auto indices = index_bits.convert_to<std::uint64_t>();
  for (std::size_t table = kTableCount; table-- > 0; indices >>= kTableBits) {
    power *= tables_.powers[table][indices % (1U << kTableBits)];
    power >>= precision;
  }
  const auto halvings = static_cast<int>(indices);
  return shifted(std::move(power), unit_bits_ - precision - halvings);
}

}  // namespace nucert::detail
