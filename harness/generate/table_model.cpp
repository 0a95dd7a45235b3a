#include "harness/generate/table_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "harness/generate/steps.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// A million such tokens weigh under 1e-7 together.
constexpr double kDeadLogit = -32;

std::vector<Id> choose_live(std::size_t length, std::size_t most, Random& random) {
  std::vector<Id> live(length);
  std::iota(live.begin(), live.end(), 0);
  random.shuffle(live);
  if (length <= most) return live;
  live.resize(most);
  // IDs are cut short at a power of two, so most of them lie above the largest.
  const auto power = static_cast<Id>(std::bit_floor(length - 1));
  for (Id& token : std::span(live).first(most * 3 / 4)) {
    const Id high = power + static_cast<Id>(random.below(length - power));
    if (std::ranges::count(live, high) == 0) token = high;
  }
  // Loops and bitmasks go wrong at the ends of the row, and at the last bit of a word.
  for (const Id edge : {static_cast<Id>(length) - 1, Id{0}, Id{31}}) {
    if (edge < static_cast<Id>(length) && std::ranges::count(live, edge) == 0 && !random.one_in(3))
      live[random.between(most / 2, most - 1)] = edge;
  }
  return live;
}

bool is_alive(double logit) { return logit > kDeadLogit; }

// One of the subject's own tables, at random among those that are the least unlike what is wanted.
TableModel choose_fixed(const Form& form, const std::function<double(const FixedTable&)>& distance,
                        Random& random) {
  std::map<double, std::vector<const FixedTable*>> by_distance;
  for (const FixedTable& table : *form.terms->subject.tables)
    by_distance[distance(table)].push_back(&table);
  const FixedTable* const table = random.pick(by_distance.begin()->second);
  TableModel model{form, table->rows, {}, table};
  for (Id token = 0; token < std::ssize(table->rows.back()); ++token) {
    if (is_alive(table->rows.back()[token]) && token != table->eos) model.live.push_back(token);
  }
  random.shuffle(model.live);
  return model;
}

bool is_corridor(const FixedTable& table) {
  return std::ranges::count_if(table.rows.front(), is_alive) == 1;
}

// Quarters, which every dtype holds. They lie on both sides of 0, where a penalty changes its rule.
Values ladder_row(const TableModel& model, std::size_t length, bool ties, Random& random) {
  std::vector<Id> order = model.live;
  random.shuffle(order);
  Sketch logits(length, kDeadLogit);
  double logit = random.pick({2.0, 1.0, 4.0, -0.5});
  for (const Id token : order) {
    logits[token] = logit;
    logit -= ties && random.one_in(2) ? 0 : random.pick({0.25, 0.5, 0.5, 0.75, 1.0});
  }
  return model.form.row_from(logits, 1);
}

// The tokens that greedy decoding would give, as far as any mask or stop is aimed.
std::vector<Id> likeliest_path(const TableModel& model, const ScenarioRequest& request) {
  constexpr std::int64_t kLongestPath = 80;
  std::vector<Id> path;
  for (Settings settings = request.settings;
       std::ssize(path) < std::min(request.max_new_tokens, kLongestPath);
       settings.output_tokens = path) {
    const Id last = request.last_token(path);
    const Values row = reference::edited(reference::masked(reference::entry_after(model.rows, last),
                                                           request.constraints, last, path),
                                         settings);
    path.push_back(std::ranges::max_element(row) - row.begin());
  }
  return path;
}

// Aims masks and stops at the tokens that would otherwise come.
class ConstraintAimer {
 public:
  ConstraintAimer(const TableModel& model, ScenarioRequest& request, Random& random)
      : model_(model), request_(request), constraints_(request.constraints), random_(random) {}

  void add_grammar(bool may_force) {
    // One entry would not show which token the grammar's state follows.
    const std::size_t entries = random_.pick<std::size_t>({1, 2, 3, 5, 7});
    const std::size_t odds = random_.between(2, 4);
    for (std::size_t entry = 0; entry < entries; ++entry) {
      std::vector<Id>& allowed = constraints_.grammar.emplace_back();
      const Id sure = may_force ? random_.pick(model_.live) : spare();
      for (const Id token : model_.live) {
        if (token == sure || random_.below(5) < odds - 1) allowed.push_back(token);
      }
      std::ranges::sort(allowed);
    }
  }

