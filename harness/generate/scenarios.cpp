// Scenarios: which requests an engine is given, and when.
#include <algorithm>

#include "harness/generate/recipe.h"
#include "harness/generate/steps.h"
#include "harness/generate/stored.h"
#include "harness/generate/table_model.h"
#include "harness/links/links.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

using Aim = ScenarioRecipe::Aim;

class ScenarioMaker {
 public:
  ScenarioMaker(const Recipe& recipe, const Terms& terms, Random& random)
      : recipe_(recipe),
        aim_(recipe.scenario.aim),
        terms_(terms),
        random_(random),
        model_(make_model()),
        theme_(choose_theme()) {}

  Trial make() {
    if (aim_ == Aim::kLateDraft) return {fitted(late_drafts())};
    if (theme_.features.has(Feature::kDrafts)) add_drafts();
    if (aim_ == Aim::kCounts) {
      add_counted_requests();
    } else if (aim_ == Aim::kCuts || aim_ == Aim::kWide) {
      add_request_for_cuts();
    } else if (aim_ == Aim::kPreempted && terms_.has(Feature::kPreemption)) {
      add_preempted_request();
    } else {
      if (aim_ == Aim::kCrowd) add_crowd();
      if (aim_ == Aim::kRepeats) add_repeating_request();
      follow_commands();
    }
    Trial trial = {fitted(scenario_)};
    if (EnumSet{Aim::kSeeds, Aim::kCrowd, Aim::kLong, Aim::kPreempted}.has(aim_))
      trial.push_back(fitted(under_another_script(trial.front().scenario)));
    return trial;
  }

 private:
  TableModel make_model() {
    const Description& subject = terms_.subject;
    const Form form{&terms_, Op::kScenario, Input::kLogits, random_.pick(subject.dtypes.members()),
                    subject.scans.members().front()};
    const std::size_t length = recipe_.length;
    switch (aim_) {
      case Aim::kWide:
        return make_wide_table(form, length, random_);
      case Aim::kLateDraft:
        return make_corridor(form, length, false);
      case Aim::kCounts:
        return make_table(form,
                          {length, random_.between(3, 5), random_.pick<std::size_t>({1, 1, 1, 2})},
                          random_);
      case Aim::kCuts:
        return make_table(form, {length, 6, 1, recipe_.shape == Shape::kLevels}, random_);
      default:
        return make_table(
            form, {.length = length, .ties = random_.one_in(12), .has_eos = wants_eos()}, random_);
    }
  }

  void add_drafts() {
    using enum Right;
    const bool long_steps = recipe_.scenario.long_steps;
    scenario_.draft_tokens = long_steps ? 8
                             : aim_ == Aim::kCounts || is_costly()
                                 ? random_.pick({1, 2, 2, 3})
                                 : random_.pick({1, 2, 2, 3, 3, 4, 5, 8});
    // Counts show nothing unless the two models differ.
    const Right right =
        long_steps ? kButTooSure
        : aim_ == Aim::kCounts
            ? random_.pick({kByChance, kByChance, kNever, kButTooSure})
            : random_.pick({kAlways, kAlways, kNever, kMostly, kMostly, kByChance, kButTooSure});
    scenario_.draft_rows = make_draft_rows(model_, right, random_);
  }

  // The other stops are strings, which a server does not hold back for min_tokens.
  bool wants_eos() const {
    return aim_ == Aim::kAny && (recipe_.scenario.features.has(Feature::kMinTokens) ||
                                 recipe_.seed % (recipe_.scenario.stops ? 2 : 5) == 0);
  }

  // Each token costs a whole row. So unless every row must be long, a long one gets a short script.
  bool is_costly() const {
    return model_.rows.front().size() > std::max<std::size_t>(terms_.subject.length_near(1), 2048);
  }

