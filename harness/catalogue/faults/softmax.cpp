// Faults in how logits and the temperature become probabilities.
#include <bit>
#include <numbers>
#include <numeric>

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

Change softmax_from(const std::function<double(const Work&)>& top_of) {
  return [top_of](Parts& parts) {
    parts.softmax = [top_of](Work& work) {
      const double top = top_of(work);
      work.softmax_with(
          [&](double logit) { return work.exp(work.rounded(logit - top) / work.temperature()); });
    };
  };
}

std::size_t whole_vectors(const Work& work, std::size_t extra) {
  return (work.row.size() + extra) / 8 * 8;
}

double exponent_of(const Work& work, double logit, double top) {
  return work.rounded(work.rounded(logit - top) / work.temperature());
}

Change exp_by(const std::function<double(const Work&, double)>& exp) {
  return [exp](Parts& parts) {
    parts.softmax = [exp](Work& work) {
      const double top = work.top();
      work.softmax_with([&](double logit) {
        const double exponent = exponent_of(work, logit, top);
        return std::isinf(exponent) ? 0 : work.rounded(exp(work, exponent));
      });
    };
  };
}

double cubic_exp(const Work& /*work*/, double exponent) {
  const double power = std::max(exponent, -1000.0) * std::numbers::log2e;
  const double whole = std::floor(power);
  const double part = power - whole;
  return std::ldexp(1 + part * (0.695425 + part * (0.226307 + part * 0.078024)),
                    static_cast<int>(whole));
}

double wrapping_exp(const Work& work, double exponent) {
  const double bias = work.arithmetic == Dtype::kF32 ? 127 : 1023;
  const double power = std::max(exponent, -1e9) * std::numbers::log2e;
  if (power >= -bias) return work.exp(exponent);
  const double span = 2 * (bias + 1);
  return std::exp2(std::fmod(power + bias, span) + span - bias - 1);
}

void rescale_without_temperature(Work& work) {
  double top = -INFINITY;
  double sum = 0;
  for (const double logit : work.row) {
    if (logit == -INFINITY) continue;
    if (logit > top) sum = work.rounded(sum * work.exp(top - logit));
    top = std::max(top, logit);
    sum = work.rounded(sum + work.exp(exponent_of(work, logit, top)));
  }
  for (const double logit : work.row)
    work.probs.push_back(work.rounded(work.exp(exponent_of(work, logit, top)) / sum));
}

void poison_by_masked_warp(Work& work) {
  for (std::size_t start = 0; start + kWarp <= work.row.size(); start += kWarp) {
    if (std::ranges::max(std::span(work.row).subspan(start, kWarp)) != -INFINITY) continue;
    std::ranges::fill(work.probs, NAN);
    return;
  }
}

void smooth_probs_by_epsilon(Parts& parts) {
  after(parts.validate, [](Work& work) {
    for (double& value : work.row) value = work.rounded(value + 1e-10);
  });
  parts.cut = [cut = parts.cut](Work& work) {
    if (work.settings.top_p < 1) cut(work);
  };
}

void flush_f16_subnormals(Work& work) {
  for (double& value : work.row) value = value < smallest_normal(Dtype::kF16) ? 0 : value;
  if (work.top() == 0) throw std::invalid_argument("every probability is zero");
}

void divide_in_bf16(Work& work) {
  const double most = largest(Dtype::kBf16);
  for (double& logit : work.row) {
    if (logit != -INFINITY)
      logit = round_to(Dtype::kBf16, std::clamp(logit / work.temperature(), -most, most));
  }
  if (!work.settings.greedy()) work.settings.temperature = 1;
}

Change storing_probs_in(Dtype dtype) {
  return following(&Parts::rank, [dtype](Work& work) {
    for (double& value : work.probs) value = round_to(dtype, value);
  });
}

}  // namespace

