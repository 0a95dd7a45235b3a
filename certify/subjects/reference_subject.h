// The oracle as a Subject.
#pragma once

#include "harness/model/subject.h"

namespace nucert::harness {

class ReferenceSubject : public Subject {
 public:
  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override { return true; }

 private:
  Description description_ = whole_contract("nucert reference");
};

}  // namespace nucert::harness
