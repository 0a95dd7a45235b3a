// The error bounds assume IEEE arithmetic: round to nearest, subnormals kept, no traps.
#pragma once

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || \
    defined(__ASSOCIATIVE_MATH__)
#error "nucert cannot be compiled with -ffast-math: its error bounds need IEEE arithmetic"
#endif

#include <cfenv>
#include <cfloat>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static_assert(FLT_EVAL_METHOD == 0, "nucert needs float and double without excess precision");

namespace nucert::detail {

// Installs the default floating-point mode for its lifetime, then gives the caller's back.
class DefaultFloatEnvironment {
 public:
#if defined(__x86_64__)
  // fegetenv also saves the x87 state, which costs more than sampling a short row.
  DefaultFloatEnvironment() : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(kDefaultControl);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) _mm_setcsr(saved_);
  }
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
#endif
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr unsigned kDefaultControl = 0x1F80;
  static constexpr unsigned kStatusFlags = 0x3F;
  bool differs() const { return (saved_ & ~kStatusFlags) != kDefaultControl; }
  unsigned saved_;
#else
  std::fenv_t saved_{};
#endif
};

}  // namespace nucert::detail
