// The oracle as a Subject.
#pragma once

#include "harness/model/subject.h"

namespace nucert::harness {

// Whether the contract lets a sampler give up on this request, which is not a batch.
bool meets_precision_limit(const Case& request);

class ReferenceSubject : public Subject {
 public:
  ReferenceSubject();
  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override { return true; }

 private:
  Description description_;
};

}  // namespace nucert::harness
