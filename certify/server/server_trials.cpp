#include "certify/server/server_trials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "certify/server/drafts.h"
#include "certify/server/forcing.h"
#include "certify/subjects/reference_subject.h"
#include "harness/deviations/fitted_mistakes.h"
#include "harness/generate/stored.h"
#include "harness/judge/assessment.h"
#include "harness/judge/passed_step.h"
#include "harness/judge/streams.h"
#include "harness/links/links.h"
#include "properties/properties.h"

namespace nucert::harness {
namespace {

using enum Link;
using diagnose::Deviation;
using diagnose::Deviations;
using Edge = Drafter::Edge;

// Of the cases that a property needs, at each effort. The tenth extra is for those that a server's
// own random numbers keep from counting.
constexpr std::array<double, 4> kShareOfNeed = {0.2, 1.1, 4, 16};
// A case asks for the first of these that is enough, and is dropped if none is.
constexpr std::size_t kTokenCounts[] = {8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384};
constexpr int kAttempts = 60;

class TrialMaker {
 public:
  TrialMaker(const Terms& terms, const Offer& offer, Properties unreachable, Effort effort,
             std::uint64_t seed)
      : terms_(terms),
        offer_(offer),
        unreachable_(unreachable),
        share_(kShareOfNeed.at(static_cast<std::size_t>(effort))),
        random_(seed) {}

  ForcedTrials make() {
    for (const auto& [property, link] : {std::pair{Property::kNucleusMinimality, kTopP},
                                         {Property::kTopK, kTopK},
                                         {Property::kMinP, kMinP}})
      fill(property, [this, cut = link](std::size_t turn) { return beside_edge(cut, turn); });
    for (const auto& [property, link] : {std::pair{Property::kLogitBias, kLogitBias},
                                         {Property::kRepetitionPenalty, kRepetitionPenalty},
                                         {Property::kPresencePenalty, kPresencePenalty},
                                         {Property::kFrequencyPenalty, kFrequencyPenalty}})
      fill(property, [this, edit = link](std::size_t turn) {
        return close_race(edit, turn % 2 == 1, turn / 2);
      });
    fill(Property::kDrawPerStep, [&](std::size_t turn) {
      return close_race(random_.pick((links_offered(terms_.subject) & kPenalties).members()), true,
                        turn);
    });
    fill(Property::kTemperature, [&](std::size_t) { return tempered(); });
    fill(Property::kGreedy, [&](std::size_t) { return greedy(); });
    fill(Property::kLinkOrder, [&](std::size_t turn) { return two_links(turn); });
    fill(Property::kLogProbability, [&](std::size_t turn) { return with_logprobs(turn); });
    if (!offer_.tables) {
      fill(Property::kEosStop, [&](std::size_t turn) { return loop_to_eos(turn); });
      fill(Property::kLengthLimit, [&](std::size_t turn) { return loop_to_limit(turn); });
    }
    fill(Property::kRepeatability, [&](std::size_t turn) { return asked_again(turn); });
    for (const Cell cell : cells_for(terms_)) add([&] { return everyday(cell); });
    add_faint_cuts();
    add_streams();
    const std::size_t hidden_top_k = add_longest_row();
    return {std::move(trials_), hidden_top_k};
  }

 private:
  using MaybeTrial = std::optional<Trial>;

  std::size_t scaled(double count) const {
    return static_cast<std::size_t>(std::ceil(count * share_));
  }
  std::size_t longest() const { return std::min(terms_.subject.most_vocab, kUsualTokens); }
  bool has_batches() const { return terms_.subject.ops.has(Op::kBatch); }

  // The properties that a right answer to the trial would count for.
  Properties tested_by(const Trial& trial) {
    return assess(trial, ask(reference_, trial), terms_, all_properties()).reached;
  }

  bool add(const std::function<MaybeTrial()>& make_one) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (MaybeTrial trial = make_one()) {
        trials_.push_back(std::move(*trial));
        return true;
      }
    }
    return false;
  }