  // The word may begin in the prompt, where it must not count, or just miss.
  void add_bad_word() {
    std::vector<Id> said = request_.settings.prompt_tokens;
    const std::vector<Id> path = likeliest_path(model_, request_);
    const std::size_t end = said.size() + random_.between(1, path.size());
    said.insert(said.end(), path.begin(), path.end());
    const std::size_t size = std::min(end, random_.pick<std::size_t>({1, 2, 2, 2, 3, 3, 4, 6, 9}));
    std::vector<Id> word(said.data() + end - size, said.data() + end);
    if (random_.one_in(6)) word.front() = random_.pick(model_.live);
    if (word.back() != spare()) constraints_.bad_words.push_back(std::move(word));
  }

  void add_stops(bool eos, std::size_t others, bool min_tokens) {
    const std::vector<Id> path = likeliest_path(model_, request_);
    const auto choose = [&] { return random_.pick(random_.one_in(4) ? model_.live : path); };
    const auto may_stop = [&](Id token) { return !min_tokens || token != spare(); };
    if (const Id token = choose(); eos && may_stop(token)) constraints_.eos_token_id = token;
    if (model_.fixed != nullptr && model_.fixed->eos >= 0)
      constraints_.eos_token_id = model_.fixed->eos;
    for (std::size_t count = 0; count < others; ++count) {
      const Id token = choose();
      if (may_stop(token) && !constraints_.stops_at(token))
        constraints_.stop_token_ids.push_back(token);
    }
    if (!min_tokens) return;
    const std::int64_t first_stop =
        std::ranges::find_if(path, [&](Id token) { return constraints_.stops_at(token); }) -
        path.begin();
    const auto anywhere = static_cast<std::int64_t>(random_.between(1, request_.max_new_tokens));
    constraints_.min_tokens =
        std::min(random_.pick({first_stop, first_stop + 1, anywhere}), request_.max_new_tokens);
  }

 private:
  Id spare() const { return model_.live.front(); }

  const TableModel& model_;
  ScenarioRequest& request_;
  Constraints& constraints_;
  Random& random_;
};

// Distinct ones, and fewer if the row has too few.
std::vector<Id> dead_tokens(const TableModel& model, std::size_t most, Random& random) {
  std::set<Id> dead;
  for (std::size_t tries = 0; tries < most; ++tries)
    dead.insert(static_cast<Id>(random.below(model.rows.front().size())));
  for (const Id token : model.live) dead.erase(token);
  return {dead.begin(), dead.end()};
}

// Engines keep these lists in buffers of a fixed size, so entries that do nothing are put among
// those that matter. The sizes are within vLLM's limits of 128, and OpenAI's of 300 biases.
void pad_lists(ScenarioRequest& request, const TableModel& model, Random& random) {
  std::vector<Bias>& biases = request.settings.logit_bias;
  Constraints& constraints = request.constraints;
  const auto pad = [&](auto& list, std::size_t most, const auto& entry_for) {
    for (const Id token : dead_tokens(model, list.empty() ? 0 : most, random)) {
      if (std::ranges::count(biases, token, &Bias::token) == 0 && !constraints.stops_at(token))
        list.insert(list.begin() + static_cast<std::ptrdiff_t>(random.below(list.size())),
                    entry_for(token));
    }
  };
  pad(constraints.stop_token_ids, 100, std::identity());
  pad(constraints.bad_words, 100, [](Id token) { return std::vector{token}; });
  pad(biases, 280, [](Id token) { return Bias{token, -1}; });
}

