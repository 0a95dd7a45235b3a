#include "certify/reports/tally_json.h"

#include "certify/reports/ledger_json.h"
#include "certify/reports/mistakes_json.h"

namespace nucert::harness {
namespace {

Json from_place(const TrialAt& at) {
  return {at.index, at.enlarged, at.control, at.values, at.unwatched};
}
TrialAt to_place(const Json& at) { return {at.at(0), at.at(1), at.at(2), at.at(3), at.at(4)}; }

Json from_occurrence(const Occurrence& one) {
  return {from_place(one.trial), one.history, one.stride, from_failure(one.failure),
          one.failure.check};
}
Occurrence to_occurrence(const Json& one) {
  Failure failure = to_failure(one.at(3));
  failure.check = one.at(4);  // Reports leave it out, but shrinking must keep to it.
  return {to_place(one.at(0)), one.at(1), one.at(2), std::move(failure)};
}

Json from_groups(const FailureGroups& groups) {
  Json list = Json::array();
  for (const auto& [suspects, group] : groups) {
    Json trials = Json::array();
    for (const TrialAt& at : group.trials) trials.push_back(from_place(at));
    list.push_back({{"first", from_occurrence(group.first)},
                    {"smallest", from_occurrence(group.smallest)},
                    {"trials", trials}});
  }
  return list;
}

FailureGroups to_groups(const Json& list) {
  FailureGroups groups;
  for (const Json& entry : list) {
    FailureGroup group{to_occurrence(entry.at("first")), to_occurrence(entry.at("smallest"))};
    for (const Json& at : entry.at("trials")) group.trials.push_back(to_place(at));
    add_group(groups, group);
  }
  return groups;
}

}  // namespace

std::string write_tally(const Tally& tally) {
  Json object = {{"cut_short", tally.cut_short},
                 {"lost", tally.lost},
                 {"trouble", tally.trouble},
                 {"standing", from_groups(tally.standing)},
                 {"excused", Json::object()}};
  write_ledger(tally.ledger, object);
  for (const auto& [passed, excused] : tally.ledger.properties)
    object["properties"].push_back({passed.cases, passed.draws, excused.cases, excused.draws});
  for (const auto& [waiver, groups] : tally.excused)
    object["excused"][waiver] = from_groups(groups);
  return json_text(object);
}

Tally read_tally(std::string_view text) {
  const Json object = parse_json(text);
  Tally tally{.ledger = to_ledger(object),
              .standing = to_groups(object.at("standing")),
              .cut_short = flag_at(object, "cut_short"),
              .lost = text_at(object, "lost"),
              .trouble = text_at(object, "trouble")};
  for (std::size_t index = 0; index < kPropertyCount; ++index) {
    const Json& counts = object.at("properties").at(index);
    tally.ledger.properties[index] = {{counts.at(0), counts.at(1)}, {counts.at(2), counts.at(3)}};
  }
  for (const auto& entry : object.at("excused").items())
    tally.excused[entry.key()] = to_groups(entry.value());
  return tally;
}

}  // namespace nucert::harness
