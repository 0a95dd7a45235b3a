// A scenario as a nucert_scenario_v2, for plugins and for GoogleTest.
#pragma once

#include <deque>
#include <memory>

#include "certify/plugin/settings_v2.h"

namespace nucert::harness {

// The struct points into this, which holds a copy of the case.
class ScenarioV2 {
 public:
  explicit ScenarioV2(Case scenario);
  ScenarioV2(const ScenarioV2&) = delete;
  ScenarioV2& operator=(const ScenarioV2&) = delete;

  const nucert_scenario_v2& native() const { return native_; }

 private:
  // A copy that lasts as long as this does.
  template <class T>
  const T* kept(std::vector<T> list) {
    const auto held = std::make_shared<std::vector<T>>(std::move(list));
    lists_.push_back(held);
    return held->data();
  }
  const nucert_tokens* native_lists(const std::vector<std::vector<Id>>& lists);
  const double* const* native_table(const std::vector<Values>& table);

  Case case_;
  std::vector<std::shared_ptr<void>> lists_;
  std::deque<SettingsV2> settings_;
  std::deque<nucert_scenario_request_v2> requests_;
  nucert_scenario_v2 native_;
};

}  // namespace nucert::harness
