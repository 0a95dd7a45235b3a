// The stated error bounds, against arithmetic that shares nothing with the sampler.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include <gtest/gtest.h>
#include <mpfr.h>

#include "nucert/sampler.h"
#include "src/big_exp.h"
#include "src/vector_targets.h"
#include "src/weight_bounds.h"

namespace nucert::detail {
namespace {

// With top 0 and scale 1 the exponent is the key, unrounded, so only Exp2's own error is left.
// Returns the worst relative error over all targets.
template <class T, class Wide>
double worst_exp2_error(const std::vector<T>& keys) {
  std::vector<Wide> exact(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) exact[i] = std::exp2(Wide{keys[i]});
  std::vector<T> weights(keys.size() + kSpare);
  double worst = 0;
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    kernels<T>().weigh(keys, {Weighing<T>::Kind::kExponential, 0, 1}, weights.data());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Wide error = std::abs(weights[i] - exact[i]);
      if (!(error <= worst * exact[i]))
        worst = std::isnan(error) ? 1 : static_cast<double>(error / exact[i]);
    }
  }
  return worst;
}

// NUCERT_EXHAUSTIVE=1 tries every float, not one in 251.
TEST(Exp2, Float32IsWithinItsBoundOnEveryTarget) {
  const std::uint32_t stride = std::getenv("NUCERT_EXHAUSTIVE") != nullptr ? 1 : 251;
  const auto last = std::bit_cast<std::uint32_t>(Weighing<float>::kLeastExponent);
  double worst = 0;
  std::vector<float> keys;
  for (auto bits = std::bit_cast<std::uint32_t>(-0.0F); bits <= last; keys.clear()) {
    for (; bits <= last && keys.size() < 4096; bits += stride)
      keys.push_back(std::bit_cast<float>(bits));
    worst = std::max(worst, worst_exp2_error<float, double>(keys));
  }
  std::printf("worst float32 exp2 error: %.3f u\n", worst / kRoundoff<float>);
  EXPECT_LE(worst, Exp2<float>::kError);
  EXPECT_GT(worst, Exp2<float>::kError / 2);
}

TEST(Exp2, Float64IsWithinItsBoundOnEveryTarget) {
  std::mt19937_64 generator(1);
  std::vector<double> keys = {0, -0.5, -1.5, std::nextafter(-0.5, -1.0),
                              Weighing<double>::kLeastExponent};
  while (keys.size() < 200000)
    keys.push_back(-uniform_draw(generator) * (keys.size() % 2 == 0 ? 2 : 1000));
  const double worst = worst_exp2_error<double, long double>(keys);
  EXPECT_LE(worst, Exp2<double>::kError);
  EXPECT_GT(worst, Exp2<double>::kError / 2);
}

// One token among masks, so that no other's error can offset its own. Masks and padding weigh as
// much as the clamp, which callers allow for apart.
template <class T>
void expect_rough_mass_to_need_its_bound() {
  double worst = 0;
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    for (T key = 0; key > 1 + Weighing<T>::kLeastExponent; key -= T{0.0078125}) {
      std::vector<T> keys(kBlock + 3, -std::numeric_limits<T>::infinity());
      const std::size_t place = static_cast<std::size_t>(-key * 128) % keys.size();
      std::array tops = {keys[0], keys[0]};
      tops.at(place / kBlock) = keys[place] = key;
      const double rough = kernels<T>().rough_mass_below(keys, tops.data(), 1,
                                                         {Weighing<T>::Kind::kExponential, 0, 1},
                                                         Weighing<T>::kLeastExponent);
      ASSERT_GT(rough, 0) << target.name;
      const double clamped = 2 * kBlock * kLargestClampError<T>;
      worst = std::max(worst, (std::abs(std::exp2(double{key}) - rough) - clamped) / rough);
    }
  }
  EXPECT_LE(worst, kRoughError);
  EXPECT_GT(worst, 0.99 * kRoughError);
}

TEST(RoughMass, IsWithinItsBoundOnEveryTarget) {
  expect_rough_mass_to_need_its_bound<float>();
  expect_rough_mass_to_need_its_bound<double>();
}

// By how many times its bound the double-double mass is off, on the worst target.
double share_of_precise_bound(const std::vector<double>& keys, double top, double temperature) {
  mpfr_t exact;
  mpfr_t term;
  mpfr_inits2(256, exact, term, static_cast<mpfr_ptr>(nullptr));
  mpfr_set_zero(exact, 1);
  for (const double key : keys) {
    mpfr_set_d(term, key, MPFR_RNDN);
    mpfr_sub_d(term, term, top, MPFR_RNDN);
    mpfr_div_d(term, term, temperature, MPFR_RNDN);
    mpfr_exp(term, term, MPFR_RNDN);
    mpfr_add(exact, exact, term, MPFR_RNDN);
  }
  mpfr_mul_2si(exact, exact, PreciseWeighing::kScaleBits, MPFR_RNDN);
  const double rate = 1 / temperature;
  const PreciseWeighing weighing{
      true, top, {rate, std::fma(-rate, temperature, 1) / temperature}, &powers_of_two()};
  double worst = 0;
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    const DoubleDouble mass = kernel_set().precise_mass(keys, weighing);
    mpfr_sub_d(term, exact, mass.high, MPFR_RNDN);
    mpfr_sub_d(term, term, mass.low, MPFR_RNDN);
    mpfr_div(term, term, exact, MPFR_RNDN);
    const double share = std::ldexp(std::abs(mpfr_get_d(term, MPFR_RNDN)), kDoubleDoubleBits);
    worst = std::isnan(share) ? INFINITY : std::max(worst, share);
  }
  mpfr_clears(exact, term, static_cast<mpfr_ptr>(nullptr));
  return worst;
}

