#include "harness/deviations/waivers.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "harness/deviations/table.h"
#include "harness/generate/stored.h"
#include "harness/judge/streams.h"
#include "harness/model/choice.h"

namespace nucert::harness {
namespace {

using diagnose::Deviation;
using diagnose::Deviations;

// From "id=value:how", as waiver_of() writes it.
Cause parsed_waiver(std::string_view text) {
  const auto split_off = [&](char mark) {
    const std::size_t at = std::min(text.find(mark), text.size());
    std::string rest(text.substr(std::min(at + 1, text.size())));
    text = text.substr(0, at);
    return rest;
  };
  const std::string how = split_off(':');
  const std::string value = split_off('=');
  Cause cause{.id = std::string(text), .how = how};
  if (value.empty()) return cause;
  double number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  const bool is_number = error == std::errc() && end == value.data() + value.size();
  cause.value = is_number ? Cause::Value(number) : Cause::Value(value);
  return cause;
}

std::string without_how(Cause cause) {
  cause.how.clear();
  return waiver_of(cause);
}

Values numbers_in(const std::vector<std::string>& waivers) {
  Values numbers;
  for (const std::string& waiver : waivers) {
    const Cause cause = parsed_waiver(waiver);
    if (const auto* number = std::get_if<double>(&cause.value)) numbers.push_back(*number);
  }
  return numbers;
}

// The deviation that is written just so. If none is, those that differ only in how they go wrong.
Deviations named_by(const std::string& waiver, const Deviations& all) {
  Deviations found;
  std::ranges::copy_if(all, std::back_inserter(found),
                       [&](const Deviation& one) { return waiver_of(one.cause) == waiver; });
  if (!found.empty()) return found;
  std::ranges::copy_if(all, std::back_inserter(found),
                       [&](const Deviation& one) { return without_how(one.cause) == waiver; });
  return found;
}

// If every token of a request takes one random number, only many requests show its frequencies.
std::optional<Trial> with_a_seed_for_each_token(const Case& stream) {
  // The test sees a bias of about 6.6 / sqrt(draws), which is 0.2 at this many.
  constexpr std::size_t kSeeds = 1024;
  constexpr std::size_t kLongestRow = 64;
  if (!stream.seeded() || !asks_for_stream(stream) || stream.longest_row() > kLongestRow)
    return std::nullopt;
  Case single = stream;
  (single.generates() ? single.max_new_tokens : single.count) = 1;
  single.rows.resize(1);
  Trial trial(kSeeds, single);
  Random random(static_cast<std::uint64_t>(stream.seed));
  for (Case& request : trial) request.seed = static_cast<std::int64_t>(random.next() % INT32_MAX);
  return trial;
}

}  // namespace

std::string checked_waiver(std::string_view what, std::string_view text,
                           const PropertyTable& properties) {
  if (named<Property>(text)) return std::string(text);
  const Cause cause = parsed_waiver(text);
  std::string waiver = waiver_of(cause);
  const auto refuse = [&](const std::string& why) {
    return std::invalid_argument(std::string(what) + ": " + waiver + why);
  };
  if (!foretells_answers(cause))
    throw refuse(" does not say which answers to expect, so waive the property that it breaks");

  // Every mistake that has a number can have one of these.
  Values numbers = {0.5, 2};
  for (const double number : numbers_in({waiver})) numbers.push_back(number);
  const Terms any{whole_contract(""), Level::kExact};
  const Deviations all = diagnose::all_deviations(any, properties, numbers);
  std::vector<std::string_view> ids(names_of<Property>().begin(), names_of<Property>().end());
  for (const Deviation& one : all) {
    if (std::ranges::count(ids, one.cause.id) == 0) ids.push_back(one.cause.id);
  }
  if (std::ranges::count(ids, cause.id) == 0)
    throw std::invalid_argument(no_such_choice(what, cause.id, ids));

  // Which orders and histories are wrong depends on what the subject declares, which is not known
  // yet. If it cannot make the mistake, the waiver excuses nothing and is reported as stale.
  const bool has_value = cause.value != Cause::Value();
  if (has_value && (cause.id == "link-order" || cause.id == "wrong-history")) return waiver;
  if (!named_by(waiver, all).empty()) return waiver;
  throw refuse(std::string(has_value || !cause.how.empty() ? " is no known mistake"
                                                           : " is waived with its value") +
               ". Run without this waiver, and copy the line \"waive\" from the finding");
}

Properties waived_properties(const std::vector<std::string>& waivers) {
  Properties properties;
  for (const std::string& waiver : waivers) {
    if (const std::optional<Property> property = named<Property>(waiver)) properties.add(*property);
  }
  return properties;
}

Waivers::Waivers(const std::vector<std::string>& texts, const Terms& terms,
                 const PropertyTable& properties)
    : terms_(terms), table_(properties), waived_(waived_properties(texts)) {
  const bool only_properties = texts.size() == waived_.members().size();
  // A link that is on in every case would excuse every failure.
  const Form form{&terms, Op::kNucleus, Input::kLogits, Dtype::kF64, Scan::kId};
  const Case plainest{.settings = form.conformed({})};
  for (const Property property : waived_.members()) {
    Case without = plainest;
    if (properties[property].remove != nullptr) properties[property].remove(without);
    if (without != plainest) waived_ = waived_ - Properties{property};
  }
  mistakes_ = std::make_shared<diagnose::Theory>(terms, diagnose::Stakes::kVerdict, waived_);
  if (only_properties) return;
  const Deviations all = diagnose::all_deviations(terms, properties, numbers_in(texts));
  for (const std::string& text : texts) {
    for (Deviation& deviation : named_by(text, all)) {
      mistakes_->add(std::move(deviation));
      texts_.push_back(text);
    }
  }
}

const Cause* Waivers::cause_of(const std::string& waiver) const {
  const auto found = std::ranges::find(texts_, waiver);
  return found == texts_.end() ? nullptr : &mistakes_->members()[found - texts_.begin()].cause;
}

bool Waivers::covers(const Cause& cause) const {
  return std::ranges::any_of(mistakes_->members(), [&](const Deviation& member) {
    return waiver_of(member.cause) == waiver_of(cause);
  });
}

Assessment Waivers::assess(const Trial& trial, std::span<const Reply> replies) const {
  // Mistakes are tried on all the steps of a loop at once, so once is enough for each check.
  std::set<std::pair<const Case*, Check>> unexplained;
  return harness::assess(trial, replies, terms_, table_, [&](const Seen& seen) {
    // A mistake says more than a property does, so it is tried first.
    const std::pair place(&seen.member(), seen.failure.check);
    if (!unexplained.contains(place)) {
      if (Excuse excuse = by_mistakes(seen); !excuse.waivers.empty()) return excuse;
      if (seen.member().generates()) unexplained.insert(place);
    }
    return by_properties(seen);
  });
}

Excuse Waivers::by_mistakes(const Seen& seen) const {
  Excuse excuse;
  for (const Deviation* mistake : mistakes_->explain(seen, table_)) {
    excuse.kind = Excuse::Kind::kMistake;
    excuse.waivers.push_back(texts_[mistake - mistakes_->members().data()]);
  }
  return excuse;
}

// Of several waivers that apply, the one that says the most gets the credit.
Excuse Waivers::by_properties(const Seen& seen) const {
  Excuse best;
  for (const PropertyRules& rules : table_.all()) {
    if (!(seen.failure.suspects & waived_).has(rules.id)) continue;
    const std::string id(name_of(rules.id));
    if (rules.kind == PropertyRules::Kind::kLaw) return {Excuse::Kind::kLaw, {id}};
    // A symptom names no fault. Nor does a circumstance that the case cannot be sent without.
    const bool blanket = rules.kind == PropertyRules::Kind::kSymptom ||
                         (rules.remove != nullptr && !without_circumstances(seen.trial));
    const Excuse::Kind kind = blanket ? Excuse::Kind::kBlanket : Excuse::Kind::kLaw;
    if (kind > best.kind) best = {kind, {id}};
  }
  return best;
}

std::optional<Trial> Waivers::control_for(const Trial& trial) const {
  if (std::optional<Trial> control = without_circumstances(trial)) return control;
  const bool one_draw_each = std::ranges::count(texts_, "generator-not-advanced") > 0;
  return one_draw_each ? with_a_seed_for_each_token(trial.front().members().front()) : std::nullopt;
}

std::optional<Trial> Waivers::without_circumstances(const Trial& trial) const {
  Trial control = trial;
  for (const Property property : waived_.members()) {
    if (table_[property].remove == nullptr) continue;
    for (Case& request : control) std::ranges::for_each(request.members(), table_[property].remove);
  }
  if (control == trial) return std::nullopt;
  for (Case& request : control) {
    std::optional<Case> fitted = fit_to_subject(request, terms_);
    if (!fitted) return std::nullopt;
    request = std::move(*fitted);
  }
  return control == trial ? std::nullopt : std::optional(std::move(control));
}

}  // namespace nucert::harness
