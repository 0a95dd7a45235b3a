// What the sampler knows of a link. Each link defines one of these, in a file of its own.
#pragma once

#include <cstddef>

#include "nucert/chain.h"
#include "src/candidates.h"
#include "src/finding.h"

namespace nucert::detail {

class EditedLogits;
class Stages;

// Every cut keeps a prefix of the ranking, so it need only say where that ends.
template <class T>
using FindCut = Finding<T> (*)(const Chain& chain, const Candidates<T>& candidates, Stages& stages);

struct LinkDefinition {
  const char* name;
  // Throws InvalidInput if the link's setting is out of range.
  void (*validate)(const Chain& chain);
  bool (*is_on)(const Chain& chain);
  // An edit has the first of these, and a cut the other two.
  void (*edit)(const Chain& chain, EditedLogits& logits) = nullptr;
  FindCut<float> cut_floats = nullptr;
  FindCut<double> cut_doubles = nullptr;
};

extern const LinkDefinition kLogitBias;
extern const LinkDefinition kRepetitionPenalty;
extern const LinkDefinition kPresencePenalty;
extern const LinkDefinition kFrequencyPenalty;
extern const LinkDefinition kTemperature;
extern const LinkDefinition kTopK;
extern const LinkDefinition kTopP;
extern const LinkDefinition kMinP;

inline const LinkDefinition& definition_of(Link link) {
  static constexpr std::array kDefinitions = {// In the order of the enumeration.
                                              &kLogitBias,
                                              &kRepetitionPenalty,
                                              &kPresencePenalty,
                                              &kFrequencyPenalty,
                                              &kTemperature,
                                              &kTopK,
                                              &kTopP,
                                              &kMinP};
  static_assert(kDefinitions.size() == kDefaultLinks.size());
  return *kDefinitions.at(static_cast<std::size_t>(link));
}

}  // namespace nucert::detail
