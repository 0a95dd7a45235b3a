#include "nucert/properties.h"

#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <sstream>

namespace nucert::property::detail {

constexpr int kCases = 2000;
// A fault that shows in a tenth of the cases of one kind survives this many in under 1 run of 100.
constexpr int kLeastCasesOfAKind = 50;

rc::detail::TestResult run(const rc::detail::Property& property) {
  // The size stays at its default of 100, above which RapidCheck's integers shift out of range.
  const rc::detail::TestParams params{
      .seed = static_cast<std::uint64_t>(testing::GTEST_FLAG(random_seed)), .maxSuccess = kCases};
  rc::detail::TestListenerAdapter silent;
  return rc::detail::checkProperty(property, {}, params, silent, /*reproduceMap=*/{});
}

testing::AssertionResult passed(const rc::detail::TestResult& result,
                                const std::vector<std::string>& kinds) {
  if (!result.is<rc::detail::SuccessResult>()) {
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    return testing::AssertionFailure() << message.str();
  }
  const auto& success = result.get<rc::detail::SuccessResult>();
  if (success.numSuccess != kCases)
    return testing::AssertionFailure() << "only " << success.numSuccess << " cases ran";
  for (const std::string& kind : kinds) {
    int cases = 0;
    for (const auto& [tags, count] : success.distribution)
      cases += std::count(tags.begin(), tags.end(), rc::toString(kind)) > 0 ? count : 0;
    if (cases < kLeastCasesOfAKind)
      return testing::AssertionFailure() << "only " << cases << " cases had " << kind;
  }
  return testing::AssertionSuccess();
}

}  // namespace nucert::property::detail
