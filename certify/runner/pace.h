// How fast a subject has been answering, so that a slow one is not mistaken for one that hangs.
#pragma once

#include "harness/model/property.h"

namespace nucert::harness {

// On short rows the time goes with the number of tokens, and on long rows with tokens times length.
class Pace {
 public:
  void note(const Case& request, double seconds) {
    Rate& rate = request.longest_row() < kLongRow ? per_token_ : per_value_;
    rate.seconds += seconds;
    rate.work += request.longest_row() < kLongRow ? tokens_in(request) : values_in(request);
  }

  double expected_seconds(const Case& request) const {
    return std::max(
        per_token_.seconds_for(tokens_in(request)),
        request.longest_row() < kLongRow ? 0 : per_value_.seconds_for(values_in(request)));
  }

 private:
  struct Rate {
    double seconds = 0;
    double work = 0;
    double seconds_for(double more) const { return work > 0 ? seconds / work * more : 0; }
  };

  static double tokens_in(const Case& request) {
    std::size_t tokens = 0;
    for (const Case& member : request.members())
      tokens += std::max<std::size_t>(member.tokens_due(), 1);
    return static_cast<double>(tokens);
  }
  static double values_in(const Case& request) {
    return tokens_in(request) * static_cast<double>(request.longest_row());
  }

  Rate per_token_;
  Rate per_value_;
};

}  // namespace nucert::harness
