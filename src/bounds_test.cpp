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
#include "src/weighing.h"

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

// Tops run from near 0 to beyond the most octaves that can be taken out of them.
Candidates<float> random_top_and_temperature(std::mt19937_64& generator) {
  const double temperature = generator() % 2 == 0 ? 1 : std::exp(8 * uniform_draw(generator) - 6);
  const double size = temperature * std::exp2(24 * uniform_draw(generator) - 2);
  return {.top = static_cast<float>(generator() % 2 == 0 ? size : -size),
          .temperature = temperature};
}

// By how many times its bound a weight is off, at worst, on the target in use.
template <class Choose>
double share_of_weight_bound(const Choose& choose) {
  std::mt19937_64 generator(1);
  double worst = 0;
  for (int turn = 0; turn < 40000; ++turn) {
    const Candidates<float> row = random_top_and_temperature(generator);
    const auto [weighing, error] = choose(weighing_for(row).value(), row.temperature);
    const double depth = row.temperature * uniform_draw(generator) * (turn % 2 == 0 ? 2 : 100);
    const float key = turn % 50 == 0 ? -INFINITY : static_cast<float>(row.top - depth);
    const double of_top =
        std::exp2((double{row.top} - weighing.origin) * weighing.scale - weighing.octaves);
    const double exact = of_top * std::exp((double{key} - row.top) / row.temperature);
    const double bound = exact < kLargestClampError<float>
                             ? 2 * kLargestClampError<float>
                             : exact * (error.of_power - error.of_exponent * std::log(exact));
    const double weight = weight_of(key, weighing);
    if (!std::isnormal(static_cast<float>(weight)) || of_top > 1) return INFINITY;
    worst = std::max(worst, std::abs(weight - exact) / bound);
  }
  return worst;
}

TEST(Weights, AreWithinTheirBoundOnEveryTarget) {
  using Floats = Weighing<float>;
  const auto with_own_error = [](const Floats& weighing, double temperature) {
    return std::pair(weighing, weight_error_of(weighing, temperature));
  };
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    SCOPED_TRACE(target.name);
    const double from_top = share_of_weight_bound(with_own_error);
    const double from_zero = share_of_weight_bound([&](const Floats& weighing, double temperature) {
      return with_own_error(sharpened(weighing), temperature);
    });
    EXPECT_LE(std::max(from_top, from_zero), 1);
    EXPECT_GT(from_top, 0.5);
    EXPECT_GT(from_zero, 0.7);
    // The smaller bound holds only from an origin of 0.
    if (!can_weigh_from_zero<float>()) continue;
    const double misapplied = share_of_weight_bound([](const Floats& weighing, double temperature) {
      return std::pair(weighing, weight_error_of(sharpened(weighing), temperature));
    });
    EXPECT_GT(misapplied, 1);
  }
}

// One token among masks, so that no other's error can offset its own. Masks and padding weigh as
// much as the clamp, which callers allow for apart.
template <class T>
double worst_rough_error(T top, const Weighing<T>& weighing) {
  double worst = 0;
  for (std::size_t step = 0; step < 128 * -(Weighing<T>::kLeastExponent + 2);
       step += step < 512 ? 1 : 37) {
    const T key = top - static_cast<T>(step) / 128 / weighing.scale;
    std::vector<T> keys(kBlock + 3, -std::numeric_limits<T>::infinity());
    const std::size_t place = step % keys.size();
    std::array tops = {keys[0], keys[0]};
    tops.at(place / kBlock) = keys[place] = key;
    const double rough = kernels<T>().rough_mass_below(
        keys, tops.data(), std::nextafter(top, T{INFINITY}), weighing, Weighing<T>::kLeastExponent);
    if (!(rough > 0)) return INFINITY;
    const double exact =
        std::exp2((double{key} - weighing.origin) * weighing.scale - weighing.octaves);
    worst = std::max(worst, (std::abs(exact - rough) - 2 * kBlock * kLargestClampError<T>) / rough);
  }
  return worst;
}

// The tops are on both sides of kWidestRoughOrigin and of kMostOctaves.
template <class T>
void expect_rough_mass_to_need_its_bound() {
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    double worst = 0;
    for (const double top : {0.0, 17.3, 354.7, -354.7, 355.1, -9000.3, 7e5, -8e5}) {
      const Candidates<T> row{.top = static_cast<T>(top)};
      const Weighing<T> from_top = weighing_for(row).value();
      worst = std::max({worst, worst_rough_error(row.top, from_top),
                        worst_rough_error(row.top, sharpened(from_top))});
    }
    EXPECT_LE(worst, kRoughError) << target.name;
    EXPECT_GT(worst, 0.99 * kRoughError) << target.name;
  }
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
  std::vector<float> widened(patterns.size());
  std::vector<float> tops(block_count(patterns.size()));
  for (const VectorTarget target : vector_targets()) {
    use_vector_target(target);
    kernel_set().survey_float16(patterns, tops.data(), widened.data());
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
