#include "src/kernels.h"

#include "src/float_environment.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "src/kernels-inl.h"

namespace nucert::detail::HWY_NAMESPACE {

template <class T>
constexpr Kernels<T> kKernels = {survey<T>, mass<T>, portion_above<T>, weigh<T>,
                                 gather<T>, keep<T>, find<T>};

const KernelSet* target_kernel_set() {
  static constexpr KernelSet kSet = {kKernels<float>, kKernels<double>, widen_bfloat16,
                                     widen_float16, widen_float32};
  return &kSet;
}

}  // namespace nucert::detail::HWY_NAMESPACE

#if HWY_ONCE
namespace nucert::detail {

HWY_EXPORT(target_kernel_set);

const KernelSet& kernel_set() { return *HWY_DYNAMIC_DISPATCH(target_kernel_set)(); }

}  // namespace nucert::detail
#endif