  // Adds trials until enough of them count for the property. If rows are forced too loosely for
  // that, it gives up, and the verdict says that too few cases reached the property.
  void fill(Property property, const std::function<MaybeTrial(std::size_t turn)>& make_one) {
    if (unreachable_.has(property) || ruled_out(property, terms_)) return;
    const auto least = static_cast<double>(info(property).least_cases);
    // Even a smoke test must check top-p, so that gets at least a quick run's share.
    const double floor = property == Property::kNucleusMinimality ? kShareOfNeed[1] * least : 0;
    const std::size_t wanted = std::max(scaled(least), static_cast<std::size_t>(std::ceil(floor)));
    std::size_t have = 0;
    for (std::size_t turn = 0; have < wanted && turn < 8 * wanted; ++turn) {
      if (add([&] { return make_one(turn); }) && tested_by(trials_.back()).has(property)) ++have;
    }
  }

  // Engines have one kernel for requests with a seed and another for those without.
  std::int64_t any_seed() { return random_.one_in(2) ? seed() : no_seed(); }
  std::int64_t seed() {
    return offer_.seeds ? static_cast<std::int64_t>(random_.below(INT32_MAX)) : no_seed();
  }
  // Each differs, so that the judge expects no two such cases to get the same tokens.
  std::int64_t no_seed() { return --last_unseeded_; }

  static Case sample(const Draft& draft, std::size_t count, std::int64_t seed) {
    return {.op = Op::kSampleSeeded,
            .settings = draft.settings,
            .rows = {draft.row},
            .seed = seed,
            .count = static_cast<std::int64_t>(count)};
  }

  Case loop(const Draft& draft, std::size_t steps) {
    return {.op = Op::kGenerateSeeded,
            .settings = draft.settings,
            .rows = std::vector(steps, draft.row),
            .seed = any_seed(),
            .eos_token_id = static_cast<Id>(draft.row.size()),
            .max_new_tokens = static_cast<std::int64_t>(steps)};
  }

  // Log-probabilities are asked for only where they are the point, so a fault in them spoils no
  // more.
  MaybeTrial fitted(const Trial& cases, bool logprobs = false) const {
    Trial trial;
    for (const Case& request : cases) {
      std::optional<Case> one = fit_to_subject(request, terms_);
      if (!one) return std::nullopt;
      for (Case& member : one->members()) {
        if (!logprobs) member.settings.logprobs.reset();
      }
      trial.push_back(std::move(*one));
    }
    return trial;
  }

  // The table's mistake that this waiver names, if the subject could make it.
  Deviations mistake(std::string_view waiver) const {
    const auto found = std::ranges::find(mistakes_, waiver,
                                         [](const Deviation& one) { return waiver_of(one.cause); });
    return found == mistakes_.end() ? Deviations() : Deviations{*found};
  }

  // The draft, with enough tokens that a sampler with any one of these mistakes must fail.
  MaybeTrial sized(const Draft& draft, const Deviations& mistakes) {
    MaybeTrial trial = fitted({sample(draft, 1, any_seed())});
    if (!trial || mistakes.empty()) return std::nullopt;
    Case& request = trial->front();
    std::vector<Settings> mistaken;
    for (const Deviation& one : mistakes)
      mistaken.push_back(one.change(diagnose::as_asked({request}, terms_)).front().settings);
    StepJudge judge(request.rows.front(), request.settings, request.dtype, terms_);
    for (const std::size_t count : kTokenCounts) {
      const std::vector<Id> tokens(count);
      const Observation seen{
          Observation::Kind::kSupport, tokens, {}, count < kLeastDraws ? 0 : count};
      PassedStep step(judge, seen);
      request.count = static_cast<std::int64_t>(count);
      if (std::ranges::all_of(mistaken, [&](const Settings& wrong) { return step.exposes(wrong); }))
        return trial;
    }
    return std::nullopt;
  }

  Draft with_cut(std::size_t length, Link cut, Edge edge, bool tempered) {
    const bool steep = edge == Edge::kNearlyMore && length <= 8 && random_.one_in(2);
    Draft draft = drafter_.plain(length, steep ? random_.uniform(2, 5) : random_.uniform(0.4, 2));
    if (tempered) drafter_.add_temperature(draft);
    drafter_.add_cut(draft, cut, edge);
    return draft;
  }