  Theme choose_theme() {
    Theme theme{.features = recipe_.scenario.features, .stops = recipe_.scenario.stops};
    if (!EnumSet{Aim::kCounts, Aim::kCuts, Aim::kWide}.has(aim_)) {
      // Those that are costly are few, so each has more on. Only long rows have large IDs, so they
      // have all that names a token.
      const std::size_t odds =
          is_costly() || aim_ == Aim::kLong ? 2 : random_.pick<std::size_t>({2, 3, 6});
      for (const Link link : kEdits.members()) theme.edits.add_if(link, random_.one_in(odds));
      for (const Feature feature : kScenarioFeatures.members())
        theme.features.add_if(feature, random_.one_in(odds));
      if (is_costly()) {
        theme.edits.add(Link::kLogitBias);
        theme.features |= {Feature::kStopTokenIds, Feature::kBadWords, Feature::kMinTokens};
      }
      // A stop would keep a long request from getting anywhere.
      if (aim_ == Aim::kLong || aim_ == Aim::kPreempted) {
        theme.features = theme.features - EnumSet{Feature::kStopTokenIds};
      } else {
        theme.stops = theme.stops || random_.one_in(odds);
      }
    }
    theme.edits = (theme.edits | recipe_.links) & kEdits & links_offered(terms_.subject);
    theme.features = theme.features & terms_.subject.features;
    if (model_.fixed != nullptr && model_.fixed->eos < 0)
      theme.features = theme.features - EnumSet{Feature::kMinTokens};
    return theme;
  }

  void add(ScenarioRequest request) {
    scenario_.script.push_back({Event::Kind::kAdd, scenario_.requests.size()});
    scenario_.requests.push_back(std::move(request));
  }

  void add_any_request(std::uint64_t seed) {
    using enum Spread;
    Random random(seed);
    RequestShape shape{aim_ == Aim::kSeeds
                           ? random.pick({kGreedy, kNarrow, kWide, kWide})
                           : random.pick({kGreedy, kGreedy, kGreedy, kNarrow, kNarrow, kWide}),
                       random.pick<std::size_t>({1, 1, 2, 3, 5}),
                       static_cast<std::int64_t>(random.between(aim_ == Aim::kSeeds ? 4 : 1, 12))};
    // Histories have windows of 20 or 64, and prompts are read in chunks.
    if (aim_ == Aim::kLong && !random.one_in(3)) {
      shape.prompt_length = random.pick<std::size_t>({2, 2, 17, 70, 300, 1100});
      shape.max_new_tokens = random.pick({24, 40, 70, 140, 300});
    }
    // The prompts of one step share a budget of tokens, so where each is split depends on the rest.
    if (aim_ == Aim::kSeeds && recipe_.seed % 3 == 0) shape.prompt_length = random.between(1, 1100);
    if (is_costly()) shape.max_new_tokens = random.pick({2, 3});
    ScenarioRequest request = make_request(model_, theme_, shape, random);
    // Engines cache by the prompt, the grammar or the settings, so some requests share a part.
    if (!scenario_.requests.empty() && random.one_in(4)) {
      const ScenarioRequest other = random.pick(scenario_.requests);
      const std::vector<Id> prompt = random.pick({other, request}).settings.prompt_tokens;
      if (random.one_in(2))
        request = {other.settings, random.pick({other, request}).seed,
                   std::max(request.max_new_tokens, other.constraints.min_tokens),
                   other.constraints};
      request.settings.prompt_tokens = prompt;
    }
    add(std::move(request));
  }

  void follow_commands() {
    const std::size_t first = scenario_.requests.size();
    for (const Event command : recipe_.scenario.commands) {
      const std::size_t added = scenario_.requests.size();
      if (command.kind == Event::Kind::kAdd) {
        if (!is_costly() || added < 2) add_any_request(recipe_.seed ^ command.number);
      } else if (command.kind == Event::Kind::kStep) {
        scenario_.script.push_back({command.kind, command.number * (aim_ == Aim::kLong ? 12 : 1)});
      } else if (command.number < added - first &&
                 (command.kind == Event::Kind::kRemove || terms_.has(Feature::kPreemption))) {
        // Any request that was there before the commands may be the one too.
        scenario_.script.push_back(
            {command.kind, first > 0 ? random_.below(added) : command.number});
      }
    }
    if (scenario_.requests.empty()) add_any_request(recipe_.seed);
  }

