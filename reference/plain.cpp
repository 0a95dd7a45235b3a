#include "reference/plain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nucert::reference {
namespace {

template <class Real>
void normalise(std::vector<Real>& probs, const std::vector<Id>& tokens) {
  Real sum = 0;
  for (const Id id : tokens) sum += probs[id];
  for (const Id id : tokens) probs[id] /= sum;
}

}  // namespace

template <class Real>
PlainStep<Real>::PlainStep(Row row, const Settings& settings) {
  // 1. Softmax.
  std::vector<Real> probs(row.begin(), row.end());
  if (settings.input == Input::kLogits) {
    const Real top = *std::max_element(probs.begin(), probs.end());
    const auto temperature = static_cast<Real>(settings.greedy() ? 1 : settings.temperature);
    for (Real& value : probs) value = std::exp((value - top) / temperature);
  }

  // 2. Rank, then top-k.
  std::vector<Id> ranking = rank(row, settings.input);
  ranking.resize(survivors(ranking.size(), settings));
  normalise(probs, ranking);

  // 3. Nucleus.
  std::size_t kept = 0;
  for (Real sum = 0; kept < ranking.size() && (settings.top_p == 1 || sum < settings.top_p);) {
    sum += probs[ranking[kept++]];
  }
  ranking.resize(kept);

  // 4. Renormalise, and 5. accumulate along the scan.
  normalise(probs, ranking);
  scan_ = scan_order(ranking, settings.scan);
  Real sum = 0;
  for (const Id id : scan_) cumulative_.push_back(sum += probs[id]);
}

template <class Real>
Id PlainStep<Real>::sample(double draw) const {
  if (falls_back(draw)) return scan_.back();  // 6.
  return scan_[std::upper_bound(cumulative_.begin(), cumulative_.end(), draw) -
               cumulative_.begin()];
}

template class PlainStep<float>;
template class PlainStep<double>;

}  // namespace nucert::reference
