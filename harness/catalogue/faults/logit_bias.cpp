// Faults in logit_bias.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

// Alters each entry before a right sampler adds it. An ID of -1 is ignored.
Change rewriting(const std::function<void(const Work&, Bias&)>& change) {
  return preceding(&Parts::logit_bias, [change](Work& work) {
    for (Bias& entry : work.settings.logit_bias) change(work, entry);
  });
}

Change skipping(const std::function<bool(const Work&, const Bias&)>& skip) {
  return rewriting([skip](const Work& work, Bias& entry) {
    if (skip(work, entry)) entry.token = -1;
  });
}

Change keeping_entries(std::size_t most) {
  return preceding(&Parts::logit_bias, [most](Work& work) {
    if (work.settings.logit_bias.size() > most) work.settings.logit_bias.resize(most);
  });
}

void assign_bias(Work& work) {
  for (const auto& [id, bias] : work.settings.logit_bias) {
    if (work.has_token(id) && work.row[id] != -INFINITY) work.row[id] = work.rounded(bias);
  }
}

// A merge of the row with the list, which holds only if the list is in ID order.
void assume_sorted(Work& work) {
  Id last = -1;
  for (Bias& entry : work.settings.logit_bias) {
    if (!work.has_token(entry.token)) continue;
    if (entry.token < last) entry.token = -1;
    last = std::max(last, entry.token);
  }
}

// The candidates are chosen first, so no bias can lift a token from the tail.
void bias_only_candidates(Work& work) {
  constexpr std::ptrdiff_t kCandidates = 1024;
  if (std::ssize(work.row) <= kCandidates) return;
  Values sorted = work.row;
  std::ranges::nth_element(sorted, sorted.begin() + kCandidates, std::greater());
  std::erase_if(work.settings.logit_bias, [&](const Bias& entry) {
    return work.has_token(entry.token) && work.row[entry.token] < sorted[kCandidates];
  });
}

// The softmax subtracts the maximum from before the bias, so a bias of 100 overflows float32.
void keep_stale_maximum(Parts& parts) {
  const auto top = std::make_shared<double>();
  after(parts.validate, [top](Work& work) { *top = work.top(); });
  parts.softmax = [top, softmax = parts.softmax](Work& work) {
    if (work.settings.logit_bias.empty()) {
      softmax(work);
      return;
    }
    work.softmax_with(
        [&](double logit) { return work.exp(work.rounded(logit - *top) / work.temperature()); });
  };
}

// The search for top-p's pivot takes its range from the row's spread. A few hundred outliers
// stretch that range, the search runs out of steps, and every token is kept.
void lose_pivot_among_outliers(Parts& parts) {
  parts.cut = [cut = parts.cut](Work& work) {
    const auto outliers = std::ranges::count_if(work.settings.logit_bias, [](const Bias& entry) {
      return entry.bias <= -50 && entry.bias != -INFINITY;
    });
    if (work.row.size() < 30000 || outliers < 200) cut(work);
  };
}

void bias_first_step_only(Parts& parts) {
  parts.remember = [remember = parts.remember](Settings& settings, Id token) {
    remember(settings, token);
    settings.logit_bias.clear();
  };
}

}  // namespace

Faults logit_bias_faults() {
  return declaring(
      like(kDefaultChain),
      {
          {"bias-ignored", kAnyOp, keeping_entries(0), kLogitBias},
          {"bias-replaces-logit", kAnyOp, replacing(&Parts::logit_bias, assign_bias), kLogitBias},
          {"bias-added-twice", kAnyOp, rewriting([](const Work&, Bias& entry) { entry.bias *= 2; }),
           kLogitBias},
          {"bias-skips-token-0", kAnyOp,
           skipping([](const Work&, const Bias& entry) { return entry.token == 0; }), kLogitBias},
          {"bias-skips-last-token", kAnyOp, skipping([](const Work& work, const Bias& entry) {
             return entry.token == std::ssize(work.row) - 1;
           }),
           kLogitBias},
          {"greedy-skips-bias", kAnyOp,
           skipping([](const Work& work, const Bias&) { return work.settings.greedy(); })},
          {"bias-wraps-negative-ids", kAnyOp, rewriting([](const Work& work, Bias& entry) {
             if (entry.token < 0 && entry.bias != -INFINITY) entry.token += std::ssize(work.row);
           }),
           kLogitBias},
          {"bias-ids-in-16-bits",
           kAnyOp,
           rewriting([](const Work& work, Bias& entry) {
             if (work.has_token(entry.token)) entry.token &= 0xFFFF;
           }),
           {},
           {},
           {.least_row = 65537}},
          // A banned token comes back if it led by 100, or at a high temperature.
          {"ban-is-minus-100", kAnyOp, rewriting([](const Work&, Bias& entry) {
             if (entry.bias == -INFINITY) entry.bias = -100;
           }),
           kLogitBias},
          {"minus-100-is-a-ban", kAnyOp, rewriting([](const Work& work, Bias& entry) {
             if (entry.bias <= -100 && work.settings.logit_bias.size() < work.row.size())
               entry.bias = -INFINITY;
           })},
          {"bias-in-bf16", kUnseededOps, rewriting([](const Work&, Bias& entry) {
             entry.bias = round_to(Dtype::kBf16, entry.bias);
           }),
           kLogitBias},
          {"bias-after-temperature", kAnyOp, rewriting([](const Work& work, Bias& entry) {
             entry.bias *= work.settings.final_temperature();
           })},
          {"bias-assumed-sorted", kAnyOp, preceding(&Parts::logit_bias, assume_sorted), kLogitBias},
          {"bias-holds-128-entries", kAnyOp, keeping_entries(128), {}, {}, {.least_row = 129}},
          {"bias-only-on-candidates",
           kAnyOp,
           preceding(&Parts::logit_bias, bias_only_candidates),
           {},
           {},
           {.least_row = 1025}},
          {"maximum-from-before-bias",
           kAnyOp,
           keep_stale_maximum,
           {},
           both(like(kDefaultChain), taking(Input::kLogits, Dtype::kF32))},
          {"many-large-biases-lose-the-cut",
           kAnyOp,
           lose_pivot_among_outliers,
           {},
           both(like(engine_preset("vllm")), taking(Input::kLogits, Dtype::kF32)),
           {.least_row = 30000}},
          {"bias-on-first-step-only", kLoopOps, bias_first_step_only},
      });
}

}  // namespace nucert::harness::catalogue
