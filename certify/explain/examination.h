// Runs the failing trials again, has them diagnosed, and records which mistakes explain which.
#pragma once

#include <map>

#include "certify/explain/findings.h"
#include "harness/explain/diagnosis.h"
#include "harness/explain/symptoms.h"

namespace nucert::harness {

// One failure that came again.
struct Examined {
  TrialAt trial;
  Failure failure;
  std::vector<std::size_t> mistakes;  // Indices into Diagnosis::named(). Empty if none explains it.
  diagnose::Symptom symptom;          // Only if none does.
};

// By the key of their group in the tally.
using Examination = std::map<std::uint64_t, std::vector<Examined>>;

// Takes a sample from every group. `examination` keeps what was done if the subject throws.
void examine(const Tally& tally, const Inquiry& inquiry, diagnose::Diagnosis& diagnosis,
             Examination& examination);

}  // namespace nucert::harness
