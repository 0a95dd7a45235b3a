// Whether the tokens of a stream came as often as they should. `hits` counts them by place.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/judge/statistics.h"
#include "harness/judge/step_judge.h"

namespace nucert::harness {

struct Mismatch {
  std::string allowed;
  std::string got;
};

std::string share_text(Interval share);

// Tests each token, each prefix of the ranking, and each prefix of the IDs.
std::optional<Mismatch> misfit(const RankedRow& row, const CountTest& test, const Shares& shares,
                               const std::vector<std::uint64_t>& hits, std::uint64_t draws);

// Nothing if they fit any nucleus that the judge allows.
std::optional<Mismatch> misfit_of_every_nucleus(const StepJudge& judge, const CountTest& test,
                                                const std::vector<std::uint64_t>& hits,
                                                std::uint64_t draws);

}  // namespace nucert::harness
