// Fails on purpose: CTest expects to see tie_break_order, and only it, among the failed tests.
#include "properties/catalogue/catalogue.h"
#include "properties/gtest/properties.h"

namespace nucert::harness {
namespace {

const bool kRegistered = register_properties(
    {"Faulty", [] { return catalogue::make_sampler("ties-to-larger-id/nucleus/f32"); }});

}  // namespace
}  // namespace nucert::harness