  // Just past the sizes at which engines change kernels, grow their buffers or fill a bitmask.
  void add_crowd() {
    const std::size_t size = random_.pick<std::size_t>({9, 9, 18, 18, 34, 34, 66, 130, 260});
    for (std::size_t count = 0; count < size; ++count) add_any_request(random_.next());
    scenario_.script.push_back({Event::Kind::kStep, 1});
  }

  void add_request_for_cuts() {
    const bool greedy = recipe_.temperature == TemperatureKind::kGreedy;
    ScenarioRequest request = make_request(
        model_, theme_, {greedy ? Spread::kGreedy : Spread::kWide, 1, recipe_.draws}, random_);
    for (const Link link : (recipe_.links - kEdits).members())
      turn_on_for_table(link, request.settings, model_, random_);
    // A low temperature or a tight cut would leave too little weight in the tail.
    if (aim_ == Aim::kWide) {
      request.settings = {.prompt_tokens = request.settings.prompt_tokens};
      // A shortlist loses less of a shorter row, which takes more tokens to see.
      if (model_.rows.front().size() < recipe_.length) request.max_new_tokens *= 4;
      if (recipe_.links.has(Link::kTopK)) {
        request.settings.top_k = std::min<std::int64_t>(1000, std::ssize(model_.rows.front()) / 2);
      } else {
        request.settings.top_p = random_.pick({0.9, 0.95});
      }
    }
    // A change of weights shows sooner where it is large.
    if (recipe_.links.has(Link::kTemperature))
      request.settings.temperature = random_.pick({0.3, 0.4, 4.0});
    add(std::move(request));
  }

  // Counts may be held in 8 bits. On a table of two tokens, one of them comes 300 times.
  void add_repeating_request() {
    ScenarioRequest request = make_request(model_, {}, {Spread::kGreedy, 1, 600}, random_);
    for (const Link link : recipe_.links.members())
      turn_on_for_table(link, request.settings, model_, random_);
    add(std::move(request));
  }

  void add_preempted_request() {
    ScenarioRequest request = make_request(
        model_, theme_,
        {random_.pick({Spread::kGreedy, Spread::kNarrow}), random_.between(1, 24), 44}, random_);
    add(std::move(request));
    add_any_request(random_.next());
    preempt_first_request(scenario_.requests[0].max_new_tokens, 1);
  }

  void preempt_first_request(std::int64_t times, std::size_t steps_between) {
    for (; times > 0; --times)
      scenario_.script.insert(scenario_.script.end(),
                              {{Event::Kind::kStep, steps_between}, {Event::Kind::kPreempt, 0}});
  }

  // One whose first row leaves something to count.
  ScenarioRequest request_to_count(std::int64_t length) {
    // Cuts give the draft and the target other supports, where a wrong rule has its largest bias.
    const bool wide = random_.one_in(scenario_.draft_tokens > 0 ? 4 : 2);
    const Spread spread = wide ? Spread::kWide : Spread::kNarrow;
    for (int tries = 0;; ++tries) {
      ScenarioRequest request = make_request(model_, theme_, {spread, 1, length}, random_);
      const Values row = reference::masked(model_.rows.front(), request.constraints, 0, {});
      if (tries == 8 || reference::PlainStep<double>(row, request.settings).nucleus().size() > 1)
        return request;
    }
  }