  MaybeTrial beside_edge(Link cut, std::size_t turn) {
    const std::size_t length = turn % 8 == 4 ? random_.between(9, 128) : random_.between(3, 8);
    const Edge edge = turn % 2 == 0 ? Edge::kNearlyMore : Edge::kNearlyFewer;
    const Draft draft = with_cut(length, cut, edge, turn % 3 == 2);
    if (!reference::is_on(cut, draft.settings)) return std::nullopt;
    const std::string off_by_one = with_hyphens(diagnose::text_of(cut)) + "-off-by-one=";
    Deviations mistakes = mistake(cut == kTopP ? "extra-token" : off_by_one + "1");
    if (edge == Edge::kNearlyFewer)
      mistakes.push_back(
          mistake(cut == kTopP ? "crossing-token-dropped" : off_by_one + "-1").at(0));
    return sized(draft, mistakes);
  }

  MaybeTrial close_race(Link edit, bool prefer_loop, std::size_t turn) {
    const bool prompts = !offer_.neutral.prompt.empty();
    // One that reads only the output gets a prompt now and then, which it must not read.
    const bool in_loop =
        offer_.every_step_is_known() && edit != kLogitBias &&
        (prefer_loop || !prompts || (!reads_prompt(edit, terms_.subject.history) && turn % 4 != 0));
    const EnumSet<Link> others =
        turn % 3 == 2 ? links_offered(terms_.subject) & kEdits : EnumSet<Link>();
    const std::size_t repeats = !in_loop                    ? 0
                                : edit == kFrequencyPenalty ? random_.between(1, 3)
                                                            : 1;
    const bool long_history = offer_.every_step_is_known() && !in_loop && turn % 8 == 4;
    const Draft draft = drafter_.close_race(edit, others, repeats, long_history);
    return fitted({in_loop ? loop(draft, repeats + 3) : sample(draft, 1, any_seed())});
  }

  // A temperature moves mass fastest between one token and many that weigh as much together.
  MaybeTrial tempered() {
    Draft draft = drafter_.plain(2, 1);
    drafter_.add_temperature(draft);
    const double temperature = draft.settings.temperature;
    const std::size_t length = std::min(random_.between(8, 48), longest());
    draft = drafter_.heavy_and_light(
        length, std::log(static_cast<double>(length)) * std::sqrt(temperature));
    draft.settings.temperature = temperature;
    return sized(draft, mistake("ignored-setting=temperature"));
  }

  MaybeTrial greedy() {
    Draft draft = drafter_.plain(3, 5 * drafter_.least_gap() + random_.log_uniform(0.004, 1));
    draft.settings.temperature = 0;
    return sized(draft, {diagnose::fixed_temperature(1)});
  }

  // The order of the edits shows in the races that have them all.
  MaybeTrial two_links(std::size_t turn) {
    constexpr std::array<std::pair<Link, Link>, 4> kPairs = {
        {{kTemperature, kTopP}, {kTopK, kTopP}, {kTemperature, kMinP}, {kMinP, kTopP}}};
    const auto [first, second] = kPairs.at(turn % kPairs.size());
    if (!drafter_.offers(first) || !drafter_.offers(second)) return std::nullopt;
    Draft draft = drafter_.plain(random_.between(4, 7), random_.uniform(1, 3));
    if (first == kTemperature) {
      drafter_.add_temperature(draft);
    } else {
      drafter_.add_cut(draft, first, Edge::kMiddle);
    }
    drafter_.add_cut(draft, second, random_.pick({Edge::kMiddle, Edge::kNearlyMore}));
    const Chain& chain = draft.settings.chain;
    const Chain moved = chain.moved(chain.position(first), chain.position(second));
    return sized(draft, {diagnose::reordering({}, {moved.begin(), moved.end()})});
  }

  MaybeTrial with_logprobs(std::size_t turn) {
    const Draft draft = with_cut(random_.between(3, 6), random_.pick({kTopK, kTopP, kMinP}),
                                 Edge::kMiddle, turn % 2 == 0);
    const bool in_loop = offer_.every_step_is_known() && turn % 3 == 0;
    return fitted({in_loop ? loop(draft, 6) : sample(draft, turn % 4 == 1 ? 3 : 1, any_seed())},
                  true);
  }

  MaybeTrial loop_to_eos(std::size_t turn) {
    Draft draft = drafter_.plain(random_.between(2, 3), 1);
    const std::size_t eos = random_.below(draft.row.size());
    // On a model that heeds its context, EOS is sure to come only if it comes first.
    const bool at_once = !offer_.every_step_is_known() && turn % 8 != 0;
    draft.row[eos] = *std::max_element(draft.row.begin(), draft.row.end()) + (at_once ? 8 : 0.25);
    Case request = loop(draft, random_.between(8, 20));
    request.eos_token_id = static_cast<Id>(eos);
    return fitted({request});
  }

