// Tests weaken each error bound, to show that the properties notice. They compile the files
// that read these again, with NUCERT_TEST_SWITCHES defined. In the library they are constants.
#pragma once

#ifdef NUCERT_TEST_SWITCHES
#define NUCERT_SWITCH inline
#else
#define NUCERT_SWITCH constexpr
#endif

namespace nucert::detail {

enum class Bound {
  kRoughTail,
  kFloat32,
  kFloat64,
  kRoundedEdits,
  kFaintTail,
  kFloat64Rest,
  kDoubleDouble,
  kBigIntegers,
  kNone,
};

NUCERT_SWITCH Bound ignored_bound = Bound::kNone;

}  // namespace nucert::detail
