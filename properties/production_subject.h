// The one adapter from the production sampler to Subject.
#pragma once

#include "nucert/sampler.h"
#include "properties/model/subject.h"

namespace nucert::harness {

class ProductionSubject : public Subject {
 public:
  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override;

  const StageCounts& stage_counts() const { return sampler_.stage_counts(); }

 private:
  Description description_ = whole_contract("nucert");
  Sampler sampler_;
};

}  // namespace nucert::harness
