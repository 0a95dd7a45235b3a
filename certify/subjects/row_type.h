// The production sampler's name for a dtype.
#pragma once

#include "harness/model/dtype.h"
#include "nucert/row.h"

namespace nucert::harness {

constexpr RowView::Type row_type(Dtype dtype) {
  constexpr RowView::Type kTypes[] = {RowView::Type::kFloat64, RowView::Type::kFloat32,
                                      RowView::Type::kBFloat16, RowView::Type::kFloat16};
  return kTypes[static_cast<std::size_t>(dtype)];
}

}  // namespace nucert::harness
