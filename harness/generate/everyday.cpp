// Rows as production has them: long, with a nucleus of a chosen size at a top_p that people use.
// Only the tokens in and near the nucleus weigh anything, so the rounding of a sum stays small and
// the judge stays sharp, however long the row.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/generate/recipe.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"
#include "harness/judge/coverage.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// Float32 sums over this many tokens err by at most 3 * 5000 * 2^-24, which is under 0.001.
constexpr double kSharpHeavyTokens = 5000;
constexpr std::size_t kMostTokensOnLongRow = 400;

bool is_aimed(const Form& form) {
  return form.op == Op::kNucleus ||
         (kDrawOps.has(form.op) && form.terms->level != Level::kDistribution);
}

// The weights of the tokens that matter, in rank order.
class Head {
 public:
  // Weights in the nucleus fall by a factor e^decay, and those beyond it by up to 2 more.
  Head(std::size_t nucleus, double decay) : lightest_share_(std::exp(-0.66 * decay)) {
    for (std::size_t place = 0; place < nucleus; ++place)
      weights.push_back(
          std::exp(-decay * static_cast<double>(place) / static_cast<double>(nucleus)));
    mass_ = std::accumulate(weights.begin(), weights.end(), 0.0);
    edge_ = weights.back();
  }

  double tokens_needed(double top_p) const {
    return static_cast<double>(weights.size()) + std::ceil(mass_ * (1 / top_p - 1) / mean_beyond());
  }

  // Adds the tokens beyond the nucleus, so that top_p falls this far through the last kept token.
  void complete(double top_p, double fraction, std::size_t room) {
    const double least = std::max((mass_ - edge_) / top_p - mass_, 0.0);
    const double rest = std::lerp(least, mass_ * (1 / top_p - 1), fraction);
    const double count =
        std::min(std::ceil(rest / mean_beyond()), static_cast<double>(room - weights.size()));
    const double scale = std::min(rest / (count * mean_beyond()), 1.0);
    for (std::size_t index = 0; static_cast<double>(index) < count; ++index) {
      const double along = (static_cast<double>(index) + 0.5) / count;
      weights.push_back(scale * edge_ * kStepDown * std::lerp(1.0, lightest_share_, along));
    }
  }

  Values weights;

 private:
  static constexpr double kStepDown = 0.98;
  double mean_beyond() const { return edge_ * kStepDown * (1 + lightest_share_) / 2; }

  double lightest_share_;
  double mass_;
  double edge_;
};

class EverydayStep {
 public:
  EverydayStep(const Recipe& recipe, const Form& form, Random& random)
      : recipe_(recipe),
        form_(form),
        random_(random),
        subject_(form.terms->subject),
        length_(form.length_near(recipe.length)),
        ids_(length_) {
    std::iota(ids_.begin(), ids_.end(), 0);
    random.shuffle(ids_);
  }

  Step make() {
    if (recipe_.temperature == TemperatureKind::kTempered)
      settings_.temperature = choose_temperature();
    settings_ = form_.conformed(std::move(settings_));
    const std::size_t nucleus =
        std::clamp<std::size_t>(recipe_.nucleus, 1, std::max<std::size_t>(length_ - 1, 1));
    // At the lowest top_p an error in it moves the largest share of the draws. The row is then
    // flat, which takes the fewest heavy tokens.
    const bool lowest = recipe_.threshold == Threshold::kTiny;
    Head head(nucleus, lowest ? 0.1 : 1);
    const std::size_t room = std::max(room_for_heavy_tokens(), nucleus);
    settings_.top_p = form_.top_p_near(choose_top_p(head, nucleus, room, lowest));
    // Near one end of the last kept token, a small error in top_p moves the cut. A row in half
    // precision cannot be aimed so finely.
    const bool fine = roundoff(form_.dtype) <= roundoff(Dtype::kF32);
    head.complete(settings_.top_p, fine ? random_.pick({0.05, 0.95}) : random_.uniform(0.3, 0.7),
                  room);
    if (recipe_.top_k) add_top_k(head.weights, room);

    Step step{row_of(head.weights, nucleus)};
    add_further_links(step.row, head.weights.size(), nucleus);
    step.settings = form_.conformed(settings_);
    step.draws = {form_.last_draw(), form_.draw_near(0.97), form_.draw_near(random_.unit()), 0};
    if (kLoopOps.has(form_.op)) step.draws.resize(2);
    return step;
  }

 private:
  double choose_temperature() {
    const double chosen =
        form_.setting_near(Link::kTemperature, random_.pick({0.6, 0.7, 0.8, 1.2}));
    return chosen != 1
               ? chosen
               : form_.setting_near(Link::kTemperature,
                                    subject_.range(Link::kTemperature).least < 1 ? 0.7 : 1.2);
  }

