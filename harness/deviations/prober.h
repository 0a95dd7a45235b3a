// Asks a subject new questions, through one of the forms that it takes.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "harness/deviations/answer.h"
#include "harness/generate/form.h"

namespace nucert::harness::diagnose {

// The time is up, or the subject has hung or crashed too often. What is confirmed stands.
struct OutOfBudget {};

// The subject, within limits.
class Budgeted {
 public:
  Budgeted(Subject& subject, double seconds, int crashes);
  // Throws OutOfBudget.
  Reply answer(const Case& request);

 private:
  Subject& subject_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double seconds_;
  int crashes_;
};

// With this many random tokens, the absence of one that has a share of 6% refutes a mistake.
inline constexpr std::size_t kProbeTokens = 256;

// An everyday probe overlooks this much error, which is over two roundings in bfloat16, and keeps
// top_p twice as far from every cumulative probability.
inline constexpr double kEverydaySlack = 0.01;

struct Probe {
  Values logits;
  Settings settings;
  Values draws;  // By default they are spread evenly.
  std::size_t tokens = kProbeTokens;
  std::size_t length = 0;  // The row is padded to at least this, with tokens that weigh nothing.
  double slack = 0;
  bool logprobs = false;
};

struct Probed {
  Answer answer;  // Without the padding, if the reply names none of it.
  Case sent;
};

// The numbered everyday probes, simplest first: distinct logits, usual settings and a wide margin.
Probe everyday_probe(std::size_t number, EnumSet<Link> links);

// Distinct logits that fall by `drop` in all, so that a token's ID is its rank.
Values slope(std::size_t length, double drop);

class Prober {
 public:
  Prober(Budgeted& subject, const Form& form) : subject_(subject), form_(form) {}

  const Form& form() const { return form_; }
  const Terms& terms() const { return *form_.terms; }
  // The same form, through another op.
  Prober through(Op op) const {
    Prober other = *this;
    other.form_.op = op;
    return other;
  }

  // The probe in this form, as a one-row request without padding. Nothing is sent.
  Case question(const Probe& probe) const;
  // The request with rows of a length that the subject takes, and no less than this.
  std::optional<Case> padded(Case request, std::size_t length = 0) const;
  // The same for a question, put through this form's op.
  std::optional<Case> request_for(Case question, std::size_t length = 0) const;
  // Nothing if the subject cannot take it.
  std::optional<Probed> ask(const Probe& probe);
  // For a falling row: one more than the last ID that the subject keeps.
  std::optional<std::size_t> depth(Probe probe);

 private:
  Budgeted& subject_;
  Form form_;
  std::int64_t seed_ = 0;
};

// Narrows [low, high] to `width` around the point at which `above` turns true.
std::optional<Range> bisect(Range range, double width,
                            const std::function<std::optional<bool>(double)>& above);

// The number with the fewest digits in a range.
double roundest(Range range);

}  // namespace nucert::harness::diagnose
