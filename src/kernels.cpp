#include "src/kernels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <string>
#include <utility>

#include "nucert/sampler.h"
#include "src/float_environment.h"
#include "src/vector_targets.h"

// GCC 12 crashes when it compiles these kernels for SVE, so Arm uses NEON.
#if defined(__aarch64__) && !defined(HWY_DISABLED_TARGETS)
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "src/pick-inl.h"
#include "src/precise_mass-inl.h"
#include "src/rough_mass-inl.h"
#include "src/survey-inl.h"
#include "src/weigh-inl.h"
#include "src/widen-inl.h"

namespace nucert::detail {
namespace HWY_NAMESPACE {

template <class T>
constexpr Kernels<T> kKernels = {survey<T>, mass<T>,  rough_mass_below<T>, portion_above<T>,
                                 split<T>,  weigh<T>, sample_at_most<T>,   count_equal<T>,
                                 gather<T>, keep<T>,  mass_and_keep<T>,    find<T>};

constexpr KernelSet kSet = {HWY_NATIVE_FMA != 0, kKernels<float>, kKernels<double>, precise_mass,
                            nth_set_bit,         survey_bfloat16, survey_float16,   widen_float32};

}  // namespace HWY_NAMESPACE

template <>
constexpr const KernelSet* kKernelSetOf<HWY_TARGET> = &HWY_NAMESPACE::kSet;

}  // namespace nucert::detail

#if HWY_ONCE
namespace nucert::detail {
namespace {

// Highway gives each target a bit, and the better target has the lower one. The choice is made
// here, since narrowing Highway's own would also narrow that of other libraries in the process.
constexpr auto kKernelSets = []<std::size_t... kBit>(std::index_sequence<kBit...>) {
  return std::array{kKernelSetOf<std::int64_t{1} << kBit>...};
}
(std::make_index_sequence<63>());

std::atomic<const KernelSet*> chosen_set = nullptr;

// The bit of the target that NUCERT_VECTOR_TARGET names, or 0 if it is not set.
std::int64_t target_cap() {
  const char* const value = std::getenv("NUCERT_VECTOR_TARGET");
  if (value == nullptr || *value == '\0') return 0;
  std::string names;
  for (std::size_t bit = 0; bit < kKernelSets.size(); ++bit) {
    const std::string name = hwy::TargetName(std::int64_t{1} << bit);
    if (name == "Unknown") continue;
    if (name == value) return std::int64_t{1} << bit;
    names += (names.empty() ? "" : ", ") + name;
  }
  throw InvalidInput("NUCERT_VECTOR_TARGET must be one of " + names + ", but is " + value);
}

}  // namespace

const KernelSet& kernel_set() {
  if (chosen_set.load(std::memory_order_relaxed) == nullptr)
    use_vector_target(vector_targets().front());
  return *chosen_set.load(std::memory_order_relaxed);
}

std::vector<VectorTarget> vector_targets() {
  static const std::int64_t supported = hwy::SupportedTargets() & HWY_TARGETS;
  const std::int64_t cap = target_cap();
  std::vector<VectorTarget> targets;
  for (std::int64_t rest = supported; rest != 0; rest &= rest - 1) {
    const std::int64_t target = rest & -rest;
    // The plainest target stays under any cap.
    if (target >= cap || target == rest) targets.push_back({target, hwy::TargetName(target)});
  }
  return targets;
}

void use_vector_target(VectorTarget target) {
  chosen_set = kKernelSets.at(std::countr_zero(static_cast<std::uint64_t>(target.id)));
}

}  // namespace nucert::detail
#endif