  // A limit that is lost falls back to 16 on most servers.
  MaybeTrial loop_to_limit(std::size_t turn) {
    const std::size_t steps = turn % 16 == 3 ? random_.between(15, 70) : random_.between(1, 6);
    return fitted({loop(drafter_.plain(offer_.every_step_is_known() ? 3 : 1, 1), steps)});
  }

  // Requests with other settings, for a batch.
  std::vector<Case> neighbours(std::size_t count, std::size_t length, std::size_t tokens,
                               bool seeded) {
    std::vector<Case> requests;
    while (requests.size() < count) {
      const Link cut = random_.pick({kTopP, kTopP, kTopK, kMinP});
      Draft draft = with_cut(length, cut, Edge::kNearlyMore, random_.one_in(2));
      if (seeded && terms_.has(Feature::kGreedy) && random_.one_in(8))
        draft.settings.temperature = 0;
      requests.push_back(sample(draft, tokens, seeded ? any_seed() : no_seed()));
    }
    return requests;
  }

  // One request twice, again after another, and then among others. Looser rows need more tokens.
  MaybeTrial asked_again(std::size_t turn) {
    const std::size_t length = random_.between(3, 4);
    const std::size_t tokens = random_.pick<std::size_t>({24, 24, 32, 64});
    // SGLang takes another path if no request of a batch has a cut, so some have none.
    const Case same = sample(turn % 3 == 1 ? drafter_.plain(length, 1)
                                           : with_cut(length, kTopP, Edge::kMiddle, turn % 2 == 0),
                             tokens, seed());
    Trial cases = {same, same, neighbours(1, length, 8, true).front(), same};
    if (has_batches()) {
      cases.push_back({.op = Op::kBatch, .requests = neighbours(2, length, tokens, true)});
      cases.back().requests.push_back(same);
      random_.shuffle(cases.back().requests);
    }
    const MaybeTrial trial = fitted(cases);
    const Properties tested = trial ? tested_by(*trial) : Properties();
    return tested.has(Property::kRepeatability) ? trial : std::nullopt;
  }

  MaybeTrial everyday(Cell cell) {
    const std::size_t least = kNucleusClassStarts.at(cell.nucleus);
    const double drop = cell.nucleus == 0 ? random_.uniform(2, 8) : random_.uniform(0.5, 3);
    Draft draft = drafter_.plain(random_.between(2 * least + 2, 7 * least), drop);
    if (cell.links == Cell::Links::kTemperature) drafter_.add_temperature(draft);
    if (cell.links == Cell::Links::kTopK)
      draft.settings.top_k = static_cast<Id>(draft.row.size() * 7 / 8);
    if (cell.links == Cell::Links::kFurther) {
      if (drafter_.offers(kMinP)) draft.settings.min_p = 0.05;
      if (drafter_.offers(kLogitBias)) draft.settings.logit_bias = {{0, -1}};
    }
    draft.settings.top_p = random_.pick(everyday_top_p(terms_.subject));
    const std::optional<Cell> reached =
        cell_of(StepJudge(draft.row, draft.settings, Dtype::kF32, terms_));
    return reached && reached->index() == cell.index() ? sized(draft, mistake("no-cut"))
                                                       : std::nullopt;
  }

  // The usual settings cut little, so a long tail has to carry the mass that they cut or keep.
  void add_faint_cuts() {
    for (std::size_t turn = 0; turn < scaled(5.4); ++turn) {
      add([&] {
        const double min_p = std::array{0.05, 0.01, 0.1}.at(turn % 3);
        const double factor = turn % 2 == 0 ? 1.3 : 0.95;
        Draft draft = drafter_.heavy_and_light(longest(), -std::log(min_p * factor));
        draft.settings.min_p = min_p;
        if (!drafter_.offers(kMinP)) return MaybeTrial();
        return sized(draft, turn % 2 == 0 ? Deviations{diagnose::hidden_min_p(2 * min_p, form_)}
                                          : mistake("ignored-setting=min_p"));
      });
      add([&] {
        Draft draft = drafter_.plain(longest(), 0.5);
        draft.settings.top_p = std::array{0.95, 0.9, 0.98}.at(turn % 3);
        return drafter_.offers(kTopP) ? sized(draft, mistake("no-cut")) : std::nullopt;
      });
    }
  }

