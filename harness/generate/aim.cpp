#include "harness/generate/aim.h"

#include <algorithm>
#include <cmath>

#include "harness/links/links.h"

namespace nucert::harness {

namespace {

// Every number up to 8 divides this, so each of that many readings is as likely as the others.
constexpr std::size_t kReadingChoices = 840;

// Edits in any order, and then the rest in any order, with any rules for the history.
void vary_chain(Settings& settings, Random& random) {
  std::vector<Link> links = EnumSet<Link>::all().members();
  if (!random.one_in(4)) random.shuffle(links);
  std::stable_partition(links.begin(), links.end(), reference::is_edit);
  settings.chain = Chain::none();
  // A link that is left out keeps its setting, and must not be applied.
  const bool leaves_one_out = random.one_in(8);
  const Link left_out = random.pick(links);
  for (const Link link : links) {
    if (!leaves_one_out || link != left_out) settings.chain.add(link);
  }
  const auto reads = [&] { return random.pick({Reads::kAll, Reads::kOutput}); };
  if (random.one_in(2))
    settings.history = {reads(), reads(), reads(), random.pick<std::int64_t>({0, 0, 1, 3, 20, 64})};
  const Point after = reference::point_after(settings.chain[random.below(settings.chain.size())]);
  if (!random.one_in(3)) settings.logprobs = random.pick({Point::kRaw, Point::kFinal, after});
}

}  // namespace

double choose_temperature(const Recipe& recipe, const Form& form, Random& random) {
  if (recipe.given_temperature && form.input == Input::kLogits)
    return form.setting_near(Link::kTemperature, *recipe.given_temperature);
  if (recipe.temperature == TemperatureKind::kGreedy && form.input == Input::kLogits &&
      form.setting_near(Link::kTemperature, 0) == 0)
    return 0;
  if (!recipe.turns_on(Link::kTemperature) || !form.terms->subject.offers(Link::kTemperature) ||
      form.input == Input::kProbs)
    return form.setting_near(Link::kTemperature, 1);
  const double widest = form.exact() && form.arithmetic() == Dtype::kF64 && random.one_in(2)
                            ? 1e305
                            : std::min(1e7, std::sqrt(largest(form.arithmetic())));
  const double typical = random.pick({0.05, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 1.2, 1.5, 2.0, 3.0});
  const double near_one = 1 + random.sign() * random.log_uniform(1e-6, 0.1);
  return form.setting_near(
      Link::kTemperature,
      random.pick({typical, typical, typical, random.log_uniform(0.01, 100),
                   random.log_uniform(0.2, 5), near_one, random.log_uniform(1 / widest, widest)}));
}

void LinkAim::set(Link link, double value) const {
  reference::rule_of(link).set(settings, form.setting_near(link, value));
}

std::vector<Id> LinkAim::leaders() const {
  constexpr std::size_t kLeaders = 5;
  std::vector<Id> ranking = reference::rank(row, form.input);
  ranking.resize(std::min(ranking.size(), kLeaders));
  return ranking;
}

Settings aim_links(const Values& row, double temperature, const Recipe& recipe, const Form& form,
                   Random& random) {
  const Description& subject = form.terms->subject;
  Settings settings{.temperature = temperature};
  if (form.terms->has(Feature::kAnyChain) && !recipe.links.empty()) vary_chain(settings, random);
  settings = form.conformed(std::move(settings));
  // Edits go in the chain's order, since each is aimed at what the last one left.
  std::vector<Link> links = EnumSet<Link>::all().members();
  std::stable_sort(links.begin(), links.end(), [&](Link a, Link b) {
    return reference::is_edit(a) && (!reference::is_edit(b) || settings.chain.precedes(a, b));
  });
  Values edited;
  for (const Link link : links) {
    const bool wanted = recipe.turns_on(link) || (subject.forces(link) && !recipe.links.empty());
    if (traits_of(link).aim == nullptr || !wanted || !subject.offers(link) ||
        (reference::is_edit(link) && form.input == Input::kProbs))
      continue;
    Settings aimed = settings;
    traits_of(link).aim({edited.empty() ? row : edited, aimed, recipe, form, random});
    if (!form.takes(row, aimed)) continue;
    settings = std::move(aimed);
    if (reference::is_edit(link)) edited = reference::edited(row, settings);
  }
  return settings;
}

Aimer::Aimer(const Values& row, const Settings& settings, const Form& form, Random& random)
    : form_(form),
      random_(random),
      judge_(row, settings, form.dtype, *form.terms),
      reading_choice_(random.below(kReadingChoices)) {}

// Half the time by mass, which favours heavy tokens; otherwise any token that rounding cannot hide.
std::size_t Aimer::choose_size(bool inside_tie) {
  const Reading& aimed = reading();
  const RankedRow& row = judge_.row();
  const std::vector<Mass>& sums = aimed.basis().for_cut->sums;
  const Mass visible = form_.exact() && random_.one_in(2) ? 0 : 4 * aimed.cut_tolerance();
  std::size_t most = 1;
  while (most + 1 < aimed.basis().survivors &&
         aimed.cumulative(most + 1) - aimed.cumulative(most) > visible)
    ++most;

  const auto by_mass =
      std::upper_bound(sums.begin(), sums.end(), random_.unit() * sums[aimed.basis().survivors]);
  const std::size_t size = random_.one_in(2)
                               ? std::min(static_cast<std::size_t>(by_mass - sums.begin()),
                                          std::max<std::size_t>(aimed.basis().survivors - 1, 1))
                               : random_.between(1, most);
  if (!inside_tie) return size;
  for (std::size_t offset = 0; offset <= most; ++offset) {
    const std::size_t tied = offset == 0 ? size : (size + offset) % most + 1;
    if (tied < row.size() && row.value(tied) == row.value(tied - 1)) return tied;
  }
  return size;
}

// The distance varies, since a fault may be too large or too small to show at any one distance.
double Aimer::past(Mass boundary, Mass tolerance, double side) {
  const Mass distance = form_.exact()
                            ? boundary * random_.log_uniform(1e-16, 1e-5)
                            : tolerance * (random_.one_in(3) ? random_.log_uniform(1, 1000) : 1.02);
  const double aimed =
      round_to(form_.arithmetic(), static_cast<double>(boundary + side * distance));
  return step_by(form_.arithmetic(), aimed, static_cast<int>(side));
}

double Aimer::choose_top_p(const Recipe& recipe) {
  const Dtype arithmetic = form_.arithmetic();
  const std::size_t size = choose_size(recipe.threshold == Threshold::kInsideTie);
  const Mass boundary = reading().cumulative(size);
  double top_p = 1;
  switch (recipe.threshold) {
    case Threshold::kTypical:
      top_p = random_.pick({0.1, 0.25, 0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.9, 0.92, 0.95,
                            0.95, 0.98, 0.99, 0.999});
      break;
    case Threshold::kEveryday:
      top_p = random_.pick({0.9, 0.95});
      break;
    case Threshold::kLastBelowOne:
      top_p = step_by(arithmetic, 1, -1);
      break;
    case Threshold::kLeast:
      top_p = 0;
      break;
    case Threshold::kUniform:
      top_p = random_.unit();
      break;
    case Threshold::kMidToken:
    case Threshold::kInsideTie:
      top_p = static_cast<double>((boundary + reading().cumulative(size - 1)) / 2);
      break;
    case Threshold::kOnBoundary:
      top_p = step_by(arithmetic, round_to(arithmetic, static_cast<double>(boundary)), recipe.ulps);
      break;
    case Threshold::kPastTolerance:
      top_p = past(boundary, reading().cut_tolerance(), random_.sign());
      break;
    case Threshold::kOne:
      break;
    case Threshold::kNearOne:
      top_p = random_.one_in(3) ? step_by(arithmetic, 1, -1 - std::abs(recipe.ulps))
                                : 1 - random_.log_uniform(roundoff(arithmetic), 0.01);
      break;
    case Threshold::kTiny:
      top_p = random_.pick({0.0, smallest_normal(arithmetic), random_.log_uniform(1e-30, 1e-7),
                            random_.log_uniform(1e-7, 0.05)});
  }
  top_p = form_.top_p_near(top_p);
  if (judge_.settings().chain.has(Link::kTopP)) judge_.set_top_p(top_p);
  scan_.clear();
  return top_p;
}

void Aimer::lay_out_scan() {
  if (!scan_.empty()) return;
  const Reading& aimed = reading();
  const RankedRow& row = judge_.row();
  const double top_p = judge_.settings().top_p;
  std::size_t size = aimed.sizes().least;
  while (size < aimed.sizes().most &&
         (top_p == 1 || static_cast<double>(aimed.cumulative(size)) < top_p))
    ++size;
  if (judge_.rules().departures.has(Departure::kTopPKeepsTies) && random_.one_in(2))
    size = aimed.sizes().most;

  scan_ = reference::scan_order(std::span(row.ranking).first(size), form_.scan);
  std::vector<Mass> weights;
  weights.reserve(scan_.size());
  for (const Id id : scan_)
    weights.push_back(aimed.basis().for_draw->weights[row.place_of(id).value_or(0)]);
  edges_ = reference::running_sums(weights);
  const Mass total = edges_.back();
  for (Mass& edge : edges_) edge /= total;
}

double Aimer::middle_of(std::size_t position) const {
  return form_.draw_near(static_cast<double>((edges_[position] + edges_[position + 1]) / 2));
}

std::size_t Aimer::position_by_mass() {
  const auto above = std::upper_bound(edges_.begin(), edges_.end(), random_.unit());
  return std::min(static_cast<std::size_t>(above - edges_.begin()), scan_.size()) - 1;
}

SafeDraw Aimer::safe_draw() {
  lay_out_scan();
  const std::size_t position = position_by_mass();
  return {middle_of(position), scan_[position]};
}

Values Aimer::draws(std::size_t count, int ulps) {
  lay_out_scan();
  const Dtype arithmetic = form_.arithmetic();
  const Mass tolerance = reading().draw_tolerance();
  const auto any_edge = [&] {
    return edges_[random_.one_in(2) ? position_by_mass() + 1 : random_.below(edges_.size())];
  };
  const Id last_kept = judge_.row().ranking[scan_.size() - 1];
  const auto last_position =
      static_cast<std::size_t>(std::find(scan_.begin(), scan_.end(), last_kept) - scan_.begin());

  // A nucleus of the wrong size moves every edge, so both sides of one edge show it.
  const Mass edge =
      scan_.size() > 1
          ? edges_[std::clamp<std::size_t>(random_.one_in(2) ? last_position : position_by_mass(),
                                           1, scan_.size() - 1)]
          : any_edge();
  const double on_edge =
      round_to(arithmetic, static_cast<double>(form_.exact() ? edge : any_edge()));
  Values draws = {middle_of(last_position), past(edge, tolerance, -1), past(edge, tolerance, 1)};
  if (form_.exact()) draws[1 + random_.below(2)] = on_edge;
  draws.push_back(step_by(arithmetic, on_edge, form_.exact() && ulps == 0 ? -1 : ulps));
  draws.push_back(random_.pick({0.0, 0.0, form_.last_draw(), form_.last_draw(),
                                random_.log_uniform(smallest_normal(arithmetic), 1e-3),
                                1 - random_.log_uniform(roundoff(arithmetic), 1e-2)}));
  while (draws.size() < count) draws.push_back(random_.unit());
  draws.resize(count);
  for (double& draw : draws) draw = form_.draw_near(draw);
  random_.shuffle(draws);
  return draws;
}

}  // namespace nucert::harness