Faults softmax_faults() {
  return {
      {"no-max-subtraction", kAnyOp, softmax_from([](const Work&) { return 0.0; })},
      {"max-of-signed-bits", kAnyOp, softmax_from([](const Work& work) {
         const auto bits = [](double logit) {
           return std::isinf(logit) ? INT64_MIN : std::bit_cast<std::int64_t>(logit);
         };
         return *std::max_element(work.row.begin(), work.row.end(),
                                  [&](double a, double b) { return bits(a) < bits(b); });
       })},
      {"softmax-twice", kAnyOp,
       [](Parts& parts) {
         after(parts.softmax, [](Work& work) {
           for (double& value : work.probs) value = work.exp(value);
           std::vector<Id> all(work.row.size());
           std::iota(all.begin(), all.end(), 0);
           work.renormalise(all);
         });
       }},
      {"temperature-after-cut",
       kAnyOp,
       [](Parts& parts) {
         const Parts::Stage softmax = parts.softmax;
         parts.softmax = [softmax](Work& work) {
           Work cold = work;
           cold.settings.temperature = 1;
           softmax(cold);
           work.probs = cold.probs;
         };
         after(parts.cut, softmax);
       },
       kTemperature,
       {},
       {.permitted_by = {kTemperatureLast}}},
      {"temperature-twice", kAnyOp,
       reading_input([](Work& work) { work.settings.temperature *= work.settings.temperature; }),
       kTemperature},
      // An epsilon guards the division by T: [0,0], T 1e-6, u 0.75.
      {"tiny-temperature-is-greedy",
       kAnyOp,
       reading_input([](Work& work) {
         if (work.settings.temperature < 1e-5) work.settings.temperature = 0;
       }),
       {},
       {},
       {.permitted_by = {kTinyTemperatureGreedy}}},
      // Logits are divided by T before they are widened: [100,100.5], T 0.7, top_p 0.7.
      {"temperature-divides-in-bf16",
       kAnyOp,
       reading_input(divide_in_bf16),
       {},
       taking(Input::kLogits, Dtype::kBf16)},
      // Online softmax rescales its sum as if T were 1: [0,1], T 4, top_p 0.6.
      {"rescale-forgets-temperature", kAnyOp,
       [](Parts& parts) { parts.softmax = rescale_without_temperature; }},
      {"float32-inside",
       {Op::kNucleus, Op::kSample, Op::kGenerate},
       reading_input([](Work& work) {
         if (std::abs(work.top()) < 1e30 && work.temperature() > 1e-3)
           work.arithmetic = Dtype::kF32;
       }),
       kReferenceAgreement,
       [](Description& description) { description.dtypes = {Dtype::kF64}; }},
      {"probs-in-bf16", kAnyOp, storing_probs_in(Dtype::kBf16)},
      {"probs-in-f16", kAnyOp, storing_probs_in(Dtype::kF16)},
      // A fast exp that is good to four digits: W(3,2), top_p 1e-5 either side of 0.6.
      {"cubic-fast-exp", kUnseededOps, exp_by(cubic_exp)},
      // 2^n is built in the exponent bits with no lower clamp: [0,-150] in float32, [0,-1400].
      {"exp-exponent-wraps", kAnyOp, exp_by(wrapping_exp)},
      {"tail-skipped",
       kAnyOp,
       reading_input([](Work& work) {
         work.row.resize(work.row.size() < 8 ? work.row.size() : whole_vectors(work, 0));
       }),
       {},
       {},
       {.least_row = 9}},
      {"tail-read-past-end",
       kAnyOp,
       [](Parts& parts) {
         // What lies beyond the row joins the sum, though it is never ranked.
         const Parts::Stage softmax = parts.softmax;
         parts.softmax = [softmax](Work& work) {
           const std::size_t length = work.row.size();
           if (length > 8) work.row.resize(whole_vectors(work, 7), 0.5);
           softmax(work);
           work.row.resize(length);
         };
       },
       {},
       {},
       {.least_row = 9}},
      {"zero-padding-drawn", kAnyOp,
       reading_input([](Work& work) { work.row.resize(whole_vectors(work, 7), 0); })},
      {"masked-token-drawn", kAnyOp - EnumSet{Op::kNucleus}, reading_input([](Work& work) {
         for (double& logit : work.row) logit = std::isinf(logit) ? -1e9 : logit;
       }),
       kMasks},
      // A warp subtracts its own maximum, and -inf - -inf is NaN: 32 masks, then [1,0], top_p 0.5.
      {"masked-warp-poisons-sum",
       kAnyOp,
       [](Parts& parts) { after(parts.softmax, poison_by_masked_warp); },
       {},
       {},
       {.least_row = kWarp + 1}},
      // The epsilon of log(p + 1e-10) unmasks zeros: probs [0,1], top_p 1, u 0.
      {"epsilon-revives-zero-probs",
       {Op::kSample},
       smooth_probs_by_epsilon,
       {},
       [](Description& description) { description.inputs = {Input::kProbs}; }},
      // Widening from float16 drops subnormals: probs [0.5]+[2^-15]*16384, top_p 0.75.
      {"f16-subnormal-probs-flushed",
       kAnyOp - kLoopOps,
       reading_input(flush_f16_subnormals),
       {},
       taking(Input::kProbs, Dtype::kF16)},
  };
}

}  // namespace nucert::harness::catalogue
