// Intervals that always contain the true value: MPFI rounds each end outwards.
#pragma once

#include <boost/multiprecision/mpfi.hpp>

namespace nucert::reference {

template <unsigned kDigits>
using Interval = boost::multiprecision::number<boost::multiprecision::mpfi_float_backend<kDigits>,
                                               boost::multiprecision::et_off>;

// Most of the oracle's time goes here, and MPFI would evaluate exp at both ends. For a width w of
// at most 1, exp(low + w) <= exp(low) * (1 + 2 w), so one evaluation is enough. Underflow is left
// to MPFI.
template <class Number>
Number narrow_exp(const Number& exponent) {
  const auto* const from = exponent.backend().data();
  Number result;
  auto* const to = result.backend().data();
  mpfr_sub(&to->right, &from->right, &from->left, MPFR_RNDU);
  if (mpfr_cmp_ui(&to->right, 1) > 0 || mpfr_cmp_si(&from->left, -100'000) < 0)
    return exp(exponent);
  if (mpfr_exp(&to->left, &from->left, MPFR_RNDD) == 0) return exp(exponent);  // It is exp(0).
  // The true exp(low) is under the next number up.
  mpfr_mul_2ui(&to->right, &to->right, 1, MPFR_RNDU);
  mpfr_add_ui(&to->right, &to->right, 1, MPFR_RNDU);
  mpfr_nextabove(&to->left);
  mpfr_mul(&to->right, &to->right, &to->left, MPFR_RNDU);
  mpfr_nextbelow(&to->left);
  return result;
}

}  // namespace nucert::reference
