// Intervals that always contain the true value: MPFI rounds each end outwards.
#pragma once

#include <boost/multiprecision/mpfi.hpp>

namespace nucert::reference {

template <unsigned kDigits>
using Interval = boost::multiprecision::number<boost::multiprecision::mpfi_float_backend<kDigits>,
                                               boost::multiprecision::et_off>;

}  // namespace nucert::reference
