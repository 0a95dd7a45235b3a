#include "harness/mutate/inputs.h"

#include "harness/mutate/decoder.h"
#include "harness/mutate/raw_input.h"

namespace nucert::harness::fuzz {
namespace {

InputMix with_scenarios(InputMix mix, const Description& subject) {
  // A raw input is one row.
  if (subject.takes_only_scenarios()) return {{Structure::kScenario}, {}, InputKinds::kRecipes};
  if (subject.takes_scenarios())
    mix.structures.resize(2 * mix.structures.size(), Structure::kScenario);
  return mix;
}

}  // namespace

Inputs::Inputs(const Terms& terms, InputMix mix)
    : terms_(terms),
      mix_(with_scenarios(std::move(mix), terms.subject)),
      recipe_mutator_(
          mix_.input != Input::kProbs && std::ranges::count(mix_.structures, Structure::kStep) > 0,
          terms.subject.takes_scenarios()) {}

bool Inputs::is_raw(std::span<const std::uint8_t> bytes) const {
  return mix_.kinds == InputKinds::kBoth ? has_raw_mark(bytes) : mix_.kinds == InputKinds::kRaw;
}

Trial Inputs::trial_of(std::span<const std::uint8_t> bytes) const {
  if (is_raw(bytes)) {
    std::optional<Case> request = case_of(read_raw(bytes), terms_);
    return request ? Trial{std::move(*request)} : Trial();
  }
  Recipe recipe = decode(bytes, mix_.structures);
  recipe.input = mix_.input;
  return expand(recipe, terms_);
}

unsigned Inputs::variant_of(std::span<const std::uint8_t> bytes) const {
  if (is_raw(bytes)) return read_raw(bytes).option(Option::kVariant) % 65536;
  const Header header = read_header(bytes);
  return header.vector_target + 256U * header.float_mode;
}

// With both kinds, each gets half of the inputs, whichever has filled more of the corpus.
Bytes Inputs::child_of(std::span<const std::uint8_t> parent, const MutationTools& tools) {
  (is_raw(parent) ? raw_parent_ : recipe_parent_).assign(parent.begin(), parent.end());
  const bool raw =
      mix_.kinds == InputKinds::kBoth ? tools.random.one_in(2) : mix_.kinds == InputKinds::kRaw;
  Bytes child = raw ? raw_mutator_.child_of(raw_parent_, terms_, tools)
                    : recipe_mutator_.child_of(recipe_parent_, tools);
  child.resize(std::min(child.size(), tools.capacity));
  return child;
}

}  // namespace nucert::harness::fuzz