void choose_spread(Spread spread, Settings& settings, const TableModel& model, Random& random) {
  const Terms& terms = *model.form.terms;
  if (spread == Spread::kGreedy && model.form.setting_near(Link::kTemperature, 0) == 0) {
    settings.temperature = 0;
    // Clients send cuts beside a temperature of 0, and they must change nothing.
    if (random.one_in(5)) turn_on_for_table(Link::kTopP, settings, model, random);
    return;
  }
  if (!random.one_in(3)) turn_on_for_table(Link::kTemperature, settings, model, random);
  const std::vector<Link> cuts =
      (links_offered(terms.subject) - kEdits - EnumSet{Link::kTemperature}).members();
  if (spread == Spread::kWide || cuts.empty()) return;
  const Link cut = random.pick(cuts);
  if (spread == Spread::kGreedy || random.one_in(3))
    return reference::rule_of(cut).set(settings, cut == Link::kTopK   ? 1
                                                 : cut == Link::kTopP ? 0.05
                                                                      : 0.97);
  turn_on_for_table(cut, settings, model, random);
  if (random.one_in(3)) turn_on_for_table(random.pick(cuts), settings, model, random);
}

}  // namespace

TableModel make_table(const Form& form, TableShape shape, Random& random) {
  if (form.terms->subject.tables != nullptr) {
    const auto distance = [&](const FixedTable& table) {
      const std::size_t length = table.rows.front().size();
      // Repeats need a row of two tokens, and any other short row will do for the rest.
      return is_corridor(table) || length > kLongRow || (table.eos >= 0) != shape.has_eos ||
             (shape.rows > 0 && table.rows.size() != shape.rows) ||
             (shape.length == 2 && length != 2);
    };
    return choose_fixed(form, distance, random);
  }
  const std::size_t length = form.length_near(shape.length);
  TableModel model{form, {}, choose_live(length, shape.most_live, random)};
  const std::size_t own_rows = length <= 12 ? length : 7;
  const std::size_t rows = shape.rows > 0
                               ? shape.rows
                               : random.pick<std::size_t>({own_rows, own_rows, own_rows, 1, 2, 3});
  const bool masks = form.terms->has(Feature::kMasks) && random.one_in(5);
  for (std::size_t row = 0; row < rows; ++row) {
    model.rows.push_back(ladder_row(model, length, shape.ties, random));
    const Id token = random.pick(model.live);
    if (masks && token != model.live.front()) model.rows.back()[token] = -INFINITY;
  }
  return model;
}

TableModel make_wide_table(const Form& form, std::size_t length, Random& random) {
  if (form.terms->subject.tables != nullptr) {
    return choose_fixed(
        form, [](const FixedTable& table) { return -std::ssize(table.rows.front()); }, random);
  }
  Sketch logits(form.length_near(length));
  for (reference::Mass& logit : logits) logit = random.normal() / 2;
  return {form, {form.row_from(logits, 1)}, choose_live(logits.size(), 8, random)};
}

std::vector<Values> make_draft_rows(const TableModel& model, Right right, Random& random) {
  if (model.fixed != nullptr) return model.fixed->draft_rows;
  using enum Right;
  const std::size_t length = model.rows.front().size();
  std::vector<Values> rows = model.rows;
  if (right == kByChance) rows.resize(random.pick<std::size_t>({rows.size(), 2, 3}));
  for (Values& row : rows) {
    if (right == kByChance || (right == kMostly && random.one_in(3))) {
      row = ladder_row(model, length, false, random);
    } else if (right == kNever || right == kButTooSure) {
      Sketch scaled(row.begin(), row.end());
      for (const Id token : model.live)
        scaled[token] = std::isinf(row[token]) ? 0 : row[token] * (right == kNever ? -1 : 4);
      row = model.form.row_from(scaled, 1);
    }
  }
  return rows;
}

TableModel make_corridor(const Form& form, std::size_t depth, bool of_draft_model) {
  if (form.terms->subject.tables != nullptr) {
    const auto distance = [&](const FixedTable& table) {
      return table.rows.size() != depth + 1 || (depth > 0 && !is_corridor(table)) ||
             table.rows.front().size() != std::max<std::size_t>(depth + 1, 4);
    };
    Random random(depth);
    TableModel model = choose_fixed(form, distance, random);
    if (of_draft_model) model.rows = model.fixed->draft_rows;
    return model;
  }
  const std::size_t length = form.length_near(std::max<std::size_t>(depth + 1, 4));
  TableModel model{form, {}, {0}};
  for (std::size_t next = 1; next <= std::min(depth, length - 1); ++next) {
    Sketch logits(length, kDeadLogit);
    logits[next] = 0;
    model.rows.push_back(form.row_from(logits, 1));
  }
  Sketch logits = {of_draft_model ? 2.5 : -0.75, -0.5, -0.25, 0};
  logits.resize(length, kDeadLogit);
  model.rows.push_back(form.row_from(logits, 1));
  return model;
}

