#include "certify/reports/counts_json.h"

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

Json from_coverage(const Counts& counts) {
  Json object = {{"longest_answered", counts.longest_answered},
                 {"longest_unsupported", counts.longest_unsupported},
                 {"largest_batch", counts.largest_batch},
                 {"smallest_bias_on_long_rows", from_bias(counts.smallest_bias_on_long_rows)},
                 {"halved_rows", counts.halved.answered},
                 {"halved_rows_that_kept_more", counts.halved.kept_more},
                 {"unjudged_count", counts.unjudged_count},
                 {"unjudged", counts.unjudged},
                 {"unsupported_by_length", Json::array()},
                 {"cells", Json::array()}};
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    if (const std::uint64_t cases = counts.unsupported_by_length.at(power); cases > 0)
      object["unsupported_by_length"].push_back(
          {{"up_to", std::uint64_t{1} << power}, {"cases", cases}});
  }
  for (std::size_t index = 0; index < kCellCount; ++index) {
    const CellCounts& cell = counts.cells.at(index);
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

void read_coverage(const Json& object, Counts& counts) {
  counts.longest_answered = count_at(object, "longest_answered");
  counts.longest_unsupported = count_at(object, "longest_unsupported");
  counts.largest_batch = count_at(object, "largest_batch");
  counts.smallest_bias_on_long_rows = bias_at(object, "smallest_bias_on_long_rows");
  counts.halved = {count_at(object, "halved_rows"), count_at(object, "halved_rows_that_kept_more")};
  counts.unjudged_count = count_at(object, "unjudged_count");
  for (const Json& name : to_list(required_key(object, "unjudged"), "unjudged"))
    counts.unjudged.push_back(to_text(name, "unjudged"));
  for (const Json& entry :
       to_list(required_key(object, "unsupported_by_length"), "unsupported_by_length"))
    counts.unsupported_by_length.at(length_class_of(entry)) = count_at(entry, "cases");
  for (const Json& entry : to_list(required_key(object, "cells"), "cells")) {
    counts.cells.at(index_of_cell(entry)) = {count_at(entry, "passed"), count_at(entry, "excused"),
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
  if (const Json* smallest = optional_key(report, "explaining_departures")) {
    for (const Json& set : to_list(*smallest, "explaining_departures"))
      sets.set(to_enums<Departure>(set, "a departure").bits());
  } else {
    // Version 0.1 wrote a bit for each set.
    const std::string& bits = to_text(required_key(report, "excusing"), "excusing");
    if (bits.find_first_not_of("01") != std::string::npos)
      throw InputError("excusing must hold only 0 and 1");
    sets = DepartureSets(bits);
  }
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

void write_counts(const Counts& counts, Json& object) {
  object["worst_error"] = counts.worst_error();
  object["error_by_length"] = Json::array();
  for (std::size_t power = 0; power < kLengthClasses; ++power) {
    const double error = counts.error_by_length.at(power);
    if (error >= 0)
      object["error_by_length"].push_back(
          {{"up_to", std::uint64_t{1} << power}, {"worst_error", error}});
  }
  object["false_alarm_budget"] = kFalseAlarmBudget;
  object["smallest_bias"] = from_bias(counts.smallest_bias);
  for (const Source source : EnumSet<Source>::all().members()) {
    const SourceCounts& from = counts.sources.at(static_cast<std::size_t>(source));
    object["sources"][std::string(name_of(source))] = {{"sent", from.sent},
                                                       {"failed", from.failed},
                                                       {"unsupported", from.unsupported},
                                                       {"skipped", from.skipped},
                                                       {"excused", from.excused}};
  }
  object["explaining_departures"] = from_departure_sets(counts.explaining_departures);
  if (counts.has_coverage) object["coverage"] = from_coverage(counts);
}

Counts to_counts(const Json& object) {
  Counts counts;
  for (const Json& entry : to_list(required_key(object, "error_by_length"), "error_by_length"))
    counts.error_by_length.at(length_class_of(entry)) = number_at(entry, "worst_error");
  counts.smallest_bias = bias_at(object, "smallest_bias");
  for (const Source source : EnumSet<Source>::all().members()) {
    const Json& from =
        required_key(required_key(object, "sources"), std::string(name_of(source)).c_str());
    counts.sources.at(static_cast<std::size_t>(source)) = {
        count_at(from, "sent"), count_at(from, "failed"), count_at(from, "unsupported"),
        count_at(from, "skipped"), from.contains("excused") ? count_at(from, "excused") : 0};
  }
  counts.explaining_departures = to_departure_sets(object);
  const Json* const coverage = optional_key(object, "coverage");
  counts.has_coverage = coverage != nullptr;
  if (coverage != nullptr) read_coverage(*coverage, counts);
  return counts;
}

}  // namespace nucert::harness
