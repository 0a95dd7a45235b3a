// Floating-point modes that a host process may have set before it calls a sampler.
#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nucert::harness {

enum class FloatMode { kDefault, kUpward, kDownward, kTowardZero, kFlushToZero };
inline constexpr unsigned kFloatModes = 5;

class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode) : changed_(mode != FloatMode::kDefault) {
    if (!changed_) return;
    std::fegetenv(&saved_);
    if (mode != FloatMode::kFlushToZero) {
      std::fesetround(mode == FloatMode::kUpward     ? FE_UPWARD
                      : mode == FloatMode::kDownward ? FE_DOWNWARD
                                                     : FE_TOWARDZERO);
      return;
    }
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);  // Flush to zero, and denormals are zero.
#elif defined(__aarch64__)
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | std::uint64_t{1} << 24));
#endif
  }
  ~ScopedFloatMode() {
    if (changed_) std::fesetenv(&saved_);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

 private:
  bool changed_;
  std::fenv_t saved_{};
};

}  // namespace nucert::harness
