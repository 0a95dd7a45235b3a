// A request's settings in the production sampler's own types, which the harness does not share.
#pragma once

#include <optional>
#include <vector>

#include "harness/model/case.h"
#include "nucert/sampler.h"

namespace nucert::harness {

// Nothing unless temperature, top-k and top-p, in their default order, are all that is asked for.
std::optional<nucert::Settings> basic_settings(const Settings& settings);

// Its chain points into itself, and into the settings.
class NativeChain {
 public:
  explicit NativeChain(const Settings& settings);
  NativeChain(const NativeChain&) = delete;
  NativeChain& operator=(const NativeChain&) = delete;

  nucert::Chain chain;
  std::optional<LogProbabilityPoint> point;

 private:
  std::vector<nucert::Link> links_;
  std::vector<nucert::Bias> biases_;
};

}  // namespace nucert::harness
