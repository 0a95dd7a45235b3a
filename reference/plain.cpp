#include "reference/plain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/links/link.h"

namespace nucert::reference {
namespace {

// The tokens still kept and their probabilities, both in rank order.
template <class Real>
class PlainKept : public Kept {
 public:
  PlainKept(Row row, std::span<const Id> ranking, Input input, double temperature) {
    const auto top = static_cast<Real>(row[ranking.front()]);
    for (const Id id : ranking) {
      const auto value = static_cast<Real>(row[id]);
      probs.push_back(input == Input::kProbs
                          ? value
                          : std::exp((value - top) / static_cast<Real>(temperature)));
    }
    renormalise();
  }

  void renormalise() {
    const Real sum = std::accumulate(probs.begin(), probs.end(), Real{0});
    for (Real& value : probs) value /= sum;
    sums_.resize(probs.size());
    std::partial_sum(probs.begin(), probs.end(), sums_.begin());
  }

  std::size_t size() const override { return probs.size(); }
  double cumulative(std::size_t position) override { return sums_[position]; }
  double ratio(std::size_t position) override { return probs[position] / probs.front(); }

  std::vector<Real> probs;

 private:
  std::vector<Real> sums_;
};

}  // namespace

template <class Real>
PlainStep<Real>::PlainStep(Row given, const Settings& settings) {
  // 1. Edit, and 2. rank.
  const std::vector<double> row = edited(given, settings);
  std::vector<Id> ranking = rank(row, settings.input);

  // 3. Each cut works on the softmax of what is still kept.
  std::optional<PlainKept<Real>> kept;
  for (const Link link : settings.chain) {
    if (is_edit(link) || !is_on(link, settings)) continue;
    kept.emplace(row, ranking, settings.input, settings.temperature_at(link));
    ranking.resize(rule_of(link).keep(settings, *kept));
    if (link != Link::kTopP) kept.reset();
  }

  // 4. Renormalise, and 5. accumulate along the scan.
  if (kept) {
    kept->probs.resize(ranking.size());
    kept->renormalise();
  } else {
    kept.emplace(row, ranking, settings.input, settings.final_temperature());
  }
  std::vector<Real> by_id(row.size());
  for (std::size_t place = 0; place < ranking.size(); ++place)
    by_id[ranking[place]] = kept->probs[place];
  scan_ = scan_order(ranking, settings.scan);
  Real sum = 0;
  for (const Id id : scan_) cumulative_.push_back(sum += by_id[id]);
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
