// `nucert list`: the tables that the manual leaves to the program, so that they cannot go stale.
#include <map>

#include <fmt/format.h>

#include "certify/commands/commands.h"
#include "certify/formats/protocol_json.h"
#include "certify/reports/writers.h"
#include "harness/deviations/table.h"
#include "harness/model/engine_presets.h"
#include "harness/model/text.h"
#include "properties/properties.h"

namespace nucert::harness {
namespace {

Facts listed_properties() {
  Facts facts;
  for (const Property property : Properties::all().members()) {
    const PropertyRules& rules = info(property);
    const bool by_draws = rules.least_draws > 0;
    facts.emplace_back(name_of(property),
                       fmt::format("{} It needs {} {}.", rules.statement,
                                   grouped(by_draws ? rules.least_draws : rules.least_cases),
                                   by_draws ? "draws" : "cases"));
  }
  return facts;
}

// An ID with many values is shown by one of them.
Facts listed_mistakes() {
  const Terms any{whole_contract(""), Level::kExact};
  constexpr double kNumbers[] = {2, 0.5};
  std::map<std::string, std::string> texts;
  for (const auto& one : diagnose::all_deviations(any, all_properties(), kNumbers)) {
    const std::string waiver = waiver_of(one.cause);
    texts.try_emplace(one.cause.id, (waiver == one.cause.id ? "" : "Such as " + waiver + ". ") +
                                        sentence_of(one.cause));
  }
  return {texts.begin(), texts.end()};
}

const char* permitted_by(Departure departure) {
  switch (departure) {
    case Departure::kAnyTie:
      return "Any of several equal logits may stay, in any order. The choice must be a fixed one.";
    case Departure::kUnstableTies:
      return "As any-tie, and the choice may differ from call to call, or with the batch.";
    case Departure::kTopPKeepsTies:
      return "The whole group that is tied at the edge of the nucleus stays.";
    case Departure::kTopKKeepsTies:
      return "The whole group that is tied at the edge of top-k stays, but not at temperature 0.";
    case Departure::kStrictThreshold:
      return "> in place of >= top_p.";
    case Departure::kStrictMinP:
      return "> in place of >= min_p, with the best token always kept.";
    case Departure::kTemperatureLast:
      return "Temperature is applied after the cuts.";
    case Departure::kTinyTemperatureGreedy:
      return "A temperature above 0 and under 1e-5 means greedy decoding.";
    case Departure::kJointTopK:
      return "Top-p is measured on the whole row, and not on the renormalised top-k.";
    case Departure::kInPlace:
      return "It overwrites its input.";
    case Departure::kSharedGenerator:
      return "In a scenario, requests share a generator, so a seed need not give the same tokens.";
  }
  return "";
}

Facts listed_departures() {
  Facts facts;
  for (const Departure departure : Departures::all().members())
    facts.emplace_back(name_of(departure), permitted_by(departure));
  return facts;
}

Facts listed_engines() {
  Facts facts;
  for (const EnginePreset& preset : engine_presets()) {
    const Json whole = from_description({.departures = preset.departures,
                                         .chain = preset.chain,
                                         .history = preset.history,
                                         .logprobs = preset.logprobs});
    for (const char* key : {"chain", "history", "logprobs", "departures"}) {
      if (whole.contains(key))
        facts.emplace_back(fmt::format("{} {}", preset.name, key), json_text(whole[key]));
    }
  }
  return facts;
}

}  // namespace

int list_command(const std::string& what) {
  constexpr int kWidestId = 26;
  fmt::print("{}", facts_text(what == "properties"   ? listed_properties()
                              : what == "mistakes"   ? listed_mistakes()
                              : what == "departures" ? listed_departures()
                                                     : listed_engines(),
                              0, kWidestId));
  return kDone;
}

}  // namespace nucert::harness
