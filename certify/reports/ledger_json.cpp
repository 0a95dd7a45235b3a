#include "certify/reports/ledger_json.h"

#include <algorithm>
#include <bit>

#include "harness/judge/statistics.h"

namespace nucert::harness {
namespace {

constexpr const char* kCellLinks[] = {"top_p", "temperature", "top_k", "further"};

double number_at(const Json& object, const char* key) {
  return to_number(required_key(object, key), key);
}

Json from_bias(double bias) { return bias < 1 ? Json(bias) : Json(); }
double bias_at(const Json& object, const char* key) {
  return optional_key(object, key) != nullptr ? number_at(object, key) : 1;
}

std::size_t length_class_of(const Json& entry) {
  return std::min<std::size_t>(std::countr_zero(count_at(entry, "up_to")), kLengthClasses - 1);
}

Json name_of_cell(Cell cell) {
  return {{"least_length", kLengthClassStarts.at(cell.length)},
          {"least_nucleus", kNucleusClassStarts.at(cell.nucleus)},
          {"links", kCellLinks[static_cast<std::size_t>(cell.links)]}};
}

std::size_t index_of_cell(const Json& entry) {
  for (std::size_t index = 0; index < kCellCount; ++index) {
    const Json name = name_of_cell(Cell::at(index));
    const auto matches = [&](const char* key) { return required_key(entry, key) == name[key]; };
    if (matches("least_length") && matches("least_nucleus") && matches("links")) return index;
  }
  throw InputError("coverage has a cell that this version does not know");
}

Json from_extent(Extent extent) {
  return extent.empty() ? Json() : from_numbers({extent.least, extent.most});
}
Extent extent_at(const Json& object, const char* key) {
  Extent extent;
  if (const Json* ends = optional_key(object, key)) {
    for (const double end : to_numbers(*ends, key)) extent.add(end);
  }
  return extent;
}

Sent to_sent(const Json& object) {
  Sent sent{.lengths = extent_at(object, "lengths"),
            .magnitudes = extent_at(object, "magnitudes"),
            .dtypes = to_enums<Dtype>(required_key(object, "dtypes"), "dtypes")};
  for (const Link link : Chain())
    sent.settings.at(static_cast<std::size_t>(link)) =
        extent_at(object, std::string(name_of(link)).c_str());
  for (const Json& length : to_list(required_key(object, "listed_lengths"), "listed_lengths"))
    sent.listed_lengths.insert(static_cast<std::size_t>(to_integer(length, "a length")));
  if (const Json* features = optional_key(object, "scenario_features"))
    sent.scenario_features = to_enums<Feature>(*features, "scenario_features");
  return sent;
}

Json from_coverage(const Ledger& ledger) {
  Json object = {{"longest_answered", ledger.longest_answered},
                 {"longest_unsupported", ledger.longest_unsupported},
                 {"largest_batch", ledger.largest_batch},
                 {"watched", ledger.watched},
                 {"unwatched", ledger.unwatched},
                 {"smallest_bias_on_long_rows", from_bias(ledger.smallest_bias_on_long_rows)},
                 {"everyday_nuclei", ledger.everyday_nuclei},
                 {"unsupported_top_p", from_extent(ledger.unsupported_top_p)},
                 {"sent", from_sent(ledger.sent)},
                 {"halved_rows", ledger.halved.answered},
                 {"halved_rows_that_kept_more", ledger.halved.kept_more},
                 {"unjudged_count", ledger.unjudged_count},
                 {"unjudged", ledger.unjudged},
                 {"unsupported_by_length", Json::array()},
                 {"cells", Json::array()}};
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    if (const std::uint64_t cases = ledger.unsupported_by_length.at(power); cases > 0)
      object["unsupported_by_length"].push_back(
          {{"up_to", std::uint64_t{1} << power}, {"cases", cases}});
  }
  for (std::size_t index = 0; index < kCellCount; ++index) {
    const CellCounts& cell = ledger.cells.at(index);
    if (cell.passed + cell.excused == 0) continue;
    Json entry = name_of_cell(Cell::at(index));
    entry.update({{"passed", cell.passed},
                  {"excused", cell.excused},
                  {"tolerance", cell.tolerance},
                  {"error", cell.error}});
    object["cells"].push_back(std::move(entry));
  }
  return object;
}

void read_coverage(const Json& object, Ledger& ledger) {
  ledger.longest_answered = count_at(object, "longest_answered");
  ledger.longest_unsupported = count_at(object, "longest_unsupported");
  ledger.largest_batch = count_at(object, "largest_batch");
  if (object.contains("watched")) {
    ledger.watched = count_at(object, "watched");
    ledger.unwatched = count_at(object, "unwatched");
  }
  ledger.smallest_bias_on_long_rows = bias_at(object, "smallest_bias_on_long_rows");
  ledger.halved = {count_at(object, "halved_rows"), count_at(object, "halved_rows_that_kept_more")};
  ledger.unjudged_count = count_at(object, "unjudged_count");
  ledger.unjudged = texts_at(object, "unjudged");
  ledger.everyday_nuclei = count_at(object, "everyday_nuclei");
  ledger.unsupported_top_p = extent_at(object, "unsupported_top_p");
  ledger.sent = to_sent(required_key(object, "sent"));
  for (const Json& entry :
       to_list(required_key(object, "unsupported_by_length"), "unsupported_by_length"))
    ledger.unsupported_by_length.at(length_class_of(entry)) = count_at(entry, "cases");
  for (const Json& entry : to_list(required_key(object, "cells"), "cells")) {
    ledger.cells.at(index_of_cell(entry)) = {count_at(entry, "passed"), count_at(entry, "excused"),
                                             number_at(entry, "tolerance"),
                                             number_at(entry, "error")};
  }
}

// Any larger set explains as much, so only the smallest ones are written.
Json from_departure_sets(const DepartureSets& sets) {
  Json smallest = Json::array();
  for (std::size_t bits = 0; bits < sets.size(); ++bits) {
    const Departures set = Departures::from_bits(bits);
    const auto is_spare = [&](Departure member) { return sets[(set - Departures{member}).bits()]; };
    if (sets[bits] && std::ranges::none_of(set.members(), is_spare))
      smallest.push_back(from_enums(set));
  }
  return smallest;
}

DepartureSets to_departure_sets(const Json& report) {
  DepartureSets sets;
  const char* const key = "explaining_departures";
  for (const Json& set : to_list(required_key(report, key), key))
    sets.set(to_enums<Departure>(set, "a departure").bits());
  for (std::size_t bits = 0; bits < sets.size(); ++bits) {
    for (std::size_t added = 1; sets[bits] && added < sets.size(); added *= 2)
      sets.set(bits | added);
  }
  return sets;
}

}  // namespace

