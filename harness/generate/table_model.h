// The model of a generated scenario, and requests that are aimed at it.
#pragma once

#include "harness/generate/form.h"
#include "harness/generate/recipe.h"

namespace nucert::harness {

struct TableModel {
  Form form;
  std::vector<Values> rows;
  // The tokens that weigh anything. Nothing masks the first, so no position is left with none.
  std::vector<Id> live;
  const FixedTable* fixed = nullptr;  // If it is one of the subject's own.
};

struct TableShape {
  std::size_t length;
  std::size_t most_live = 8;
  std::size_t rows = 0;  // 0 leaves it to chance.
  bool ties = false;
  bool has_eos = false;  // Only for a subject with fixed tables. In any other, each token can be.
};

TableModel make_table(const Form& form, TableShape shape, Random& random);

// One row, in which every token has some weight.
TableModel make_wide_table(const Form& form, std::size_t length, Random& random);

// How often a draft model is right.
enum class Right { kAlways, kNever, kMostly, kByChance, kButTooSure };
std::vector<Values> make_draft_rows(const TableModel& model, Right right, Random& random);

// After token 0 come the tokens 1 to `depth` for sure, and then one of four. A draft model favours
// the least likely of those. The depth is less if the subject's rows are too short.
TableModel make_corridor(const Form& form, std::size_t depth, bool of_draft_model);

// What the requests of one scenario may have. With a few things on at a time, each comes and goes
// from the batch, and with many, they meet.
struct Theme {
  EnumSet<Link> edits;
  EnumSet<Feature> features;
  bool stops = false;
};

enum class Spread {
  kGreedy,  // Or as near to it as the subject can be asked for.
  kNarrow,  // A cut leaves a few tokens.
  kWide,
};

struct RequestShape {
  Spread spread;
  std::size_t prompt_length;
  std::int64_t max_new_tokens;
};

ScenarioRequest make_request(const TableModel& model, const Theme& theme, RequestShape shape,
                             Random& random);

// Gives a link a value at which it matters on these tables.
void turn_on_for_table(Link link, Settings& settings, const TableModel& model, Random& random);

}  // namespace nucert::harness
