#include "certify/server/drafts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "certify/server/forcing.h"
#include "harness/generate/form.h"
#include "harness/judge/step_judge.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

using enum Link;

// The nearest that a cut comes to an edge, as a share of the way to the next one.
constexpr double kNearestToEdge = 0.004;

}  // namespace

Drafter::Drafter(const Terms& terms, Random& random)
    : terms_(terms),
      random_(random),
      all_off_(
          Form{&terms, Op::kSampleSeeded, Input::kLogits, Dtype::kF32, Scan::kRank}.conformed({})) {
}

double Drafter::least_gap() const { return terms_.least_tolerance; }

Draft Drafter::plain(std::size_t length, double drop) {
  Values row = {random_.uniform(-2, 4)};
  while (row.size() < terms_.subject.length_near(length))
    row.push_back(row.back() - random_.uniform(0.4, 1.6) * drop / static_cast<double>(length - 1));
  random_.shuffle(row);
  return {row, all_off_};
}

Draft Drafter::heavy_and_light(std::size_t length, double gap) {
  Draft draft = plain(length, 0.2);
  const double top = *std::max_element(draft.row.begin(), draft.row.end());
  for (double& logit : draft.row) logit -= logit < top ? gap : 0;
  return draft;
}

void Drafter::add_temperature(Draft& draft) {
  if (!offers(kTemperature)) return;
  draft.settings.temperature =
      random_.pick({0.25, 0.5, 0.6, 0.7, 1.5, 2.0, random_.log_uniform(0.125, 2)});
  const Range& range = terms_.subject.range(kTemperature);
  draft.settings.temperature = std::clamp(draft.settings.temperature, range.least, range.most);
}

void Drafter::add_cut(Draft& draft, Link cut, Edge edge) {
  if (!offers(cut)) return;
  const StepJudge judge(draft.row, draft.settings, Dtype::kF32, terms_);
  const Reading& reading = judge.readings().front();
  const std::vector<Mass>& logits = judge.row().logits;
  const std::size_t most = reading.basis().survivors;
  // The setting at which the number of kept tokens passes from `count` to one more.
  const auto edge_after = [&](std::size_t count) -> double {
    if (cut == kTopP) return static_cast<double>(reading.cumulative(count));
    if (count == logits.size()) return 0;
    return static_cast<double>(
        std::exp((logits[count] - logits[0]) / draft.settings.temperature_at(kMinP)));
  };
  const auto keeping = [&](std::size_t count, double part) {
    Settings settings = draft.settings;
    reference::rule_of(cut).set(
        settings, cut == kTopK ? static_cast<double>(count)
                               : std::lerp(edge_after(count - 1), edge_after(count), part));
    settings.top_p = std::max(settings.top_p, terms_.subject.range(kTopP).least);
    return settings;
  };
  const std::size_t least = edge == Edge::kNearlyMore ? 1 : 2;
  if (least >= most) return;
  const std::size_t count = random_.between(least, most - 1);
  const double near = random_.log_uniform(kNearestToEdge, 0.5);
  // Any threshold keeps the best token, so for that one the far end is worth a try too.
  const bool low = edge == Edge::kNearlyFewer || (count == 1 && random_.one_in(3));
  draft.settings = keeping(count, edge == Edge::kMiddle ? random_.uniform(0.2, 0.8)
                                  : low                 ? near
                                                        : 1 - near);
}

void Drafter::keep_only_best(Draft& draft) {
  std::vector<Link> ways;
  if (terms_.has(Feature::kGreedy)) ways.push_back(kTemperature);
  if (offers(kTopK)) ways.push_back(kTopK);
  if (offers(kTopP)) ways.push_back(kTopP);
  if (ways.empty()) return;
  const Link way = random_.pick(ways);
  reference::rule_of(way).set(draft.settings, way == kTemperature ? 0 : way == kTopK ? 1 : 0.0625);
}

void Drafter::turn_on(Link edit, Id token, bool lowers, Settings& settings) {
  const double size = random_.pick({0.1, 0.5, 1.0, 2.0, random_.uniform(0.05, 2)});
  const double penalty = lowers || !random_.one_in(4) ? size : -size;
  if (edit == kLogitBias) {
    settings.logit_bias = {{token, lowers ? size : -penalty}};
  } else {
    reference::rule_of(edit).set(settings,
                                 edit == kRepetitionPenalty ? std::exp2(penalty / 2) : penalty);
  }
}

Draft Drafter::close_race(Link edit, EnumSet<Link> other_edits, std::size_t repeats,
                          bool long_history) {
  std::vector<Id> ids = {0, 1, 2};
  random_.shuffle(ids);
  const Id edited = ids[0];
  const Id rival = ids[1];
  const Id bystander = ids[2];
  Draft draft{Values(ids.size()), all_off_};
  Settings& settings = draft.settings;
  other_edits.add(edit);
  for (const Link link : other_edits.members()) turn_on(link, edited, repeats > 0, settings);
  keep_only_best(draft);

  const std::vector<Link> penalties = (other_edits & kPenalties).members();
  const auto reads_it = [&](Link penalty) { return reads_prompt(penalty, settings.history); };
  if (repeats == 0 && !penalties.empty()) {
    settings.prompt_tokens.assign(random_.between(1, 3), edited);
    if (random_.one_in(2)) settings.prompt_tokens.push_back(bystander);
  }
  // The rival is in the prompt too, wherever that must make no difference.
  if (long_history && !penalties.empty()) {
    const std::int64_t window = settings.history.window;
    settings.prompt_tokens.resize(static_cast<std::size_t>(window > 0 ? window : 80), bystander);
    if (window > 0) settings.prompt_tokens.insert(settings.prompt_tokens.begin(), rival);
  } else if (repeats > 0 && std::none_of(penalties.begin(), penalties.end(), reads_it)) {
    settings.prompt_tokens = {rival};
  }

  draft.row[edited] = random_.sign() * random_.uniform(0.5, 3);
  Settings at_race = settings;
  at_race.output_tokens.assign(repeats, edited);
  const double level = reference::edited(draft.row, at_race)[edited];
  draft.row[rival] =
      level + random_.sign() * (1.25 * least_gap() + random_.log_uniform(0.002, 0.05));
  draft.row[bystander] = level - random_.uniform(2, 4);
  return draft;
}

}  // namespace nucert::harness
