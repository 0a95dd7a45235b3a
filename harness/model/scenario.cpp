#include "harness/model/scenario.h"

#include <algorithm>

namespace nucert::harness {

bool Scenario::has(Event event) const { return std::ranges::count(script, event) > 0; }

bool Scenario::has(Event::Kind kind) const {
  return std::ranges::count(script, kind, &Event::kind) > 0;
}

Scenario Scenario::alone(std::size_t request) const {
  return {{requests.at(request)}, {{Event::Kind::kAdd, 0}}, draft_tokens, draft_rows};
}

void Scenario::erase(std::size_t request) {
  requests.erase(requests.begin() + static_cast<std::ptrdiff_t>(request));
  std::erase_if(script, [&](Event event) {
    return event.kind != Event::Kind::kStep && event.number == request;
  });
  for (Event& event : script) {
    if (event.kind != Event::Kind::kStep && event.number > request) --event.number;
  }
}

}  // namespace nucert::harness