  // A few long requests show what is wrong within a request, and many short ones show what is wrong
  // at its start or its end. They come in waves, with a greedy request among each.
  void add_counted_requests() {
    const auto length =
        recipe_.scenario.long_steps ? 400 : random_.pick<std::int64_t>({400, 400, 400, 400, 2, 5});
    const std::size_t wave = random_.pick<std::size_t>({4, 8});
    if (length < 16 && random_.one_in(2)) theme_.edits = links_offered(terms_.subject) & kPenalties;
    ScenarioRequest request = request_to_count(length);
    // Seeds that are neighbours, or the same in their low 16 bits, or any.
    const auto stride = random_.pick<std::int64_t>({1, 1, 1 << 16, 0, 0});
    const std::int64_t first_seed = choose_seed(random_) / 2;
    for (std::int64_t count = 0; count * length < recipe_.draws / (length < 16 ? 2 : 1); ++count) {
      if (count % wave == 0 && count > 0) {
        scenario_.script.push_back({Event::Kind::kStep, random_.between(1, length)});
        if (terms_.has(Feature::kPreemption))
          scenario_.script.push_back({Event::Kind::kPreempt, scenario_.requests.size() - 1});
        add(make_request(model_, {}, {Spread::kGreedy, 1, 3}, random_));
      }
      request.seed = stride > 0 ? first_seed + count * stride
                                : static_cast<std::int64_t>(random_.below(INT32_MAX));
      if (theme_.features.has(Feature::kUnseeded)) request.seed.reset();
      add(request);
      // A generator that starts again at each preemption then has a period.
      if (count == 0 && length > 16 && terms_.has(Feature::kPreemption))
        preempt_first_request(length / 16, 16);
    }
  }

  // At the end of a corridor, the random token is the last draft of a step. One more token is due,
  // since an engine may draft no further than the limit. With no corridor every draft is random,
  // and a step that accepts one against the odds shows what that does to the next.
  Scenario late_drafts() {
    const bool corridor = model_.rows.size() > 1;
    scenario_.draft_tokens = corridor ? std::ssize(model_.rows) : 4;
    scenario_.draft_rows = make_corridor(model_.form, recipe_.length, true).rows;
    const std::int64_t length = corridor ? scenario_.draft_tokens + 1 : 400;
    for (std::size_t count = 1; count <= recipe_.draws / (corridor ? 1 : 50); ++count) {
      add({.settings = {.prompt_tokens = {0}},
           .seed = static_cast<std::int64_t>(random_.below(INT32_MAX)),
           .max_new_tokens = length});
      if (count % 8 == 0)
        scenario_.script.push_back({Event::Kind::kStep, static_cast<std::size_t>(length)});
    }
    return scenario_;
  }

  // One request alone, or all of them at once in the opposite order.
  Scenario under_another_script(Scenario scenario) {
    const std::size_t size = scenario.requests.size();
    if (aim_ == Aim::kSeeds && random_.one_in(2)) return scenario.alone(random_.below(size));
    scenario.script.clear();
    for (std::size_t request = size; request-- > 0;) {
      scenario.script.push_back({Event::Kind::kAdd, request});
      // A crowd is compared with batches that are small.
      if (aim_ == Aim::kCrowd) scenario.script.push_back({Event::Kind::kStep, 6});
    }
    return scenario;
  }

  // Edits may take a logit beyond what the subject declares, and are then left out.
  Case fitted(Scenario scenario) const {
    Case made{.op = Op::kScenario,
              .dtype = model_.form.dtype,
              .rows = model_.rows,
              .scenario = std::move(scenario)};
    for (const bool with_edits : {true, false}) {
      for (ScenarioRequest& request : made.scenario.requests) {
        for (const Link link : with_edits ? std::vector<Link>() : kEdits.members())
          reference::turn_off(link, request.settings);
        request.settings = model_.form.conformed(std::move(request.settings));
      }
      if (std::optional<Case> taken = fit_to_subject(made, terms_)) return std::move(*taken);
    }
    return made;
  }

  const Recipe& recipe_;
  Aim aim_;
  const Terms& terms_;
  Random& random_;
  TableModel model_;
  Theme theme_;
  Scenario scenario_;
};

Trial make_scenario(const Recipe& recipe, const Terms& terms, Random& random) {
  return ScenarioMaker(recipe, terms, random).make();
}

}  // namespace

constinit const Structure Structure::kScenario = {
    make_scenario,
    [](const Recipe&, const Description& subject) { return subject.takes_scenarios(); }};

}  // namespace nucert::harness