  std::size_t room_for_heavy_tokens() const {
    const bool capped = recipe_.top_k || subject_.forces(Link::kTopK);
    return static_cast<std::size_t>(std::min(
        {static_cast<double>(length_), capped ? subject_.range(Link::kTopK).most : INFINITY,
         most_heavy_tokens(form_.arithmetic(), *form_.terms)}));
  }

  double choose_top_p(const Head& head, std::size_t nucleus, std::size_t room, bool lowest) {
    Values choices = everyday_top_p(subject_);
    if (choices.empty()) return 1;
    // Without masks, float16 probabilities cannot make a long tail weightless. A top_p that
    // reached into it would keep far more tokens than are wanted.
    const double least_tail = form_.input == Input::kProbs
                                  ? static_cast<double>(length_) * smallest_positive(form_.dtype)
                                  : 0;
    // Random tokens show nothing if rounding could keep the whole row. A sum may err by three
    // roundings for each heavy token, and the cut stays twice that far from the end.
    const double rounding = is_aimed(form_) || form_.exact()
                                ? 0
                                : 3 * static_cast<double>(nucleus) * roundoff(form_.arithmetic());
    while (choices.size() > 1 && 1 - choices.back() < std::max(10 * least_tail, 2 * rounding))
      choices.pop_back();
    const double highest = choices.back();
    if (recipe_.threshold == Threshold::kEveryday)
      return std::min(random_.pick({0.9, 0.95}), highest);
    const double sharp =
        lowest ? INFINITY : std::max(kSharpHeavyTokens, 1.5 * static_cast<double>(nucleus));
    std::erase_if(choices, [&](double top_p) {
      return head.tokens_needed(top_p) > std::min(static_cast<double>(room), sharp);
    });
    if (choices.empty()) return highest;
    // The higher values are the more usual, so they get a second chance.
    return lowest ? choices.front() : std::max(random_.pick(choices), random_.pick(choices));
  }

  // Either a usual k that takes in every heavy token, or one that cuts among them.
  void add_top_k(Values& weights, std::size_t room) {
    const std::size_t heavy = weights.size();
    const auto usual = random_.pick<std::size_t>({20, 40, 50});
    const bool cuts = usual < heavy || random_.one_in(2);
    settings_.top_k = static_cast<std::int64_t>(cuts ? heavy : usual);
    if (!cuts || !settings_.chain.precedes(Link::kTopK, Link::kTopP)) return;
    while (weights.size() < std::min(heavy + heavy / 10 + 1, room))
      weights.push_back(weights.back() * 0.9999);
  }

  Values row_of(const Values& weights, std::size_t nucleus) {
    // In a scan by ID, a nucleus of the wrong size shows in the last draws only if the tokens about
    // its edge come last. Otherwise a heavy token goes where a narrow index would lose it.
    const auto heavy_end = ids_.begin() + static_cast<std::ptrdiff_t>(weights.size());
    const bool at_edges = recipe_.order == Order::kHeavyAtEdges;
    const std::size_t best = at_edges ? length_ - 1 : awkward_position(length_, random_);
    std::iter_swap(ids_.begin(), std::find(ids_.begin(), ids_.end(), best));
    if (kDrawOps.has(form_.op) && nucleus > 16 && !at_edges) {
      std::sort(ids_.begin(), heavy_end);
      std::vector<Id> early(ids_.data(), ids_.data() + nucleus * 4 / 5);
      random_.shuffle(early);
      std::copy(early.begin(), early.end(), ids_.begin());
    }
    const double temperature = settings_.temperature_at(Link::kTopP);
    // Narrow formats are too coarse at a model's usual offset.
    const double offset = roundoff(form_.dtype) > 1e-6 ? 0 : random_.pick({0.0, 4.0, 12.0});
    // The whole tail weighs under e^-12 of one token. Whole numbers are quick to write and to read.
    const double depth = std::ceil((std::log(static_cast<double>(length_)) + 12) * temperature);
    const double top = std::min(std::max(offset, depth - subject_.max_logit), subject_.max_logit);
    const bool masks = form_.terms->has(Feature::kMasks) && depth > 2 * subject_.max_logit;
    Sketch logits(length_);
    for (reference::Mass& logit : logits)
      logit = masks ? -INFINITY : std::floor(top) - depth - static_cast<double>(random_.below(4));
    const double grain = weights.size() > 20000 ? 0x1p-9 : 0x1p-20;
    for (std::size_t place = 0; place < weights.size(); ++place)
      logits[ids_[place]] =
          top + grain * std::round(temperature * std::log(weights[place]) / grain);
    return form_.row_from(logits, settings_.temperature);
  }

