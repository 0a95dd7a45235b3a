// A campaign whose libFuzzer runs inside the subject's own process, as Atheris does for
// nucert.fuzz. nucert makes the children of its inputs, turns them into cases, and judges the
// answers.
//
// Between cases it sends these requests, in which bytes are lists of numbers:
//   {"op":"next"}, perhaps with the "child" that was last asked for. The reply is one of
//       {"input":BYTES}, {"done":true} and {"parent":BYTES,"seed":N,"capacity":N,"lengths":[N]},
//       where the lengths are those that the sampler may compare a row's with.
//   {"op":"mutate","input":BYTES,"capacity":N}, for libFuzzer's own mutation: {"input":BYTES}.
#pragma once

#include "certify/run/report.h"
#include "certify/runner/process_subject.h"

namespace nucert::harness {

// It stops at the first failure that stands, and explains it. The report has its terms already.
void run_hosted_campaign(Report& report, ProcessSubject& host);

}  // namespace nucert::harness
