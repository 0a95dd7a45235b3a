#include "harness/shrink/believable.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/judge/request_check.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kLongestRowWithEdges = 64;
constexpr double kWideMargin = 0.005;
// A token this far below the best has a probability under 1e-13.
constexpr double kWeightless = 30;

// Models give logits of up to a few hundred.
constexpr double kUsualLogit = 100;
constexpr double kUsualDistanceOfTopP = 0.05;  // From 0 or 1.
constexpr double kUsualLeastTemperature = 0.1;
constexpr double kUsualMostTemperature = 5;
// Some clients send a top_p of 0.001 or a temperature of 0.01 to mean greedy decoding.
constexpr int kDecadesInUse = 2;

int decades(double ratio) {
  return ratio > 1.001 ? static_cast<int>(std::min(std::ceil(std::log10(ratio)), 400.0)) : 0;
}

double largest_logit(const Case& request) {
  double largest = 0;
  for (const Values& row : request.rows) {
    if (row.empty() || request.settings.input != Input::kLogits) continue;
    const double top = *std::max_element(row.begin(), row.end());
    if (std::isfinite(top) && std::abs(top) > std::abs(largest)) largest = top;
  }
  return largest;
}

struct Extremes {
  explicit Extremes(const Case& request)
      : logit(decades(std::abs(largest_logit(request)) / kUsualLogit)) {
    const Settings& settings = request.settings;
    if (settings.top_p > 0 && settings.top_p < 1)
      top_p = decades(kUsualDistanceOfTopP / std::min(settings.top_p, 1 - settings.top_p));
    if (settings.temperature > 0)
      temperature = decades(std::max(kUsualLeastTemperature / settings.temperature,
                                     settings.temperature / kUsualMostTemperature));
  }

  int logit;
  int top_p = 0;
  int temperature = 0;
};

int edges_of(const Case& request) {
  if (request.rows.empty() || request.rows[0].size() > kLongestRowWithEdges ||
      refusal_of(request) || reference::refusal(request.rows[0], request.settings))
    return 0;
  const Settings& settings = request.settings;
  const Values row = reference::edited(request.rows[0], settings);
  const std::vector<Id> ranking = reference::rank(row, settings.input);
  Values weights;
  for (const Id id : ranking) {
    weights.push_back(
        settings.input == Input::kProbs
            ? row[id] / row[ranking[0]]
            : std::exp((row[id] - row[ranking[0]]) / settings.temperature_at(Link::kTopP)));
  }
  std::erase_if(weights, [](double weight) { return weight < std::exp(-kWeightless); });
  const bool tied = std::adjacent_find(weights.begin(), weights.end()) != weights.end();
  weights.resize(reference::survivors(weights.size(), settings));
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const bool near = std::any_of(weights.begin(), weights.end() - 1, [&](double sum) {
    return std::abs(sum / weights.back() - settings.top_p) < kWideMargin;
  });
  const bool end_draw =
      !request.uniform_draws && std::ranges::any_of(request.draws, [](double draw) {
        return std::min(draw, 1 - draw) < kWideMargin;
      });
  return int{tied} + int{near} + int{end_draw};
}

template <class Measure>
int largest_over_members(const Trial& trial, const Measure& measure) {
  int most = 0;
  for (const Case& request : trial) {
    for (const Case& member : request.members()) most = std::max(most, measure(member));
  }
  return most;
}

}  // namespace

int extremity(const Trial& trial) {
  return largest_over_members(trial, [](const Case& member) {
    const Extremes extremes(member);
    return extremes.logit + extremes.top_p + extremes.temperature;
  });
}

int edge_count(const Trial& trial) { return largest_over_members(trial, edges_of); }

std::string unusual_input(const Trial& trial) {
  for (const Case& request : trial) {
    for (const Case& member : request.members()) {
      if (refusal_of(member)) return "an invalid input";
      const Extremes extremes(member);
      const double top_p = member.settings.top_p;
      if (extremes.logit > 1) return "a logit of " + rounded_text(largest_logit(member));
      if (extremes.temperature >= kDecadesInUse)
        return "a temperature of " + rounded_text(member.settings.temperature);
      if (extremes.top_p > kDecadesInUse)
        return top_p < 0.5 ? "a top_p of " + rounded_text(top_p)
                           : "a top_p within " + rounded_text(1 - top_p, 1) + " of 1";
    }
  }
  return "";
}

Values believable_top_p() {
  return {0.7,  0.9,   0.5,  0.8,  0.6,  0.3,  0.95,  0.1,  0.99,
          0.01, 0.999, 1e-3, 1e-4, 1e-6, 1e-8, 1e-12, 1e-17};
}

Values untied(Values logits) {
  const std::vector<Id> ranking = reference::rank(logits, Input::kLogits);
  const double floor = logits[ranking[0]] - kWeightless;
  for (std::size_t place = 0; place < ranking.size() && logits[ranking[place]] > floor; ++place)
    logits[ranking[place]] = 1 - 0.5 * static_cast<double>(place);
  return logits;
}

}  // namespace nucert::harness
