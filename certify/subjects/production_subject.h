// The one adapter from the production sampler to Subject.
#pragma once

#include "certify/subjects/float_mode.h"
#include "harness/model/subject.h"
#include "nucert/sampler.h"

namespace nucert::harness {

class ProductionSubject : public Subject {
 public:
  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  bool restart() override;

  // The sampler is called in this mode from now on; the harness itself never runs in it.
  void call_in(FloatMode mode) { float_mode_ = mode; }
  const StageCounts& stage_counts() const { return sampler_.stage_counts(); }

 private:
  Reply answer_batch(const std::vector<Case>& requests);

  Description description_ = whole_contract("nucert");
  Sampler sampler_;
  FloatMode float_mode_ = FloatMode::kDefault;
};

}  // namespace nucert::harness
