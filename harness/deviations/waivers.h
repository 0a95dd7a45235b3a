// What the user's waivers excuse. A waiver names a property, or one deviation. The answer depends
// only on what was sent and what came back, and never on an experiment or a clock.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/deviations/cause.h"
#include "harness/judge/assessment.h"

namespace nucert::harness {

namespace diagnose {
class Theory;
}

// The waiver as a finding would print it. Throws std::invalid_argument, which begins with `what`,
// if it names nothing, or leaves out the value of a mistake that has one.
std::string checked_waiver(std::string_view what, std::string_view text,
                           const PropertyTable& properties);

// Those of the waivers that name a property.
Properties waived_properties(const std::vector<std::string>& waivers);

class Waivers {
 public:
  // The texts are from checked_waiver(). The terms and the properties must outlive this.
  Waivers(const std::vector<std::string>& texts, const Terms& terms,
          const PropertyTable& properties);

  Properties properties() const { return waived_; }
  // The mistake that a waiver names, if it is one that this subject could make.
  const Cause* cause_of(const std::string& waiver) const;
  bool covers(const Cause& cause) const;

  // Judges a trial, and sets apart the failures that are excused.
  Assessment assess(const Trial& trial, std::span<const Reply> replies) const;

  // A form of an excused trial on which the waived fault cannot show, so that any failure of it has
  // another cause. It has each waived circumstance, such as top-k, taken out, or a seed for each
  // token.
  std::optional<Trial> control_for(const Trial& trial) const;

 private:
  // Nothing if it has none, or the subject cannot take the result.
  std::optional<Trial> without_circumstances(const Trial& trial) const;
  Excuse by_mistakes(const Seen& seen) const;
  Excuse by_properties(const Seen& seen) const;

  const Terms& terms_;
  const PropertyTable& table_;
  Properties waived_;
  std::shared_ptr<diagnose::Theory> mistakes_;
  std::vector<std::string> texts_;  // The waiver of each member of that theory.
};

}  // namespace nucert::harness