std::uint64_t count_at(const Json& object, const char* key) {
  const Json& value = required_key(object, key);
  if (!value.is_number_unsigned()) throw InputError(std::string(key) + " must be a whole number");
  return value.get<std::uint64_t>();
}

std::vector<std::string> texts_at(const Json& object, const char* key) {
  std::vector<std::string> texts;
  for (const Json& text : to_list(required_key(object, key), key))
    texts.push_back(to_text(text, key));
  return texts;
}

Json from_sent(const Sent& sent) {
  Json object = {{"lengths", from_extent(sent.lengths)},
                 {"listed_lengths", sent.listed_lengths},
                 {"magnitudes", from_extent(sent.magnitudes)},
                 {"dtypes", from_enums(sent.dtypes)}};
  if (!sent.scenario_features.empty())
    object["scenario_features"] = from_enums(sent.scenario_features);
  for (const Link link : Chain())
    object[std::string(name_of(link))] =
        from_extent(sent.settings.at(static_cast<std::size_t>(link)));
  return object;
}

Json from_demands(const Demands& demands) {
  Json object = {{"links", demands.links},
                 {"properties", from_enums(demands.properties)},
                 {"cells", Json::array()}};
  for (const std::size_t index : demands.cells)
    object["cells"].push_back(name_of_cell(Cell::at(index)));
  return object;
}

Demands to_demands(const Json& object) {
  Demands demands{.properties = to_enums<Property>(required_key(object, "properties"), "demands"),
                  .links = required_key(object, "links") != false};
  for (const Json& cell : to_list(required_key(object, "cells"), "cells"))
    demands.cells.insert(index_of_cell(cell));
  return demands;
}

void write_ledger(const Ledger& ledger, Json& object) {
  object["failures"] = ledger.failures;
  object["used_waivers"] = ledger.used_waivers;
  object["worst_error"] = ledger.worst_error();
  object["error_by_length"] = Json::array();
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    const double error = ledger.error_by_length.at(power);
    if (error >= 0)
      object["error_by_length"].push_back(
          {{"up_to", std::uint64_t{1} << power}, {"worst_error", error}});
  }
  object["false_alarm_budget"] = kFalseAlarmBudget;
  object["smallest_bias"] = from_bias(ledger.smallest_bias);
  for (const Source source : EnumSet<Source>::all().members()) {
    const SourceCounts& from = ledger.sources.at(static_cast<std::size_t>(source));
    object["sources"][std::string(name_of(source))] = {{"sent", from.sent},
                                                       {"failed", from.failed},
                                                       {"unsupported", from.unsupported},
                                                       {"skipped", from.skipped},
                                                       {"excused", from.excused}};
  }
  object["explaining_departures"] = from_departure_sets(ledger.explaining_departures);
  object["coverage"] = from_coverage(ledger);
}

Ledger to_ledger(const Json& object) {
  Ledger ledger{.failures = count_at(object, "failures")};
  for (std::string& waiver : texts_at(object, "used_waivers"))
    ledger.used_waivers.insert(std::move(waiver));
  for (const Json& entry : to_list(required_key(object, "error_by_length"), "error_by_length"))
    ledger.error_by_length.at(length_class_of(entry)) = number_at(entry, "worst_error");
  ledger.smallest_bias = bias_at(object, "smallest_bias");
  for (const Source source : EnumSet<Source>::all().members()) {
    const Json& from =
        required_key(required_key(object, "sources"), std::string(name_of(source)).c_str());
    ledger.sources.at(static_cast<std::size_t>(source)) = {
        count_at(from, "sent"), count_at(from, "failed"), count_at(from, "unsupported"),
        count_at(from, "skipped"), count_at(from, "excused")};
  }
  ledger.explaining_departures = to_departure_sets(object);
  read_coverage(required_key(object, "coverage"), ledger);
  return ledger;
}

}  // namespace nucert::harness