TEST(PreciseMass, IsWithinItsBoundOnEveryTarget) {
  constexpr double kHuge = std::numeric_limits<double>::max();
  std::mt19937_64 generator(1);
  double worst =
      std::max({share_of_precise_bound({kHuge, -kHuge, -INFINITY, 1e300}, kHuge, 0x1p900),
                share_of_precise_bound({5e-324, 0, -0x1p-895}, 5e-324, 0x1.8p-900)});
  for (int i = 0; i < 20000; ++i) {
    const double temperature = std::exp(20 * uniform_draw(generator) - 10);
    const double top = 100 * uniform_draw(generator) - 50;
    std::vector<double> keys(i % 2000 == 0 ? kRun : 1);
    for (double& key : keys)
      key = top - temperature * uniform_draw(generator) * (i % 3 == 0 ? 890 : 3);
    worst = std::max(worst, share_of_precise_bound(keys, top, temperature));
  }
  std::printf("worst double-double error: %.3f of its bound\n", worst);
  EXPECT_LE(worst, 1);
  EXPECT_GT(worst, 0.05);
}

TEST(VectorTargets, AreCappedByTheEnvironment) {
  unsetenv("NUCERT_VECTOR_TARGET");
  const std::vector<VectorTarget> all = vector_targets();
  for (std::size_t i = 0; i < all.size(); ++i) {
    setenv("NUCERT_VECTOR_TARGET", all[i].name, 1);
    EXPECT_EQ(vector_targets().front().id, all[i].id);
    EXPECT_EQ(vector_targets().size(), all.size() - i);
  }
  setenv("NUCERT_VECTOR_TARGET", "AVX9", 1);
  EXPECT_THROW(vector_targets(), InvalidInput);
  unsetenv("NUCERT_VECTOR_TARGET");
}

TEST(Widening, IsExactForEveryFloat16OnEveryTarget) {
  std::vector<std::uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), 0);
  std::vector<float> widened(patterns.size() + kSpare);
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    kernel_set().widen_float16(patterns, widened.data());
    for (const std::uint16_t bits : patterns) {
      const int exponent = bits >> 10 & 31;
      const auto fraction = static_cast<float>(bits & 1023);
      const float size = exponent == 31  ? INFINITY
                         : exponent == 0 ? std::ldexp(fraction, -24)
                                         : std::ldexp(1024 + fraction, exponent - 25);
      if (exponent == 31 && fraction != 0) {
        ASSERT_TRUE(std::isnan(widened[bits])) << target.name;
      } else {
        ASSERT_EQ(widened[bits], bits >> 15 == 0 ? size : -size) << target.name;
      }
    }
  }
}

// By how many times its bound the weight is off.
double share_of_bound(std::size_t attempt, double top, double key, double temperature) {
  const int unit_bits = kPrecisions.at(attempt) + 1100;
  const BigInt weight = BigExp(attempt, top, temperature, unit_bits).weight(key);
  mpfr_t exact;
  mpfr_t error;
  mpfr_inits2(5000, exact, error, static_cast<mpfr_ptr>(nullptr));
  mpfr_set_d(exact, key, MPFR_RNDN);
  mpfr_sub_d(exact, exact, top, MPFR_RNDN);
  mpfr_div_d(exact, exact, temperature, MPFR_RNDN);
  mpfr_exp(exact, exact, MPFR_RNDN);
  mpfr_mul_2si(exact, exact, unit_bits, MPFR_RNDN);
  mpfr_set_str(error, weight.str().c_str(), 10, MPFR_RNDN);
  mpfr_sub(error, error, exact, MPFR_RNDN);
  mpfr_mul_2si(exact, exact, BigExp::kLostBits - kPrecisions.at(attempt), MPFR_RNDN);
  mpfr_add_ui(exact, exact, 1, MPFR_RNDN);
  mpfr_div(error, error, exact, MPFR_RNDN);
  const double share = std::abs(mpfr_get_d(error, MPFR_RNDN));
  mpfr_clears(exact, error, static_cast<mpfr_ptr>(nullptr));
  return share;
}

TEST(BigExp, IsWithinItsBoundAtEveryPrecision) {
  constexpr double kHuge = std::numeric_limits<double>::max();
  std::mt19937_64 generator(1);
  for (std::size_t attempt = 0; attempt < kPrecisions.size(); ++attempt) {
    double worst = std::max(
        {share_of_bound(attempt, kHuge, -kHuge, 1e308), share_of_bound(attempt, 5e-324, 0, 5e-324),
         share_of_bound(attempt, 1, -1e-300, 1), share_of_bound(attempt, 0, -kHuge, 1)});
    for (int i = 0; i < 400; ++i) {
      const double temperature = std::exp(20 * uniform_draw(generator) - 10);
      const double top = 100 * uniform_draw(generator) - 50;
      worst = std::max(
          worst, share_of_bound(attempt, top,
                                top - temperature * std::exp(27 * uniform_draw(generator) - 20),
                                temperature));
    }
    EXPECT_LE(worst, 1) << kPrecisions.at(attempt);
    EXPECT_GT(worst, 0.05);
  }
}

}  // namespace
}  // namespace nucert::detail
