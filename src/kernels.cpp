#include "src/kernels.h"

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

#include "src/kernels-inl.h"

namespace nucert::detail::HWY_NAMESPACE {

template <class T>
constexpr Kernels<T> kKernels = {
    survey<T>,         mass<T>,        portion_above<T>, split<T>, weigh<T>,
    sample_at_most<T>, count_equal<T>, gather<T>,        keep<T>,  find<T>};

const KernelSet* target_kernel_set() {
  static constexpr KernelSet kSet = {kKernels<float>, kKernels<double>, nth_set_bit,
                                     widen_bfloat16,  widen_float16,    widen_float32};
  return &kSet;
}

}  // namespace nucert::detail::HWY_NAMESPACE

#if HWY_ONCE
namespace nucert::detail {

HWY_EXPORT(target_kernel_set);

const KernelSet& kernel_set() { return *HWY_DYNAMIC_DISPATCH(target_kernel_set)(); }

std::vector<VectorTarget> vector_targets() {
  // Asked once, since use_vector_target narrows what Highway calls supported.
  static const std::int64_t supported = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<VectorTarget> targets;
  for (std::int64_t rest = supported; rest != 0; rest &= rest - 1)
    targets.push_back({rest & -rest, hwy::TargetName(rest & -rest)});
  return targets;
}

void use_vector_target(VectorTarget target) { hwy::SetSupportedTargetsForTest(target.id); }

}  // namespace nucert::detail
#endif