// None is a multiple of a quarter, so that edits make few ties, and cuts are seldom on a boundary.
void turn_on_for_table(Link link, Settings& settings, const TableModel& model, Random& random) {
  const auto set = [&](std::initializer_list<double> values) {
    reference::rule_of(link).set(settings, random.pick(values));
  };
  switch (link) {
    case Link::kLogitBias:
      for (const Id token : model.live) {
        if (!random.one_in(3) && !(token == model.live.back() && settings.logit_bias.empty()))
          continue;
        const bool bans = model.form.terms->has(Feature::kMasks) && token != model.live.front();
        settings.logit_bias.push_back(
            {token, bans && random.one_in(5) ? -INFINITY : random.pick({1.1, 2.6, -1.1, -2.6})});
      }
      // Users force a token that the model all but rules out.
      for (const Id token : dead_tokens(model, random.one_in(6) ? 1 : 0, random))
        settings.logit_bias.push_back({token, 2.1 - kDeadLogit});
      return;
    case Link::kRepetitionPenalty:
      return set({1.3, 1.9, 3.1, 3.1, 0.6});
    case Link::kPresencePenalty:
    case Link::kFrequencyPenalty:
      return set({0.37, 0.83, 1.31, 1.93, -0.61});
    case Link::kTemperature:
      return set({0.5, 0.7, 1.5, 2});
    case Link::kTopK:
      return set({2, 2, 3, 4});
    case Link::kTopP:
      return set({0.3, 0.55, 0.7, 0.8, 0.9, 0.95});
    case Link::kMinP:
      return set({0.2, 0.4, 0.55, 0.7});
  }
}

ScenarioRequest make_request(const TableModel& model, const Theme& theme, RequestShape shape,
                             Random& random) {
  ScenarioRequest request{.max_new_tokens = shape.max_new_tokens};
  Settings& settings = request.settings;
  const auto uses = [&](Feature feature) {
    return theme.features.has(feature) && !random.one_in(3);
  };
  // A long prompt starts with tokens that the rest lacks, so that losing its start shows.
  const std::size_t lacking = shape.prompt_length > 8 ? model.live.size() / 2 : 0;
  for (std::size_t at = 0; at < shape.prompt_length; ++at)
    settings.prompt_tokens.push_back(
        model.live[random.between(at < 4 ? 0 : lacking, model.live.size() - 1)]);
  if (!uses(Feature::kUnseeded) || random.one_in(3))
    request.seed =
        random.one_in(8) ? random.pick<std::int64_t>({0, 0, 1, INT32_MAX}) : choose_seed(random);
  choose_spread(shape.spread, settings, model, random);
  for (const Link link : theme.edits.members()) {
    if (!random.one_in(3)) turn_on_for_table(link, settings, model, random);
  }
  settings = model.form.conformed(std::move(settings));

  ConstraintAimer aimer(model, request, random);
  const bool bad_words = uses(Feature::kBadWords);
  const bool min_tokens = uses(Feature::kMinTokens);
  const auto is_masked = [](const auto& value) { return std::isinf(value); };
  const bool other_masks =
      bad_words || min_tokens || std::ranges::any_of(settings.logit_bias, is_masked, &Bias::bias) ||
      std::ranges::any_of(model.rows,
                          [&](const Values& row) { return std::ranges::any_of(row, is_masked); });
  if (uses(Feature::kGrammar)) aimer.add_grammar(!other_masks);
  for (std::size_t words = bad_words ? random.between(1, 4) : 0; words > 0; --words)
    aimer.add_bad_word();
  const bool eos = ((theme.stops || min_tokens) && !random.one_in(4)) ||
                   (model.fixed != nullptr && model.fixed->eos >= 0);
  const std::size_t others = uses(Feature::kStopTokenIds) ? random.between(1, 3) : 0;
  if (eos || others > 0 || min_tokens) aimer.add_stops(eos, others, min_tokens);
  if (model.rows.front().size() > 32 && random.one_in(3)) pad_lists(request, model, random);
  return request;
}

}  // namespace nucert::harness