  // A flat row with no cut. Returns the largest top-k that it would show.
  std::size_t add_longest_row() {
    const std::size_t length = terms_.subject.most_vocab;
    for (std::size_t eighths = 7; eighths > 0; --eighths) {
      const Deviation top_k = diagnose::hidden_top_k(length * eighths / 8, 0, form_);
      if (MaybeTrial trial = sized(drafter_.plain(length, 0.25), {top_k})) {
        trials_.push_back(std::move(*trial));
        return length * eighths / 8;
      }
    }
    return 0;
  }

  // One token against all the others, which shows a cut that nobody asked for, and a temperature
  // that is off by a tenth.
  Draft widest(double temperature, double light_mass) {
    if (!drafter_.offers(kTemperature)) temperature = 1;
    Draft draft = drafter_.heavy_and_light(
        longest(), temperature * std::log(static_cast<double>(longest()) / light_mass));
    draft.settings.temperature = temperature;
    return draft;
  }

  // A pair of streams has about as many pairs of tokens as each has tokens, and the properties of
  // independence need 2,000 pairs. All of these together give the 20,000 draws of `frequencies`.
  void add_streams() {
    constexpr std::size_t kStream = 512;
    const auto balanced = [&] { return drafter_.plain(random_.between(3, 5), 1); };
    for (std::size_t turn = 0; turn < scaled(3.6); ++turn) {
      // 0 is often taken to mean "no seed", and each pair differs in a bit that a narrow seed
      // loses.
      const std::int64_t first = turn == 0 ? 0 : seed();
      const std::int64_t second =
          first ^ (std::int64_t{1} << (turn % 2 == 0 ? 0 : random_.between(16, 30)));
      add([&] {
        const Draft draft = balanced();
        return offer_.seeds
                   ? fitted({sample(draft, kStream, first), sample(draft, kStream, second)})
                   : fitted({sample(draft, kStream, no_seed()), sample(draft, kStream, no_seed())});
      });
    }
    for (std::size_t turn = 0; has_batches() && turn < scaled(1.8); ++turn) {
      add([&] {
        const Draft draft = balanced();
        Case batch{.op = Op::kBatch};
        while (batch.requests.size() < 3)
          batch.requests.push_back(sample(draft, kStream, turn % 2 == 0 ? no_seed() : seed()));
        return fitted({batch});
      });
      add([&] { return fitted({{.op = Op::kBatch, .requests = neighbours(8, 5, 16, false)}}); });
    }
    if (offer_.ignored_choices > 0) {
      add([&] {
        return fitted(
            {sample(with_cut(4, kTopP, Edge::kMiddle, false), offer_.ignored_choices, seed())});
      });
    }
    // A smoke test has a quarter of the tokens here, and the larger efforts have more such trials.
    const std::size_t tokens = share_ < 1 ? kStream : 4 * kStream;
    for (std::size_t round = 0; round < scaled(0.9); ++round) {
      add([&] { return fitted({sample(widest(1, 1), 2 * tokens, no_seed())}); });
      add([&] { return fitted({sample(widest(0.8, 1), tokens, seed())}); });
      add([&] { return fitted({sample(widest(1.25, 1), tokens, any_seed())}); });
      add([&] { return fitted({sample(widest(1, 0.125), kStream, seed())}); });
    }
  }

  const Terms& terms_;
  const Offer& offer_;
  Properties unreachable_;
  double share_;
  Random random_;
  Drafter drafter_{terms_, random_};
  Form form_{&terms_, Op::kSampleSeeded, Input::kLogits, Dtype::kF32, Scan::kRank};
  Deviations mistakes_ = diagnose::step_deviations(form_);
  ReferenceSubject reference_;
  std::int64_t last_unseeded_ = 0;
  std::vector<Trial> trials_;
};

}  // namespace

ForcedTrials forced_trials(Terms terms, const Offer& offer, Properties unreachable, Effort effort,
                           std::uint64_t seed) {
  Description& subject = terms.subject;
  if (!sees_forced_row(subject.chain.value_or(Chain())))
    subject.features = subject.features - EnumSet{Feature::kRepetitionPenalty};
  return TrialMaker(terms, offer, unreachable, effort, seed).make();
}

}  // namespace nucert::harness
