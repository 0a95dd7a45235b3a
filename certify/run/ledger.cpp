#include "certify/run/ledger.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/model/scenario_rules.h"

namespace nucert {

template <>
std::span<const std::string_view> names_of<harness::Source>() {
  static constexpr std::array<std::string_view, harness::kSourceCount> kNames = {
      "generated", "stored", "real-logits", "user-logits"};
  return kNames;
}

namespace harness {
namespace {

void add_to(SourceCounts& sum, const SourceCounts& more) {
  sum = {sum.sent + more.sent, sum.failed + more.failed, sum.unsupported + more.unsupported,
         sum.skipped + more.skipped, sum.excused + more.excused};
}

// A trial with an excused answer is no evidence that anything holds. If a blanket excused it, it is
// no evidence of anything.
void add_evidence(Ledger& ledger, const Assessment& assessment) {
  Properties excused;
  bool spoiled = false;
  for (const Failure& failure : assessment.excused) {
    if (failure.excuse.kind == Excuse::Kind::kBlanket) return;
    excused |= failure.suspects;
    spoiled = spoiled || !kObservations.has(failure.check);
    if (failure.cell) ++ledger.cells.at(failure.cell->index()).excused;
  }
  for (const Property property : (assessment.reached | excused).members()) {
    PropertyCounts& counts = ledger.of(property);
    Evidence& evidence = spoiled || excused.has(property) ? counts.excused : counts.passed;
    evidence = evidence + Evidence{1, assessment.draws.at(static_cast<std::size_t>(property))};
  }
  if (!assessment.failures.empty()) return;
  ledger.everyday_nuclei += assessment.everyday_nucleus ? 1 : 0;
  for (const CellPassed& one : assessment.cells) {
    ledger.cells.at(one.cell.index())
        .add(spoiled ? CellCounts{0, 1} : CellCounts{1, 0, one.tolerance, one.error});
  }
}

}  // namespace

void Sent::add(const Case& request, const Description& subject) {
  if (reference::refusal(request.settings)) return;
  const auto add_settings = [&](const Settings& given) {
    for (const Link link : Chain()) {
      // Greedy decoding is a feature of its own, and no temperature.
      if (link != Link::kTemperature || !given.greedy())
        settings.at(static_cast<std::size_t>(link)).add(reference::rule_of(link).value(given));
    }
  };
  if (request.op != Op::kScenario) add_settings(request.settings);
  for (const ScenarioRequest& one : request.scenario.requests) add_settings(one.settings);
  scenario_features |= features_in(request.scenario);
  scenario_features.add_if(Feature::kUnseeded, request.seed < 0);
  dtypes.add(request.dtype);
  for (const Values& row : request.rows) {
    if (row.empty()) continue;
    lengths.add(static_cast<double>(row.size()));
    if (!subject.lengths.empty()) listed_lengths.insert(row.size());
    if (request.settings.input != Input::kLogits) continue;
    for (const double logit : row) {
      if (std::isfinite(logit)) magnitudes.add(std::abs(logit));
    }
  }
}

void Sent::add(const Sent& other) {
  for (std::size_t link = 0; link < kLinkCount; ++link) settings[link].add(other.settings[link]);
  lengths.add(other.lengths);
  listed_lengths.insert(other.listed_lengths.begin(), other.listed_lengths.end());
  magnitudes.add(other.magnitudes);
  dtypes |= other.dtypes;
  scenario_features |= other.scenario_features;
}

void CellCounts::add(const CellCounts& other) {
  const bool sharper = other.passed > 0 && (passed == 0 || other.tolerance < tolerance);
  *this = {passed + other.passed, excused + other.excused, sharper ? other.tolerance : tolerance,
           std::max(error, other.error)};
}

void Ledger::add_unjudged(const std::string& name, std::string_view why) {
  if (name.empty()) return;
  ++unjudged_count;
  const std::string text = name + ", which " + std::string(why);
  if (unjudged.size() < kMostNamed && std::ranges::count(unjudged, text) == 0)
    unjudged.push_back(text);
}

void Ledger::add(Source source, const Trial& trial, std::span<const Reply> replies,
                 const Assessment& assessment, const Description& subject) {
  add_evidence(*this, assessment);
  const bool failed = !assessment.failures.empty();
  const bool excused = !failed && !assessment.excused.empty();
  add_to(from(source), {1, failed || excused, assessment.unsupported > 0, 0, excused});
  halved.add(assessment.halved);
  smallest_bias = std::min(smallest_bias, assessment.smallest_bias);
  smallest_bias_on_long_rows =
      std::min(smallest_bias_on_long_rows, assessment.smallest_bias_on_long_rows);
  for (std::size_t i = 0; i < replies.size(); ++i) {
    if (replies[i].kind == Reply::Kind::kUnsupported && is_everyday(trial[i], subject))
      unsupported_top_p.add(trial[i].settings.top_p);
    if (assessment.unsupported > 0 || !assessment.reached.has(Property::kReferenceAgreement))
      continue;
    for (const Case& member : trial[i].members()) sent.add(member, subject);
  }

  std::uint64_t longest = 1;
  for (const Case& request : trial)
    longest = std::max<std::uint64_t>(longest, request.longest_row());
  const std::size_t power = std::min<std::size_t>(std::bit_width(longest - 1), kLengthClasses - 1);
  if (assessment.unsupported > 0) {
    ++unsupported_by_length[power];
    longest_unsupported = std::max(longest_unsupported, longest);
    return;
  }
  error_by_length[power] = std::max(error_by_length[power], assessment.worst_error);
  longest_answered = std::max(longest_answered, longest);
  for (const Case& request : trial)
    largest_batch = std::max<std::uint64_t>(largest_batch, request.requests.size());
}

void Ledger::add(const Ledger& other) {
  failures += other.failures;
  used_waivers.insert(other.used_waivers.begin(), other.used_waivers.end());
  for (const Property property : Properties::all().members()) {
    of(property) = {of(property).passed + other.of(property).passed,
                    of(property).excused + other.of(property).excused};
  }
  everyday_nuclei += other.everyday_nuclei;
  sent.add(other.sent);
  unsupported_top_p.add(other.unsupported_top_p);
  for (std::size_t source = 0; source < kSourceCount; ++source)
    add_to(sources[source], other.sources[source]);
  for (std::size_t length = 0; length < kLengthClasses; ++length) {
    error_by_length[length] = std::max(error_by_length[length], other.error_by_length[length]);
    unsupported_by_length[length] += other.unsupported_by_length[length];
  }
  smallest_bias = std::min(smallest_bias, other.smallest_bias);
  smallest_bias_on_long_rows =
      std::min(smallest_bias_on_long_rows, other.smallest_bias_on_long_rows);
  explaining_departures &= other.explaining_departures;

  for (std::size_t cell = 0; cell < kCellCount; ++cell) cells[cell].add(other.cells[cell]);
  longest_answered = std::max(longest_answered, other.longest_answered);
  longest_unsupported = std::max(longest_unsupported, other.longest_unsupported);
  largest_batch = std::max(largest_batch, other.largest_batch);
  halved.add(other.halved);
  watched += other.watched;
  unwatched += other.unwatched;
  unjudged_count += other.unjudged_count;
  unjudged.insert(unjudged.end(), other.unjudged.begin(), other.unjudged.end());
  unjudged.resize(std::min(unjudged.size(), kMostNamed));
}

double Ledger::worst_error() const {
  return std::max(*std::max_element(error_by_length.begin(), error_by_length.end()), 0.0);
}

SourceCounts Ledger::total() const {
  SourceCounts sum;
  for (const SourceCounts& source : sources) add_to(sum, source);
  return sum;
}

}  // namespace harness
}  // namespace nucert