  // Usual values. They work mostly on the tail, so that the nucleus keeps about its size.
  void add_further_links(Values& row, std::size_t heavy, std::size_t nucleus) {
    const EnumSet<Link> wanted = recipe_.links & links_offered(subject_);
    if (wanted.has(Link::kMinP)) settings_.min_p = random_.pick({0.01, 0.05});
    if (form_.input != Input::kLogits || !wanted.has_any(kEdits)) return;
    const Settings without_edits = settings_;
    const std::span<const Id> tail = std::span(ids_).subspan(std::min(heavy, length_ - 1));
    Values with_decoy = row;
    if (wanted.has(Link::kLogitBias)) {
      for (const Id id : tail.first(std::min<std::size_t>(tail.size(), 300)))
        settings_.logit_bias.push_back({id, -100});
      with_decoy[tail.front()] = row[ids_.front()];
      // And the best token starts in the tail, where a kernel that shortlists first never finds it.
      const double lift = row[ids_.front()] - row[tail.back()];
      if (std::isfinite(lift) && heavy < length_ && !subject_.has_half_arithmetic()) {
        with_decoy[ids_.front()] = row[tail.back()];
        settings_.logit_bias.push_back({ids_.front(), lift});
      }
    }
    if (wanted.has(Link::kRepetitionPenalty)) settings_.repetition_penalty = 1.1;
    if (wanted.has(Link::kPresencePenalty)) settings_.presence_penalty = 0.5;
    if (wanted.has(Link::kFrequencyPenalty)) settings_.frequency_penalty = 0.1;
    for (std::size_t index = 0; wanted.has_any(kPenalties) && index < 1000; ++index) {
      const bool in_nucleus = 1000 - index <= std::min<std::size_t>(nucleus / 128, 16);
      (index < 700 ? settings_.prompt_tokens : settings_.output_tokens)
          .push_back(in_nucleus ? ids_[random_.below(nucleus)] : tail[random_.below(tail.size())]);
    }
    if (form_.takes(with_decoy, form_.conformed(settings_))) {
      row = std::move(with_decoy);
    } else {
      settings_ = without_edits;
    }
  }

  const Recipe& recipe_;
  const Form& form_;
  Random& random_;
  const Description& subject_;
  std::size_t length_;
  std::vector<Id> ids_;  // In rank order.
  Settings settings_ = form_.conformed({});
};

// The first of these sets that the subject offers any of. The cheapest and sharpest come first.
EnumSet<Op> ops_for(const Recipe& recipe, const Terms& terms) {
  const EnumSet<Op> offered = terms.subject.row_ops();
  if (recipe.op && offered.has(*recipe.op)) return {*recipe.op};
  if (recipe.batch_size > 0 && terms.subject.watched) return terms.subject.batch_ops();
  EnumSet<Op> sharp = {Op::kNucleus};
  sharp.add_if(Op::kSample, terms.level != Level::kDistribution);
  if (offered.has_any(sharp)) return sharp;
  if (offered.has(Op::kGenerate) && terms.level != Level::kDistribution) return {Op::kGenerate};
  return offered.has_any(kOneRowOps) ? kOneRowOps : kLoopOps;
}

Case everyday_batch(const Recipe& recipe, const Form& form, Random& random) {
  Case batch{.op = Op::kBatch};
  while (batch.requests.size() < form.terms->subject.batch_size_near(recipe.batch_size)) {
    const Step step = EverydayStep(recipe, form, random).make();
    batch.requests.push_back(is_aimed(form) ? request_with_draws(step, form)
                                            : request_at_random(step, recipe.draws, form, random));
  }
  return batch;
}

Trial make_everyday(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, ops_for(recipe, terms), Input::kLogits, random);
  const Step step = EverydayStep(recipe, form, random).make();
  if (recipe.batch_size > 0 && terms.subject.batch_ops().has(form.op))
    return {everyday_batch(recipe, form, random)};
  if (is_aimed(form)) return {request_with_draws(step, form)};
  // A loop is sent the row again for each token.
  if (kLoopOps.has(form.op))
    return {request_at_random(step, std::clamp<std::size_t>(kMostWork / 8 / step.row.size(), 1, 64),
                              form, random)};
  Trial trial;
  for (std::size_t sent = 0; sent < recipe.draws; sent += kMostTokensOnLongRow)
    trial.push_back(request_at_random(
        step, std::min<std::size_t>(recipe.draws - sent, kMostTokensOnLongRow), form, random));
  return trial;
}

}  // namespace

constinit const Structure Structure::kEveryday = {make_everyday};

}  // namespace nucert::harness
