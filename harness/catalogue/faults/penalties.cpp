// Faults in the arithmetic of the three penalties. Those in what they read are in history.cpp.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

using Formula = std::function<double(double logit, double count, double penalty)>;

Change computing(Hook hook, double Settings::*penalty, const Formula& formula) {
  return replacing(hook, [=](Work& work) {
    work.penalise(
        [&](double logit, double count) { return formula(logit, count, work.settings.*penalty); });
  });
}
Change repetition(const Formula& formula) {
  return computing(&Parts::repetition_penalty, &Settings::repetition_penalty, formula);
}
Change presence(const Formula& formula) {
  return computing(&Parts::presence_penalty, &Settings::presence_penalty, formula);
}
Change frequency(const Formula& formula) {
  return computing(&Parts::frequency_penalty, &Settings::frequency_penalty, formula);
}

double penalised(double logit, double penalty) {
  return logit > 0 ? logit / penalty : logit * penalty;
}

// Log-probabilities are all negative, so the penalty always multiplies.
void subtract_maximum(Work& work) {
  const double top = work.top();
  for (double& logit : work.row) logit = work.rounded(logit - top);
}

// One fused kernel reads the sign before it adds the bias.
void take_sign_from_before_bias(Parts& parts) {
  const auto given = std::make_shared<Values>();
  after(parts.validate, [given](Work& work) { *given = work.row; });
  parts.repetition_penalty = [given](Work& work) {
    const double penalty = work.settings.repetition_penalty;
    for (const auto& [id, count] : work.counts())
      work.row[id] =
          work.rounded((*given)[id] > 0 ? work.row[id] / penalty : work.row[id] * penalty);
  };
}

void divide_counts_by_length(Work& work) {
  work.settings.frequency_penalty /=
      static_cast<double>(std::max<std::size_t>(work.history.size(), 1));
}

void skip_penalties_when_greedy(Work& work) {
  if (work.settings.greedy()) work.history.clear();
}

}  // namespace

Faults penalty_faults() {
  return declaring(
      like(kDefaultChain),
      {
          // A logit of -2 with a penalty of 2 becomes -1, and not -4.
          {"repetition-always-divides", kAnyOp,
           repetition([](double logit, double, double penalty) { return logit / penalty; }),
           kRepetitionPenalty},
          {"repetition-skips-negative-logits", kAnyOp,
           repetition([](double logit, double, double penalty) {
             return logit > 0 ? logit / penalty : logit;
           }),
           kRepetitionPenalty},
          {"repetition-for-each-occurrence", kAnyOp,
           repetition([](double logit, double count, double penalty) {
             return penalised(logit, std::clamp(std::pow(penalty, count), 1e-6, 1e6));
           }),
           kRepetitionPenalty},
          {"repetition-below-1-ignored", kAnyOp,
           repetition([](double logit, double, double penalty) {
             return penalised(logit, std::max(penalty, 1.0));
           }),
           kRepetitionPenalty},
          {"repetition-in-f16", kUnseededOps, repetition([](double logit, double, double penalty) {
             return penalised(logit, round_to(Dtype::kF16, penalty));
           }),
           kRepetitionPenalty},
          {"repetition-after-subtracting-maximum", kAnyOp,
           preceding(&Parts::repetition_penalty, subtract_maximum), kRepetitionPenalty},
          {"repetition-sign-from-before-bias", kAnyOp, take_sign_from_before_bias},
          {"presence-for-each-occurrence", kAnyOp,
           presence(
               [](double logit, double count, double penalty) { return logit - penalty * count; }),
           kPresencePenalty},
          {"presence-needs-two-occurrences", kAnyOp,
           presence([](double logit, double count, double penalty) {
             return count > 1 ? logit - penalty : logit;
           }),
           kPresencePenalty},
          {"negative-presence-ignored", kAnyOp, presence([](double logit, double, double penalty) {
             return logit - std::max(penalty, 0.0);
           }),
           kPresencePenalty},
          // The test for "any penalty is on" forgets one of them.
          {"presence-alone-ignored", kAnyOp, reading_input([](Work& work) {
             if (work.settings.frequency_penalty == 0 && work.settings.repetition_penalty == 1)
               work.settings.presence_penalty = 0;
           }),
           kPresencePenalty},
          {"presence-ignored-with-frequency", kAnyOp, reading_input([](Work& work) {
             if (work.settings.frequency_penalty != 0) work.settings.presence_penalty = 0;
           })},
          {"presence-and-frequency-swapped", kAnyOp, reading_input([](Work& work) {
             std::swap(work.settings.presence_penalty, work.settings.frequency_penalty);
           })},
          // A scatter that assigns, where it should add.
          {"frequency-counts-once", kAnyOp,
           frequency([](double logit, double, double penalty) { return logit - penalty; }),
           kFrequencyPenalty},
          {"frequency-counts-repeats-only", kAnyOp,
           frequency([](double logit, double count, double penalty) {
             return logit - penalty * (count - 1);
           }),
           kFrequencyPenalty},
          {"frequency-counts-in-8-bits", kAnyOp,
           frequency([](double logit, double count, double penalty) {
             return logit - penalty * std::fmod(count, 256);
           }),
           kFrequencyPenalty},
          {"frequency-as-a-share", kAnyOp,
           preceding(&Parts::frequency_penalty, divide_counts_by_length), kFrequencyPenalty},
          // The bound that an API puts on the setting is put on the product.
          {"frequency-capped-at-2", kAnyOp,
           frequency([](double logit, double count, double penalty) {
             return logit - std::clamp(penalty * count, -2.0, 2.0);
           }),
           kFrequencyPenalty},
          {"frequency-after-temperature", kAnyOp,
           preceding(&Parts::frequency_penalty,
                     [](Work& work) {
                       work.settings.frequency_penalty *= work.settings.final_temperature();
                     })},
          {"greedy-skips-penalties", kAnyOp,
           following(&Parts::read_history, skip_penalties_when_greedy)},
      });
}

}  // namespace nucert::harness::catalogue
